//! The launcher: takes each claim from launch to initialized, and finds instances that no claim owns.

mod daemons;
mod joining;
mod launching;
mod remarks;
mod stalls;
mod sweeping;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tenon_model::{CapacityType, Change, Claim, Duration, HostId, Kind, Name, OfferingKey, Resources, Timestamp, keys};

use super::patches::{changed_host, managed_claim};
use super::{Actor, Desk, Step};
use crate::listing::Listing;
use crate::message::{
    ActorId, CloudEffect, ClusterEffect, Decision, Effect, Fact, Instance, Interruption, Message, Outcome,
};

/// From the first failure, so it does not run while a launch waits its turn.
pub(super) const LAUNCH_TIMEOUT: Duration = Duration::minutes(5);
/// EC2 may leave a younger instance out of a list.
const LISTING_LAG: Duration = Duration::minutes(5);
/// How long an offering stays out of plans after the cloud had no capacity for it.
const CAPACITY_BACKOFF: Duration = Duration::minutes(3);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Key {
    /// First, so that a new epoch knows which nodes have drifted for a DaemonSet before it visits them.
    Daemons,
    Claim(Name),
    /// Conditions that only inform, written beside the claim's other calls.
    Remarks(Name),
    Leak(Name),
    Offerings,
    Sweep,
}

/// What is known of a claim ahead of, or besides, what the cluster stores.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Progress {
    uid: Name,
    /// Until the claim's status shows it.
    instance: Option<Instance>,
    /// The last attempt that the cloud refused. Its token is spent.
    refused_attempt: u32,
    /// A call with the present attempt's token may have gone through.
    in_doubt: bool,
    /// The most that its launch may take of its pool's limits, once one has begun.
    allowed: Option<Resources>,
    launch_error: Option<Name>,
    failing_since: Option<Timestamp>,
    /// Its instance as last listed, until the claim shows what that says.
    listing: Option<Instance>,
    /// A second registration would put back the startup taints that agents have removed since.
    node_patched: Option<Name>,
    /// Its initialization has been journaled.
    announced: bool,
    /// The last list of instances lacked its own.
    unlisted: bool,
    node_missing_since: Option<Timestamp>,
    /// Since when its next stage has needed nothing but a patch of Tenon's.
    patching_since: Option<Timestamp>,
    /// Since when this epoch has seen its Node registered and not ready to be initialized.
    booting_since: Option<Timestamp>,
    /// Its stall has been announced.
    stalled: bool,
    given_up: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Launcher {
    desk: Desk<Key>,
    claims: BTreeMap<Name, Progress>,
    /// Nothing launches before the first list of instances, which may hold one from an earlier epoch.
    listing: Listing,
    next_sweep: Timestamp,
    leaks: BTreeSet<Name>,
    out_until: BTreeMap<OfferingKey, Timestamp>,
    daemons: daemons::Daemons,
    stalled_drains: stalls::StalledDrains,
}

impl Launcher {
    pub fn new() -> Self {
        Self {
            desk: Desk::new(ActorId::Launcher),
            claims: BTreeMap::new(),
            listing: Listing::default(),
            next_sweep: Timestamp::default(),
            leaks: BTreeSet::new(),
            out_until: BTreeMap::new(),
            daemons: Default::default(),
            stalled_drains: Default::default(),
        }
    }

    fn progress(&mut self, claim: &Claim) -> &mut Progress {
        let progress = self.claims.entry(claim.meta.name.clone()).or_default();
        if progress.uid != claim.meta.uid {
            *progress = Progress { uid: claim.meta.uid.clone(), ..Progress::default() };
        }
        progress
    }

    fn visit_claim(&mut self, name: &Name, step: &mut Step) {
        let host = step.view.host_of_claim(name).filter(|host| !host.is_deleting());
        let Some((host, claim)) = host.and_then(|host| Some((host, managed_claim(host)?))) else {
            // The terminator only knows of an instance that reached the claim's status.
            let unrecorded = self.claims.remove(name).and_then(|progress| progress.instance);
            if let Some(instance) = unrecorded.filter(|it| step.view.claim_with_provider(&it.provider_id).is_none()) {
                self.found_leak(instance.provider_id, step);
            }
            return;
        };
        self.desk.visit(Key::Remarks(name.clone()));
        let progress = self.progress(claim);
        if progress.given_up {
            self.call_for(claim, ClusterEffect::DeleteClaim((&claim.meta).into()), step);
        } else if claim.is_launched() {
            progress.patching_since.take_if(|_| host.node.is_none());
            (progress.instance, progress.launch_error) = (None, None);
            self.join(host, claim, step);
        } else if progress.instance.is_none() || !self.gives_up_patching(host, claim, step) {
            self.launch(host, claim, step);
        }
    }

    fn call_for(&mut self, claim: &Claim, effect: impl Into<Effect>, step: &mut Step) -> bool {
        self.desk.call(Key::Claim(claim.meta.name.clone()), effect, step)
    }

