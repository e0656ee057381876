//! Reads notes into lives.

mod decisions;
mod nodes;
mod pods;

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc;
use std::thread;

use tenon_actors::index::{Call, Chapter, Note, Notes, Stamp};
use tenon_actors::message::{Fact, Message, Outcome, Position};
use tenon_actors::{Audit, Until};
use tenon_model::{Change, Kind, Name, ObjectName};

use crate::history::{Break, History, Rule, tick};
use crate::life::{DecisionId, NodeEvent, NodeId, PodId, Tick, WorkloadId};

/// The maps hold only what exists now, and are never walked in their own order.
#[derive(Default)]
pub struct Fold {
    history: History,
    several_journals: bool,
    until: Option<Until>,
    in_archive: bool,
    /// Of the last record read.
    position: Option<Position>,
    pods: HashMap<Name, PodId>,
    workloads: HashMap<Name, WorkloadId>,
    /// By workload: evicted pods whose successors have yet to show.
    vacancies: HashMap<WorkloadId, VecDeque<PodId>>,
    claims: HashMap<Name, NodeId>,
    nodes: HashMap<Name, NodeId>,
    providers: HashMap<Name, NodeId>,
    decisions: HashMap<Name, DecisionId>,
    audit: Audit,
    calls: HashMap<Position, (Tick, Awaited)>,
    /// By the chapter's numbers for searched claims.
    searched: Vec<Option<NodeId>>,
    /// Spares an allocation for each look-up.
    key: String,
}

enum Awaited {
    Removal { pod: PodId, forced: bool },
    Launch(NodeId),
}

/// Decoding takes about as long as folding, so another thread does it. Returns false as soon as `read` does.
fn decode_ahead<'a>(notes: &'a Notes, mut read: impl FnMut(Stamp, Note<'a>) -> bool) -> bool {
    const BATCH: usize = 512;
    thread::scope(|scope| {
        let (sender, batches) = mpsc::sync_channel(8);
        scope.spawn(move || {
            let mut notes = notes.iter();
            let batches = std::iter::repeat_with(|| notes.by_ref().take(BATCH).collect::<Vec<_>>());
            _ = batches.take_while(|batch| !batch.is_empty()).try_for_each(|batch| sender.send(batch));
        });
        batches.into_iter().flatten().all(|(stamp, note)| read(stamp, note))
    })
}

impl Fold {
    pub fn new(several_journals: bool, until: Option<Until>) -> Self {
        Self { several_journals, until, ..Self::default() }
    }

    fn includes(&self, stamp: Stamp) -> bool {
        self.until.is_none_or(|until| until.compare(stamp.position, stamp.time).is_ge())
    }

    /// For a chapter that goes on past the end. It had nothing to note since its last note, but time went by.
    fn stop_within_chapter(&mut self) {
        if let Some(Until::Time(time)) = self.until.filter(|_| !self.in_archive) {
            self.history.stamps.push(Stamp { time, ..self.stamp() });
        }
    }

    /// Returns false at the first record that is not included.
    pub fn read(&mut self, journal: usize, chapter: &Chapter) -> bool {
        let start = Stamp { position: chapter.first_position, time: chapter.started.unwrap_or_default() };
        let active = Stamp { time: chapter.active_from.filter(|_| chapter.blank).unwrap_or(start.time), ..start };
        if !self.includes(active) {
            return false;
        }
        // Exports of two ranges of one journal may overlap.
        let seen = self.position.filter(|last| !chapter.blank && start.position <= last.saturating_add(1));
        let seen = seen.filter(|_| {
            !self.in_archive
                && self
                    .history
                    .stamps
                    .last()
                    .is_some_and(|last| last.position < start.position || start.time <= last.time)
        });
        self.in_archive = chapter.first_position == 0;
        self.begin_chapter(journal, chapter, active, seen.is_some());

        let is_news = |stamp: &Stamp| seen.is_none_or(|seen| stamp.position > seen);
        let read_whole = decode_ahead(&chapter.notes(), |stamp, note| {
            if let Note::Searched { new, .. } = &note {
                self.searched.extend(new.iter().map(|claim| self.claims.get(*claim).copied()));
            }
            if !self.includes(stamp) {
                return false;
            }
            if is_news(&stamp) && !matches!(note, Note::Message(Message::EpochOpened { .. }) if !self.in_archive) {
                self.history.stamps.push(stamp);
                self.note(note);
            }
            true
        });
        let last = chapter.last.filter(is_news);
        if !read_whole || last.is_some_and(|last| !self.includes(last)) {
            self.stop_within_chapter();
            return false;
        }
        self.position = last.map(|last| last.position).or(self.position);
        self.history.stamps.extend(last);
        true
    }

