//! What may be launched: one instance for a claim, within every limit, from a choice that meets `minValues`.

use std::collections::{BTreeMap, BTreeSet};

use tenon_actors::message::{Instance, Launch, Target};
use tenon_model::{Claim, Duration, Labels, MinValuesPolicy, Name, Pool, Requirement, Resources, keys};

use super::room::offerings;
use super::{Judge, claims_of, policies_of, staying};
use crate::cluster::Cluster;
use crate::ec2::{Phase, SimInstance};

/// How long after it was decided a claim may still be created.
const CREATION_RETRIES: Duration = Duration::minutes(1);

/// A pool's own limits, or those that a policy sets on the sum over several.
pub(super) struct Limits<'a> {
    owner: String,
    pub pools: Vec<&'a Pool>,
    pub most: &'a BTreeMap<Name, i64>,
}

impl Limits<'_> {
    pub fn nodes(&self, cluster: &Cluster) -> i64 {
        self.pools.iter().flat_map(|pool| staying(cluster, pool)).count() as i64
    }
}

pub(super) fn limits_on<'a>(cluster: &'a Cluster, pool: &'a Pool) -> impl Iterator<Item = Limits<'a>> {
    let own = Limits { owner: format!("pool {}", pool.meta.name), pools: vec![pool], most: &pool.limits };
    let shared = policies_of(cluster, pool).map(|policy| Limits {
        owner: format!("NodePolicy {}", policy.meta.name),
        pools: cluster.pools().map(|pool| &**pool).filter(|pool| policy.selects(pool)).collect(),
        most: &policy.limits,
    });
    [own].into_iter().chain(shared).filter(|limits| !limits.most.is_empty())
}

fn max_replicas(cluster: &Cluster, pool: &Pool) -> Option<usize> {
    policies_of(cluster, pool).filter_map(|policy| policy.max_replicas).min().map(|most| most as usize)
}

/// The claims of these pools, if they are dynamic, that another claim or the `new` one has taken the place of.
fn replaced<'a>(cluster: &'a Cluster, pools: &'a [&'a Pool], new: Option<&Claim>) -> impl Iterator<Item = &'a Claim> {
    let replacements = pools.iter().flat_map(|pool| staying(cluster, pool));
    let listed: BTreeSet<_> = replacements.chain(new).flat_map(Claim::in_place_of).collect();
    let claims = pools.iter().filter(|pool| pool.replicas.is_none()).flat_map(|pool| staying(cluster, pool));
    claims.filter(move |claim| listed.contains(&claim.meta.name))
}

/// The first of these requirements whose `minValues` the nodes do not meet between them.
pub(super) fn too_few<'a>(requirements: &'a [Requirement], choice: &[&Labels]) -> Option<&'a Requirement> {
    requirements.iter().find(|requirement| {
        let key = keys::canonical(&requirement.key);
        let values = || choice.iter().map(|labels| labels.get(key)).collect::<BTreeSet<_>>().len();
        requirement.min_values.is_some_and(|fewest| values() < fewest as usize)
    })
}

impl Judge {
    pub(super) fn judge_creation(&self, cluster: &Cluster, claim: &Claim) -> Option<String> {
        let is_new = !cluster.claims.contains_key(&claim.meta.name);
        let pool = cluster.pool(claim.pool()?).filter(|_| is_new)?;
        // Such a claim is held to the limits when it launches.
        if self.is_recent(self.edited.max(self.crashed).map(|time| time + CREATION_RETRIES), cluster.now) {
            return None;
        }
        if let Some(most) = max_replicas(cluster, pool).filter(|most| staying(cluster, pool).count() >= *most) {
            return Some(format!("pool {} grows past its maximum of {most} nodes", pool.meta.name));
        }
        let draining = claims_of(cluster, pool).count() - staying(cluster, pool).count();
        for (index, limits) in limits_on(cluster, pool).enumerate() {
            let counts_draining = pool.replicas.is_some() && index == 0 && !pool.limits.is_empty();
            let nodes = limits.nodes(cluster) - replaced(cluster, &limits.pools, Some(claim)).count() as i64;
            let nodes = nodes + if counts_draining { draining as i64 } else { 0 };
            if let Some(most) = limits.most.get(Pool::NODES).filter(|most| nodes >= **most) {
                return Some(format!("{} grows past its limit of {most} nodes", limits.owner));
            }
        }
        let wanted = &pool.template.requirements;
        if !self.minds_min_values(wanted) {
            return None;
        }
        let choice = offerings(cluster, &claim.spec, &claim.meta.labels);
        let key = &too_few(wanted, &choice.iter().map(|(_, machine)| &machine.labels).collect::<Vec<_>>())?.key;
        Some(format!("claim {} allows too few values of {key} for the minValues of its pool", claim.meta.name))
    }

