//! How a simulation came out.

use std::collections::BTreeMap;

use serde::Serialize;
use tenon_model::{CapacityType, Duration, Money, Name, Operator, Pod, keys};

use crate::cluster::Cluster;
use crate::ec2::{Phase, SimInstance};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Report {
    pub duration_seconds: i64,
    pub billed_usd: f64,
    #[serde(skip)]
    pub bills_spot: bool,
    /// Of the instances that exist at the end.
    pub hourly_cost: f64,
    pub launches: usize,
    pub terminations: usize,
    /// With the pods that tolerate the disruption taint, and so stopped with their node.
    pub evictions: usize,
    /// From a pod's creation to its bind.
    pub pending_seconds: Percentiles,
    pub nodes: Vec<ReportedNode>,
    pub pending: Vec<PendingPod>,
    pub violations: Vec<String>,
    /// Whether the run ended long enough after its last step or fault to demand that everything had come to rest.
    pub convergence_checked: bool,
    /// How often each fault struck.
    pub faults: BTreeMap<String, u64>,
    /// Such as steps that found nothing to act on.
    pub warnings: Vec<String>,
    pub timeline: Vec<Moment>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReportedNode {
    pub(crate) name: Name,
    pub node_pool: Name,
    pub instance_type: Name,
    pub(crate) zone: Name,
    pub capacity_type: &'static str,
    pub hourly_price: f64,
    pub(crate) instance_type_options: Vec<Name>,
    /// Without those of DaemonSets.
    pub pods: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PendingPod {
    pub pod: String,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Moment {
    pub at_seconds: i64,
    pub what: String,
}

/// How many pods waited for each number of milliseconds. Unlike a list, it stops growing in a long run.
#[derive(Default)]
pub(crate) struct Waits(BTreeMap<Duration, usize>);

impl Waits {
    pub fn add(&mut self, wait: Duration) {
        *self.0.entry(wait).or_default() += 1;
    }

    /// By nearest rank.
    pub fn percentiles(&self) -> Percentiles {
        let at = |percent: usize| {
            let (rank, mut seen) = ((self.0.values().sum::<usize>() * percent).div_ceil(100), 0);
            let reached = self.0.iter().find(|(_, pods)| {
                seen += **pods;
                seen >= rank
            });
            reached.map_or(0.0, |(wait, _)| wait.0 as f64 / 1000.0)
        };
        Percentiles { p50: at(50), p99: at(99), max: at(100) }
    }
}

impl Percentiles {
    pub(crate) fn of(waits: Vec<Duration>) -> Self {
        let mut counted = Waits::default();
        waits.into_iter().for_each(|wait| counted.add(wait));
        counted.percentiles()
    }
}

impl Report {
    /// Fills in what the cluster and the cloud know by themselves.
    pub(crate) fn of(cluster: &Cluster, reason: impl Fn(&Pod) -> String) -> Self {
        let now = cluster.now;
        let live = || cluster.ec2.instances().filter(|instance| instance.phase(now) != Phase::Gone);
        let claims: BTreeMap<_, _> = cluster.claims.values().map(|claim| (&claim.meta.uid, claim)).collect();
        let describe = |instance: &SimInstance| {
            let claim = claims.get(&instance.claim_uid);
            let mut requirements = claim.into_iter().flat_map(|claim| &claim.spec.requirements);
            let options = requirements.find(|it| &*it.key == keys::INSTANCE_TYPE && it.operator == Operator::In);
            let pods = cluster.pods_on(instance.id()).map(|state| &state.pod);
            let pool = claim.and_then(|claim| claim.pool()).or(instance.node().meta.labels.get(keys::NODE_POOL));
            ReportedNode {
                name: instance.id().clone(),
                node_pool: pool.cloned().unwrap_or_default(),
                instance_type: instance.offering.instance_type.clone(),
                zone: instance.offering.zone.clone(),
                capacity_type: instance.offering.capacity_type.as_str(),
                hourly_price: instance.price.dollars(),
                instance_type_options: options.map(|it| it.values.clone()).unwrap_or_default(),
                pods: pods.filter(|it| it.is_active() && !it.belongs_to_node()).map(|it| it.name.to_string()).collect(),
            }
        };
        let pending = cluster.waiting_pods().chain(cluster.waiting_daemons()).map(|state| &state.pod);
        Self {
            duration_seconds: (now - cluster.start).0 / 1000,
            billed_usd: cluster
                .ec2
                .instances()
                .fold(cluster.forgotten.billed, |sum, it| sum + it.billed(now))
                .dollars(),
            bills_spot: cluster.forgotten.spot
                || cluster.ec2.instances().any(|it| it.offering.capacity_type == CapacityType::Spot),
            hourly_cost: live().map(|instance| instance.price).sum::<Money>().dollars(),
            terminations: cluster.forgotten.instances
                + cluster.ec2.instances().filter(|it| it.phase(now) >= Phase::ShuttingDown).count(),
            pending_seconds: cluster.waits.percentiles(),
            nodes: live().map(describe).collect(),
            pending: pending.map(|pod| PendingPod { pod: pod.name.to_string(), reason: reason(pod) }).collect(),
            ..Self::default()
        }
    }
}
