//! Seeded random clusters that use every rule at once.

use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tenon_model::*;

use crate::checker;
use crate::support::*;

const APPS: [&str; 4] = ["web", "db", "cache", "job"];

struct ClusterGenerator(ChaCha8Rng);

impl ClusterGenerator {
    fn chance(&mut self, percent: u32) -> bool {
        self.0.random_range(0..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.0).unwrap()
    }

    fn maybe<T>(&mut self, percent: u32, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.chance(percent).then(|| make(self))
    }

    fn some<T>(&mut self, percent: u32, make: impl Fn(&mut Self) -> T) -> Vec<T> {
        std::iter::from_fn(|| self.maybe(percent, &make)).take(2).collect()
    }

    fn requirement(&mut self) -> Requirement {
        let (key, values): (_, &[&str]) = self.pick(&[
            (keys::ZONE, &ZONES[..]),
            (keys::EBS_ZONE, &ZONES),
            (FAMILY, &["c", "m", "r", "t"]),
            (keys::ARCH, &["amd64", "arm64"]),
            (keys::CAPACITY_TYPE, &["spot", "on-demand"]),
            (keys::HOSTNAME, &["node-0", "node-1"]),
            (CPU, &["2", "4", "8"]),
            ("team", &["red", "blue"]),
        ]);
        match key {
            CPU => Requirement::new(key, self.pick(&[Operator::Gt, Operator::Lte]), [self.pick(values)]),
            _ if self.chance(30) => Requirement::new(key, Operator::NotIn, [self.pick(values)]),
            _ => one_of(key, &[self.pick(values), self.pick(values)]),
        }
    }

