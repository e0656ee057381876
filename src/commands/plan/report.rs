//! A plan as `-o json` prints it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Serialize, Serializer};
use tenon_model::{ClusterView, Money, Name, ObjectName, Placement, Plan, PlannedNode, Resources, keys};

#[derive(Serialize)]
pub struct Report<'a> {
    pub hourly_cost: f64,
    /// Volumes and `perNodeHourlyCost`, which `hourly_cost` leaves out.
    pub extra_hourly_cost: f64,
    pub lower_bound: f64,
    pub planning_ms: f64,
    pub nodes: Vec<NewNode<'a>>,
    pub unschedulable: Vec<Unplaced<'a>>,
    /// Those that get pods.
    pub existing_nodes: Vec<ExistingNode<'a>>,
    /// Pods that need no node yet: they have scheduling gates, or kube-scheduler is preempting for them.
    pub waiting: Vec<Unplaced<'a>>,
    pub unmet_minimums: Vec<UnmetMinimum<'a>>,
    pub unmet_buffers: Vec<UnmetBuffer<'a>>,
    pub catalog: CatalogSource<'a>,
}

/// Prints as `namespace/name`.
pub struct Qualified<'a>(pub &'a ObjectName);

impl Serialize for Qualified<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self.0)
    }
}

#[derive(Serialize)]
pub struct NewNode<'a> {
    pub name: String,
    pub node_pool: &'a str,
    pub instance_type: &'a str,
    pub zone: &'a str,
    pub capacity_type: &'static str,
    pub hourly_price: f64,
    pub extra_hourly_cost: f64,
    pub placement: &'static str,
    pub min_values_relaxed: bool,
    /// Of its pods and daemons.
    #[serde(serialize_with = "quantities")]
    pub requests: &'a Resources,
    #[serde(serialize_with = "quantities")]
    pub allocatable: &'a Resources,
    pub instance_type_options: &'a [Name],
    pub pods: Vec<Qualified<'a>>,
}

#[derive(Serialize)]
pub struct ExistingNode<'a> {
    pub name: &'a str,
    pub pods: Vec<Qualified<'a>>,
}

#[derive(Serialize)]
pub struct Unplaced<'a> {
    pub pod: Qualified<'a>,
    pub reason: &'a str,
}

#[derive(Serialize)]
pub struct UnmetMinimum<'a> {
    pub node_pool: &'a str,
    pub reason: &'a str,
}

#[derive(Serialize)]
pub struct UnmetBuffer<'a> {
    pub buffer: Qualified<'a>,
    pub reason: &'a str,
}

#[derive(Serialize)]
pub struct CatalogSource<'a> {
    pub region: &'a str,
    pub source: &'a str,
    pub synthetic_spot: bool,
}

fn quantities<S: Serializer>(resources: &Resources, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(resources.iter().map(|(name, amount)| (name, Resources::format_amount(name, amount))))
}

pub fn placement_name(placement: Placement) -> &'static str {
    match placement {
        Placement::Scheduler => "scheduler",
        Placement::Bind => "bind",
    }
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

impl<'a> Report<'a> {
    pub fn new(view: &'a ClusterView, plan: &'a Plan, took: Duration) -> Self {
        let mut numbers = BTreeMap::<&str, u32>::new();
        let mut free_name = |pool: &'a str| loop {
            let number = numbers.entry(pool).or_default();
            *number += 1;
            let name = format!("{pool}-{number}");
            if !view.nodes.contains_key(&*name) && !view.claims.contains_key(&*name) {
                return name;
            }
        };
        let unschedulable = plan
            .unschedulable
            .iter()
            .flat_map(|group| group.pods.iter().map(|pod| Unplaced { pod: Qualified(pod), reason: &group.reason }));
        let existing_nodes = plan.existing.iter().map(|(id, pods)| ExistingNode {
            name: view.hosts.get(id).map_or(id.name(), |host| host.name()),
            pods: pods.iter().map(Qualified).collect(),
        });
        let unmet_buffers = plan
            .buffers
            .iter()
            .filter_map(|it| Some(UnmetBuffer { buffer: Qualified(&it.buffer), reason: it.unplaced.as_deref()? }));
        let catalog = &view.catalog;
        Self {
            hourly_cost: plan.hourly_cost().dollars(),
            extra_hourly_cost: plan.nodes.iter().map(|node| node.extra_cost).sum::<Money>().dollars(),
            lower_bound: plan.lower_bound.dollars(),
            planning_ms: milliseconds(took),
            nodes: plan.nodes.iter().map(|node| NewNode::new(free_name(&node.pool), node)).collect(),
            unschedulable: unschedulable.collect(),
            existing_nodes: existing_nodes.collect(),
            waiting: waiting(view),
            unmet_minimums: plan
                .unmet_floors
                .iter()
                .map(|(node_pool, reason)| UnmetMinimum { node_pool, reason })
                .collect(),
            unmet_buffers: unmet_buffers.collect(),
            catalog: CatalogSource {
                region: &catalog.region,
                source: &catalog.source,
                synthetic_spot: catalog.synthetic_spot,
            },
        }
    }
}

impl<'a> NewNode<'a> {
    fn new(name: String, node: &'a PlannedNode) -> Self {
        Self {
            name,
            node_pool: &node.pool,
            instance_type: &node.offering.instance_type,
            zone: &node.offering.zone,
            capacity_type: node.offering.capacity_type.as_str(),
            hourly_price: node.price.dollars(),
            extra_hourly_cost: node.extra_cost.dollars(),
            placement: placement_name(node.placement),
            min_values_relaxed: node.annotations.get(keys::MIN_VALUES_RELAXED).is_some_and(|it| &**it == "true"),
            requests: &node.requests,
            allocatable: &node.machine.allocatable,
            instance_type_options: &node.options,
            pods: node.pods.iter().map(Qualified).collect(),
        }
    }
}

fn waiting(view: &ClusterView) -> Vec<Unplaced<'_>> {
    let unbound = view.pods.values().filter(|pod| pod.node.is_none() && pod.is_active() && !pod.belongs_to_node());
    let waiting = unbound.filter(|pod| pod.gated || pod.nominated_node.is_some()).map(|pod| Unplaced {
        pod: Qualified(&pod.name),
        reason: if pod.gated { "it has scheduling gates" } else { "kube-scheduler is preempting other pods for it" },
    });
    waiting.collect()
}
