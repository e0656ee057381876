//! From a pod turning unschedulable to its NodeClaim, as two watches of the API server show them.

use std::ops::Range;

use futures::stream::LocalBoxStream;
use futures::{AsyncBufReadExt, StreamExt};
use kube::api::DeleteParams;
use kube::core::Request;
use serde_json::{Value, json};
use tenon_actors::message::{Decision, Message, Record};
use tenon_model::Timestamp;

use crate::cluster::*;
use crate::manifests::*;
use crate::support::{PATIENCE, now};

pub type Sample = Range<Timestamp>;

struct Watch<'a>(LocalBoxStream<'a, std::io::Result<String>>);

impl<'a> Watch<'a> {
    async fn open(cluster: &'a Cluster, collection: &str, selector: &str) -> Self {
        let selected = format!("{collection}?labelSelector={selector}");
        let url = format!("{selected}&watch=true&resourceVersion={}", cluster.version(&selected).await);
        let request = axum::http::Request::get(url).body(Vec::new()).unwrap();
        Self(cluster.client.request_stream(request).await.unwrap().lines().boxed_local())
    }

    /// The object of the next such event, and when that came.
    async fn next(&mut self, wanted: impl Fn(&Value) -> bool) -> (Value, Timestamp) {
        loop {
            let line = tokio::time::timeout(PATIENCE, self.0.next()).await.unwrap().unwrap().unwrap();
            let mut event: Value = serde_json::from_str(&line).unwrap();
            if wanted(&event) {
                return (event["object"].take(), now());
            }
        }
    }
}

/// One pod at a time, since the next would keep the batch open. Each goes with its claim, so that the next needs one.
pub async fn sample(cluster: &Cluster, series: &str, count: usize) -> Vec<Sample> {
    let mut pods = Watch::open(cluster, PODS, "app%3Dprobe").await;
    let mut claims = Watch::open(cluster, CLAIMS, "karpenter.sh/nodepool%3Dprobes").await;
    let mut samples = Vec::new();
    for index in 0..count {
        let probe = format!("{series}-{index}");
        let spec = with(pod_spec("3"), "nodeSelector", json!({"karpenter.sh/nodepool": "probes"}));
        let pod = json!({"metadata": {"name": probe, "labels": {"app": "probe"}}, "spec": spec});
        let (_, (_, refused), (claim, created)) = tokio::join!(
            cluster.create(PODS, &pod),
            pods.next(|event| name(&event["object"]) == probe && is_unschedulable(&event["object"])),
            claims.next(|event| event["type"] == "ADDED"),
        );
        samples.push(refused..created);
        for (collection, name) in [(PODS, probe.as_str()), (CLAIMS, name(&claim))] {
            let request = Request::new(collection).delete(name, &DeleteParams::default()).unwrap();
            cluster.client.request_text(request).await.unwrap();
        }
    }
    super::report(&format!("latency, {series}"), percentiles(&samples));
    samples
}

/// In milliseconds, by nearest rank.
pub fn percentiles(samples: &[Sample]) -> Value {
    let mut times = Vec::from_iter(samples.iter().map(|sample| (sample.end - sample.start).0));
    times.sort_unstable();
    let at = |percent: usize| times.get((times.len() * percent).div_ceil(100).saturating_sub(1));
    json!({"samples": times.len(), "min": at(0), "p50": at(50), "p90": at(90), "p99": at(99), "max": at(100)})
}

/// The samples that a search overlapped at all, and those where it did so after the batch had closed.
pub fn during_searches(samples: &[Sample], records: &[Record]) -> Value {
    let (mut searches, mut closings, mut requested) = (Vec::new(), Vec::new(), Timestamp::default());
    for record in records {
        match record.message {
            Message::SearchRequested(_) => requested = record.time,
            Message::Searched(_) => searches.push(requested..record.time),
            Message::Decision(Decision::BatchClosed) => closings.push(record.time),
            _ => {}
        }
    }
    let overlapped = |from: &dyn Fn(&Sample) -> Timestamp| {
        let overlaps = |it: &&Sample| searches.iter().any(|search| search.start <= it.end && from(it) <= search.end);
        percentiles(&Vec::from_iter(samples.iter().filter(overlaps).cloned()))
    };
    let closed = |sample: &Sample| *closings.iter().rfind(|time| sample.contains(time)).unwrap_or(&sample.start);
    json!({"at_all": overlapped(&|sample| sample.start), "while_planning": overlapped(&closed), "searches": percentiles(&searches)})
}