    fn give_up(&mut self, claim: &Claim, reason: impl Into<Name>, step: &mut Step) {
        if !std::mem::replace(&mut self.progress(claim).given_up, true) {
            step.decide(Decision::GaveUp { claim: claim.meta.name.clone(), reason: reason.into() });
            self.desk.visit(Key::Claim(claim.meta.name.clone()));
        }
    }

    fn mark_out(&mut self, offerings: &[OfferingKey], step: &mut Step) {
        let until = step.now + CAPACITY_BACKOFF;
        let fresh = offerings.iter().filter(|key| self.out_until.insert((*key).clone(), until).is_none());
        let fresh: Vec<_> = fresh.cloned().collect();
        if !fresh.is_empty() {
            step.decide(Decision::OfferingsOut(fresh));
            self.desk.visit_at(Key::Offerings, until);
        }
    }

    fn restore_offerings(&mut self, step: &mut Step) {
        let back: Vec<_> = self.out_until.extract_if(.., |_, until| *until <= step.now).map(|(key, _)| key).collect();
        if !back.is_empty() {
            step.decide(Decision::OfferingsBack(back));
        }
        if let Some(next) = self.out_until.values().min() {
            self.desk.visit_around(Key::Offerings, *next);
        }
    }

    fn visit_every_claim(&mut self, step: &Step) {
        step.view.claims.keys().for_each(|name| self.desk.visit(Key::Claim(name.clone())));
    }
}

impl Actor for Launcher {
    type Key = Key;

    fn desk(&mut self) -> &mut Desk<Key> {
        &mut self.desk
    }

    fn start(&mut self, step: &mut Step) {
        for claim in step.view.claims.values().filter(|claim| !claim.is_launched()) {
            self.progress(claim).in_doubt = claim.meta.annotation(keys::LAUNCH_ATTEMPT).is_some();
        }
        self.desk.visit(Key::Daemons);
        self.desk.visit(Key::Sweep);
        self.visit_every_claim(step);
    }

    fn visit(&mut self, key: Key, step: &mut Step) {
        match key {
            Key::Daemons => self.review_daemons(step),
            Key::Claim(name) => self.visit_claim(&name, step),
            Key::Remarks(name) => self.write_remarks(name, step),
            Key::Leak(provider_id) => self.remove_leak(provider_id, step),
            Key::Offerings => self.restore_offerings(step),
            Key::Sweep if step.now < self.next_sweep => self.desk.visit_at(Key::Sweep, self.next_sweep),
            Key::Sweep => _ = self.desk.call(Key::Sweep, CloudEffect::ListInstances, step),
        }
    }

    fn observe(&mut self, change: &Change, step: &mut Step) {
        if step.before.waiting_daemons.len() != step.view.waiting_daemons.len() || change.key().0 == Kind::DaemonSet {
            self.watch_daemons(step);
        }
        if let Some(HostId::Claim(claim)) = changed_host(change, step) {
            self.desk.visit(Key::Claim(claim));
        } else if change.key().0 != Kind::CapacityBuffer && super::scheduler::changes_rules(change, step) {
            self.visit_every_claim(step);
        }
    }

    fn hear(&mut self, message: &Message, step: &mut Step) {
        if matches!(message, Message::Fact(Fact::CatalogChanged(change)) if change.cloud.is_some()) {
            self.visit_every_claim(step);
        }
        if let Message::Fact(Fact::Interrupted { provider_id, kind: Interruption::Spot }) = message {
            let claim = step.view.claim_with_provider(provider_id).and_then(|name| step.view.claims.get(name));
            let offering = claim.and_then(|claim| OfferingKey::from_labels(&claim.meta.labels));
            self.mark_out(offering.filter(|it| it.capacity_type == CapacityType::Spot).as_slice(), step);
        }
    }

    fn conclude(&mut self, key: &Key, effect: &Effect, outcome: &Outcome, step: &mut Step) {
        match (key, effect, outcome) {
            (_, Effect::Cloud(CloudEffect::Launch(launch)), _) => self.conclude_launch(launch, outcome, step),
            (Key::Claim(claim), Effect::Cluster(effect), Outcome::Done) => self.conclude_joining(claim, effect, step),
            (Key::Claim(claim), _, Outcome::Failed(_) | Outcome::Refused(_)) => {
                if let Some(progress) = self.claims.get_mut(claim) {
                    progress.failing_since.get_or_insert(step.now);
                }
            }
            (Key::Sweep, _, Outcome::Instances(_) | Outcome::InstancesChanged { .. }) => self.sweep(outcome, step),
            (Key::Leak(provider_id), _, _) => self.conclude_leak(provider_id, effect, outcome, step),
            _ => {}
        }
    }
}

/// Whether the claim's instance is too old for lists to leave it out by chance.
pub(super) fn should_be_listed(claim: &Claim, now: Timestamp) -> bool {
    now >= super::patches::launched_at(claim) + LISTING_LAG
}
