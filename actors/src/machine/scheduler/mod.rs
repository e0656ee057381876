//! The scheduler: has demand planned, creates the claims, and follows the planned pods until they land.

mod backoff;
mod binding;
mod landing;
mod planning;
pub(super) mod reseating;
mod statuses;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::{Change, ClusterView, Duration, HostId, Kind, Name, ObjectName, Timestamp};

use super::patches::changed_host;
use super::refusals::Refusals;
use super::{Actor, Desk, Seed, Step};
use crate::message::{ActorId, ClusterEffect, Decision, Effect, Message, Outcome, Provision};

/// How soon pods that fit nowhere are planned again once the cluster has changed.
const RETRY: Duration = Duration::seconds(10);
/// How long the creation of a decided claim is tried.
const CREATION_TIMEOUT: Duration = Duration::minutes(1);
/// How long after that a sound watch gets to show it. To withdraw one that exists would launch its pods' node twice.
const WATCH_PATIENCE: Duration = Duration::seconds(30);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Key {
    Create(Name),
    /// Binds the pods planned for a held claim.
    Hold(Name),
    Bind(ObjectName),
    /// Looks over all nominations and holds.
    Landing,
    Plan,
    Status(Kind, ObjectName),
    Statuses,
}

/// A plan from its request until the writer has taken or rejected what came of it.
#[derive(Clone, Default, Serialize, Deserialize)]
struct PlanInFlight {
    /// A pool, class, policy or overlay has changed since.
    outdated: bool,
    /// More was asked for in the meantime.
    again: bool,
}

/// A claim that is decided, and that the watch has not shown.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Creation {
    acknowledged: bool,
    /// Since when it is overdue, with no call out and no break in the watch.
    missed_since: Option<Timestamp>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Scheduler {
    desk: Desk<Key>,
    seed: Seed,
    started: Timestamp,
    plan: Option<PlanInFlight>,
    creating: BTreeMap<Name, Creation>,
    stranded: BTreeSet<ObjectName>,
    backoffs: backoff::Backoffs,
    /// The stranded pods that have been told that they wait for a node to leave, and where each was planned then.
    held_up: BTreeMap<ObjectName, HostId>,
    /// Why each pod waits, and when it was last told.
    waiting: BTreeMap<ObjectName, (Name, Timestamp)>,
    /// While pods fit nowhere: when to ask whether an observation is to blame.
    next_doubt: Option<Timestamp>,
    unmet_floors: BTreeMap<Name, Name>,
    /// By buffer: its `Provisioning` condition's reason and message.
    buffer_verdicts: BTreeMap<ObjectName, (Name, Name)>,
    /// When a planned pod last bound, or a node last opened for them.
    last_landing: Timestamp,
    /// By the time of a plan: when one of its pods last bound. Only recent entries are kept.
    landings: BTreeMap<Timestamp, Timestamp>,
    /// Since when each stand-in has waited for its successor.
    stand_ins: BTreeMap<ObjectName, Timestamp>,
    #[serde(default)]
    refusals: Refusals,
    /// By held claim: the pods that a bind was tried for.
    binds: BTreeMap<Name, BTreeSet<ObjectName>>,
    /// By pool: its last few registrations, with the reason for each that failed.
    registrations: BTreeMap<Name, Vec<Option<Name>>>,
}

/// Whether a change to a pool, class, policy, overlay or buffer is more than a write to its status.
pub(super) fn changes_rules(change: &Change, step: &Step) -> bool {
    fn differs<T: Clone + PartialEq>(old: Option<&Arc<T>>, new: Option<&Arc<T>>, strip: fn(&mut T)) -> bool {
        let stripped = |object: &Arc<T>| {
            let mut object = T::clone(object);
            strip(&mut object);
            object
        };
        old.map(stripped) != new.map(stripped)
    }
    let (kind, object) = change.key();
    let (old, new, name): (&ClusterView, &ClusterView, _) = (step.before, step.view, &object.name);
    match kind {
        Kind::NodePool => differs(old.pools.get(name), new.pools.get(name), |pool| {
            pool.status = Default::default();
            pool.meta.annotations.clear();
        }),
        Kind::NodePolicy => differs(old.policies.get(name), new.policies.get(name), |it| it.conditions.0.clear()),
        Kind::NodeOverlay => differs(old.overlays.get(name), new.overlays.get(name), |it| it.conditions.0.clear()),
        Kind::CapacityBuffer => {
            differs(old.buffers.get(&object), new.buffers.get(&object), |it| it.status = Default::default())
        }
        Kind::EC2NodeClass => true,
        _ => false,
    }
}

