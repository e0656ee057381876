//! What keeps a node, and that the journal says so once.

use crate::*;

/// One small pod is left on an m5.xlarge at five minutes, so an m5.large would do.
fn shrinking(pool: Value, small: Value, more: &[Value], flags: &[&str]) -> Run {
    let manifests = [&[pool, one_per_node("big", 1), small], more].concat();
    Run::of(&manifests, json!([{"at": "5m", "scale": {"big": 0}}]), flags)
}

#[test]
fn each_protection_keeps_the_node_and_is_journaled_once() {
    let (pool, small) = (pool_with_budget("100%"), deployment("small", 1, "100m"));
    let set = |field: &str, value: Value| with(pool.clone(), &format!("spec.disruption.{field}"), value);
    let guarded =
        with(small.clone(), "spec.template.metadata.annotations", json!({"karpenter.sh/do-not-disrupt": "true"}));
    let second_pdb = with(pdb("small", 1), "metadata.name", "other".into());
    let frozen = json!([{"nodes": "5"}, {"nodes": "0", "reasons": ["Underutilized"]}]);
    type Case<'a> = (&'a str, Value, &'a Value, &'a [Value], &'a [&'a str]);
    let cases: [Case; 7] = [
        ("pod default/small-0 has do-not-disrupt", pool.clone(), &guarded, &[], &[]),
        ("PodDisruptionBudget default/small allows no eviction", pool.clone(), &small, &[pdb("small", 0)], &[]),
        ("default/other, default/small", pool.clone(), &small, &[pdb("small", 1), second_pdb], &[]),
        ("allow no nodes now (budgets[1])", set("budgets", frozen), &small, &[], &[]),
        ("consolidationPolicy: WhenEmpty", set("consolidationPolicy", "WhenEmpty".into()), &small, &[], &[]),
        ("consolidateAfter: Never", set("consolidateAfter", "Never".into()), &small, &[], &[]),
        ("--disruption empty", pool.clone(), &small, &[], &["--disruption", "empty"]),
    ];
    for (words, pool, small, more, flags) in cases {
        let run = shrinking(pool, small.clone(), more, flags);
        assert_eq!((types(&run.report()), run.kept(words)), (vec!["m5.xlarge"], 1), "{words}");
    }
    assert_eq!(types(&shrinking(pool, small, &[], &[]).report()), ["m5.large"]);
}

#[test]
fn consolidation_waits_for_consolidate_after_and_for_a_timed_annotation() {
    let (pool, small) = (pool_with_budget("100%"), deployment("small", 1, "100m"));
    let slow = with(pool.clone(), "spec.disruption.consolidateAfter", "15m".into());
    let timed =
        with(small.clone(), "spec.template.metadata.annotations", json!({"karpenter.sh/do-not-disrupt": "19m"}));
    for run in [shrinking(slow, small, &[], &[]), shrinking(pool, timed, &[], &[])] {
        assert_eq!(types(&run.report()), ["m5.large"]);
        let removals = run.removals("underutilized");
        assert!(matches!(removals[..], [1190..1300]), "{removals:?}");
    }
}