    fn topology_key(&mut self) -> &'static str {
        self.pick(&[keys::ZONE, keys::ZONE, keys::ZONE, keys::HOSTNAME, keys::HOSTNAME, keys::CAPACITY_TYPE, "team"])
    }

    fn subject(&mut self, own: &'static str) -> &'static str {
        if self.chance(70) { own } else { self.pick(&APPS) }
    }

    fn pod_term(&mut self, own: &'static str) -> AffinityTerm {
        let namespace_selector = self.maybe(20, |_| LabelSelector::default());
        AffinityTerm { namespace_selector, ..near(self.topology_key(), self.subject(own)) }
    }

    fn shape(&mut self) -> PodShape {
        let own = self.pick(&APPS);
        let mut shape = shape(own, self.pick(&[100, 500, 900, 1500, 3500, 7000]));
        shape.requests.memory = self.pick(&[1, 2, 4, 24]) * GIB / 2;
        shape.requests.set(GPU, self.chance(5).into());
        shape.namespace = if self.chance(10) { "other" } else { "default" }.into();
        shape.priority = self.pick(&[0, 0, 10]);
        shape.node_affinity = self.some(25, |generator| term(generator.requirement()));
        shape.preferred_node_affinity =
            self.some(15, |generator| Weighted { weight: 1, term: term(generator.requirement()) });
        shape.tolerations.extend(self.maybe(50, |_| Toleration::default()));
        shape.host_ports.extend(self.maybe(10, |generator| port(generator.pick(&[80, 81]))));
        shape.spreads = self.some(35, |generator| TopologySpread {
            max_skew: generator.pick(&[1, 1, 2]),
            min_domains: generator.maybe(15, |generator| generator.pick(&[2, 3, 4])),
            required: generator.chance(80),
            honor_node_affinity: generator.chance(80),
            honor_taints: generator.chance(30),
            ..spread(generator.topology_key(), generator.subject(own))
        });
        shape.affinity = self.some(15, |generator| generator.pod_term(own));
        shape.anti_affinity = self.some(20, |generator| generator.pod_term(own));
        shape.preferred_affinity = self.some(10, |generator| Weighted { weight: 1, term: generator.pod_term(own) });
        shape.preferred_anti_affinity =
            self.some(10, |generator| Weighted { weight: 1, term: generator.pod_term(own) });
        shape
    }

    fn taints(&mut self) -> Vec<Taint> {
        let effects = [TaintEffect::NoSchedule, TaintEffect::PreferNoSchedule];
        self.maybe(25, |generator| Taint::new("special", generator.pick(&effects))).into_iter().collect()
    }

    fn pool(&mut self, pool: &mut NodePool) {
        let requirements = &mut pool.template.requirements;
        requirements.retain(|_| self.chance(60));
        requirements.extend(self.some(35, Self::requirement).into_iter().filter(|it| &*it.key != keys::HOSTNAME));
        requirements.extend(self.maybe(30, |_| one_of("team", &["red", "blue"])));
        let flexible = [(FAMILY, 2), (keys::INSTANCE_TYPE, 5), (keys::ZONE, 2), (keys::CAPACITY_TYPE, 2)];
        let flexible = self.maybe(25, |generator| generator.pick(&flexible));
        requirements.extend(flexible.map(|(key, count)| with_min_values(exists(key), count)));
        pool.template.taints = self.taints();
        pool.weight = self.pick(&[0, 0, 10]);
        pool.limits.extend(self.maybe(20, |generator| ("cpu".into(), generator.pick(&[6000, 20_000]))));
    }

    fn workloads(&mut self, cluster: &mut Cluster, prefix: &str) {
        for workload in 0..self.pick(&[1, 2, 3, 4]) {
            let (shape, stateful) = (self.shape(), self.chance(15));
            for index in 0..self.pick(&[1, 2, 3, 5]) {
                let name = format!("{prefix}-{workload}-{index}");
                let volume =
                    (stateful && &*shape.namespace == "default").then(|| cluster.volume(&name, &[self.pick(&ZONES)]));
                cluster.pod(&name, &shape, |pod| pod.volumes.extend(volume));
            }
        }
    }

    fn cluster(&mut self) -> Cluster {
        let mut cluster = Cluster::empty();
        cluster.settings().placement = self.pick(&[Placement::Bind, Placement::Scheduler]);
        cluster.settings().min_values_policy = self.pick(&[MinValuesPolicy::Strict, MinValuesPolicy::BestEffort]);
        for pool in 0..self.pick(&[1, 1, 2, 3]) {
            cluster.pool(&format!("pool-{pool}"), |pool| self.pool(pool));
        }
        let policy = NodePolicy {
            scope: PolicyScope::Named(vec!["pool-0".into(), "pool-1".into()]),
            blocks: self
                .some(20, |generator| block(SIZE, &[], &[(generator.pick(&[Operator::Gt, Operator::Lt]), "xlarge")])),
            global_blocks: self.some(15, |generator| block(FAMILY, &[generator.pick(&["c", "m"])], &[])),
            min_replicas: self.maybe(15, |_| 2),
            max_replicas: self.maybe(20, |generator| generator.pick(&[2, 4])),
            limits: self.maybe(10, |_| ("cpu".into(), 24_000)).into_iter().collect(),
            max_spot_share: self.maybe(20, |_| 30),
            ..NodePolicy::default()
        };
        cluster.policy("rules", policy);
        for (index, node_affinity) in self
            .some(50, |generator| generator.some(40, |generator| term(generator.requirement())))
            .into_iter()
            .enumerate()
        {
            let (tolerations, host_ports) = (self.some(60, |_| Toleration::default()), self.some(10, |_| port(80)));
            cluster.daemon(
                &format!("daemon-{index}"),
                PodShape { node_affinity, tolerations, host_ports, ..shape("daemon", 300) },
            );
        }
        if self.chance(20) {
            let (zone, capacity_type) = (self.pick(&ZONES), self.pick(&[CapacityType::Spot, CapacityType::OnDemand]));
            for instance_type in cluster.view.catalog.clone().types.iter().map(|it| it.name.clone()) {
                cluster.view.unavailable.insert(OfferingKey { instance_type, zone: zone.into(), capacity_type });
            }
        }
        for index in 0..self.pick(&[0, 0, 1, 2, 4]) {
            let node = format!("node-{index}");
            cluster.node(&node, self.pick(&["a", "b", "c", "elsewhere"]), self.pick(&[2000, 8000, 16_000]), |node| {
                node.taints = self.taints();
                node.meta
                    .labels
                    .extend(self.maybe(50, |generator| ("team".into(), generator.pick(&["red", "blue"]).into())));
                node.meta.deleted = self.maybe(10, |_| Timestamp::default());
            });
            let limits = self.maybe(50, |_| ("ebs.csi.aws.com".into(), 1)).into_iter().collect();
            cluster.view.put(Object::CsiNode(Arc::new(CsiNode { name: node.as_str().into(), limits })));
            for (resident, shape) in self.some(60, Self::shape).iter().enumerate() {
                let deleted = self.maybe(15, |_| Timestamp::default());
                let name = format!("old-{index}-{resident}");
                cluster.pod(&name, shape, |pod| (pod.node, pod.deleted) = (Some(node.as_str().into()), deleted));
            }
        }
        cluster
    }
}

