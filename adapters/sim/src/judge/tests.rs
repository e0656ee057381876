//! Each invariant is shown a controller that breaks it.

use std::sync::Arc;

use tenon_actors::message::{
    ClaimPatch, CloudEffect, ClusterEffect, Command, CommandOutcome, Decision, DisruptedNode, Effect, NodePatch,
    Outcome, Reason, Target,
};
use tenon_model::keys::{self, condition};
use tenon_model::{
    Budget, BudgetSize, Condition, ConditionStatus, DaemonSet, DisruptionRules, DoNotDisrupt, Duration, Kind, Meta,
    Name, Object, OwnerKind, Pod, PodShape, Policy, Pool, RateBudget, Settings, Surge, Taint, Window, Workload,
};

use super::{Judge, Verdict};
use crate::cluster::Cluster;
use crate::fixtures::{BOOT, controller, launch, named, pod, shape, target};
use crate::scenario::START;

const ZONE: &str = "us-east-1a";

/// A pool with one initialized node, whose claim is `a`.
struct Trial {
    cluster: Cluster,
    judge: Judge,
    node: Name,
}

fn holds() -> Condition {
    Condition::new(ConditionStatus::True, "", "", START)
}

impl Trial {
    fn new(adjust: impl FnOnce(&mut Pool)) -> Self {
        let mut cluster = Cluster::for_test(|pool| {
            pool.status.conditions.0.insert(condition::READY.into(), holds());
            adjust(pool);
        });
        let node = cluster.boot("a", ZONE);
        let conditions = [(condition::INITIALIZED.into(), Some(holds()))].into();
        let patch = ClaimPatch { conditions, ..ClaimPatch::default() };
        cluster.call(&ClusterEffect::PatchClaim(target(&cluster.claims["a"].meta), patch));
        Self { cluster, judge: Judge::new(Settings::default(), Duration::seconds(2)), node }
    }

    fn with_pod(pod: Pod) -> Self {
        let mut trial = Self::new(|_| {});
        trial.add(Object::Pod(Arc::new(pod)));
        trial
    }

    fn add(&mut self, object: Object) {
        self.cluster.add(object);
        self.cluster.wait(20);
    }

    fn set_minimum(&mut self, nodes: u32) {
        let policy = Policy { meta: Meta::named("floor"), min_replicas: Some(nodes), ..Policy::default() };
        self.add(Object::Policy(Arc::new(policy)));
    }

    fn call(&mut self, effect: ClusterEffect) {
        self.judge.watch(&self.cluster, &Effect::Cluster(effect.clone()));
        self.cluster.call(&effect);
    }

    fn taint(&mut self) {
        let patch = NodePatch { add_taints: vec![Taint::disrupted()], ..NodePatch::default() };
        self.call(ClusterEffect::PatchNode(target(&self.cluster.nodes[&self.node].meta), patch));
    }

    fn condemn(&mut self) {
        self.condemn_as(Reason::Empty);
    }

    fn set_rules(&mut self, disruption: DisruptionRules) {
        self.add(Object::Policy(Arc::new(Policy { meta: Meta::named("rules"), disruption, ..Policy::default() })));
    }

    fn condemn_as(&mut self, reason: Reason) {
        let (name, claim, pool) = (self.node.clone(), "a".into(), "general".into());
        let nodes = vec![DisruptedNode { name, claim, pool, ..DisruptedNode::default() }];
        let command = Command::new("1".into(), reason, CommandOutcome::InProgress, nodes);
        self.judge.hear(&self.cluster, &Decision::CommandStarted(Arc::new(command)), self.cluster.now);
    }

    fn delete_claim(&mut self) {
        self.call(ClusterEffect::DeleteClaim(target(&self.cluster.claims["a"].meta)));
    }

    fn launch_for(&mut self, claim: &str, attempt: u32) {
        let claim = target(&self.cluster.claims[claim].meta);
        let outcome = self.cluster.call_cloud(&launch(claim.clone(), attempt, &[ZONE]));
        let Outcome::Launched { instance, .. } = outcome else { panic!() };
        self.judge.watch_launch(&self.cluster, &claim, &instance);
    }

