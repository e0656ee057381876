//! What real nodes and pods have shown, where a template, the catalogue or a formula only guesses.
//!
//! It is folded from the journal's facts like the rest of the view, but it outlasts the objects that showed it, and
//! each epoch hands it to the next.

mod daemons;
mod labels;
mod sizes;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ClusterView, Host};
use crate::{Labels, Name, NodeClass, ObjectName};
pub(crate) use daemons::RealDaemon;
pub(crate) use sizes::RealSize;
pub use sizes::Sizer;

/// A write copies its whole map, so each is compared first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Observations {
    /// By node class and instance type.
    pub sizes: Arc<BTreeMap<Name, BTreeMap<Name, RealSize>>>,
    /// By DaemonSet.
    pub daemons: Arc<BTreeMap<ObjectName, RealDaemon>>,
    /// By pool and instance type: the labels that nodes have beyond their claim's.
    pub late_labels: Arc<BTreeMap<Name, BTreeMap<Name, Arc<Labels>>>>,
}

/// The observations of one epoch, for the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SavedObservations {
    observations: Observations,
    /// As they were, since one may change while no controller runs.
    classes: Vec<Arc<NodeClass>>,
}

impl ClusterView {
    /// Learns from a host that is about to replace its earlier state.
    pub(super) fn observe_host(&mut self, host: &Host) {
        let before = self.hosts.get(&host.id).cloned();
        let sources = |host: &Host| {
            (host.claim.as_ref().map(Arc::as_ptr), host.node.as_ref().map(Arc::as_ptr), host.is_settling())
        };
        if before.as_deref().is_none_or(|before| sources(before) != sources(host)) {
            self.observe_size(before.as_deref(), host);
            self.observe_labels(before.as_deref(), host);
        }
    }

    /// Goes back to the predictions for the new nodes of this pool, until those have shown otherwise again.
    pub fn forget_observations(&mut self, pool: &Name) {
        if let Some(pool) = self.pools.get(pool) {
            Arc::make_mut(&mut self.observed.sizes).remove(&pool.template.node_class.name);
        }
        Arc::make_mut(&mut self.observed.late_labels).remove(pool);
        Arc::make_mut(&mut self.observed.daemons).values_mut().for_each(RealDaemon::forget_requests);
    }

    pub fn save_observations(&self) -> SavedObservations {
        SavedObservations {
            observations: self.observed.clone(),
            classes: self.node_classes.values().cloned().collect(),
        }
    }

    /// Fills in what no running node or pod has shown again, as far as its class, pool or DaemonSet is unchanged.
    pub fn restore_observations(&mut self, saved: &SavedObservations) {
        for old in &saved.classes {
            let name = &old.meta.name;
            let unchanged = self.node_classes.get(name).is_some_and(|class| sizes::boots_alike(old, class));
            if let Some(sizes) = saved.observations.sizes.get(name).filter(|_| unchanged) {
                fill(Arc::make_mut(&mut self.observed.sizes).entry(name.clone()).or_default(), sizes);
            }
        }
        for (pool, labels) in saved.observations.late_labels.iter().filter(|(pool, _)| self.pools.contains_key(*pool)) {
            let by_type = Arc::make_mut(&mut self.observed.late_labels).entry(pool.clone()).or_default();
            for (instance_type, labels) in labels {
                fill(Arc::make_mut(by_type.entry(instance_type.clone()).or_default()), labels);
            }
        }
        for (name, daemon) in saved.observations.daemons.iter() {
            self.restore_daemon(name, daemon);
        }
    }
}

fn fill<V: Clone>(present: &mut BTreeMap<Name, V>, saved: &BTreeMap<Name, V>) {
    for (key, value) in saved {
        present.entry(key.clone()).or_insert_with(|| value.clone());
    }
}
