//! Turns effects into API calls.

mod claim;
mod inspect;
mod patch;
mod pod;
mod surge;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::json;
use tenon_actors::message::{ClusterEffect, Event, Outcome, Target};
use tenon_actors::ports::{Cluster, MOST_CLUSTER_EFFECTS};
use tenon_model::Kind;

use super::api::{Api, within};
use super::error::ApiError;
use super::raw::Resource;
use super::{now, render};

/// For all the calls of one effect, and their wait for a turn.
const EFFECT_TIMEOUT: Duration = Duration::from_secs(60);

pub struct KubeCluster {
    api: Api,
    events_published: AtomicU32,
}

impl KubeCluster {
    pub fn new(api: &Api) -> Self {
        Self { api: api.lane(MOST_CLUSTER_EFFECTS).without_retries(), events_published: AtomicU32::new(0) }
    }

    async fn attempt(&self, effect: &ClusterEffect) -> Result<Outcome, ApiError> {
        let api = &self.api;
        match effect {
            ClusterEffect::CreateClaim { claim, pool } => claim::create(api, claim, pool).await?,
            ClusterEffect::PatchClaim(claim, patch) => patch::claim(api, claim, patch).await?,
            ClusterEffect::DeleteClaim(claim) => self.delete(Kind::NodeClaim, claim, None).await?,
            ClusterEffect::PatchNode(node, patch) => patch::node(api, node, patch).await?,
            ClusterEffect::DeleteNode(node) => self.delete(Kind::Node, node, None).await?,
            ClusterEffect::PatchPool { pool, annotations, status } => {
                patch::pool(api, pool, annotations, status.as_ref()).await?;
            }
            ClusterEffect::SetStatus { kind, name, conditions, replicas } => {
                patch::status(api, *kind, name, conditions, *replicas).await?;
            }
            ClusterEffect::Evict(pod) => return pod::evict(api, pod).await,
            ClusterEffect::DeletePod { pod, grace_period } => {
                // Zero would remove the pod from the API server while it may still be running.
                let seconds = u32::try_from((grace_period.0 / 1000).max(1)).unwrap_or(u32::MAX);
                self.delete(Kind::Pod, pod, Some(seconds)).await?;
            }
            ClusterEffect::ReleasePod { pod, deployment } => surge::release(api, pod, deployment).await?,
            ClusterEffect::RestorePod(pod) => surge::restore(api, pod).await?,
            ClusterEffect::Bind { pod, node } => return pod::bind(api, pod, node).await,
            ClusterEffect::Inspect(node) => return inspect::node(api, node).await.map(Outcome::Inspected),
            ClusterEffect::Publish(event) => self.publish(event).await?,
        }
        Ok(Outcome::Done)
    }

    async fn delete(&self, kind: Kind, target: &Target, grace_seconds: Option<u32>) -> Result<(), ApiError> {
        self.api.delete(Resource::Of(kind), &target.name, &target.uid, grace_seconds).await
    }

    async fn publish(&self, event: &Event) -> Result<(), ApiError> {
        let (about, resource, now) = (&event.about.name, Resource::Of(event.kind), now());
        let serial = self.events_published.fetch_add(1, Ordering::Relaxed);
        let stem = render::truncated(&about.name, 200).trim_end_matches(['-', '.']);
        let namespace = if about.namespace.is_empty() { "default" } else { &about.namespace };
        let event = json!({
            "metadata": {"name": format!("{stem}.{:x}{serial:x}", now.0), "namespace": namespace},
            "involvedObject": {
                "apiVersion": resource.api_version(),
                "kind": resource.kind(),
                "namespace": about.namespace,
                "name": about.name,
                "uid": event.about.uid,
            },
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": render::truncated(&event.message, 8192),
            // Users' filters for Karpenter's events keep working.
            "source": {"component": "karpenter"},
            "reportingComponent": "tenon",
            "firstTimestamp": render::time(now),
            "lastTimestamp": render::time(now),
            "count": 1,
        });
        self.api.ensure(Resource::Event, event).await
    }
}

impl Cluster for KubeCluster {
    fn perform<'a>(&'a self, effect: &'a ClusterEffect) -> BoxFuture<'a, Outcome> {
        Box::pin(async move { within(EFFECT_TIMEOUT, self.attempt(effect)).await.unwrap_or_else(Outcome::from) })
    }
}