    fn rest(&mut self) {
        self.cluster.wait(3600);
        assert!(self.judge.demand_rest(&self.cluster, START, BOOT));
    }

    #[track_caller]
    fn expect(&self, words: &str) {
        let violations = &self.judge.violations;
        assert!(violations.iter().any(|violation| violation.contains(words)), "{violations:?}");
    }
}

fn web() -> Pod {
    pod("web", shape("web", 100))
}

#[test]
fn a_node_with_a_pod_is_not_empty_unless_the_pod_came_after_the_last_look() {
    let mut trial = Trial::with_pod(web());
    trial.condemn();
    trial.delete_claim();
    trial.expect("is removed as empty, but it runs pod default/web");

    let mut trial = Trial::new(|_| {});
    trial.condemn();
    trial.call(ClusterEffect::Inspect(target(&trial.cluster.nodes[&trial.node].meta)));
    trial.add(Object::Pod(Arc::new(web())));
    trial.delete_claim();
    assert_eq!(trial.judge.violations, [""; 0]);
}

#[test]
fn budgets_and_minimums_hold() {
    let mut trial = Trial::new(|pool| pool.budgets.push(Budget { size: BudgetSize::Nodes(0), ..Budget::default() }));
    trial.set_minimum(1);
    trial.condemn();
    trial.delete_claim();
    trial.expect("its budget allows 0");
    trial.expect("below its minimum of 1");
}

#[test]
fn windows_rates_and_annotations_hold_for_every_voluntary_reason() {
    for reason in [Reason::Underutilized, Reason::Drifted, Reason::Expired] {
        let mut trial = Trial::with_pod(Pod { do_not_disrupt: Some(DoNotDisrupt::Always), ..web() });
        let noon = Window { start: 720, end: 780, time_zone: "UTC".into(), ..Window::default() };
        trial.set_rules(DisruptionRules { windows: vec![noon], ..DisruptionRules::default() });
        trial.condemn_as(reason);
        trial.delete_claim();
        trial.expect("outside the windows of NodePolicy rules");
        trial.expect("but pod default/web has do-not-disrupt");

        let mut trial = Trial::with_pod(web());
        trial.set_rules(DisruptionRules { rates: vec![RateBudget::default()], ..DisruptionRules::default() });
        trial.condemn_as(reason);
        trial.delete_claim();
        trial.expect("its rate budget allows 0");
    }
}

#[test]
fn a_removal_or_a_deadline_needs_a_cause() {
    let mut trial = Trial::with_pod(web());
    trial.cluster.sicken(&trial.node.clone(), condition::READY, None);
    trial.cluster.wait(3600);
    let mut patch = ClaimPatch::default();
    patch.meta.annotations.insert(keys::TERMINATION_TIMESTAMP.into(), Some(START.to_string().into()));
    trial.call(ClusterEffect::PatchClaim(target(&trial.cluster.claims["a"].meta), patch));
    trial.delete_claim();
    trial.expect("a deadline that nothing calls for");
    trial.expect("with no command and no cause");
}

#[test]
fn a_single_replica_is_neither_evicted_alone_nor_left_released() {
    let mut trial = Trial::new(|_| {});
    let deployment = Workload { name: named("web"), surge: Some(Surge::default()), ..Workload::default() };
    trial.add(Object::Workload(Kind::Deployment, Arc::new(deployment)));
    trial.cluster.deploy(controller(OwnerKind::Deployment, "web", 1, shape("web", 100)));
    trial.set_rules(DisruptionRules { surge: true, ..DisruptionRules::default() });
    trial.taint();
    let pod = trial.cluster.pod_target("web-0");
    trial.call(ClusterEffect::ReleasePod {
        pod: pod.clone(),
        deployment: Target { name: named("web"), uid: "".into() },
    });
    trial.expect("with no drain");
    trial.rest();
    trial.expect("is left without its ReplicaSet");
    trial.call(ClusterEffect::Evict(pod));
    trial.expect("has no other Ready pod");
}

