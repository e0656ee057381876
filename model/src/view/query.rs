//! Questions that several parts ask of the view.

use std::sync::Arc;

use imbl::OrdSet;

use super::{ClusterView, Host, HostId};
use crate::keys::{self, condition};
use crate::{
    Claim, ConditionStatus, Name, NodeClass, ObjectName, Operator, Pdb, Placement, Pod, Policy, Pool, Requirement,
    Resources,
};

fn names_under(index: &OrdSet<(Name, Name)>, provider_id: Name) -> impl Iterator<Item = &Name> {
    let from = (provider_id.clone(), Name::default());
    index.range(from..).take_while(move |(id, _)| *id == provider_id).map(|(_, name)| name)
}

impl ClusterView {
    pub fn host_of_claim(&self, claim: &Name) -> Option<&Arc<Host>> {
        self.hosts.get(&HostId::Claim(claim.clone()))
    }

    pub fn host_of_node(&self, node: &str) -> Option<&Arc<Host>> {
        self.hosts.get(self.host_of_node.get(node)?)
    }

    /// The first by name, should there be several.
    pub fn claim_with_provider(&self, provider_id: &Name) -> Option<&Name> {
        names_under(&self.claims_of_provider, provider_id.clone()).next()
    }

    pub fn nodes_with_provider(&self, provider_id: &Name) -> impl Iterator<Item = &Name> + use<'_> {
        names_under(&self.nodes_of_provider, provider_id.clone())
    }

    /// Whether a pod is pending, or would come back from a node that is being deleted.
    pub fn lacks_a_node(&self, pod: &ObjectName) -> bool {
        self.pods.get(pod).is_some_and(|pod| {
            let host = pod.node.as_ref().and_then(|node| self.host_of_node(node));
            pod.is_provisionable()
                || pod.is_reschedulable() && !pod.surging && host.is_some_and(|host| host.is_deleting())
        })
    }

    /// The active pods that have no node, in the order of their names.
    pub fn unbound_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.unbound.iter().filter_map(|name| self.pods.get(name))
    }

    /// The hosts that pods are nominated to, by Tenon or by kube-scheduler.
    pub fn hosts_awaiting_pods(&self) -> impl Iterator<Item = &Arc<Host>> {
        let preempted = self.preempting.keys().filter_map(|node| self.host_of_node(node));
        let nominated = self.nominated.keys().filter_map(|id| self.hosts.get(id));
        nominated.chain(preempted.filter(|host| host.nominated.pods.is_empty()))
    }

    pub fn pdbs_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Pdb>> {
        let namespace = &pod.name.namespace;
        let in_namespace = self.pdbs.range(ObjectName::new(namespace.clone(), Name::default())..);
        in_namespace
            .take_while(move |(name, _)| name.namespace == *namespace)
            .map(|(_, pdb)| pdb)
            .filter(|pdb| pdb.covers(pod))
    }

    /// The most of each resource that a claim can launch with, if a limit counts it, or else what was `planned`.
    pub fn largest_launch(&self, claim: &Claim, planned: &Resources) -> Resources {
        let mut largest = planned.clone();
        let has_limits = |pool: &&Arc<Pool>| {
            !pool.limits.is_empty() || self.policies_of(pool).any(|policy| !policy.limits.is_empty())
        };
        let pool = claim.pool().and_then(|pool| self.pools.get(pool)).filter(has_limits);
        if let Some(class) = pool.and(self.node_classes.get(&claim.spec.node_class.name)) {
            let lists = |it: &&Requirement| it.operator == Operator::In && *it.key == *keys::INSTANCE_TYPE;
            let options = claim.spec.requirements.iter().filter(lists).flat_map(|it| &it.values);
            let sizer = self.sizer(class);
            options.filter_map(|it| self.catalog.instance_type(it)).for_each(|it| largest.raise_to(&sizer.size(it).0));
        }
        largest
    }

    pub fn policies_of<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a Arc<Policy>> {
        self.policies.values().filter(|policy| policy.selects(pool))
    }

    /// The lowest `maxReplicas` of a pool's policies. Unlike a limit, it drains the nodes that exceed it.
    pub fn max_replicas(&self, pool: &Pool) -> Option<u32> {
        self.policies_of(pool).filter_map(|policy| policy.max_replicas).min()
    }

    /// The fewest and the most nodes that a pool may have. Where they contradict each other, the most wins.
    pub fn node_bounds(&self, pool: &Pool) -> (u32, Option<u32>) {
        let limit = pool.limits.get(Pool::NODES).map(|nodes| u32::try_from(*nodes).unwrap_or(u32::MAX));
        let most = self.max_replicas(pool).into_iter().chain(limit).min();
        let fewest = pool.replicas.or_else(|| self.policies_of(pool).filter_map(|policy| policy.min_replicas).max());
        (fewest.unwrap_or(0).min(most.unwrap_or(u32::MAX)), most)
    }

    /// Where policies disagree, kube-scheduler keeps the job.
    pub fn placement_of(&self, pool: &Pool) -> Placement {
        self.policies_of(pool).filter_map(|policy| policy.placement).min().unwrap_or(self.settings.placement)
    }

    /// The named class if it can launch, or else a condition's reason and message.
    pub fn ready_class(&self, name: &Name) -> Result<&Arc<NodeClass>, (Name, String)> {
        let Some(class) = self.node_classes.get(name) else {
            return Err(("NodeClassNotFound".into(), format!("EC2NodeClass {name} does not exist")));
        };
        if class.meta.deleted.is_some() {
            return Err(("NodeClassTerminating".into(), format!("EC2NodeClass {name} is being deleted")));
        }
        if let Some(problem) = &class.invalid {
            return Err(("NodeClassValidationFailed".into(), format!("EC2NodeClass {name} is invalid: {problem}")));
        }
        match class.conditions.get(condition::READY).filter(|ready| ready.status == ConditionStatus::False) {
            Some(ready) => Err((ready.reason.clone(), format!("EC2NodeClass {name} is not ready: {}", ready.message))),
            None => Ok(class),
        }
    }

    /// Why a pool is not valid under the present settings.
    pub fn pool_fault(&self, pool: &Pool) -> Option<Name> {
        let gated = pool.replicas.is_some() && !self.settings.gates.static_capacity;
        pool.invalid.clone().or_else(|| gated.then(|| "spec.replicas: needs the feature gate StaticCapacity".into()))
    }

    /// The pool's class if the pool can launch nodes, or else why it cannot.
    pub fn launchable(&self, pool: &Pool) -> Result<&Arc<NodeClass>, String> {
        let class = &pool.template.node_class;
        if !class.is_supported() {
            return Err(format!("its node class is a {}.{}, not an EC2NodeClass", class.kind, class.group));
        }
        if pool.meta.deleted.is_some() {
            return Err("it is being deleted".to_owned());
        }
        if let Some(fault) = self.pool_fault(pool) {
            return Err(format!("it is invalid: {fault}"));
        }
        self.ready_class(&class.name).map_err(|(_, message)| message)
    }
}
