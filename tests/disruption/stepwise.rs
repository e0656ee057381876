//! Merges that take more nodes than a budget lets go at once.

use crate::*;

/// Three pods each have an m5.large. From minute 5 the pool allows an m5.xlarge, which holds them all for a third less.
fn three_small_nodes(extra: &[Value], steps: &[Value]) -> Run {
    let pool = pool_with_budget("1");
    let manifests = [&[of_type(pool.clone(), &["m5.large"]), deployment("web", 3, "1100m")], extra].concat();
    run_for("4h", &manifests, json!([&[json!({"at": "5m", "apply": pool})], steps].concat()), &[])
}

#[test]
fn steady_nodes_are_merged_one_at_a_time_under_a_budget_of_one() {
    let run = three_small_nodes(&[], &[]);
    let report = run.checked_report();
    assert_eq!((types(&report), &report["launches"], &report["evictions"]), (vec!["m5.xlarge"], &json!(4), &json!(3)));
    let commands = run.commands("underutilized", "succeeded");
    assert!(commands.len() == 3 && seconds(&commands[0]) >= 3600, "{commands:#?}");
    let saved: f64 = commands.iter().map(|it| it["hourly_savings"].as_f64().unwrap()).sum();
    assert!((saved - 0.096).abs() < 0.01, "{saved}");
    assert!(commands[0].to_string().contains("also takes the place of 2 more"), "{}", commands[0]);
}

#[test]
fn none_begins_while_demand_changes_or_a_rate_could_hold_up_its_steps() {
    let rate = policy(json!({"disruption": {"rateBudgets": [{"nodesPerHour": 1}]}}));
    assert_eq!(types(&three_small_nodes(&[rate], &[]).checked_report()), ["m5.large"; 3]);

    let steps = [(40, 1), (80, 0), (120, 1)].map(|(at, pods)| json!({"at": format!("{at}m"), "scale": {"job": pods}}));
    let removals = three_small_nodes(&[deployment("job", 0, "100m")], &steps).removals("underutilized");
    assert!(removals.len() == 3 && removals[0] >= 180 * 60, "{removals:?}");
}

#[test]
fn one_that_stalls_is_not_paid_for_again_while_demand_stays_the_same() {
    let began = three_small_nodes(&[], &[]).decisions("CommandStarted")[0].0;
    let allowing = |at: i64, pods: u32| json!({"at": format!("{}s", began + at), "apply": pdb("web", pods)});
    let report = three_small_nodes(&[], &[allowing(3, 0), allowing(1200, 1)]).checked_report();
    assert_eq!((types(&report), &report["launches"]), (vec!["m5.large"; 3], &json!(4)));
}

#[test]
fn the_steps_wait_for_a_short_consolidate_after_and_none_begins_under_a_long_one() {
    for (wait, end) in [("5m", vec!["m5.xlarge"]), ("1h", vec!["m5.large"; 3])] {
        let pool = with(pool_with_budget("1"), "spec.disruption.consolidateAfter", json!(wait));
        assert_eq!(types(&three_small_nodes(&[], &[json!({"at": "6m", "apply": pool})]).checked_report()), end);
    }
}
