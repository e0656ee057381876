//! The real size of instance types, learned from the nodes that registered.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{ClusterView, Host};
use crate::keys::{self, condition};
use crate::{InstanceType, Name, Node, NodeClass, Resources};

/// The reasons of a `Drifted` condition that say that a new node would boot differently.
const OUTDATED: [&str; 2] = ["NodeClassDrift", "AMIDrift"];
const LEARNED: [&str; 4] = [Resources::CPU, Resources::MEMORY, Resources::PODS, Resources::EPHEMERAL_STORAGE];

/// The least of each resource that any node of one type and class has reported. A zero is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RealSize {
    pub(crate) capacity: Resources,
    pub(crate) allocatable: Resources,
}

/// Sizes instance types under one class.
pub struct Sizer<'a> {
    class: &'a NodeClass,
    real: Option<&'a OrdMap<Name, RealSize>>,
    /// By the catalogue's memory: the most that a type with that much has fallen short by.
    shortfalls: BTreeMap<i64, i64>,
}

impl Sizer<'_> {
    /// A type's capacity and its allocatable resources.
    pub fn size(&self, instance_type: &InstanceType) -> (Resources, Resources) {
        let (mut capacity, mut allocatable) = instance_type.size(self.class);
        if let Some(real) = self.real.and_then(|real| real.get(&instance_type.name)) {
            correct(&mut capacity, &real.capacity);
            correct(&mut allocatable, &real.allocatable);
        } else if let Some(shortfall) = self.shortfalls.get(&instance_type.capacity.memory) {
            // Or else the next plan would try the same pods on each of its many siblings in turn.
            allocatable.memory = allocatable.memory.saturating_sub(*shortfall).max(0);
        }
        (capacity, allocatable)
    }
}

/// Memory is only estimated, so it is corrected both ways. The rest is configured, and a plan counts on no more.
fn correct(predicted: &mut Resources, real: &Resources) {
    for (name, amount) in real.iter() {
        predicted.set(name, if name == Resources::MEMORY { amount } else { amount.min(predicted.get(name)) });
    }
}

fn lower(least: &mut Resources, reported: &Resources) {
    for name in LEARNED {
        let known = [least.get(name), reported.get(name)].into_iter().filter(|amount| *amount > 0);
        least.set(name, known.min().unwrap_or(0));
    }
}

/// What a registered node says about its type.
struct Sample<'a> {
    class: &'a Name,
    instance_type: &'a Name,
    node: &'a Node,
    outdated: bool,
}

impl<'a> Sample<'a> {
    fn of(host: &'a Host) -> Option<Self> {
        let claim = host.claim.as_ref().filter(|claim| claim.spec.node_class.is_supported())?;
        let node = host.node.as_ref().filter(|node| node.meta.labels.contains_key(keys::REGISTERED))?;
        let drift = claim.status.conditions.get(condition::DRIFTED);
        Some(Self {
            class: &claim.spec.node_class.name,
            instance_type: node.meta.labels.get(keys::INSTANCE_TYPE)?,
            node,
            outdated: drift.is_some_and(|drift| OUTDATED.contains(&&*drift.reason)),
        })
    }
}

impl ClusterView {
    pub fn sizer<'a>(&'a self, class: &'a NodeClass) -> Sizer<'a> {
        let real = self.real_sizes.get(&class.meta.name);
        let mut shortfalls = BTreeMap::new();
        for (name, size) in real.into_iter().flatten().filter(|(_, size)| size.allocatable.memory > 0) {
            let Some(instance_type) = self.catalog.instance_type(name) else { continue };
            let shortfall = instance_type.size(class).1.memory.saturating_sub(size.allocatable.memory);
            let worst: &mut i64 = shortfalls.entry(instance_type.capacity.memory).or_default();
            *worst = shortfall.max(*worst);
        }
        Sizer { class, real, shortfalls }
    }

    /// Learns from a host that is about to replace its earlier state.
    pub(super) fn learn_size(&mut self, host: &Host) {
        let before = self.hosts.get(&host.id);
        let sources = |host: &Host| (host.claim.as_ref().map(Arc::as_ptr), host.node.as_ref().map(Arc::as_ptr));
        if before.is_some_and(|before| sources(before) == sources(host)) {
            return;
        }
        let Some(sample) = Sample::of(host) else { return };
        // A node speaks once, so that one from before a change of its class does not teach the old size again.
        let is_old_news = before
            .and_then(|before| Sample::of(before))
            .map(|earlier| earlier.outdated == sample.outdated && earlier.node.allocatable == sample.node.allocatable);
        if is_old_news.unwrap_or(sample.outdated) {
            return;
        }
        let sizes = self.real_sizes.entry(sample.class.clone()).or_default();
        if sample.outdated {
            sizes.remove(sample.instance_type);
        } else {
            let least = sizes.entry(sample.instance_type.clone()).or_default();
            lower(&mut least.capacity, &sample.node.capacity);
            lower(&mut least.allocatable, &sample.node.allocatable);
        }
    }

    pub(super) fn put_class(&mut self, class: Arc<NodeClass>) {
        let resized = |old: &Arc<NodeClass>| {
            (old.family, &old.kubelet, &old.volumes, old.instance_store_raid0)
                != (class.family, &class.kubelet, &class.volumes, class.instance_store_raid0)
        };
        if self.node_classes.get(&class.meta.name).is_some_and(resized) {
            self.real_sizes.remove(&class.meta.name);
        }
        self.node_classes.insert(class.meta.name.clone(), class);
    }

    pub(super) fn remove_class(&mut self, name: &Name) {
        self.node_classes.remove(name);
        self.real_sizes.remove(name);
    }
}