#[test]
fn maximums_and_limits_hold_and_a_claim_has_one_instance() {
    let mut trial = Trial::new(|pool| pool.limits = [("nodes".into(), 1), ("cpu".into(), 3000)].into());
    trial.call(trial.cluster.creation("b"));
    trial.expect("past its limit of 1 nodes");
    trial.launch_for("b", 0);
    trial.expect("has 4 cpu, over its limit of 3");
    trial.launch_for("b", 1);
    trial.expect("claim b has two instances");
}

#[test]
fn a_drain_keeps_its_rules() {
    let mut trial = Trial::with_pod(web());
    trial.call(ClusterEffect::Evict(trial.cluster.pod_target("web")));
    trial.expect("which is not tainted");

    let mut trial = Trial::with_pod(Pod { do_not_disrupt: Some(DoNotDisrupt::Always), ..web() });
    trial.add(Object::DaemonSet(Arc::new(DaemonSet { name: named("logs"), shape: Arc::new(shape("logs", 10)) })));
    trial.taint();
    let daemon = trial.cluster.pod_target(trial.cluster.active_on(&trial.node)[0]);
    trial.call(ClusterEffect::Evict(daemon));
    trial.expect("is evicted before pod default/web has gone");
    trial.call(ClusterEffect::Evict(trial.cluster.pod_target("web")));
    trial.expect("despite do-not-disrupt");

    let mut trial = Trial::with_pod(web());
    let provider_id = trial.cluster.claims["a"].status.provider_id.clone().unwrap();
    trial.judge.watch(&trial.cluster, &Effect::Cloud(CloudEffect::Terminate { provider_id }));
    trial.expect("is terminated under pod default/web");
    trial.call(ClusterEffect::DeletePod { pod: trial.cluster.pod_target("web"), grace_period: BOOT });
    trial.expect("past its PodDisruptionBudget");
}

#[test]
fn a_bind_keeps_to_the_node_selector() {
    let node_selector = [(keys::ARCH.into(), "arm64".into())].into();
    let mut trial = Trial::with_pod(pod("web", PodShape { node_selector, ..shape("web", 100) }));
    trial.call(ClusterEffect::Bind { pod: trial.cluster.pod_target("web"), node: trial.node.clone() });
    trial.expect("which it does not select");
}

#[test]
fn a_cluster_at_rest_passes_and_one_that_was_just_disturbed_is_not_judged() {
    let mut trial = Trial::with_pod(web());
    trial.rest();
    assert_eq!(trial.judge.violations, [""; 0]);
    assert!(!trial.judge.demand_rest(&trial.cluster, trial.cluster.now, BOOT));
}

#[test]
fn nothing_may_be_left_undone_at_the_end() {
    let mut trial = Trial::with_pod(pod("big", shape("big", 9000)));
    trial.taint();
    trial.call(trial.cluster.creation("b"));
    trial.launch_for("b", 0);
    trial.rest();
    trial.expect("pod default/big has no node, and Tenon gives no reason");
    trial.expect("runs without a claim");
    trial.expect("claim b has no node");
    trial.expect("claim a is left with the disruption taint");
    trial.expect("is empty, and nothing keeps it");

    let mut trial = Trial::new(|_| {});
    trial.set_minimum(3);
    trial.delete_claim();
    trial.cluster.boot("b", ZONE);
    let verdict = Verdict {
        pool: "general".into(),
        reason: Reason::Empty,
        since: START,
        budgeted: true,
        successors: Vec::new(),
        replacements: Vec::new(),
    };
    trial.judge.removed = [20, 30, 40].map(|minutes| (verdict.clone(), START + Duration::minutes(minutes))).into();
    trial.rest();
    trial.expect("claim a never goes");
    trial.expect("claim b is not initialized");
    trial.expect("has 1 nodes, below its minimum of 3");
    trial.expect("launched and removed again");
}
