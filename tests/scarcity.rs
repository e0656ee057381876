//! Plans on the built-in catalogue when something runs short: a limit, a maximum, or the cloud's capacity.

mod planning;

use planning::{POOL, WEB, plan, tenon, texts};

fn web(name: &str, replicas: u32, pod_spec: &str) -> String {
    WEB.replace("web", name)
        .replace("replicas: 3", &format!("replicas: {replicas}"))
        .replace("cpu: 500m, memory: 1Gi", "cpu: 1, memory: 256Mi")
        + "      "
        + pod_spec
}

fn most_nodes(count: u32) -> String {
    format!(
        "{{apiVersion: tenon.sh/v1alpha1, kind: NodePolicy, metadata: {{name: p}}, spec: {{autoscaling: {{maxReplicas: {count}}}}}}}"
    )
}

#[test]
fn near_a_cpu_limit_a_pool_takes_nodes_that_waste_less_of_it() {
    let pool = format!("{POOL}  limits: {{cpu: 32}}");
    let run = plan(&[&pool, &web("web", 20, "")], &[]);
    assert_eq!((run.status, run.placed().len()), (0, 20), "{}", run.stdout);
}

#[test]
fn pods_that_could_take_spot_leave_a_node_for_those_that_cannot() {
    let pool = POOL.replace("[on-demand]", "[spot, on-demand]");
    let choosy = web("choosy", 2, "nodeSelector: {karpenter.sh/capacity-type: on-demand}");
    for most in [1, 2] {
        let run = plan(&[&pool, &most_nodes(most), &web("easy", 10, ""), &choosy], &[]);
        assert_eq!((run.status, run.placed().len()), (0, 12), "{}", run.stdout);
    }
}

#[test]
fn a_preference_does_not_take_the_last_node_from_a_requirement() {
    let arm = "{matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}";
    let prefers = format!(
        "affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: [{{weight: 1, preference: {arm}}}]}}}}"
    );
    let requires = web("choosy", 2, "nodeSelector: {kubernetes.io/arch: amd64}");
    let run = plan(&[POOL, &most_nodes(1), &web("easy", 10, &prefers), &requires], &[]);
    assert_eq!((run.status, run.placed().len()), (0, 12), "{}", run.stdout);
}

#[test]
fn a_type_beyond_the_limit_does_not_count_for_min_values() {
    let types = "{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large, m5.xlarge, m5.2xlarge], minValues: 3}";
    let pool = format!("{POOL}      - {types}\n  limits: {{cpu: 4}}");
    let reason = plan(&[&pool, &web("web", 1, "")], &[]).reason();
    assert!(reason.contains("needs 3 values and has 2 available"), "{reason}");
    let relaxed = plan(&[&pool, &web("web", 1, "")], &["--min-values-policy", "BestEffort"]);
    assert_eq!(texts(&relaxed.nodes()[0]["instance_type_options"]), ["m5.large", "m5.xlarge"]);
}

#[test]
fn a_zone_outage_ends_with_the_node_that_would_have_been_bought_without_it() {
    let pinned = web("web", 1, "nodeSelector: {topology.kubernetes.io/zone: us-east-1a}");
    let steps = "[{at: 0s, outOfCapacity: {zones: [us-east-1a], for: 1m}}]";
    let scenario = format!(
        "{{apiVersion: tenon.sh/v1alpha1, kind: Scenario, metadata: {{name: s}}, spec: {{duration: 10m, steps: {steps}}}}}"
    );
    let report = tenon(&["simulate", "-f", "-", "-o", "json"], [POOL, &pinned, &scenario].join("\n---\n")).json();
    assert_eq!(report["hourly_cost"], plan(&[POOL, &pinned], &[]).json()["hourly_cost"]);
}
