//! Picks from a span's records what a story or an audit could need.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Catalog, Change, Kept, Kind, Name, Object, ObjectName, Pool, Settings, Timestamp};

use super::note::{Call, Note, slim};
use super::{Chapter, Stamp, encode_into, pack, unpack};
use crate::ledger::Ledger;
use crate::message::{
    ActorId, CloudEffect, ClusterEffect, Decision, Effect, Fact, Message, Outcome, Position, Record, Ticket,
};

/// The open span's notes stay in memory for up to a day, so they are compressed in blocks of this size.
const BLOCK_BYTES: usize = 256 << 10;

/// Builds the [`Chapter`] of one span.
pub struct Indexer {
    /// Without its notes.
    chapter: Chapter,
    /// The notes that come before `notes`.
    blocks: Vec<Box<[u8]>>,
    notes: Vec<u8>,
    catalog: Arc<Catalog>,
    catalog_changes: Vec<u8>,
    /// As last noted, since most changes to a pool are to its status.
    pools: BTreeMap<Name, Pool>,
    /// By claim: its number, and why a search last kept it.
    searched: BTreeMap<Name, (u32, Name)>,
}

impl Indexer {
    /// `objects` are those of the span's snapshot.
    pub fn new(
        first_position: Position,
        scene: Option<(&Settings, &Arc<Catalog>)>,
        objects: impl Iterator<Item = Object>,
    ) -> Self {
        let chapter = Chapter { first_position, ..Chapter::default() };
        let mut indexer = Self {
            chapter,
            catalog: scene.map(|(_, catalog)| catalog.clone()).unwrap_or_default(),
            catalog_changes: Vec::new(),
            blocks: Vec::new(),
            notes: Vec::new(),
            pools: BTreeMap::new(),
            searched: BTreeMap::new(),
        };
        for object in objects {
            if let Some(note) = indexer.of_object(&object) {
                encode_into(&(Stamp::default(), note), &mut indexer.notes);
            }
        }
        indexer.chapter.blank = indexer.notes.is_empty() && scene.is_some();
        indexer.chapter.baseline = pack(&std::mem::take(&mut indexer.notes));
        let mut bytes = Vec::new();
        scene.inspect(|scene| encode_into(scene, &mut bytes));
        indexer.chapter.scene = pack(&bytes).into();
        indexer
    }

    pub(crate) fn of_ledger(ledger: &Ledger, first_position: Position) -> Self {
        let view = ledger.view();
        Self::new(first_position, Some((&view.settings, &view.catalog)), view.objects())
    }

    /// Adds to the baseline why nodes stay.
    pub(crate) fn with_reasons(mut self, reasons: &[Decision]) -> Self {
        let mut baseline = unpack(&self.chapter.baseline);
        for decision in reasons {
            encode_into(&(Stamp::default(), Note::Message(Message::Decision(decision.clone()))), &mut baseline);
        }
        self.chapter.baseline = pack(&baseline);
        self
    }

    pub fn read(&mut self, record: &Record) {
        let stamp = Stamp { position: record.position, time: record.time };
        self.chapter.started.get_or_insert(record.time);
        self.chapter.last = Some(stamp);
        let Some(note) = self.of_message(record) else { return };
        match record.message {
            Message::EpochOpened { seed, after_gap: false } => self.chapter.epoch = Some(seed),
            _ => _ = self.chapter.active_from.get_or_insert(record.time),
        }
        encode_into(&(stamp, note), &mut self.notes);
        if self.notes.len() >= BLOCK_BYTES {
            self.blocks.push(pack(&self.notes).as_slice().into());
            self.notes.clear();
        }
    }

    /// The chapter so far.
    pub fn chapter(&self) -> Chapter {
        let mut notes = Vec::with_capacity(self.blocks.len() * (BLOCK_BYTES + BLOCK_BYTES / 8) + self.notes.len());
        self.blocks.iter().for_each(|block| notes.extend(unpack(block)));
        notes.extend(&self.notes);
        Chapter { notes: pack(&notes), catalog_changes: pack(&self.catalog_changes).into(), ..self.chapter.clone() }
    }

