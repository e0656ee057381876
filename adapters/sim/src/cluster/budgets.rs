//! PodDisruptionBudgets: their status, and the Eviction API.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{Kind, Name, Object, ObjectName, Pdb, Pod, PodCount, PodPhase};

use super::Cluster;

struct Tracked {
    pdb: Pdb,
    pods: BTreeSet<ObjectName>,
}

#[derive(Default)]
pub(super) struct Budgets {
    all: BTreeMap<ObjectName, Tracked>,
    stale: BTreeSet<ObjectName>,
}

impl Budgets {
    pub fn has_work(&self) -> bool {
        !self.stale.is_empty()
    }

    pub fn mark_stale_in(&mut self, namespace: &Name) {
        let from_it = self.all.range(ObjectName::new(namespace.clone(), "")..).map(|(name, _)| name);
        self.stale.extend(from_it.take_while(|name| name.namespace == *namespace).cloned());
    }

    pub fn pod_changed(&mut self, old: Option<&Pod>, new: Option<&Pod>) {
        let Some(pod) = new.or(old) else { return };
        if old.zip(new).is_some_and(|(old, new)| is_healthy(old) == is_healthy(new) && old.shape == new.shape) {
            return;
        }
        let in_namespace = self.all.range_mut(ObjectName::new(pod.name.namespace.clone(), "")..);
        for (name, tracked) in in_namespace.take_while(|(name, _)| name.namespace == pod.name.namespace) {
            let covers = new.is_some_and(|pod| tracked.pdb.covers(pod));
            if covers {
                tracked.pods.insert(pod.name.clone());
            }
            if covers || tracked.pods.remove(&pod.name) {
                self.stale.insert(name.clone());
            }
        }
    }
}

fn is_healthy(pod: &Pod) -> bool {
    pod.ready && pod.deleted.is_none()
}

impl Cluster {
    pub(super) fn apply_budget(&mut self, pdb: &Pdb) {
        let pods = self.pods.values().filter(|state| pdb.covers(&state.pod)).map(|state| state.pod.name.clone());
        self.budgets.all.insert(pdb.name.clone(), Tracked { pdb: pdb.clone(), pods: pods.collect() });
        self.budgets.stale.insert(pdb.name.clone());
        self.request_reconcile();
    }

    pub(super) fn delete_budget(&mut self, name: &ObjectName) -> bool {
        self.remove_other(Kind::PodDisruptionBudget, name);
        self.budgets.all.remove(name).is_some()
    }

    pub(super) fn reconcile_budgets(&mut self) {
        for name in std::mem::take(&mut self.budgets.stale) {
            if let Some(tracked) = self.budgets.all.get(&name) {
                let disruptions_allowed = self.health(tracked).allowed();
                self.put_other(Object::Pdb(Arc::new(Pdb { disruptions_allowed, ..tracked.pdb.clone() })));
            }
        }
    }

    fn health(&self, tracked: &Tracked) -> Health {
        let pods = || tracked.pods.iter().map(|name| &self.pods[name]);
        let healthy = pods().filter(|state| is_healthy(&state.pod)).count() as i64;
        let controllers: BTreeSet<usize> = pods().filter_map(|state| state.controller).collect();
        let expected: i64 = controllers.iter().map(|id| i64::from(self.workloads.spec(*id).replicas)).sum();
        let of_expected = |amount| match amount {
            PodCount::Pods(pods) => i64::from(pods),
            PodCount::Percent(percent) => (expected.saturating_mul(i64::from(percent)).saturating_add(99)) / 100,
        };
        let desired = match (tracked.pdb.max_unavailable, tracked.pdb.min_available) {
            (None, Some(PodCount::Pods(pods))) => i64::from(pods),
            (None, Some(least)) if expected > 0 => of_expected(least),
            (Some(most), _) if expected > 0 => (expected - of_expected(most)).max(0),
            // Those two rules allow nothing without the scale of a controller, and neither does a budget with no rule.
            _ => return Health { healthy: 0, desired: 0 },
        };
        Health { healthy, desired }
    }

    /// Why the Eviction API would refuse this pod now.
    pub fn eviction_obstacle(&self, pod: &Pod) -> Option<String> {
        if pod.phase != PodPhase::Running || pod.deleted.is_some() {
            return None;
        }
        let mut covering = self.budgets.all.values().filter(|tracked| tracked.pods.contains(&pod.name));
        let tracked = covering.next()?;
        if covering.next().is_some() {
            return Some("it has more than one PodDisruptionBudget".to_owned());
        }
        let health = self.health(tracked);
        let costs_nothing = !pod.ready
            && (tracked.pdb.always_allow_unhealthy || (health.healthy >= health.desired && health.desired > 0));
        (!costs_nothing && health.allowed() == 0)
            .then(|| format!("PodDisruptionBudget {} allows no disruption", tracked.pdb.name))
    }
}

struct Health {
    healthy: i64,
    desired: i64,
}

impl Health {
    fn allowed(&self) -> i32 {
        i32::try_from((self.healthy - self.desired).max(0)).unwrap_or(i32::MAX)
    }
}
