//! Starts and stops the pods of simulated nodes, without running anything.

use futures::FutureExt;
use kube::api::Patch;
use serde_json::{Value, json};
use tenon_model::{Duration, Kind, Name, ObjectName, Timestamp};
use tokio::time::sleep;

use super::node::{Running, time_until};
use super::pod_timing::{ready_after, stopped_at};
use super::supervise::{persist, supervise};
use crate::live::api::{Api, Part};
use crate::live::error::ApiError;
use crate::live::list_watch::Selection;
use crate::live::raw::{Resource, items, name_of, text, uid_of};
use crate::live::{now, render};

#[derive(Clone, PartialEq)]
struct Job {
    pod: ObjectName,
    uid: Name,
    node: Name,
    action: Action,
    /// With each container's name and image.
    containers: Vec<(Name, Name)>,
    /// One of its readiness gates is not met.
    gated: bool,
    not_before: Timestamp,
}

#[derive(Clone, PartialEq)]
enum Action {
    Start {
        ready: bool,
    },
    /// For one that was not ready at its start, or was marked unready when its node missed heartbeats.
    MarkReady,
    FinishDeletion,
}

pub(super) async fn run_all(api: &Api, running: &Running) {
    let events = api.watch(Resource::Of(Kind::Pod), Selection { fields: "spec.nodeName!=", ..Selection::default() });
    let api = api.lane(8);
    let work = |job: Job| {
        let (api, running) = (api.clone(), running.clone());
        async move {
            sleep(time_until(job.not_before)).await;
            running.wait_for(&job.node).await;
            // A call's own watch event cancels this task. Hanging up then would cost a connection each time, and the
            // API server would leave a deletion half done.
            let call = || tokio::spawn(perform(api.clone(), job.clone())).map(|done| done.unwrap_or(Ok(())));
            persist("updating a pod", call).await;
        }
    };
    supervise(events, job_of, work).await;
}

fn job_of(pod: &Value) -> Option<Job> {
    let (metadata, status) = (&pod["metadata"], &pod["status"]);
    let holds =
        |kind: &Value| items(&status["conditions"]).iter().any(|it| it["type"] == *kind && it["status"] == "True");
    let gated = !items(&pod["spec"]["readinessGates"]).iter().all(|gate| holds(&gate["conditionType"]));
    let container = |container: &Value| (text(&container["name"]).into(), text(&container["image"]).into());
    let (action, not_before) = match text(&status["phase"]) {
        _ if metadata["deletionGracePeriodSeconds"] == 0 && !items(&metadata["finalizers"]).is_empty() => return None,
        _ if !metadata["deletionTimestamp"].is_null() => (Action::FinishDeletion, stopped_at(pod)),
        "Pending" => (Action::Start { ready: ready_after(pod) == Some(Duration::ZERO) }, Timestamp::default()),
        "Running" if !(holds(&"ContainersReady".into()) && (gated || holds(&"Ready".into()))) => {
            let started: Timestamp = text(&status["startTime"]).parse().unwrap_or_default();
            (Action::MarkReady, started + ready_after(pod)?)
        }
        _ => return None,
    };
    let containers = items(&pod["spec"]["containers"]).iter().map(container).collect();
    let node = text(&pod["spec"]["nodeName"]).into();
    Some(Job { pod: name_of(pod), uid: uid_of(pod).into(), node, action, containers, gated, not_before })
}

async fn perform(api: Api, job: Job) -> Result<(), ApiError> {
    let (pods, time) = (Resource::Of(Kind::Pod), render::time(now()));
    let (mut status, ready) = match job.action {
        Action::FinishDeletion => return api.delete(pods, &job.pod, &job.uid, Some(0)).await,
        Action::Start { ready } => (json!({"phase": "Running", "startTime": time}), ready),
        Action::MarkReady => (json!({}), true),
    };
    let condition = |(kind, holds): (&str, bool)| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": time});
    let running = |(name, image): &(Name, Name)| {
        let state = json!({"running": {"startedAt": time}});
        json!({"name": name, "image": image, "ready": ready, "started": true, "state": state})
    };
    let conditions = [("Initialized", true), ("ContainersReady", ready), ("Ready", ready && !job.gated)];
    status["conditions"] = conditions.into_iter().map(condition).collect();
    status["containerStatuses"] = job.containers.iter().map(running).collect();
    let patch = Patch::Strategic(json!({"metadata": {"uid": job.uid}, "status": status}));
    api.patch(pods, &job.pod, Part::Status, &patch).await.map(drop)
}