impl Scheduler {
    pub fn new(seed: Seed) -> Self {
        Self {
            desk: Desk::new(ActorId::Scheduler),
            seed,
            started: Timestamp::default(),
            plan: None,
            creating: BTreeMap::new(),
            stranded: BTreeSet::new(),
            backoffs: Default::default(),
            held_up: BTreeMap::new(),
            waiting: BTreeMap::new(),
            next_doubt: None,
            unmet_floors: BTreeMap::new(),
            buffer_verdicts: BTreeMap::new(),
            last_landing: Timestamp::default(),
            landings: BTreeMap::new(),
            stand_ins: BTreeMap::new(),
            refusals: Refusals::default(),
            binds: BTreeMap::new(),
            registrations: BTreeMap::new(),
        }
    }

    fn create_claims(&mut self, provision: &Provision) {
        for new in &provision.claims {
            self.creating.insert(new.claim.meta.name.clone(), Creation::default());
            self.desk.visit(Key::Create(new.claim.meta.name.clone()));
        }
    }

    fn create_claim(&mut self, name: Name, step: &mut Step) {
        let Some(creation) = self.creating.get_mut(&name) else { return };
        let Some(claim) = step.view.claims.get(&name).filter(|claim| !claim.exists()) else {
            self.creating.remove(&name);
            return;
        };
        let key = Key::Create(name.clone());
        let deadline = claim.meta.created + CREATION_TIMEOUT;
        let pool = claim.pool().and_then(|pool| step.view.pools.get(pool));
        match pool {
            _ if self.desk.is_busy(&key) => {}
            None => self.withdraw(name, "its pool is gone".into(), step),
            Some(_) if step.now >= deadline => {
                creation.missed_since.take_if(|_| step.view.stale.contains(&Kind::NodeClaim));
                if step.now >= *creation.missed_since.get_or_insert(step.now) + WATCH_PATIENCE {
                    return self.withdraw(name, "the API server did not show it".into(), step);
                }
                self.desk.visit_around(key, step.now);
            }
            Some(_) if creation.acknowledged => self.desk.visit_at(key, deadline),
            Some(pool) => {
                self.desk.call(
                    key,
                    ClusterEffect::CreateClaim { claim: claim.clone(), pool: (&pool.meta).into() },
                    step,
                );
            }
        }
    }

    fn withdraw(&mut self, claim: Name, reason: Name, step: &mut Step) {
        if self.creating.remove(&claim).is_some() {
            step.decide(Decision::ClaimWithdrawn { claim, reason });
            self.desk.visit_at(Key::Plan, step.now + RETRY);
        }
    }

    fn hear_decision(&mut self, decision: &Decision, step: &mut Step) {
        match decision {
            Decision::PatchRefused { .. } | Decision::PatchAccepted { .. } => self.note_refusal(decision, step),
            Decision::BatchClosed | Decision::ObservationsForgotten { .. } => self.desk.visit(Key::Plan),
            Decision::Provisioned(provision) => {
                self.create_claims(provision);
                self.backoffs.note_launches(provision, step.view);
                self.announce_nominations(provision, step);
                self.watch_landings(step);
                self.finish_plan();
            }
            Decision::Released { pods } => {
                self.backoffs.note_stranded(pods, step);
                self.stranded.extend(pods.iter().cloned());
                self.desk.visit(Key::Plan);
            }
            Decision::Registered { claim, .. } => self.count_registration(claim, true, step),
            Decision::GaveUp { claim, .. } => self.count_registration(claim, false, step),
            // A host that starts to leave drops its nominations, and one that stays has room again.
            Decision::CommandStarted(command) => {
                self.create_claims(&command.provision);
                // The plan under way does not know of the room that the command has taken or added.
                self.plan.iter_mut().for_each(|plan| plan.outdated |= !command.provision.nominations.is_empty());
                self.desk.visit_around(Key::Plan, step.now);
            }
            Decision::NodeRolledBack { .. } => {
                self.watch_landings(step);
                self.desk.visit_around(Key::Plan, step.now);
            }
            _ => {}
        }
    }
}

