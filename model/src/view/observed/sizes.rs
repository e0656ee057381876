//! The real size and attach limits of instance types, learned from the nodes that registered.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::keys::{self, condition};
use crate::{ClusterView, CsiNode, Host, InstanceType, Name, Node, NodeClass, Resources};

/// The reasons of a `Drifted` condition that say that a new node would boot differently.
const OUTDATED: [&str; 2] = ["NodeClassDrift", "AMIDrift"];
const LEARNED: [&str; 4] = [Resources::CPU, Resources::MEMORY, Resources::PODS, Resources::EPHEMERAL_STORAGE];

/// The least of each resource that any node of one type and class has reported. A zero is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RealSize {
    pub(crate) capacity: Resources,
    pub(crate) allocatable: Resources,
    /// By CSI driver.
    #[serde(default)]
    pub(crate) attach_limits: BTreeMap<Name, u32>,
}

/// Sizes instance types under one class.
pub struct Sizer<'a> {
    class: &'a NodeClass,
    real: Option<&'a BTreeMap<Name, RealSize>>,
    /// By the catalogue's memory: the most that a type with that much has fallen short by.
    shortfalls: BTreeMap<i64, i64>,
    /// By CSI driver and the catalogue's CPU: how many types have shown an attach limit, and the highest.
    attach_limits: BTreeMap<(&'a str, i64), (u32, u32)>,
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

    /// How many volumes of this driver a new node attaches, where `assumed` holds until nodes show otherwise.
    pub fn attach_limit(&self, instance_type: &InstanceType, driver: &str, assumed: u32) -> u32 {
        let own = self.real.and_then(|real| real.get(&instance_type.name)?.attach_limits.get(driver));
        own.copied().unwrap_or_else(|| match self.attach_limits.get(&(driver, instance_type.capacity.cpu)) {
            // One type may be an exception. Two are a rule, or else each of their many siblings would be tried.
            Some((2.., highest)) => assumed.min(*highest),
            _ => assumed,
        })
    }
}

/// Memory is only estimated and huge pages are not predicted, so those are corrected both ways. The rest is configured,
/// and a plan counts on no more.
fn correct(predicted: &mut Resources, real: &Resources) {
    for (name, amount) in real.iter() {
        let both_ways = name == Resources::MEMORY || Resources::is_huge_pages(name);
        predicted.set(name, if both_ways { amount } else { amount.min(predicted.get(name)) });
    }
}

fn lower(least: &mut Resources, reported: &Resources) {
    // A kubelet reports its huge pages from the start, so of those a zero is known.
    let so_far = if least.memory == 0 { reported.clone() } else { least.clone() };
    so_far.huge_pages().for_each(|(name, amount)| least.set(name, amount.min(reported.get(name))));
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
    /// An overlay promised some of its resources, which other nodes of its type may not get.
    overlaid: bool,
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
            overlaid: claim.meta.annotation(keys::CAPACITY_OVERLAY_APPLIED) == Some("true"),
        })
    }

    /// Its capacity and allocatable resources before any overlay, which takes its huge pages out of memory by itself.
    fn size(&self) -> (Resources, Resources) {
        let (mut capacity, mut allocatable) = (self.node.capacity.clone(), self.node.allocatable.clone());
        for (name, amount) in self.node.allocatable.huge_pages().filter(|_| self.overlaid) {
            allocatable.memory = allocatable.memory.saturating_add(amount);
            [&mut capacity, &mut allocatable].into_iter().for_each(|size| size.set(name, 0));
        }
        (capacity, allocatable)
    }
}