    fn of_message<'a>(&mut self, record: &'a Record) -> Option<Note<'a>> {
        let whole = || Some(Note::Message(record.message.clone()));
        match &record.message {
            Message::Fact(Fact::Observed(Change::Put(object))) => self.of_object(object),
            Message::Fact(Fact::Observed(Change::Removed(kind, name))) => self.of_removal(*kind, name),
            Message::Fact(Fact::Listed(_)) => None,
            Message::Fact(Fact::CatalogChanged(change)) => {
                Arc::make_mut(&mut self.catalog).apply(change);
                encode_into(&(record.position, change), &mut self.catalog_changes);
                None
            }
            Message::EpochOpened { .. } | Message::Fact(_) => whole(),
            Message::Decision(Decision::BatchClosed | Decision::Churned { .. }) => None,
            Message::Decision(decision) => Some(Note::Message(Message::Decision(slim(decision)))),
            Message::Rejected { decision, conflict } => {
                Some(Note::Message(Message::Rejected { decision: slim(decision), conflict: conflict.clone() }))
            }
            Message::Searched(result) => self.of_search(&result.kept),
            Message::Effect(_, effect) => of_effect(effect).map(Note::Call),
            Message::Outcome(ticket, outcome) if tells(*ticket, outcome) => {
                Some(Note::Outcome(record.cause?, outcome.clone()))
            }
            _ => None,
        }
    }

    fn of_object<'a>(&mut self, object: &'a Object) -> Option<Note<'a>> {
        let rule = |object| Some(Note::Message(Message::Fact(Fact::Observed(Change::Put(object)))));
        match object {
            Object::Pod(pod) => Some(Note::of_pod(pod)),
            Object::Node(node) => Some(Note::of_node(node, &self.catalog)),
            Object::Claim(claim) => Some(Note::of_claim(claim, &self.catalog)),
            Object::Pool(pool) => {
                let mut pool = Pool { status: Default::default(), ..Pool::clone(pool) };
                pool.meta.annotations.clear();
                pool.meta.created = Timestamp::default();
                let known = self.pools.insert(pool.meta.name.clone(), pool.clone());
                if known.as_ref() == Some(&pool) { None } else { rule(Object::Pool(Arc::new(pool))) }
            }
            Object::NodeClass(_) | Object::Policy(_) | Object::Overlay(_) => rule(object.clone()),
            _ => None,
        }
    }

    fn of_removal<'a>(&mut self, kind: Kind, name: &'a ObjectName) -> Option<Note<'a>> {
        if kind == Kind::NodePool {
            self.pools.remove(&name.name);
        }
        use Kind::{EC2NodeClass, Node, NodeClaim, NodeOverlay, NodePolicy, NodePool, Pod};
        let noted = matches!(kind, Pod | Node | NodeClaim | NodePool | EC2NodeClass | NodePolicy | NodeOverlay);
        noted.then_some(Note::Removed { kind, namespace: &name.namespace, name: &name.name })
    }

    fn of_search<'a>(&mut self, findings: &'a [Kept]) -> Option<Note<'a>> {
        let (mut new, mut kept, mut reasons) = (Vec::new(), Vec::new(), Vec::new());
        for finding in findings {
            let next = self.searched.len() as u32;
            let (number, reason) = self.searched.entry(finding.claim.clone()).or_insert((next, Name::default()));
            new.extend((*number == next).then_some(&*finding.claim));
            kept.push(*number);
            if *reason != finding.reason {
                *reason = finding.reason.clone();
                reasons.push((*number, finding.cause, &*finding.reason));
            }
        }
        (!kept.is_empty()).then_some(Note::Searched { new, kept, reasons })
    }
}

fn of_effect(effect: &Effect) -> Option<Call<'_>> {
    Some(match effect {
        Effect::Cluster(ClusterEffect::Evict(pod)) => {
            Call::Evict { namespace: &pod.name.namespace, name: &pod.name.name }
        }
        Effect::Cluster(ClusterEffect::DeletePod { pod, .. }) => {
            Call::DeletePod { namespace: &pod.name.namespace, name: &pod.name.name }
        }
        Effect::Cluster(ClusterEffect::Bind { pod, .. }) => {
            Call::Bind { namespace: &pod.name.namespace, name: &pod.name.name }
        }
        Effect::Cloud(CloudEffect::Launch(launch)) => Call::Launch { claim: &launch.claim.name.name },
        Effect::Cloud(CloudEffect::Terminate { provider_id }) => Call::Terminate { provider_id },
        _ => return None,
    })
}

/// Most outcomes only say that a patch went through.
fn tells(ticket: Ticket, outcome: &Outcome) -> bool {
    match outcome {
        Outcome::Done | Outcome::Gone => ticket.actor == ActorId::Terminator,
        Outcome::Refused(_) | Outcome::Failed(_) | Outcome::NoCapacity { .. } => true,
        Outcome::Launched { unavailable, .. } => !unavailable.is_empty(),
        _ => false,
    }
}