impl Actor for Scheduler {
    type Key = Key;

    fn desk(&mut self) -> &mut Desk<Key> {
        &mut self.desk
    }

    fn start(&mut self, step: &mut Step) {
        self.started = step.now;
        self.last_landing = step.now;
        self.desk.visit(Key::Landing);
        self.desk.visit(Key::Statuses);
    }

    fn visit(&mut self, key: Key, step: &mut Step) {
        match key {
            Key::Create(claim) => self.create_claim(claim, step),
            Key::Hold(claim) => {
                if let Some(host) = step.view.host_of_claim(&claim).filter(|host| binding::is_held(host)) {
                    self.bind_planned_pods(host, step);
                    self.watch_landings(step);
                }
            }
            // A bind is tried once. After a failure the pod is its scheduler's.
            Key::Bind(_) => {}
            Key::Landing => self.review_landings(step),
            Key::Plan => self.request_plan(step),
            Key::Status(..) => self.desk.visit(Key::Statuses),
            Key::Statuses => self.write_statuses(step),
        }
    }

    fn observe(&mut self, change: &Change, step: &mut Step) {
        let (kind, name) = change.key();
        if kind == Kind::Pod {
            self.follow_pod(&name, step);
        }
        if kind != Kind::Pod || self.backoffs.note_pod(&name, step) {
            self.desk.visit_at(Key::Statuses, step.now + Duration::seconds(1));
        }
        if let Some(id) = changed_host(change, step) {
            if let Some((pool, reason)) = self.backoffs.note_host(&id, step) {
                self.announce_backoff(&pool, &reason, step);
                step.decide(Decision::FloorUnmet { pool, reason });
            }
            let open = |view: &ClusterView| view.hosts.get(&id).is_some_and(|host| landing::is_open(host));
            if open(step.view) && !open(step.before) {
                self.last_landing = step.now;
                self.watch_landings(step);
            }
            if let HostId::Claim(claim) = id {
                self.desk.visit(Key::Hold(claim));
            }
        }
        if kind != Kind::CapacityBuffer && changes_rules(change, step) {
            self.plan.iter_mut().for_each(|plan| plan.outdated = true);
            self.backoffs.note_rule_change(step.now);
        }
        let unplanned = step.view.provisionable.len() > step.view.nominations.len()
            || (step.view.provisionable.contains(&name) && !step.view.nominations.contains_key(&name));
        if unplanned || !self.waiting.is_empty() || !self.unmet_floors.is_empty() || !step.view.buffers.is_empty() {
            self.desk.visit_at(Key::Plan, step.now + RETRY);
        }
    }

    fn hear(&mut self, message: &Message, step: &mut Step) {
        match message {
            Message::Planned(plan) => self.adopt(plan, step),
            Message::Decision(decision) => self.hear_decision(decision, step),
            Message::Rejected { decision: Decision::Provisioned(_), .. } => {
                self.finish_plan();
                self.desk.visit(Key::Plan);
            }
            _ => {}
        }
    }

    fn conclude(&mut self, key: &Key, _: &Effect, outcome: &Outcome, step: &mut Step) {
        let Key::Create(claim) = key else { return };
        match outcome {
            Outcome::Done => _ = self.creating.get_mut(claim).map(|creation| creation.acknowledged = true),
            Outcome::Gone => self.withdraw(claim.clone(), "its pool is gone".into(), step),
            Outcome::Refused(reason) => self.withdraw(claim.clone(), reason.clone(), step),
            _ => {}
        }
    }
}
