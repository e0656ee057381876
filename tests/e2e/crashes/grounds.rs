//! What the journal gives grounds for: each effect that it holds, with a decision before it.

use std::collections::{BTreeMap, BTreeSet};

use tenon_actors::message::{
    CloudEffect, ClusterEffect, Decision, Effect, Fact, Message, MetaPatch, Provision, Reason, Record, Target,
};
use tenon_model::{Change, Name, Object, Timestamp, keys};

use super::witness::{Act, Deed, Sighting};

#[derive(Default)]
pub struct Grounds<'a> {
    starts: &'a [Timestamp],
    /// By round, since no controller may act on another's record: when each was first written.
    effects: BTreeMap<(usize, Deed), Timestamp>,
    planned: BTreeSet<Name>,
    /// Claims that a command names.
    chosen: BTreeSet<Name>,
    /// Claims that are to go, and instances that have none.
    condemned: BTreeSet<Name>,
    /// By instance id, which is also the name of its Node.
    claims: BTreeMap<Name, Name>,
    /// By pod.
    nodes: BTreeMap<Name, Name>,
}

pub fn round_at(starts: &[Timestamp], time: Timestamp) -> usize {
    starts.partition_point(|start| *start <= time) - 1
}

fn instance_id(provider_id: &str) -> &str {
    provider_id.rsplit('/').next().unwrap()
}

impl<'a> Grounds<'a> {
    pub fn of(records: impl Iterator<Item = &'a Record>, starts: &'a [Timestamp]) -> Self {
        let mut grounds = Self { starts, ..Self::default() };
        records.for_each(|record| grounds.read(record));
        grounds
    }

    /// Whether the controller that did this had journaled it by the time that the API server heard of it.
    pub fn explain(&self, Sighting { deed, received }: &Sighting) -> bool {
        self.effects.get(&(round_at(self.starts, *received), deed.clone())).is_some_and(|written| written <= received)
    }

    fn read(&mut self, record: &Record) {
        match &record.message {
            Message::Fact(Fact::Observed(Change::Put(Object::Pod(pod)))) => {
                self.nodes.extend(pod.node.clone().map(|node| (pod.name.name.clone(), node)));
            }
            Message::Decision(decision) => self.read_decision(decision),
            Message::Effect(_, effect) => {
                for deed in deeds(record) {
                    if self.is_decided(&deed, effect) {
                        self.effects.entry((round_at(self.starts, record.time), deed)).or_insert(record.time);
                    }
                }
            }
            _ => {}
        }
    }

    fn read_decision(&mut self, decision: &Decision) {
        let mut plan = |it: &Provision| self.planned.extend(it.claims.iter().map(|new| new.claim.meta.name.clone()));
        match decision {
            Decision::Provisioned(provision) => plan(provision),
            Decision::CommandStarted(command) => {
                plan(&command.provision);
                self.chosen.extend(command.nodes.iter().map(|node| node.claim.clone()));
            }
            Decision::CommandEnded(command) if command.reason == Reason::Deleted => {
                self.condemned.extend(command.nodes.iter().map(|node| node.claim.clone()));
            }
            Decision::NodeConfirmed { claim, .. } | Decision::GaveUp { claim, .. } => {
                self.condemned.insert(claim.clone());
            }
            Decision::LeakFound { provider_id } => _ = self.condemned.insert(instance_id(provider_id).into()),
            Decision::Launched { claim, provider_id, .. } => {
                self.claims.insert(instance_id(provider_id).into(), claim.clone());
            }
            _ => {}
        }
    }

    fn is_decided(&self, deed: &Deed, effect: &Effect) -> bool {
        let subject = deed.subject.as_str();
        let among = |set: &BTreeSet<Name>, name: &str| {
            set.contains(name) || self.claims.get(name).is_some_and(|claim| set.contains(claim))
        };
        match (deed.act, effect) {
            (_, Effect::Cloud(CloudEffect::Launch(launch))) => self.planned.contains(&launch.claim.name.name),
            (Act::CreateClaim | Act::Launch | Act::Register, _) => among(&self.planned, subject),
            (Act::Taint, _) => among(&self.chosen, subject) || among(&self.condemned, subject),
            (Act::Evict, _) => self.nodes.get(subject).is_some_and(|node| among(&self.condemned, node)),
            (Act::DeleteClaim | Act::DeleteNode | Act::Terminate | Act::Release, _) => among(&self.condemned, subject),
            // For a status or a note, the effect's own record is all the decision there is.
            (Act::Patch, _) => true,
        }
    }
}

/// What a witness may see of a record.
pub fn deeds(record: &Record) -> Vec<Deed> {
    let Message::Effect(_, effect) = &record.message else { return Vec::new() };
    let on = |act, target: &Target| vec![Deed::new(act, &target.name.name)];
    let effect = match &**effect {
        Effect::Cloud(CloudEffect::Launch(launch)) => return vec![Deed::new(Act::Launch, &launch.client_token())],
        Effect::Cloud(CloudEffect::Terminate { provider_id }) => {
            return vec![Deed::new(Act::Terminate, instance_id(provider_id))];
        }
        Effect::Cloud(CloudEffect::ListInstances) => return Vec::new(),
        Effect::Cluster(effect) => effect,
    };
    match effect {
        ClusterEffect::CreateClaim { claim, .. } => vec![Deed::new(Act::CreateClaim, &claim.meta.name)],
        ClusterEffect::DeleteClaim(claim) => on(Act::DeleteClaim, claim),
        ClusterEffect::DeleteNode(node) => on(Act::DeleteNode, node),
        ClusterEffect::Evict(pod) => on(Act::Evict, pod),
        ClusterEffect::PatchClaim(claim, patch) => patching(claim, &patch.meta),
        ClusterEffect::PatchNode(node, patch) => {
            let taints = patch.add_taints.iter().any(|taint| &*taint.key == keys::DISRUPTED_TAINT);
            let acts = [taints.then_some(Act::Taint), patch.owner.as_ref().map(|_| Act::Register)];
            acts.into_iter().flatten().flat_map(|act| on(act, node)).chain(patching(node, &patch.meta)).collect()
        }
        ClusterEffect::PatchPool { pool, annotations, .. } => {
            let settings = annotations.iter().map(|(key, value)| Deed::setting(&pool.name.name, key, value));
            settings.chain(on(Act::Patch, pool)).collect()
        }
        _ => Vec::new(),
    }
}

fn patching(target: &Target, patch: &MetaPatch) -> Vec<Deed> {
    let subject = &target.name.name;
    let annotations = patch.annotations.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
    let settings = patch.labels.iter().chain(annotations).map(|(key, value)| Deed::setting(subject, key, value));
    let release = (patch.finalizer == Some(false)).then(|| Deed::new(Act::Release, subject));
    settings.chain(release).chain([Deed::new(Act::Patch, subject)]).collect()
}
