//! Contradictions between NodePolicies, and between a policy and its pools.

use tenon_model::{ClusterView, Policy, Pool};

/// Why the policy is invalid, or the first contradiction that it is part of.
pub fn policy_fault(view: &ClusterView, policy: &Policy) -> Option<String> {
    if let Some(problem) = &policy.invalid {
        return Some(problem.to_string());
    }
    if let Some((least, most)) = policy.min_replicas.zip(policy.max_replicas).filter(|(least, most)| least > most) {
        return Some(format!("spec.autoscaling: minReplicas {least} is above maxReplicas {most}"));
    }
    view.pools.values().filter(|pool| policy.selects(pool)).find_map(|pool| {
        let mut others = view.policies_of(pool).filter(|other| other.meta.name != policy.meta.name);
        let problem = against_pool(policy, pool).or_else(|| others.find_map(|other| against_policy(policy, other)))?;
        Some(format!("for NodePool {}, {problem}", pool.meta.name))
    })
}

fn against_pool(policy: &Policy, pool: &Pool) -> Option<String> {
    if let (Some(least), Some(&limit)) = (policy.min_replicas, pool.limits.get(Pool::NODES))
        && i64::from(least) > limit
    {
        return Some(format!("minReplicas {least} is above its limit of {limit} nodes, which wins"));
    }
    let replicas = pool.replicas?;
    if let Some(most) = policy.max_replicas.filter(|most| *most < replicas) {
        return Some(format!("maxReplicas {most} is below its {replicas} replicas; the maximum wins"));
    }
    let least = policy.min_replicas.filter(|least| *least > replicas)?;
    Some(format!("minReplicas {least} is above its {replicas} replicas, which win"))
}

fn against_policy(own: &Policy, other: &Policy) -> Option<String> {
    let name = &other.meta.name;
    let crossed =
        |low: &Policy, high: &Policy| low.min_replicas.zip(high.max_replicas).filter(|(low, high)| low > high);
    if let Some((least, most)) = crossed(own, other) {
        return Some(format!("minReplicas {least} is above maxReplicas {most} of NodePolicy {name}; the maximum wins"));
    }
    if let Some((least, most)) = crossed(other, own) {
        return Some(format!("maxReplicas {most} is below minReplicas {least} of NodePolicy {name}; the maximum wins"));
    }
    let disagree = own.placement.zip(other.placement).is_some_and(|(own, other)| own != other);
    disagree.then(|| format!("NodePolicy {name} names another placement; scheduler wins"))
}
