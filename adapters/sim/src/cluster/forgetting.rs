//! Drops what is known of instances and Nodes that are long gone, so that a long run takes no more memory.

use std::collections::BTreeSet;

use tenon_model::{CapacityType, Duration, Money};

use super::Cluster;

/// About as long as EC2 goes on describing a terminated instance.
const REMEMBERED: Duration = Duration::minutes(60);

/// What the report needs of the instances that were dropped.
#[derive(Default)]
pub(crate) struct Forgotten {
    pub instances: usize,
    pub billed: Money,
    pub spot: bool,
}

impl Cluster {
    pub fn forget_the_past(&mut self) {
        let claimed: BTreeSet<_> = self.claims.values().map(|claim| &claim.meta.uid).collect();
        let gone = self.ec2.instances().filter(|it| it.gone().is_some_and(|gone| gone + REMEMBERED < self.now));
        let unused = gone.filter(|it| !claimed.contains(&it.claim_uid) && !self.nodes.contains_key(it.id()));
        for provider_id in unused.map(|instance| instance.provider_id.clone()).collect::<Vec<_>>() {
            let Some(instance) = self.ec2.forget(&provider_id) else { continue };
            self.forgotten.instances += 1;
            self.forgotten.billed = self.forgotten.billed + instance.billed(self.now);
            self.forgotten.spot |= instance.offering.capacity_type == CapacityType::Spot;
            self.joined.remove(&provider_id);
            self.broken_instances.remove(&provider_id);
            self.startup_taints.remove(&provider_id);
        }
        self.pods_of_node.retain(|_, pods| !pods.is_empty());
        self.requested.retain(|node, _| self.pods_of_node.contains_key(node));
    }
}

#[cfg(test)]
mod tests {
    use tenon_actors::message::{ClaimPatch, CloudEffect, ClusterEffect};
    use tenon_model::OwnerKind;

    use super::*;
    use crate::fixtures::{controller, shape, target};
    use crate::report::Report;

    #[test]
    fn nodes_that_came_and_went_leave_only_their_bill() {
        let mut cluster = Cluster::for_test(|_| {});
        cluster.deploy(controller(OwnerKind::Deployment, "web", 2, shape("web", 100)));
        for number in 0..20 {
            let name = format!("claim-{number}");
            let node = cluster.boot(&name, "us-east-1a");
            assert_eq!(cluster.active_on(&node).len(), 2);
            let provider_id = cluster.nodes[&node].provider_id.clone().unwrap();
            cluster.call_cloud(&CloudEffect::Terminate { provider_id });
            let (claim, mut release) = (target(&cluster.claims[&*name].meta), ClaimPatch::default());
            release.meta.finalizer = Some(false);
            cluster.call(&ClusterEffect::DeleteClaim(claim.clone()));
            cluster.call(&ClusterEffect::PatchClaim(claim, release));
            cluster.wait(120);
        }
        cluster.wait(3600);
        let report = |cluster: &Cluster| Report::of(cluster, |_| String::new());
        let before = report(&cluster);
        cluster.forget_the_past();
        assert_eq!((before.terminations, report(&cluster)), (20, before));
        let kept = [cluster.ec2.instances().count(), cluster.joined.len(), cluster.requested.len()];
        assert_eq!((kept, cluster.scheduler.slots()), ([0; 3], 1));
    }
}
