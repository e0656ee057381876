//! Rivals on a replacement, pods that tolerate the taint, nodes that expire together, and nodes that are dead.

use crate::*;

fn apart(workload: Value, from: &str) -> Value {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": from}}});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    with(workload, "spec.template.spec.affinity", affinity)
}

fn tolerating(workload: Value) -> Value {
    with(workload, "spec.template.spec.tolerations", json!([{"operator": "Exists"}]))
}

fn expiring(budget: &str, after: &str) -> Value {
    with(pool_with_budget(budget), "spec.template.spec.expireAfter", after.into())
}

#[test]
fn no_pod_is_evicted_while_its_rival_has_the_replacement() {
    let pool = pool_with_budget("1");
    let manifests = [pool.clone(), deployment("web", 1, "100m"), apart(deployment("rival", 0, "100m"), "web")];
    let steps = json!([{"at": "5m", "apply": revised(&pool)}, {"at": "5m50s", "scale": {"rival": 1}}]);
    let run = Run::of(&manifests, steps, &[]);
    assert_eq!(running_pods(&run.checked_report()), 2);
    let [first] = &run.commands("drifted", "rolled-back")[..] else { panic!("{:?}", run.audit()) };
    assert!(first["spared_nodes"][0]["reason"].as_str().unwrap().contains("anti-affinity"), "{first}");
    let (confirmed, third_node) = (run.decisions("NodeConfirmed")[0].0, run.decisions("Initialized")[2].0);
    assert!(third_node <= confirmed, "{third_node} {confirmed}");
}

#[test]
fn a_pdb_must_allow_all_pods_that_tolerate_the_taint_to_stop_together() {
    for (max_unavailable, evictions) in [(0, 0), (1, 0), (2, 2)] {
        let pool = pool_with_budget("1");
        let steps = json!([{"at": "5m", "apply": revised(&pool)}]);
        let run = Run::of(&[pool, tolerating(deployment("web", 2, "100m")), pdb("web", max_unavailable)], steps, &[]);
        let report = run.checked_report();
        assert_eq!((&report["evictions"], running_pods(&report)), (&json!(evictions), 2));
        let mut kept = run.decisions("NodeKept").into_iter().filter(|(time, _)| *time >= 300);
        assert_eq!(kept.any(|(_, it)| it["cause"] == "Pdb" && it["wanted"] == "Drifted"), evictions == 0);
    }
}

#[test]
fn nodes_whose_pods_tolerate_the_taint_go_no_faster_than_their_pdb_allows() {
    let pool = pool_with_budget("100%");
    let steps = json!([{"at": "5m", "apply": revised(&pool)}]);
    let run = Run::of(&[pool, tolerating(one_per_node("web", 3)), pdb("web", 1)], steps, &[]);
    assert_eq!(run.checked_report()["evictions"], 3);
    let (confirmed, gone) = (run.decisions("NodeConfirmed"), run.decisions("NodeGone"));
    assert!(confirmed[1].0 >= gone[0].0 && confirmed[2].0 >= gone[1].0, "{confirmed:?} {gone:?}");
}

#[test]
fn a_pdb_holds_a_deleted_node_whatever_its_pods_tolerate() {
    let manifests = [pool_with_budget("1"), tolerating(deployment("web", 2, "100m")), pdb("web", 0)];
    let steps = json!([{"at": "5m", "deleteNodes": {}}, {"at": "20m", "apply": pdb("web", 2)}]);
    let run = Run::of(&manifests, steps, &[]);
    assert_eq!(running_pods(&run.checked_report()), 2);
    assert!(matches!(run.decisions("NodeGone")[..], [(1200..1400, _)]), "{:?}", run.decisions("NodeGone"));
}

#[test]
fn nodes_that_were_launched_together_are_replaced_one_by_one_before_they_expire() {
    let run = run_for("80m", &[expiring("1", "1h"), one_per_node("web", 4)], json!([]), &[]);
    assert_eq!(run.checked_report()["launches"], 8);
    assert!(run.commands("expired", "succeeded").iter().all(|it| it["decision"] == "replace"));
    let began = run.removals("expired");
    assert!(began.len() == 4 && began.iter().all(|time| (45 * 60..3600).contains(time)), "{began:?}");
    assert!(began.windows(2).all(|pair| pair[1] - pair[0] >= 40), "{began:?}");
}

#[test]
fn the_deadline_stays_where_no_replacement_comes_in_time() {
    let scenario = json!({"duration": "95m", "bootTime": "5m", "steps": [
        {"at": "25m", "apply": expiring("0", "1h")},
        {"at": "57m", "apply": expiring("1", "1h")},
    ]});
    let scenario = objects::object("tenon.sh/v1alpha1", "Scenario", "s", scenario);
    let run = Run::of_text(&objects::documents(&[expiring("1", "1h"), one_per_node("web", 1), scenario]), &[]);
    assert_eq!(run.checked_report()["launches"], 2);
    assert!(matches!(run.removals("expired")[..], [3600..3610]), "{:?}", run.audit());
}

#[test]
fn a_grace_period_gives_a_protected_pod_all_of_its_time_before_expiry() {
    let pool = with(expiring("1", "1h"), "spec.template.spec.terminationGracePeriod", "1m".into());
    let annotations = json!({"karpenter.sh/do-not-disrupt": "true"});
    let job = with(one_per_node("job", 1), "spec.template.metadata.annotations", annotations);
    let run = run_for("80m", &[pool, job], json!([]), &[]);
    assert!(matches!(run.removals("expired")[..], [3600..3610]), "{:?}", run.audit());
}

#[test]
fn a_replacement_is_not_due_as_soon_as_it_is_up() {
    let voluntary = policy(json!({"disruption": {"expiry": "Voluntary"}}));
    let run = run_for("30m", &[expiring("1", "30s"), one_per_node("web", 1), voluntary], json!([]), &[]);
    let began = run.removals("expired");
    assert!(began.len() > 2 && began.windows(2).all(|pair| pair[1] - pair[0] >= 300), "{began:?}");
}

#[test]
fn a_dead_node_keeps_no_empty_node_and_goes_itself_unless_the_budget_is_zero() {
    let stateful = with(workload("StatefulSet", "web", "3"), "spec.replicas", 3.into());
    let stateful = with(stateful, "spec.podManagementPolicy", "Parallel".into());
    for (web, budget, left) in [(one_per_node("web", 3), "1", 0), (stateful.clone(), "1", 0), (stateful, "0", 3)] {
        let steps = json!([{"at": "5m", "unhealthy": {}}, {"at": "7m", "scale": {"web": 0}}]);
        let run = Run::of(&[pool_with_budget(budget), web], steps, &[]);
        assert_eq!(types(&run.checked_report()).len(), left);
        assert!(run.removals("empty").iter().all(|time| (900..1500).contains(time)), "{:?}", run.audit());
    }
}

#[test]
fn a_pool_at_its_limit_evicts_no_pod_whose_rival_has_the_replacement() {
    let pool = with(of_type(pool_with_budget("1"), &["m5.large"]), "spec.limits.cpu", 2.into());
    let manifests = [pool.clone(), deployment("web", 1, "100m"), apart(deployment("rival", 0, "100m"), "web")];
    let steps = json!([{"at": "5m", "apply": revised(&pool)}, {"at": "5m50s", "scale": {"rival": 1}}]);
    let run = run_for("10m", &manifests, steps, &[]);
    let first = &run.commands("drifted", "rolled-back")[0];
    assert!(first["spared_nodes"][0]["reason"].as_str().unwrap().contains("anti-affinity"), "{first}");
}
