//! The ways in which a real cluster differs from its manifests: admission changes pods, and agents change nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{Duration, Name, Node, ObjectName, Pod, Resources, Timestamp, keys};

use super::{Cluster, Task};
use crate::ec2::SimInstance;
use crate::scenario::{NewNodes, Quirk};

#[derive(Default)]
pub(crate) struct Quirks {
    /// By workload.
    extra_requests: BTreeMap<ObjectName, Resources>,
    /// Each with the time from which it applies.
    pub new_nodes: Vec<(Timestamp, NewNodes)>,
    /// The latest comes first.
    attach_limits: Vec<(Name, u32)>,
    pub volume_driver_delay: Duration,
    topology_labels: bool,
}

impl Quirks {
    pub fn add(&mut self, now: Timestamp, quirk: &Quirk) {
        match quirk {
            Quirk::ExtraRequests(extras) => self.extra_requests.extend(extras.iter().cloned()),
            Quirk::NewNodes(rule) => self.new_nodes.push((now, rule.clone())),
            Quirk::AttachLimits(limits) => drop(self.attach_limits.splice(..0, limits.iter().cloned())),
            Quirk::LateVolumeDriver(delay) => self.volume_driver_delay = *delay,
            Quirk::TopologyLabels(on) => self.topology_labels = *on,
        }
    }

    pub fn extra_requests(&self, workload: &ObjectName) -> Option<&Resources> {
        self.extra_requests.get(workload)
    }

    pub fn attach_limit(&self, instance_type: &str) -> Option<u32> {
        let mut limits = self.attach_limits.iter();
        limits.find(|(pattern, _)| Quirk::names_type(pattern, instance_type)).map(|(_, limit)| *limit)
    }

    /// Those of `new_nodes` that apply to an instance, with their positions.
    pub fn rules_for<'a>(&'a self, instance: &'a SimInstance) -> impl Iterator<Item = (usize, &'a NewNodes)> {
        let pool = instance.node().meta.labels.get(keys::NODE_POOL);
        let rules = self.new_nodes.iter().enumerate().filter(move |(_, (since, rule))| {
            (*since..*since + rule.lasts).contains(&instance.launched)
                && rule.pool.as_ref().is_none_or(|own| Some(own) == pool)
        });
        rules.map(|(position, (_, rule))| (position, rule))
    }

    /// What a LimitRange or a webhook does to a new pod.
    pub(super) fn admit(&self, pod: &mut Pod) {
        if !self.extra_requests.is_empty()
            && let Some(extra) = self.extra_requests.get(&pod.workload())
        {
            Arc::make_mut(&mut pod.shape).requests.add(extra);
        }
    }
}

fn apply(rule: &NewNodes, node: &mut Node) {
    node.meta.labels.extend(rule.labels.clone());
    let added: Vec<_> = rule.taints.iter().filter(|taint| !node.has_taint(taint)).cloned().collect();
    node.taints.extend(added);
}

impl Cluster {
    /// The Node as its kubelet registers it.
    pub(super) fn joining_node(&self, instance: &SimInstance) -> Node {
        let mut node = instance.node().clone();
        let at_once = self.quirks.rules_for(instance).filter(|(_, rule)| rule.after.is_none());
        at_once.for_each(|(_, rule)| apply(rule, &mut node));
        if self.quirks.volume_driver_delay > Duration::ZERO {
            node.meta.labels.remove(keys::EBS_ZONE);
        }
        node
    }

    /// Its Node has become Ready.
    pub(super) fn start_agents(&mut self, provider_id: &Name) {
        let Some(instance) = self.ec2.instance(provider_id) else { return };
        let name = instance.id().clone();
        let later: Vec<_> = self.quirks.rules_for(instance).filter_map(|(it, rule)| Some((it, rule.after?))).collect();
        later.into_iter().for_each(|(rule, delay)| self.after(delay, Task::ChangeNewNode(name.clone(), rule)));
        if self.nodes.get(&name).is_some_and(|node| !node.meta.labels.contains_key(keys::EBS_ZONE)) {
            self.after(self.quirks.volume_driver_delay, Task::StartVolumeDriver(name));
        }
    }

    pub(super) fn change_new_node(&mut self, name: &Name, rule: usize) {
        let rule = self.quirks.new_nodes[rule].1.clone();
        self.update_node(name, |node| apply(&rule, node));
    }

    pub(super) fn start_volume_driver(&mut self, name: &Name) {
        self.update_node(name, label_for_volumes);
        if let Some(node) = self.nodes.get(name).cloned() {
            self.install_storage_drivers(&node);
        }
    }

    /// From Kubernetes 1.35, a bind copies these labels from the Node.
    pub(super) fn topology_labels(&self, node: &Name) -> Vec<(Name, Name)> {
        let labels = self.nodes.get(node).filter(|_| self.quirks.topology_labels).map(|node| &node.meta.labels);
        let copied = labels.into_iter().flatten().filter(|(key, _)| [keys::ZONE, keys::REGION].contains(&&***key));
        copied.map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

/// What the EBS driver does to a Node.
pub(crate) fn label_for_volumes(node: &mut Node) {
    let zone = node.meta.labels.get(keys::ZONE).cloned();
    node.meta.labels.extend(zone.map(|zone| (keys::EBS_ZONE.into(), zone)));
}
