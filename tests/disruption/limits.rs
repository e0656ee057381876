//! A pool at its limit shrinks, rolls and makes room, and is within the limit again afterwards.

use crate::*;

fn limited(pool: Value, cpu: u32) -> Value {
    with(pool, "spec.limits.cpu", cpu.into())
}

#[test]
fn a_pool_at_its_limit_shrinks() {
    let manifests = [limited(pool_with_budget("1"), 4), deployment("web", 3, "1")];
    let run = Run::of(&manifests, json!([{"at": "5m", "scale": {"web": 1}}]), &[]);
    assert_eq!(types(&run.checked_report()), ["m5.large"]);
}

#[test]
fn a_pool_at_its_limit_rolls_with_replacements_first_even_while_pods_are_pending() {
    for (replicas, placement) in [(3, "scheduler"), (3, "bind"), (4, "scheduler")] {
        let pool = limited(pool_with_budget("2"), 12);
        let steps = json!([{"at": "5m", "apply": revised(&pool)}]);
        let run = Run::of(&[pool, one_per_node("web", replicas)], steps, &["--placement", placement]);
        let report = run.checked_report();
        assert_eq!((&report["launches"], types(&report).len(), running_pods(&report)), (&json!(6), 3, 3));
        assert!(run.commands("drifted", "succeeded").iter().all(|it| it["decision"] == "replace"));
    }
}

#[test]
fn a_replacement_that_outlives_its_move_does_not_keep_the_pool_over_its_limit() {
    let pool = limited(pool_with_budget("1"), 4);
    let frozen = with(revised(&pool), "spec.disruption.budgets", json!([{"nodes": "0", "reasons": ["Drifted"]}]));
    for lose_journal in [false, true] {
        let crash = json!({"at": "7m", "crash": {"loseJournal": lose_journal}});
        let steps = json!([{"at": "5m", "apply": revised(&pool)}, {"at": "5m25s", "apply": frozen}, crash]);
        let report = Run::of(&[pool.clone(), one_per_node("web", 2)], steps, &[]).checked_report();
        assert_eq!((&report["launches"], &report["nodes"][0]["pods"]), (&json!(2), &json!(["default/web-0"])));
        assert_eq!(types(&report).len(), 1);
    }
}

#[test]
fn small_nodes_that_use_up_a_limit_are_merged_within_a_budget_of_one() {
    // An m5.large holds one of these pods, and an m5.xlarge three.
    let steps: Vec<_> = (2..=6).map(|pods| json!({"at": format!("{}m", 2 * pods), "scale": {"web": pods}})).collect();
    let impatient = policy(json!({"disruption": {"paybackTime": "1m"}}));
    let manifests = [limited(pool_with_budget("1"), 8), deployment("web", 1, "1100m"), impatient];
    for placement in ["scheduler", "bind"] {
        let report = Run::of(&manifests, steps.clone().into(), &["--placement", placement]).checked_report();
        assert_eq!((types(&report), running_pods(&report)), (vec!["m5.xlarge"; 2], 6), "{placement}");
        assert!(report["pending_seconds"]["max"].as_f64() < Some(240.0), "{placement}: {}", report["pending_seconds"]);
    }
}

#[test]
fn a_lowered_limit_drains_nothing() {
    let pool = limited(pool_with_budget("100%"), 8);
    let steps = json!([{"at": "5m", "apply": revised(&pool)}, {"at": "15m", "apply": limited(revised(&pool), 4)}]);
    let report = Run::of(&[pool, one_per_node("web", 2)], steps, &[]).checked_report();
    assert_eq!((&report["launches"], running_pods(&report)), (&json!(4), 2));
}

#[test]
fn the_node_limit_of_a_static_pool_counts_draining_nodes() {
    let pool = with(with(pool_with_budget("100%"), "spec.replicas", 3.into()), "spec.limits.nodes", 4.into());
    let pool = of_type(pool, &["m5.xlarge"]);
    let slow = json!({"at": "1m", "podTimes": {"web": {"stop": "30s"}}});
    let steps = json!([slow, {"at": "5m", "apply": revised(&pool)}]);
    let run = Run::of(&[pool, one_per_node("web", 3)], steps, &["--feature-gates", "StaticCapacity=true"]);
    assert_eq!(run.checked_report()["launches"], 6);
    let (began, gone) = (run.removals("drifted"), run.decisions("NodeGone"));
    assert!(began[1] >= gone[0].0 && began[2] >= gone[1].0, "{began:?} {gone:?}");
}

#[test]
fn the_rest_of_a_merge_keeps_to_the_budget_for_consolidation() {
    let steps: Vec<_> = (2..=6).map(|pods| json!({"at": format!("{}m", 2 * pods), "scale": {"web": pods}})).collect();
    let budgets = json!([{"nodes": "1", "reasons": ["Underutilized"]}]);
    let pool = with(limited(pool_with_budget("1"), 8), "spec.disruption.budgets", budgets);
    let manifests = [pool, deployment("web", 1, "1100m"), policy(json!({"disruption": {"paybackTime": "1m"}}))];
    let run = Run::of(&manifests, steps.into(), &[]);
    assert_eq!(running_pods(&run.checked_report()), 6);
    let rest = run.decisions("CommandStarted").into_iter().filter(|(_, command)| command["reason"] == "OverMax");
    let allowed: Vec<_> = rest.map(|(_, command)| command["nodes"][0]["budget"]["allowed"].clone()).collect();
    assert!(!allowed.is_empty() && allowed.iter().all(|allowed| *allowed == 1), "{allowed:?}");
}

#[test]
fn a_limit_that_is_lowered_long_after_a_rollback_drains_nothing() {
    let pool = limited(pool_with_budget("1"), 100);
    let frozen = with(revised(&pool), "spec.disruption.budgets", json!([{"nodes": "0", "reasons": ["Drifted"]}]));
    let steps = json!([
        {"at": "5m", "apply": revised(&pool)},
        {"at": "5m25s", "apply": frozen},
        {"at": "5m30s", "scale": {"web": 2}},
        {"at": "20m", "apply": limited(frozen.clone(), 0)},
    ]);
    let report = Run::of(&[pool, one_per_node("web", 1)], steps, &[]).checked_report();
    assert_eq!((running_pods(&report), &report["evictions"]), (2, &json!(0)));
}
