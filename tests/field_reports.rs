//! Scheduling faults that Karpenter's users have reported, each reduced to a small case and run through `tenon plan`.

mod planning;

use planning::{POOL, Run, plan};

const ZONE: &str = "topology.kubernetes.io/zone";

fn pool_in(zones: &str) -> String {
    format!("{POOL}      - {{key: {ZONE}, operator: In, values: {zones}}}\n")
}

/// `spec` holds further fields of its spec, each followed by a comma.
fn pod(name: &str, cpu: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, labels: {{app: web}}}},
          spec: {{{spec} containers: [{{name: app, resources: {{requests: {{cpu: {cpu}}}}}}}]}}}}"
    )
}

fn node(name: &str, zone: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Node, status: {{allocatable: {{cpu: 1, memory: 4Gi, pods: 20}}}},
          metadata: {{name: {name}, labels: {{kubernetes.io/hostname: {name}, {ZONE}: {zone}}}}}}}"
    )
}

/// Each expression is a term of its own.
fn terms(expressions: &[String]) -> String {
    let terms: Vec<_> = expressions.iter().map(|expression| format!("{{matchExpressions: [{expression}]}}")).collect();
    format!("{{nodeSelectorTerms: [{}]}}", terms.join(", "))
}

fn expression(key: &str, operator: &str, value: &str) -> String {
    format!("{{key: {key}, operator: {operator}, values: [{value}]}}")
}

fn requires(expressions: &[String]) -> String {
    format!("affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {}}}}},", terms(expressions))
}

/// A claim bound to a volume that lists each zone as a term.
fn volume(name: &str, zones: &[&str]) -> String {
    let zones = terms(&zones.iter().map(|zone| expression(ZONE, "In", zone)).collect::<Vec<_>>());
    format!(
        "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {name}}},
          spec: {{csi: {{driver: ebs.csi.aws.com, volumeHandle: {name}}}, nodeAffinity: {{required: {zones}}}}}}}
---
{{apiVersion: v1, kind: PersistentVolumeClaim, spec: {{volumeName: {name}}}, status: {{phase: Bound}},
          metadata: {{name: {name}, annotations: {{pv.kubernetes.io/bind-completed: 'yes'}}}}}}"
    )
}

fn mounts(claim: &str) -> String {
    format!("volumes: [{{name: data, persistentVolumeClaim: {{claimName: {claim}}}}}],")
}

fn spreads(min_domains: u32) -> String {
    format!(
        "topologySpreadConstraints: [{{topologyKey: {ZONE}, maxSkew: 1, minDomains: {min_domains},
          whenUnsatisfiable: DoNotSchedule, labelSelector: {{matchLabels: {{app: web}}}}}}],"
    )
}

/// The zones of the new nodes, sorted, once every pod has a place.
fn zones(run: &Run) -> Vec<String> {
    assert_eq!(run.status, 0, "{}{}", run.stdout, run.stderr);
    let mut zones: Vec<_> = run.nodes().iter().map(|node| node["zone"].as_str().unwrap().to_owned()).collect();
    zones.sort();
    zones
}

/// <https://github.com/kubernetes-sigs/karpenter/issues/1596>
#[test]
fn a_hostname_rule_is_simulated_and_not_ignored() {
    let run = |operator, value| {
        let pod = pod("web", "100m", &requires(&[expression("kubernetes.io/hostname", operator, value)]));
        plan(&[POOL, &node("old", "us-east-1a"), &pod], &[])
    };
    assert_eq!(run("NotIn", "old").placed(), ["default/web"]);
    let absent = run("In", "gone");
    assert!(absent.nodes().is_empty() && absent.reason().contains("no such node exists"), "{}", absent.stdout);
}

/// <https://github.com/kubernetes-sigs/karpenter/issues/1204>
#[test]
fn a_preference_for_the_control_plane_is_dropped() {
    let prefers = "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100,
        preference: {matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]}}]}},";
    assert_eq!(plan(&[POOL, &pod("web", "100m", prefers)], &[]).placed(), ["default/web"]);
}

/// <https://github.com/kubernetes-sigs/karpenter/issues/2742>
#[test]
fn every_term_of_a_volume_counts() {
    let (volume, pod) = (volume("data", &["us-east-1a", "us-east-1b"]), pod("db", "100m", &mounts("data")));
    assert_eq!(zones(&plan(&[&pool_in("[us-east-1b]"), &volume, &pod], &[])), ["us-east-1b"]);
}