impl ClusterView {
    pub fn sizer<'a>(&'a self, class: &'a NodeClass) -> Sizer<'a> {
        let real = self.observed.sizes.get(&class.meta.name);
        let (mut shortfalls, mut attach_limits) = (BTreeMap::new(), BTreeMap::new());
        for (name, size) in real.into_iter().flatten().filter(|(_, size)| size.allocatable.memory > 0) {
            let Some(instance_type) = self.catalog.instance_type(name) else { continue };
            let shortfall = instance_type.size(class).1.memory.saturating_sub(size.allocatable.memory);
            let worst: &mut i64 = shortfalls.entry(instance_type.capacity.memory).or_default();
            *worst = shortfall.max(*worst);
            for (driver, limit) in &size.attach_limits {
                let (types, highest): &mut (u32, u32) =
                    attach_limits.entry((&**driver, instance_type.capacity.cpu)).or_default();
                (*types, *highest) = (*types + 1, (*highest).max(*limit));
            }
        }
        Sizer { class, real, shortfalls, attach_limits }
    }

    /// The fewest volumes of this driver that a node of this class and type has been able to attach.
    pub fn attach_limit(&self, class: &str, instance_type: &str, driver: &str) -> Option<u32> {
        self.observed.sizes.get(class)?.get(instance_type)?.attach_limits.get(driver).copied()
    }

    pub(super) fn observe_size(&mut self, before: Option<&Host>, host: &Host) {
        let Some(sample) = Sample::of(host) else { return };
        // A node speaks once, so that one from before a change of its class does not teach the old size again.
        let is_old_news = before
            .and_then(Sample::of)
            .map(|earlier| earlier.outdated == sample.outdated && earlier.node.allocatable == sample.node.allocatable);
        if is_old_news.unwrap_or(sample.outdated) {
            return;
        }
        if sample.outdated {
            let sizes = Arc::make_mut(&mut self.observed.sizes).get_mut(sample.class);
            sizes.into_iter().for_each(|sizes| _ = sizes.remove(sample.instance_type));
        } else {
            self.lower_size(&sample);
        }
    }

    fn lower_size(&mut self, sample: &Sample) {
        let known = self.observed.sizes.get(sample.class).and_then(|sizes| sizes.get(sample.instance_type));
        let (mut least, (capacity, allocatable)) = (known.cloned().unwrap_or_default(), sample.size());
        lower(&mut least.capacity, &capacity);
        lower(&mut least.allocatable, &allocatable);
        for (driver, limit) in self.csi_nodes.get(&sample.node.meta.name).into_iter().flat_map(|it| &it.limits) {
            least
                .attach_limits
                .entry(driver.clone())
                .and_modify(|least| *least = (*least).min(*limit))
                .or_insert(*limit);
        }
        if known != Some(&least) {
            let sizes = Arc::make_mut(&mut self.observed.sizes).entry(sample.class.clone()).or_default();
            sizes.insert(sample.instance_type.clone(), least);
        }
    }

    pub(in crate::view) fn put_csi_node(&mut self, node: Arc<CsiNode>) {
        let host = self.host_of_node(&node.name).cloned();
        self.csi_nodes.insert(node.name.clone(), node);
        if let Some(sample) = host.as_deref().and_then(Sample::of).filter(|sample| !sample.outdated) {
            self.lower_size(&sample);
        }
    }

    pub(in crate::view) fn put_class(&mut self, class: Arc<NodeClass>) {
        if self.node_classes.get(&class.meta.name).is_some_and(|old| !boots_alike(old, &class)) {
            Arc::make_mut(&mut self.observed.sizes).remove(&class.meta.name);
        }
        self.node_classes.insert(class.meta.name.clone(), class);
    }

    pub(in crate::view) fn remove_class(&mut self, name: &Name) {
        self.node_classes.remove(name);
        Arc::make_mut(&mut self.observed.sizes).remove(name);
    }
}

/// The hash covers the user data, which can set memory aside too.
pub(super) fn boots_alike(old: &NodeClass, new: &NodeClass) -> bool {
    (old.family, &old.kubelet, &old.volumes, old.instance_store_raid0, &old.hash)
        == (new.family, &new.kubelet, &new.volumes, new.instance_store_raid0, &new.hash)
}
