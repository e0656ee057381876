//! Churn on one node of a move.

use crate::*;

/// Three nodes keep one small pod each at five minutes. A pod binds to the third, `after` seconds into
/// their validation.
fn merge_with_a_newcomer(after: u32) -> (Run, String) {
    let pool = pool_with_budget("100%");
    let manifests = [pool, one_per_node("big", 3), deployment("small", 0, "100m")];
    let (grow, shrink) = (json!({"at": "3m", "scale": {"small": 3}}), json!({"at": "5m", "scale": {"big": 0}}));
    let undisturbed = Run::of(&manifests, json!([grow, shrink]), &[]);
    let command = undisturbed.commands("underutilized", "succeeded").remove(0);
    assert_eq!((list(&command, "disrupted_nodes").len(), &command["decision"]), (3, &json!("replace")), "{command}");

    let node = command["disrupted_nodes"][2]["name"].as_str().unwrap().to_owned();
    let spec = with(pod_spec("100m"), "nodeName", json!(node));
    let metadata = json!({"name": "late", "annotations": {"karpenter.sh/do-not-disrupt": "true"}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    let at = format!("{}s", seconds(&command) - 15 + i64::from(after));
    (Run::of(&manifests, json!([grow, shrink, {"at": at, "apply": pod}]), &[]), node)
}

#[test]
fn churn_takes_one_node_out_of_a_move_and_the_rest_is_planned_again() {
    // By the second time the replacement has launched. It is used, and no other.
    for (after, when, launches) in [(8, "during validation", 3), (25, "after validation", 4)] {
        let (run, node) = merge_with_a_newcomer(after);
        let report = run.report();
        let left: Vec<_> = list(&report, "nodes").iter().map(|it| &it["name"]).collect();
        assert_eq!((left, &report["launches"]), (vec![&json!(node)], &json!(launches)), "{when}");
        let audit = run.audit();
        let mut spared = audit.iter().flat_map(|command| list(command, "spared_nodes"));
        let reason = format!("pod default/late bound {when}");
        assert!(spared.any(|it| it["name"] == *node && it["reason"] == *reason), "{audit:?}");
        // The others were not validated a second time.
        let moved = run.removals("underutilized")[0];
        let validations = run.decisions("ValidationStarted").into_iter().filter(|(time, _)| *time < moved);
        assert_eq!(validations.filter(|(_, it)| it["reason"] == "Underutilized").count(), 3, "{when}");
    }
}

/// Field report 12.
#[test]
fn a_pod_that_binds_to_one_of_two_empty_nodes_spares_only_that_one() {
    let steps = json!([{"at": "5m", "scale": {"web": 0}}, {"at": "5m12s", "scale": {"web": 1}}]);
    let run = Run::of(&[pool_with_budget("100%"), one_per_node("web", 2)], steps, &[]);
    assert_eq!((&run.report()["launches"], run.removals("empty")), (&json!(2), vec![315]));
    assert_eq!(list(&run.audit()[0], "spared_nodes").len(), 1);
}

#[test]
fn a_move_that_a_crash_cut_off_is_finished_with_the_replacement_that_it_launched() {
    for after in ["5m25s", "5m50s"] {
        let steps = json!([{"at": "5m", "scale": {"big": 0}}, {"at": after, "crash": {"loseJournal": true}}]);
        let manifests = [pool_with_budget("100%"), one_per_node("big", 1), deployment("small", 1, "100m")];
        let report = Run::of(&manifests, steps, &[]).report();
        assert_eq!((types(&report), &report["launches"]), (vec!["m5.large"], &json!(2)), "{after}");
    }
}

#[test]
fn a_move_whose_replacement_loses_its_room_is_planned_again_at_once() {
    // Tenon launches nothing for this pod, which takes the first node that gains the label.
    let late = with(deployment("late", 1, "1"), "spec.template.spec.nodeSelector", json!({"feature": "yes"}));
    let manifests = [pool_with_budget("100%"), deployment("web", 1, "1200m"), deployment("job", 1, "2"), late];
    let steps = json!([
        {"at": "9m", "newNodes": {"labels": {"feature": "yes"}}},
        {"at": "10m", "scale": {"job": 0}},
    ]);
    let run = run_for("40m", &manifests, steps, &[]);
    run.checked_report();
    let (rolled_back, started) = (run.decisions("NodeRolledBack")[0].0, run.decisions("CommandStarted"));
    assert!(started.len() > 1 && started[1].0 - rolled_back < 10, "{rolled_back}: {started:#?}");
}
