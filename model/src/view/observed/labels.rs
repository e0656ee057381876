//! The labels that agents give a node after it has joined. They can bring DaemonSets that no plan foresaw.

use std::ops::Bound;
use std::sync::Arc;

use crate::{ClusterView, Host, Labels, keys};

/// How many other nodes of a pool are asked whether they have a label too.
const MAX_WITNESSES: usize = 50;

/// Those that the node has and its claim lacks, but for the ones that Tenon works out for each type by itself.
fn beyond_claim(host: &Host) -> Option<Labels> {
    let (claim, node) = host.claim.as_ref().zip(host.node.as_ref())?;
    let is_late = |key: &str| {
        !claim.meta.labels.contains_key(key)
            && keys::canonical(key) == key
            && key != keys::HOSTNAME
            && !key.starts_with("karpenter.")
    };
    Some(node.meta.labels.iter().filter(|(key, _)| is_late(key)).map(|(key, it)| (key.clone(), it.clone())).collect())
}

impl ClusterView {
    /// The labels that a new node of this pool and type is expected to gain. An untried type is taken to be like its
    /// family, or else to gain what all the others do.
    pub fn late_labels(&self, pool: &str, instance_type: &str) -> Option<Arc<Labels>> {
        self.late_labels_of_family(pool, instance_type).cloned().or_else(|| self.common_late_labels(pool))
    }

    /// As [`Self::late_labels`], if the type or its family has been seen.
    pub fn late_labels_of_family(&self, pool: &str, instance_type: &str) -> Option<&Arc<Labels>> {
        let by_type = self.observed.late_labels.get(pool)?;
        by_type.get(instance_type).or_else(|| {
            let family = instance_type.split_inclusive('.').next()?;
            let (name, labels) = by_type.range::<str, _>((Bound::Included(family), Bound::Unbounded)).next()?;
            name.starts_with(family).then_some(labels)
        })
    }

    /// Those that every type of the pool has gained.
    pub fn common_late_labels(&self, pool: &str) -> Option<Arc<Labels>> {
        let mut all = self.observed.late_labels.get(pool)?.values();
        let mut common = Labels::clone(all.next()?);
        all.for_each(|labels| common.retain(|key, value| labels.get(key) == Some(value)));
        Some(Arc::new(common))
    }

    /// Whether any node of the pool has gained this label.
    pub fn is_late_label(&self, pool: &str, key: &str) -> bool {
        self.observed.late_labels.get(pool).is_some_and(|by_type| by_type.values().any(|it| it.contains_key(key)))
    }

    pub(super) fn observe_labels(&mut self, before: Option<&Host>, host: &Host) {
        let speaks = |host: &Host| host.is_initialized() && !host.is_deleting();
        let Some((pool, instance_type)) = host.pool().zip(host.label(keys::INSTANCE_TYPE)).filter(|_| speaks(host))
        else {
            return;
        };
        if before.is_some_and(|it| speaks(it) && it.is_settling() == host.is_settling() && it.labels() == host.labels())
        {
            return;
        }
        let Some(mut labels) = beyond_claim(host) else { return };
        // A young node may still get the rest.
        if let Some(expected) = host.is_settling().then(|| self.late_labels(pool, instance_type)).flatten() {
            super::fill(&mut labels, &expected);
        }
        let known = self.observed.late_labels.get(pool).and_then(|by_type| by_type.get(instance_type));
        // On an old node, a label that no other node has was put there by hand.
        if !host.is_settling() && !before.is_some_and(Host::is_settling) {
            let peers = || self.hosts.values().filter(|it| it.pool() == Some(pool) && it.id != host.id);
            labels.retain(|key, value| {
                known.is_some_and(|known| known.get(key) == Some(value))
                    || peers().take(MAX_WITNESSES).any(|peer| peer.labels().get(key) == Some(value))
            });
            known.inspect(|known| super::fill(&mut labels, known));
        }
        if known.is_none_or(|known| **known != labels) {
            let by_type = Arc::make_mut(&mut self.observed.late_labels).entry(pool.clone()).or_default();
            by_type.insert(instance_type.into(), Arc::new(labels));
        }
    }

    pub(in crate::view) fn remove_pool(&mut self, name: &str) {
        self.pools.remove(name);
        Arc::make_mut(&mut self.observed.late_labels).remove(name);
    }
}