/// <https://github.com/kubernetes-sigs/karpenter/issues/2785>
#[test]
fn an_empty_tainted_pool_offers_its_zones_to_a_spread() {
    let pool = pool_in("[us-east-1a, us-east-1b, us-east-1c]") + "      taints: [{key: special, effect: NoSchedule}]";
    let spec = "nodeSelector: {karpenter.sh/nodepool: general}, tolerations: [{key: special, operator: Exists}],";
    for policy in ["Ignore", "Honor"] {
        let spreads = spreads(3).replace("maxSkew", &format!("nodeTaintsPolicy: {policy}, maxSkew"));
        let pods: Vec<_> = (0..6).map(|n| pod(&format!("web-{n}"), "100m", &format!("{spec}{spreads}"))).collect();
        let mut zones = zones(&plan(&[&pool, &pods.join("\n---\n")], &[]));
        zones.dedup();
        assert_eq!(zones, ["us-east-1a", "us-east-1b", "us-east-1c"], "{policy}");
    }
}

/// <https://github.com/kubernetes-sigs/karpenter/issues/2777>
#[test]
fn a_pod_with_a_zonal_volume_returns_to_its_zone_under_a_spread() {
    let mut documents = Vec::new();
    for (n, zone) in ["us-east-1a", "us-east-1a", "us-east-1b", "us-east-1b", "us-east-1c"].into_iter().enumerate() {
        let (claim, host) = (format!("data-{n}"), format!("node-{n}"));
        let bound = if n == 0 { String::new() } else { format!("nodeName: {host},") };
        documents.push(volume(&claim, &[zone]));
        documents.push(pod(&format!("db-{n}"), "900m", &format!("{bound}{}{}", mounts(&claim), spreads(3))));
        documents.extend((n > 0).then(|| node(&host, zone)));
    }
    // The second pool also offers zones that have no node.
    for pool in [&pool_in("[us-east-1a, us-east-1b, us-east-1c]"), POOL] {
        assert_eq!(zones(&plan(&[pool, &documents.join("\n---\n")], &[])), ["us-east-1a"]);
    }
}

/// <https://github.com/kubernetes-sigs/karpenter/issues/1337>
#[test]
fn a_daemon_counts_by_any_of_its_terms() {
    let pool = format!("{POOL}      - {}", expression("node.kubernetes.io/instance-type", "In", "m5.large, m5.xlarge"));
    let instance_type = |pool_name| {
        let affinity =
            requires(&[expression("absent", "In", "x"), expression("karpenter.sh/nodepool", "In", pool_name)]);
        let daemon = format!(
            "{{apiVersion: apps/v1, kind: DaemonSet, metadata: {{name: agent}}, spec: {{selector: {{matchLabels: {{a: b}}}},
              template: {{metadata: {{labels: {{a: b}}}},
                spec: {{{affinity} containers: [{{name: app, resources: {{requests: {{cpu: 1}}}}}}]}}}}}}}}"
        );
        plan(&[&pool, &daemon, &pod("web", "1800m", "")], &[]).nodes()[0]["instance_type"].clone()
    };
    assert_eq!([instance_type("general"), instance_type("other")], ["m5.xlarge", "m5.large"]);
}

/// <https://github.com/kubernetes-sigs/karpenter/issues/2999>
#[test]
fn min_values_on_a_pinned_zone_is_relaxed_or_refused() {
    let pool = pool_in("[us-east-1a, us-east-1b], minValues: 2");
    let volume = volume("data", &["us-east-1b"]);
    for spec in [mounts("data"), spreads(2)] {
        let run = |policy| plan(&[&pool, &volume, &pod("db", "100m", &spec)], &["--min-values-policy", policy]);
        assert_eq!(zones(&run("BestEffort")).len(), 1);
        let reason = run("Strict").reason();
        assert!(reason.contains(&format!("minValues on {ZONE} needs 2 values and has 1 available")), "{reason}");
    }
}

#[test]
fn the_room_of_a_terminating_pod_counts_until_the_pod_is_stuck() {
    let stopping = pod("old", "1", "nodeName: small,")
        .replace("name: old", "name: old, deletionTimestamp: '2026-01-01T00:00:30Z'");
    for (created, new_nodes) in [("2026-01-01T00:00:01Z", 0), ("2026-01-02T00:00:00Z", 1)] {
        let new = pod("new", "1", "").replace("name: new", &format!("name: new, creationTimestamp: '{created}'"));
        assert_eq!(zones(&plan(&[POOL, &node("small", "us-east-1a"), &stopping, &new], &[])).len(), new_nodes);
    }
}
