//! Builds running clusters, and judges what a search makes of them. It shares no logic with the search.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::keys::condition;
use tenon_model::reasons::ConsolidationBlocker;
use tenon_model::*;

use crate::checker::{self, ensure};
use crate::support::*;

fn listed_price(view: &ClusterView, claim: &Name) -> Money {
    view.catalog.offering(&OfferingKey::from_labels(&view.claims[claim].meta.labels).unwrap()).unwrap().price
}

/// Whatever each claim launches, the bill falls, and soon enough.
fn check_saving(view: &ClusterView, request: &SearchRequest, it: &Move) -> Result<(), String> {
    let extra = |pool: &Name| {
        let per_node = view.policies_of(&view.pools[pool]).map(|policy| policy.per_node_hourly_cost).sum::<Money>();
        per_node + view.node_classes["default"].volume_cost()
    };
    let replaced = || it.claims.iter().chain(&it.later);
    let before = replaced().map(|claim| listed_price(view, claim) + extra(view.claims[claim].pool().unwrap()));
    let options = |node| tenon_planner::launch_options(view, &claim_of(view, node, "new")).unwrap();
    let most_expensive =
        it.nodes.iter().map(|node| options(node).iter().map(|it| it.price).max().unwrap() + extra(&node.pool));
    ensure!(!view.overlays.is_empty() || most_expensive.sum::<Money>() < before.sum(), "a launch could cost more");

    let Payback { hourly_savings, eviction_cost, overlap_cost, within, .. } = it.payback.ok_or("it has no payback")?;
    ensure!(hourly_savings.0 * within.0 / 3_600_000 >= (eviction_cost + overlap_cost).0, "it does not pay");
    let is_spot = |claim: &Name| view.claims[claim].meta.label(keys::CAPACITY_TYPE) == Some("spot");
    for node in it.nodes.iter().filter(|it| it.offering.capacity_type == CapacityType::Spot) {
        if replaced().all(is_spot) {
            let is_merge = replaced().count() > it.nodes.len();
            ensure!(is_merge || view.settings.gates.spot_to_spot, "spot replaces spot without the gate");
            ensure!(is_merge || node.options.len() >= 15, "spot has too few types");
        }
    }
    ensure!(
        it.existing.iter().all(|(host, _)| !request.unsettled.contains(host.name())),
        "an unsettled node gets pods"
    );
    Ok(())
}

/// The view with each limit raised by what the nodes of dynamic pools that moves remove take of it.
fn with_limits_raised(view: &ClusterView, later: &[Name]) -> ClusterView {
    let raise = |limits: &mut BTreeMap<Name, i64>, covers: &dyn Fn(&NodePool) -> bool| {
        for host in
            view.hosts.values().filter(|it| !it.is_deleting() && (it.disrupting || later.contains(it.id.name())))
        {
            if host.pool().and_then(|pool| view.pools.get(pool)).is_some_and(|it| it.replicas.is_none() && covers(it)) {
                let size = host.capacity().with(NodePool::NODES, 1);
                limits.iter_mut().for_each(|(resource, max)| *max += size.get(resource));
            }
        }
    };
    let mut raised = view.clone();
    for mut pool in view.pools.values().map(|pool| NodePool::clone(pool)) {
        raise(&mut pool.limits, &|other| other.meta.name == pool.meta.name);
        raised.put(Object::Pool(Arc::new(pool)));
    }
    for policy in view.policies.values() {
        let mut limits = policy.limits.clone();
        raise(&mut limits, &|pool| policy.selects(pool));
        raised.put(Object::Policy(Arc::new(NodePolicy { limits, ..NodePolicy::clone(policy) })));
    }
    raised
}

