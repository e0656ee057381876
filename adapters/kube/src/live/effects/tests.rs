//! What the actors hear of a server's errors.

use std::time::Duration;

use serde_json::json;
use tenon_actors::message::{ClaimPatch, ClusterEffect, NodePatch, Outcome, Target};
use tenon_actors::ports::Cluster;
use tenon_model::ObjectName;
use tokio::time::Instant;

use super::KubeCluster;
use crate::live::scripted::{Reply, serve};

fn target() -> Target {
    Target { name: ObjectName::cluster("a"), uid: "1".into() }
}

async fn outcome(effect: &ClusterEffect, reply: Reply) -> Outcome {
    KubeCluster::new(&serve([reply]).0).perform(effect).await
}

#[tokio::test(start_paused = true)]
async fn an_object_is_gone_only_if_the_404_is_about_it() {
    for effect in [
        ClusterEffect::DeleteClaim(target()),
        ClusterEffect::DeleteNode(target()),
        ClusterEffect::PatchClaim(target(), ClaimPatch::default()),
        ClusterEffect::PatchNode(target(), NodePatch::default()),
        ClusterEffect::CreateClaim { claim: Default::default(), pool: target() },
        ClusterEffect::Evict(target()),
    ] {
        let status = |details| Reply::Json(404, json!({"kind": "Status", "reason": "NotFound", "details": details}));
        assert_eq!(outcome(&effect, status(json!({"name": "a"}))).await, Outcome::Gone);
        for unserved in [status(json!({})), Reply::Text(404, "404 page not found")] {
            assert!(matches!(outcome(&effect, unserved).await, Outcome::Failed(_)), "{effect:?}");
        }
    }
    let look = ClusterEffect::Inspect(target());
    assert!(matches!(outcome(&look, Reply::Text(404, "404 page not found")).await, Outcome::Failed(_)));
}

#[tokio::test(start_paused = true)]
async fn a_throttled_delete_waits_as_told_and_is_left_to_be_decided_again() {
    let (api, requests) = serve([Reply::Throttled(7), Reply::Json(200, json!({}))]);
    let started = Instant::now();
    let outcome = KubeCluster::new(&api).perform(&ClusterEffect::DeleteClaim(target())).await;
    assert!(matches!(outcome, Outcome::Failed(_)) && started.elapsed() >= Duration::from_secs(7));
    assert_eq!(requests.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_eviction_that_a_budget_refuses_does_not_wait() {
    let details = json!({"retryAfterSeconds": 10, "causes": [{"reason": "DisruptionBudget", "message": "it needs 1"}]});
    let started = Instant::now();
    let outcome = outcome(&ClusterEffect::Evict(target()), Reply::Json(429, json!({"details": details}))).await;
    assert_eq!((outcome, started.elapsed()), (Outcome::Refused("it needs 1".into()), Duration::ZERO));
}