#[test]
fn every_plan_passes_the_checker() {
    let seeds = std::env::var("PLANNER_SEEDS").map_or(400, |seeds| seeds.parse().unwrap());
    let (mut asked, mut refused, mut reused) = (0, 0, 0);
    for seed in 0..seeds {
        let mut generator = ClusterGenerator(ChaCha8Rng::seed_from_u64(seed));
        let mut cluster = generator.cluster();
        // The second plan meets the first one's nodes on their way, with their pods nominated.
        for round in ["first", "second"] {
            generator.workloads(&mut cluster, round);
            let request = PlanRequest { top_up: generator.chance(20), ..cluster.request() };
            let plan = tenon_planner::plan(&cluster.view, &request);
            if let Err(fault) = checker::check(&cluster.view, &request, &plan) {
                panic!("seed {seed}, {round} plan: {fault}\n{:#?}", summary(&plan));
            }
            assert_eq!(plan, tenon_planner::plan(&cluster.view, &request), "seed {seed}");
            for pod in plan.unschedulable.iter().flat_map(|group| &group.pods) {
                cluster.view.remove(ObjectKind::Pod, pod);
            }
            cluster.adopt(&plan);
            (asked, refused, reused) =
                (asked + request.pods.len(), refused + left(&plan), reused + plan.existing.len());
        }
    }
    assert!(refused * 2 < asked && refused * 20 > asked && reused * 50 > asked, "{asked} {refused} {reused}");
}

#[test]
fn every_move_passes_the_checker() {
    let seeds = std::env::var("PLANNER_SEEDS").map_or(100, |seeds| seeds.parse().unwrap());
    let (mut moves, mut launches, mut merges, mut kept) = (0, 0, 0, 0);
    for seed in 0..seeds {
        let mut generator = ClusterGenerator(ChaCha8Rng::seed_from_u64(seed));
        let mut cluster = generator.cluster();
        cluster.settings().gates.spot_to_spot = generator.chance(50);
        for round in ["first", "second", "third"] {
            generator.workloads(&mut cluster, round);
            cluster.boot(&tenon_planner::plan(&cluster.view, &cluster.request()));
        }
        for pod in cluster.view.pods.clone().values().filter(|pod| pod.node.is_none() || generator.chance(40)) {
            cluster.view.remove(ObjectKind::Pod, &pod.name);
        }
        for goal in [SearchGoal::Save, SearchGoal::Replace, SearchGoal::Shrink] {
            let mut request = cluster.search_request(goal);
            request.allowances.iter_mut().for_each(|(_, nodes)| *nodes = generator.pick(&[1, 3, 100]));
            request.unsettled = request.candidates.iter().filter(|_| generator.chance(10)).cloned().collect();
            request.in_steps = cluster.view.pools.keys().filter(|_| seed % 2 == 0).cloned().collect();
            let result = tenon_planner::search(&cluster.view, &request);
            if let Err(fault) = crate::moves::check(&cluster.view, &request, &result) {
                panic!("seed {seed}, {goal:?}: {fault}\n{:#?}", crate::moves::outline(&result));
            }
            assert_eq!(result, tenon_planner::search(&cluster.view, &request), "seed {seed}");
            if goal == SearchGoal::Save {
                moves += result.moves.len();
                launches += result.moves.iter().filter(|it| !it.nodes.is_empty()).count();
                merges += result.moves.iter().filter(|it| it.claims.len() > 1).count();
                kept += result.kept.len();
            }
        }
    }
    let enough = |count: usize, share: u64| count as u64 * share > seeds;
    assert!(
        enough(moves, 2) && enough(launches, 15) && enough(merges, 5) && enough(kept, 1),
        "{moves} {launches} {merges} {kept}"
    );
}

