//! Whether a pod may go on a node.

use tenon_model::{HostPort, Node, NodeTerm, Pod, PodShape, Taint, TaintEffect, keys};

use super::cache::{Cache, Class, ClassId, Slot, SlotId};
use super::topology::TopologyFilter;
use super::volumes::VolumeFilter;

/// What is worked out once per attempt, as kube-scheduler's PreFilter does.
pub(super) struct Filter<'a> {
    cache: &'a Cache,
    class: &'a Class,
    class_id: ClassId,
    pod: &'a Pod,
    topology: TopologyFilter<'a>,
    volumes: VolumeFilter<'a>,
    /// It has neither volumes nor host ports.
    is_plain: bool,
}

impl Cache {
    /// `None` if the pod can go nowhere. The class must be [prepared](Self::prepare).
    pub(super) fn filter<'a>(&'a self, class_id: ClassId, pod: &'a Pod) -> Option<Filter<'a>> {
        let class = &self.classes[class_id];
        // The simulated cluster has no device drivers.
        if class.shape.resource_claims {
            return None;
        }
        let volumes = self.storage.filter(pod)?;
        let is_plain = pod.volumes.is_empty() && class.shape.host_ports.is_empty();
        Some(Filter {
            cache: self,
            class,
            class_id,
            pod,
            topology: TopologyFilter::new(self, class),
            volumes,
            is_plain,
        })
    }
}

impl Filter<'_> {
    #[inline(always)]
    pub fn passes(&self, id: SlotId) -> bool {
        if !self.class.open.contains(id) {
            return false;
        }
        let glance = self.cache.glance(self.class_id, id);
        glance.score.is_some()
            && (self.topology.is_empty() || self.topology.passes(id))
            && (self.is_plain && !glance.has_nominated || self.passes_rare_rules(id))
    }

    fn passes_rare_rules(&self, id: SlotId) -> bool {
        let slot = &self.cache.slots[id];
        !self.ports_clash(slot.pods.values().map(|pod| &**pod))
            && self.leaves_room_for_nominated(id, slot)
            && self.volumes.passes(slot)
    }

    fn ports_clash<'a>(&self, mut others: impl Iterator<Item = &'a Pod>) -> bool {
        let wanted = &self.class.shape.host_ports;
        let clash = |a: &HostPort, b: &HostPort| {
            a.port == b.port && a.protocol == b.protocol && (a.ip.is_none() || b.ip.is_none() || a.ip == b.ip)
        };
        !wanted.is_empty()
            && others.any(|other| other.shape.host_ports.iter().any(|used| wanted.iter().any(|it| clash(it, used))))
    }

    /// A nominated pod holds its place against all but higher priorities.
    fn leaves_room_for_nominated(&self, id: SlotId, slot: &Slot) -> bool {
        if slot.nominated.is_empty() {
            return true;
        }
        let shape = &self.class.shape;
        let nominated = slot.nominated.values().map(|other| &**other);
        let rivals = nominated.filter(|other| other.name != self.pod.name && other.shape.priority >= shape.priority);
        let mut free = slot.free.clone();
        rivals.clone().for_each(|rival| free.subtract(&rival.shape.requests));
        shape.requests.fits_in(&free)
            && !self.ports_clash(rivals.clone())
            && self.topology.passes_beside(id, rivals.map(|rival| &*rival.shape))
    }
}

/// The node selector and the required node affinity.
pub(crate) fn selects_node(shape: &PodShape, node: &Node) -> bool {
    shape.node_selector.iter().all(|(key, value)| node.meta.labels.get(key) == Some(value))
        && terms_admit(&shape.node_affinity, node)
}

/// No terms at all admit any node.
pub(super) fn terms_admit(terms: &[NodeTerm], node: &Node) -> bool {
    terms.is_empty() || terms.iter().any(|term| term_admits(term, node))
}

pub(super) fn term_admits(term: &NodeTerm, node: &Node) -> bool {
    !(term.labels.is_empty() && term.names.is_empty())
        && term.labels.iter().all(|requirement| requirement.admits(node.meta.label(&requirement.key)))
        && term.names.iter().all(|requirement| requirement.admits(Some(&node.meta.name)))
}

pub(crate) fn tolerates_node(shape: &PodShape, node: &Node) -> bool {
    node.taints.iter().all(|taint| taint.effect == TaintEffect::PreferNoSchedule || shape.tolerates(taint))
}

pub(super) fn is_cordoned_for(shape: &PodShape, node: &Node) -> bool {
    node.unschedulable && !shape.tolerates(&Taint::new(keys::UNSCHEDULABLE_TAINT, TaintEffect::NoSchedule))
}