/// Each move is judged as a plan, in the cluster that the earlier ones leave.
pub fn check(view: &ClusterView, request: &SearchRequest, result: &SearchResult) -> Result<(), String> {
    let moved: Vec<_> = result.moves.iter().flat_map(|it| it.claims.iter().chain(&it.later)).collect();
    let mut named: Vec<_> = moved.iter().copied().chain(result.kept.iter().map(|it| &it.claim)).collect();
    named.sort();
    let asked: BTreeSet<_> = request.candidates.iter().chain(request.groups.iter().flatten()).collect();
    let whole = result.cursor.is_none() && request.cursor.is_none();
    ensure!(
        named.is_sorted_by(|a, b| a < b) && (!whole || named.iter().copied().eq(asked)),
        "it does not name each node once"
    );
    let is_typed = |it: &KeptNode| !matches!(it.reason, ConsolidationBlocker::Text(_)) && it.cause == it.reason.cause();
    ensure!(result.kept.iter().all(is_typed), "a reason is prose, or has another cause");
    let is_whole = |words: String| words.len() > 20 && !words.ends_with(' ');
    ensure!(result.kept.iter().all(|it| is_whole(it.reason.to_string())), "a reason is missing");

    let mut after = Cluster { view: view.clone() };
    after.view.buffers.clear();
    for it in &result.moves {
        ensure!(it.existing.iter().all(|(host, _)| !moved.contains(&host.name())), "a node that goes gets pods");
        let bound = it.claims.iter().flat_map(|claim| view.host_of_claim(claim).unwrap().bound.pods.values());
        let mut pods: Vec<_> = bound.filter(|pod| pod.is_reschedulable()).map(|pod| pod.name.clone()).collect();
        pods.sort();
        let placed: Vec<_> =
            it.nodes.iter().map(|it| &it.pods).chain(it.existing.iter().map(|it| &it.1)).flatten().collect();
        let left: Vec<_> = pods.iter().filter(|pod| !placed.contains(pod)).cloned().collect();
        ensure!(left.is_empty() || it.delete_first || request.goal == SearchGoal::Shrink, "{left:?} have no place");
        if request.goal == SearchGoal::Save && (it.payback.is_some() || view.provisionable.is_empty()) {
            check_saving(view, request, it)?;
        }
        it.claims.iter().for_each(|claim| after.view.set_disrupting(claim, true));
        let judged = with_limits_raised(&after.view, if it.payback.is_some() { &[] } else { &it.later });
        // The minimums are judged below, once all moves are made.
        let is_short = |pool: &&Arc<NodePool>| {
            let running = after.view.hosts.values().filter(|host| host.pool() == Some(&pool.meta.name)).count();
            running + it.nodes.iter().filter(|it| it.pool == pool.meta.name).count()
                < judged.node_bounds(pool).0 as usize
        };
        let plan = Plan {
            nodes: it.nodes.clone(),
            existing: it.existing.clone(),
            unschedulable: vec![UnschedulablePods { pods: left, reason: reasons::UnschedulableReason::NoNodePool }],
            unmet_floors: judged
                .pools
                .values()
                .filter(is_short)
                .map(|it| (it.meta.name.clone(), reasons::UnschedulableReason::NoNodePool))
                .collect(),
            ..Plan::default()
        };
        checker::check(&judged, &PlanRequest { pods, ..PlanRequest::default() }, &plan)?;
        after.adopt(&plan);
    }

    for (name, pool) in &view.pools {
        let count =
            |view: &ClusterView| view.hosts.values().filter(|it| it.pool() == Some(name) && !it.is_leaving()).count();
        let lost =
            result.moves.iter().flat_map(|it| &it.claims).filter(|it| view.claims[*it].pool() == Some(name)).count();
        let allowed = request.allowances.iter().find(|it| it.0 == *name).map_or(0, |it| it.1);
        ensure!(lost <= allowed as usize, "{name} loses {lost} nodes");
        if request.goal == SearchGoal::Shrink {
            ensure!(lost == 0 || count(&after.view) == count(view) - lost, "{name} launches while it shrinks");
        } else if result.moves.iter().all(|it| !it.delete_first) {
            let minimum = count(view).min(view.node_bounds(pool).0 as usize);
            ensure!(count(&after.view) >= minimum, "{name} falls below its minimum");
        }
    }
    Ok(())
}

/// Each move as `old nodes > new types`.
pub fn moves(result: &SearchResult) -> Vec<String> {
    let sorted = |mut names: Vec<&str>| {
        names.sort_unstable();
        names.join(" ")
    };
    let words = |it: &Move| {
        let new = sorted(it.nodes.iter().map(|node| &*node.offering.instance_type).collect());
        format!("{} > {new}", sorted(it.claims.iter().map(|claim| &**claim).collect())).trim_end().to_owned()
    };
    result.moves.iter().map(words).collect()
}

pub fn outline(result: &SearchResult) -> Vec<String> {
    let plans = result.moves.iter().map(|it| Plan {
        nodes: it.nodes.clone(),
        existing: it.existing.clone(),
        ..Plan::default()
    });
    let kept = result.kept.iter().map(|it| format!("{} {:?}: {}", it.claim, it.cause, it.reason));
    moves(result).into_iter().chain(plans.flat_map(|plan| summary(&plan))).chain(kept).collect()
}

#[track_caller]
pub fn assert_moves(result: &SearchResult, expected: &[&str]) {
    assert_eq!(moves(result), expected, "{:#?}", outline(result));
}

#[track_caller]
pub fn assert_kept(result: &SearchResult, claim: &str, cause: KeepCause, words: &str) {
    let is_it = |it: &KeptNode| &*it.claim == claim && it.cause == cause && it.reason.to_string().contains(words);
    assert!(result.kept.iter().any(is_it), "{:#?}", outline(result));
}