/// The planner may be short of the best plan for many pods, but it must not give up on a single one that has a place.
#[test]
fn a_lone_pod_is_refused_only_when_no_node_would_do() {
    let mut refusals = 0;
    for seed in 0..300 {
        let mut generator = ClusterGenerator(ChaCha8Rng::seed_from_u64(seed));
        let mut cluster = generator.cluster();
        cluster.view.policies.clear();
        cluster.pod("lone", &generator.shape(), |_| {});
        let (view, request) = (&cluster.view, cluster.request());
        if cluster.plan().unschedulable.is_empty() {
            continue;
        }
        refusals += 1;
        let on_hosts = view
            .hosts
            .keys()
            .map(|host| Plan { existing: vec![(host.clone(), request.pods.clone())], ..Plan::default() });
        let on_new_nodes = view
            .pools
            .values()
            .flat_map(|pool| single_offering_nodes(view, pool))
            .map(|node| Plan { nodes: vec![PlannedNode { pods: request.pods.clone(), ..node }], ..Plan::default() });
        if let Some(plan) = on_hosts.chain(on_new_nodes).find(|plan| checker::check(view, &request, plan).is_ok()) {
            panic!("seed {seed}: {:#?} instead of {:#?}", summary(&cluster.plan()), summary(&plan));
        }
    }
    assert!(refusals > 20, "{refusals}");
}

fn single_offering_nodes(view: &ClusterView, pool: &NodePool) -> Vec<PlannedNode> {
    let has_teams = pool.template.requirements.iter().any(|it| &*it.key == "team" && it.operator == Operator::In);
    let teams: &[&[_]] = if has_teams { &[&[("team", "red")], &[("team", "blue")]] } else { &[&[]] };
    let mut nodes = Vec::new();
    for (kind, team) in view.catalog.types.iter().flat_map(|kind| teams.iter().map(move |team| (kind, team))) {
        for Offering { zone, capacity_type, .. } in kind.offerings.iter().cloned() {
            let mut node =
                PlannedNode { pool: pool.meta.name.clone(), options: vec![kind.name.clone()], ..Default::default() };
            node.labels = labels(team);
            node.requirements = vec![
                one_of(keys::INSTANCE_TYPE, &[&kind.name]),
                one_of(keys::ZONE, &[&zone]),
                one_of(keys::CAPACITY_TYPE, &[capacity_type.as_str()]),
            ];
            node.offering = OfferingKey { instance_type: kind.name.clone(), zone, capacity_type };
            node.machine = tenon_planner::machine(view, &claim_of(view, &node, "new"), &node.offering).unwrap();
            nodes.push(node);
        }
    }
    nodes
}

#[test]
fn the_checker_catches_broken_plans() {
    let mut cluster = Cluster::new(&[]);
    cluster.pending(3, &PodShape { spreads: vec![spread(keys::ZONE, "web")], ..shape("web", 900) });
    let fault = |moves: &[usize]| {
        let mut plan = cluster.plan();
        for from in moves {
            let pods = std::mem::take(&mut plan.nodes[*from].pods);
            plan.nodes[0].pods.extend(pods);
        }
        checker::check(&cluster.view, &cluster.request(), &plan).unwrap_err()
    };
    assert!(fault(&[1]).contains("no order"));
    assert!(fault(&[1, 2]).contains("short of cpu"));
}