    fn minds_min_values(&self, requirements: &[Requirement]) -> bool {
        self.settings.min_values_policy == MinValuesPolicy::Strict
            && requirements.iter().any(|requirement| requirement.min_values.is_some())
    }

    pub(super) fn judge_options(&self, cluster: &Cluster, launch: &Launch) -> Option<String> {
        let wanted = &cluster.claim(&launch.claim)?.spec.requirements;
        if !self.minds_min_values(wanted) {
            return None;
        }
        let machine = |offering| cluster.ec2.catalog().machine(&launch.class, offering);
        let choice: Vec<_> = launch.options.iter().filter_map(|option| machine(&option.offering)).collect();
        let key = &too_few(wanted, &choice.iter().map(|machine| &machine.labels).collect::<Vec<_>>())?.key;
        Some(format!("claim {} is launched from too few values of {key} for its minValues", launch.claim.name))
    }

    /// Judges an instance that has just started.
    pub fn watch_launch(&mut self, cluster: &Cluster, claim: &Target, instance: &Instance) {
        let now = cluster.now;
        self.last_launch = Some(now);
        let earlier = self.provider_ids.insert(claim.uid.clone(), instance.provider_id.clone());
        if earlier.and_then(|id| cluster.ec2.instance(&id)).is_some_and(|it| it.phase(now) < Phase::ShuttingDown) {
            self.object(now, format!("claim {} has two instances", claim.name));
        }
        let pool = cluster.claim(claim).and_then(|claim| cluster.pool(claim.pool()?));
        let Some(pool) = pool.filter(|_| !self.rules_are_new(now)) else { return };
        if let Some(most) = max_replicas(cluster, pool).filter(|most| self.instances(cluster, &[pool]).count() > *most)
        {
            self.object(now, format!("pool {} has more instances than its maximum of {most}", pool.meta.name));
        }
        for Limits { owner, pools, most } in limits_on(cluster, pool) {
            let mut used =
                self.capacity(cluster, &pools).with(Pool::NODES, self.instances(cluster, &pools).count() as i64);
            for old in replaced(cluster, &pools, None).filter_map(|old| self.instance_of(cluster, old)) {
                used.subtract(&old.node().capacity.clone().with(Pool::NODES, 1));
            }
            for (resource, most) in most.iter().filter(|(it, most)| used.get(it) > **most) {
                let [used, most] = [used.get(resource), *most].map(|amount| Resources::format_amount(resource, amount));
                self.object(now, format!("{owner} has {used} {resource}, over its limit of {most}"));
            }
        }
    }

    fn instances<'a>(&'a self, cluster: &'a Cluster, pools: &'a [&'a Pool]) -> impl Iterator<Item = &'a SimInstance> {
        pools.iter().flat_map(|pool| staying(cluster, pool)).filter_map(|claim| self.instance_of(cluster, claim))
    }

    fn instance_of<'a>(&self, cluster: &'a Cluster, claim: &Claim) -> Option<&'a SimInstance> {
        let id = claim.status.provider_id.as_ref().or(self.provider_ids.get(&claim.meta.uid))?;
        cluster.ec2.instance(id).filter(|instance| instance.terminated.is_none())
    }

    pub(super) fn capacity(&self, cluster: &Cluster, pools: &[&Pool]) -> Resources {
        let mut used = Resources::default();
        self.instances(cluster, pools).for_each(|instance| used.add(&instance.node().capacity));
        used
    }
}