impl Cluster {
    /// An initialized claim and its Node, both of this name.
    fn host(&mut self, name: &str, mut claim: NodeClaim, machine: ExpectedNode) {
        let ExpectedNode { mut labels, capacity, allocatable } = machine;
        labels.extend(claim.meta.labels.clone());
        for (alias, key) in keys::ALIASES {
            labels.extend(labels.get(key).cloned().map(|value| (alias.into(), value)));
        }
        claim.meta = Meta { labels: labels.clone(), ..Meta::named(name) };
        claim.status.provider_id = Some(name.into());
        self.set_condition(&mut claim, condition::INITIALIZED);
        labels.extend([keys::REGISTERED, keys::INITIALIZED].map(|key| (key.into(), "true".into())));
        labels.insert(keys::HOSTNAME.into(), name.into());
        let (meta, provider_id) = (Meta { labels, ..Meta::named(name) }, Some(name.into()));
        let node = Node {
            meta,
            provider_id,
            taints: claim.spec.taints,
            ready: true,
            capacity,
            allocatable,
            ..Node::default()
        };
        self.view.put(Object::Node(Arc::new(node)));
    }

    pub fn set_condition(&mut self, claim: &mut NodeClaim, kind: &str) {
        claim.status.conditions.0.insert(kind.into(), Condition::new(ConditionStatus::True, "", "", Timestamp(0)));
        self.view.put(Object::Claim(Arc::new(claim.clone())));
    }

    /// A node of a pool, given as `pool type zone` and perhaps `spot`, with this many pods of each shape.
    pub fn run(&mut self, name: &str, what: &str, pods: &[(u32, &PodShape)]) {
        let words: Vec<_> = what.split(' ').collect();
        let capacity_type = words.get(3).map_or(CapacityType::OnDemand, |it| CapacityType::parse(it).unwrap());
        let offering = OfferingKey { instance_type: words[1].into(), zone: words[2].into(), capacity_type };
        let machine = self.view.catalog.expected_node(&self.view.node_classes["default"], &offering).unwrap();
        let meta = Meta { labels: labels(&[(keys::NODE_POOL, words[0])]), ..Meta::default() };
        self.host(
            name,
            NodeClaim { meta, spec: self.view.pools[words[0]].template.clone(), ..NodeClaim::default() },
            machine,
        );
        for (count, shape) in pods {
            let app = &shape.labels["app"];
            for index in 0..*count {
                self.pod(&format!("{app}-{name}-{index}"), shape, |pod| {
                    pod.owner = Some(PodOwner { kind: OwnerKind::ReplicaSet, name: app.clone() });
                    (pod.node, pod.phase) = (Some(name.into()), PodPhase::Running);
                });
            }
        }
    }

    /// Starts the plan's nodes, and binds its pods.
    pub fn boot(&mut self, plan: &Plan) {
        let mut binds: Vec<_> =
            plan.existing.iter().map(|(host, pods)| (self.view.hosts[host].name().clone(), pods)).collect();
        for node in &plan.nodes {
            let name = format!("claim-{}", self.view.claims.len());
            self.host(&name, claim_of(&self.view, node, &name), node.machine.clone());
            binds.push((name.into(), &node.pods));
        }
        for (node, pod) in binds.iter().flat_map(|(node, pods)| pods.iter().map(move |pod| (node, pod))) {
            let pod = Pod { node: Some(node.clone()), phase: PodPhase::Running, ..Pod::clone(&self.view.pods[pod]) };
            self.view.put(Object::Pod(Arc::new(pod)));
        }
    }

    /// Every claim is a candidate, and no budget is in the way.
    pub fn search_request(&self, goal: SearchGoal) -> SearchRequest {
        let allowances = self.view.pools.keys().map(|pool| (pool.clone(), 100)).collect();
        SearchRequest { goal, candidates: self.view.claims.keys().cloned().collect(), allowances, ..Default::default() }
    }

    /// The result, once the checker has passed it.
    #[track_caller]
    pub fn search(&self, goal: SearchGoal, change: impl FnOnce(&mut SearchRequest)) -> SearchResult {
        let mut request = self.search_request(goal);
        change(&mut request);
        let result = tenon_planner::search(&self.view, &request);
        if let Err(fault) = check(&self.view, &request, &result) {
            panic!("{fault}\n{:#?}", outline(&result));
        }
        result
    }

    #[track_caller]
    pub fn save(&self) -> SearchResult {
        self.search(SearchGoal::Save, |_| {})
    }
}

pub fn names(claims: &[&str]) -> Vec<Name> {
    claims.iter().map(|claim| (*claim).into()).collect()
}

/// Makes these the only candidates.
pub fn only<'a>(claims: &'a [&str]) -> impl FnOnce(&mut SearchRequest) + 'a {
    |request| request.candidates = names(claims)
}

#[test]
fn the_checker_catches_broken_moves() {
    let mut cluster = Cluster::new(&[]);
    cluster.run("old", "general m.4xlarge a", &[(3, &shape("web", 1000))]);
    let (request, result) = (cluster.search_request(SearchGoal::Save), cluster.save());
    let fault = |change: fn(&mut Move)| {
        let mut result = result.clone();
        change(&mut result.moves[0]);
        check(&cluster.view, &request, &result).unwrap_err()
    };
    assert!(fault(|it| it.nodes[0].pods.truncate(2)).contains("no place"));
    assert!(fault(|it| it.nodes[0].requirements.clear()).contains("could cost more"));
    assert!(fault(|it| it.payback.as_mut().unwrap().within = Duration::seconds(1)).contains("does not pay"));
}
