//! Nodes that register and never initialize: first no pod waits for them any more, and then they are given up.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tenon_model::ConditionStatus::{False, Unknown};
use tenon_model::keys::condition;
use tenon_model::{BudgetReason, Claim, DisruptionMode, Duration, Host, Kind, Name, Timestamp};

use super::{Key, Launcher};
use crate::machine::Step;
use crate::machine::desk::doubled;
use crate::machine::patches::ClaimEdit;
use crate::message::Event;

/// From registration until the node has stalled, and until it is given up.
const TIMEOUTS: [Duration; 2] = [Duration::minutes(5), Duration::minutes(15)];
/// The same where a driver must be installed, which may first have to be compiled.
const DRIVER_TIMEOUTS: [Duration; 2] = [Duration::minutes(20), Duration::minutes(60)];
/// A new epoch watches a node for this long before it takes it for stuck.
const MIN_WATCH: Duration = Duration::minutes(1);
const RECHECK: Duration = Duration::minutes(1);
const MAX_DRAIN_BACKOFF: Duration = Duration::minutes(24 * 60);

/// By pool: how many stalled nodes were drained since one last initialized, and when the next may be. If the pool is
/// at fault, each new node stalls too, and its pods would be moved for ever.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct StalledDrains(BTreeMap<Name, (u32, Timestamp)>);

impl StalledDrains {
    pub fn note_initialized(&mut self, pool: &Name) {
        self.0.remove(pool);
    }

    fn note_drain(&mut self, pool: &Name, now: Timestamp) {
        let (drains, next) = self.0.entry(pool.clone()).or_default();
        *next = now + doubled(TIMEOUTS[1], *drains, MAX_DRAIN_BACKOFF);
        *drains = drains.saturating_add(1);
    }
}

fn needs_driver(host: &Host, claim: &Claim, step: &Step) -> bool {
    let listed = host.offering().and_then(|it| step.view.catalog.instance_type(&it.instance_type));
    claim.requests.extended().next().is_some() || listed.is_some_and(tenon_planner::is_exotic)
}

impl Launcher {
    /// Says in the claim's `Initialized` condition what the node still lacks, and acts when that lasts.
    pub(super) fn await_initialization(
        &mut self,
        (host, claim): (&Host, &Claim),
        (reason, lack): (&str, &str),
        edit: &mut ClaimEdit,
        step: &mut Step,
    ) {
        let key = Key::Claim(claim.meta.name.clone());
        self.progress(claim).patching_since = None;
        let timeouts = if needs_driver(host, claim, step) { DRIVER_TIMEOUTS } else { TIMEOUTS };
        let registered = claim.status.conditions.get(condition::REGISTERED).map_or(claim.meta.created, |it| it.since);
        let watched = *self.progress(claim).booting_since.get_or_insert(step.now) + MIN_WATCH;
        let [stalls, ends] = timeouts.map(|timeout| watched.max(registered + timeout));
        if step.now < stalls && !host.is_stalled() {
            edit.condition(condition::INITIALIZED, Some((Unknown, reason, lack)));
            return self.desk.visit_at(key, stalls);
        }

        let mut message = format!("{lack}, more than {} after it registered", timeouts[0]);
        if !std::mem::replace(&mut self.progress(claim).stalled, true) {
            self.desk.publish(Event::warning(Kind::NodeClaim, &claim.meta, "InitializationStalled", &*message), step);
        }
        if step.now < ends {
            self.desk.visit_at(key, ends);
        } else if let Some(why) = self.keeps_stalled(host, step) {
            message = format!("{message}; it is kept because {why}");
            self.desk.visit_around(key, step.now + RECHECK);
        } else {
            if let Some(pool) = host.pool().filter(|_| host.bound.counts.reschedulable > 0) {
                self.stalled_drains.note_drain(pool, step.now);
            }
            return self.give_up(claim, format!("not initialized in {}: {lack}", timeouts[1]), step);
        }
        edit.condition(condition::INITIALIZED, Some((False, reason, &message)));
    }

    /// A node that runs pods is of use after all, so it waits for PDBs, budgets and windows.
    fn keeps_stalled(&self, host: &Host, step: &Step) -> Option<String> {
        let (view, now) = (step.view, step.now);
        if host.node.as_ref().is_some_and(|node| node.refuses_disruption()) {
            return Some("it has do-not-disrupt".to_owned());
        }
        if let Some(pod) = host.bound.pods.values().find(|pod| pod.refuses_disruption(now)) {
            return Some(format!("pod {} has do-not-disrupt", pod.name));
        }
        if let Some(kind) = view.stale.iter().next() {
            return Some(format!("the watch of {kind} objects is broken"));
        }
        if host.bound.counts.reschedulable == 0 {
            return None;
        }
        // With a terminationGracePeriod, the drain would not wait for it.
        let mut pdbs = host.bound.pods.values().filter(|pod| pod.is_reschedulable()).flat_map(|pod| view.pdbs_of(pod));
        if let Some(pdb) = pdbs.find(|pdb| pdb.disruptions_allowed <= 0) {
            return Some(format!("PodDisruptionBudget {} allows no eviction", pdb.name));
        }
        let pool = host.pool().and_then(|pool| view.pools.get(pool));
        let peers = || view.hosts.values().filter(|peer| peer.pool() == host.pool());
        let (nodes, leaving) = (peers().count() as u32, peers().filter(|peer| peer.is_leaving()).count() as u32);
        let is_closed = pool.is_some_and(|pool| {
            view.pool_fault(pool).is_some()
                || pool.budget(BudgetReason::Drifted, nodes, now) <= leaving
                || view.closed_by(pool, BudgetReason::Drifted, now).is_some()
        });
        if is_closed || view.settings.disruption != DisruptionMode::All {
            return Some("it runs pods, and its pool allows no disruption now".to_owned());
        }
        let (_, next) = self.stalled_drains.0.get(host.pool()?).filter(|(_, next)| now < *next)?;
        Some(format!("it runs pods, and its pool drains no other such node before {}", next.whole_seconds()))
    }
}