    fn begin_chapter(&mut self, journal: usize, chapter: &Chapter, start: Stamp, continues: bool) {
        let is_first = self.history.stamps.is_empty();
        let next = tick(self.history.stamps.len() + 1);
        self.searched.clear();
        if self.several_journals {
            self.history.turns.push((next, journal));
        }
        self.history.scenes.push((next, chapter.only_scene()));
        if continues || self.in_archive {
            return;
        }
        self.history.stamps.push(start);
        self.history.facts_from.get_or_insert(start.time);
        self.history
            .breaks
            .extend((!is_first).then_some((next, if chapter.follows_a_start() { Break::Restart } else { Break::Gap })));
        self.begin_listing();
        if chapter.follows_a_start() {
            self.audit.read(start.position, start.time, Message::EpochOpened { seed: 0, after_gap: false });
        }
        if !chapter.blank {
            chapter.baseline().iter().for_each(|(_, note)| self.note(note));
            self.end_listing();
        }
    }

    pub fn finish(mut self) -> History {
        for entry in self.audit.finish() {
            if let Some(id) = self.decisions.get(&entry.command.id) {
                self.history.decisions[*id].entry = entry;
            }
        }
        // An answer may come after later events.
        self.history.pods.iter_mut().for_each(|pod| pod.events.sort_by_key(|(tick, _)| *tick));
        self.history
    }

    fn now(&self) -> Tick {
        self.history.last_tick()
    }

    fn stamp(&self) -> Stamp {
        self.history.stamps.last().copied().unwrap_or_default()
    }

    fn note(&mut self, note: Note) {
        match note {
            Note::Pod(pod) => self.see_pod(pod),
            Note::Node(node) => self.see_node(&node),
            Note::Claim(claim) => self.see_claim(&claim),
            Note::Removed { kind: Kind::Pod, namespace, name } => self.remove_pod(namespace, name),
            Note::Removed { kind: Kind::Node, name, .. } => self.remove_node(name),
            Note::Removed { kind: Kind::NodeClaim, name, .. } => self.remove_claim(name),
            Note::Removed { kind, name, .. } => {
                self.rule(Rule::Changed(Change::Removed(kind, ObjectName::cluster(name))))
            }
            Note::Call(call) => self.call(call),
            Note::Outcome(call, outcome) => self.answer(call, outcome),
            Note::Searched { kept, reasons, .. } => {
                let (now, nodes) = (self.now(), &mut self.history.nodes);
                let node = |number: u32| *self.searched.get(number as usize)?;
                kept.into_iter().filter_map(node).for_each(|id| nodes[id].looks.push(now));
                for (id, cause, reason) in reasons.into_iter().filter_map(|it| Some((node(it.0)?, it.1, it.2))) {
                    nodes[id].last_look = Some((cause, reason.into()));
                }
            }
            Note::Message(message) => self.hear(message),
        }
    }

    fn hear(&mut self, message: Message) {
        match &message {
            Message::Fact(Fact::Observed(change)) => self.rule(Rule::Changed(change.clone())),
            Message::Fact(Fact::Synced) => self.end_listing(),
            Message::Fact(Fact::Interrupted { provider_id, kind }) => {
                self.tell(self.providers.get(provider_id).copied(), NodeEvent::Notice(*kind));
            }
            Message::Decision(decision) => self.decide(decision),
            Message::Rejected { decision, conflict } => self.reject(decision, conflict),
            _ => {}
        }
        let Stamp { position, time } = self.stamp();
        self.audit.read(position, time, message);
    }

    fn rule(&mut self, rule: Rule) {
        self.history.rules.push((self.now(), rule));
    }

    fn call(&mut self, call: Call) {
        let awaited = match call {
            Call::Evict { namespace, name } => {
                self.pod(namespace, name).map(|pod| Awaited::Removal { pod, forced: false })
            }
            Call::DeletePod { namespace, name } => {
                self.pod(namespace, name).map(|pod| Awaited::Removal { pod, forced: true })
            }
            Call::Launch { claim } => self.claims.get(claim).copied().map(Awaited::Launch),
            Call::Bind { namespace, name } => return self.bind_pod(namespace, name),
            Call::Terminate { provider_id } => return self.terminate(provider_id),
        };
        if let Some(awaited) = awaited {
            if let Awaited::Removal { pod, .. } = awaited {
                self.history.pods[pod].being_removed = true;
            }
            self.calls.insert(self.stamp().position, (self.now(), awaited));
        }
    }

    fn answer(&mut self, call: Position, outcome: Outcome) {
        match (self.calls.remove(&call), outcome) {
            (Some((asked, Awaited::Removal { pod, forced })), outcome) => {
                self.conclude_removal(pod, asked, forced, outcome)
            }
            (
                Some((_, Awaited::Launch(id))),
                Outcome::NoCapacity { unavailable } | Outcome::Launched { unavailable, .. },
            ) => {
                self.tell(Some(id), NodeEvent::OutOfCapacity(unavailable));
            }
            (Some((_, Awaited::Launch(id))), Outcome::Refused(why) | Outcome::Failed(why)) => {
                let events = &self.history.nodes[id].events;
                if !matches!(events.last(), Some((_, NodeEvent::LaunchFailed(known))) if *known == why) {
                    self.tell(Some(id), NodeEvent::LaunchFailed(why));
                }
            }
            _ => {}
        }
    }

    /// From here on, only what is seen again exists.
    fn begin_listing(&mut self) {
        self.rule(Rule::Reset);
        self.forget_pods();
        self.forget_nodes();
    }

    fn end_listing(&mut self) {
        self.sweep_pods();
        self.sweep_nodes();
    }
}
