//! Whether a waiting pod could run, whatever reason Tenon gives: kube-scheduler is asked about the nodes that a pool
//! could launch for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::keys::{self, condition};
use tenon_model::{
    ClaimSpec, Kind, Labels, Machine, Meta, Node, Object, ObjectName, OfferingKey, Pod, Pool, Resources, Timestamp,
};

use super::launches::{limits_on, too_few};
use super::{Judge, most_nodes, policies_of, staying};
use crate::cluster::Cluster;
use crate::scheduler::{fits, selects_node, tolerates_node};

/// Each takes a pass over the catalogue and the cluster.
const MOST_SHAPES: usize = 20;
const NEW_NODE: &str = "new-node";

/// What a pool's template or a claim allows, each with the labels that its node would have.
pub(super) fn offerings(cluster: &Cluster, spec: &ClaimSpec, labels: &Labels) -> Vec<(OfferingKey, Machine)> {
    let name = ObjectName::cluster(spec.node_class.name.clone());
    let Some(Object::NodeClass(class)) = cluster.other(Kind::EC2NodeClass, &name) else { return Vec::new() };
    let catalog = cluster.ec2.catalog();
    let supported = catalog.types.iter().filter(|instance_type| class.supports(instance_type));
    let keys = supported.flat_map(|it| it.offerings.iter().map(|offering| it.key_of(offering)));
    let allowed = keys.filter(|key| class.serves_zone(&key.zone)).filter_map(|key| {
        let mut machine = catalog.machine(class, &key)?;
        machine.labels.extend(labels.clone());
        let label = |key: &str| machine.labels.get(keys::canonical(key)).map(|value| &**value);
        spec.requirements.iter().all(|it| it.admits(label(&it.key))).then_some((key, machine))
    });
    allowed.collect()
}

impl Judge {
    pub(super) fn starved_pods(&self, cluster: &Cluster, long_ago: Timestamp) -> Vec<String> {
        let mut shapes = BTreeSet::new();
        let waiting = cluster.waiting_pods().filter(|it| it.created < long_ago && it.pod.shape.scheduler.is_none());
        let typical = waiting.map(|state| &state.pod).filter(|pod| shapes.insert(Arc::as_ptr(&pod.shape)));
        let starved = typical.take(MOST_SHAPES).filter_map(|pod| {
            let (pool, key) =
                cluster.pools().find_map(|pool| Some((pool, self.room_in(cluster, pool, pod, long_ago)?)))?;
            Some(format!("pod {} has no node, though pool {} could run it on {key}", pod.name, pool.meta.name))
        });
        starved.collect()
    }

    fn room_in(&self, cluster: &Cluster, pool: &Pool, pod: &Pod, long_ago: Timestamp) -> Option<OfferingKey> {
        let grows = pool.replicas.is_none()
            && pool.status.conditions.is_true(condition::READY)
            && most_nodes(cluster, pool).is_none_or(|most| staying(cluster, pool).count() < most);
        if !is_plain(cluster, pool) || !grows {
            return None;
        }
        let mut labels = pool.template_labels.clone();
        labels.extend([(keys::NODE_POOL.into(), pool.meta.name.clone()), (keys::HOSTNAME.into(), NEW_NODE.into())]);
        let mut by_zone = BTreeMap::<_, Vec<_>>::new();
        for (key, machine) in offerings(cluster, &pool.template, &labels) {
            let node = beside_daemons(cluster, pool, machine);
            let for_sale = cluster.ec2.catalog().offering(&key).is_some_and(|it| it.reservation.is_none())
                && !cluster.ec2.is_short_of(&key, long_ago);
            let attaches =
                cluster.quirks.attach_limit(&key.instance_type).is_none_or(|it| pod.volumes.len() <= it as usize);
            let suits = attaches && pod.shape.requests.fits_in(&node.allocatable) && selects_node(&pod.shape, &node);
            if for_sale && suits && self.is_within_limits(cluster, pool, &node.capacity) {
                by_zone.entry(key.zone.clone()).or_default().push((key, node));
            }
        }
        by_zone.into_values().find_map(|choice| {
            let labels: Vec<_> = choice.iter().map(|(_, node)| &node.meta.labels).collect();
            let (key, node) = choice.first().filter(|_| too_few(&pool.template.requirements, &labels).is_none())?;
            let objects: Vec<_> = cluster.objects().chain([Object::Node(Arc::new(node.clone()))]).collect();
            fits(&objects, pod, NEW_NODE).then(|| key.clone())
        })
    }

    fn is_within_limits(&self, cluster: &Cluster, pool: &Pool, capacity: &Resources) -> bool {
        limits_on(cluster, pool).all(|limits| {
            let mut used = self.capacity(cluster, &limits.pools);
            used.add(capacity);
            let nodes = limits.nodes(cluster) + 1;
            limits.most.iter().all(|(it, most)| *most >= if &**it == Pool::NODES { nodes } else { used.get(it) })
        })
    }
}

/// Block lists and overlays are the planner's rules alone, so nothing is demanded of a pool that has them.
pub(super) fn is_plain(cluster: &Cluster, pool: &Pool) -> bool {
    cluster.policies().all(|policy| policy.global_blocks.is_empty())
        && policies_of(cluster, pool).all(|policy| policy.blocks.is_empty())
        && cluster.all_of(Kind::NodeOverlay).next().is_none()
}

/// The node, with only the room that its DaemonSets really leave. One that fits no type at all takes none.
pub(super) fn beside_daemons(cluster: &Cluster, pool: &Pool, machine: Machine) -> Node {
    let mut node = Node {
        meta: Meta { labels: machine.labels, ..Meta::named(NEW_NODE) },
        provider_id: None,
        taints: pool.template.taints.clone(),
        unschedulable: false,
        ready: true,
        ailment: None,
        capacity: machine.capacity,
        allocatable: machine.allocatable,
    };
    let mut labelled = node.clone();
    cluster.quirks.new_nodes.iter().for_each(|(_, rule)| labelled.meta.labels.extend(rule.labels.clone()));
    for set in cluster.all_of(Kind::DaemonSet) {
        if let Object::DaemonSet(set) = set
            && (selects_node(&set.shape, &node) || selects_node(&set.shape, &labelled))
            && tolerates_node(&set.shape, &node)
            && cluster.ec2.catalog().types.iter().any(|it| set.shape.requests.fits_in(&it.allocatable))
        {
            node.allocatable.subtract(&set.shape.requests);
            cluster.quirks.extra_requests(&set.name).inspect(|extra| node.allocatable.subtract(extra));
        }
    }
    node
}
