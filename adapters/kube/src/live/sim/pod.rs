//! Starts and stops the pods of simulated nodes, at once and without running anything.

use futures::FutureExt;
use kube::api::Patch;
use serde_json::{Value, json};
use tenon_model::{Kind, Name, ObjectName};

use super::node::Running;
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
    /// One of its readiness gates is not met.
    gated: bool,
}

#[derive(Clone, PartialEq)]
enum Action {
    /// With each container's name and image.
    Start(Vec<(Name, Name)>),
    /// A pod is marked unready when its node misses heartbeats.
    MarkReady,
    FinishDeletion,
}

pub(super) async fn run_all(api: &Api, running: &Running) {
    let events = api.watch(Resource::Of(Kind::Pod), Selection { fields: "spec.nodeName!=", ..Selection::default() });
    let api = api.lane(8);
    let work = |job: Job| {
        let (api, running) = (api.clone(), running.clone());
        async move {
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
    let action = match text(&status["phase"]) {
        _ if metadata["deletionGracePeriodSeconds"] == 0 && !items(&metadata["finalizers"]).is_empty() => return None,
        _ if !metadata["deletionTimestamp"].is_null() => Action::FinishDeletion,
        "Pending" => Action::Start(items(&pod["spec"]["containers"]).iter().map(container).collect()),
        "Running" if !gated && !holds(&"Ready".into()) => Action::MarkReady,
        _ => return None,
    };
    Some(Job { pod: name_of(pod), uid: uid_of(pod).into(), node: text(&pod["spec"]["nodeName"]).into(), action, gated })
}

async fn perform(api: Api, job: Job) -> Result<(), ApiError> {
    let (pods, time) = (Resource::Of(Kind::Pod), render::time(now()));
    let ready = if job.gated { "False" } else { "True" };
    let conditions = [("Initialized", "True"), ("ContainersReady", "True"), ("Ready", ready)]
        .map(|(kind, status)| json!({"type": kind, "status": status, "lastTransitionTime": time}));
    let status = match &job.action {
        Action::FinishDeletion => return api.delete(pods, &job.pod, &job.uid, Some(0)).await,
        Action::MarkReady => json!({"conditions": conditions}),
        Action::Start(containers) => {
            let running = |(name, image): &(Name, Name)| {
                let state = json!({"running": {"startedAt": time}});
                json!({"name": name, "image": image, "ready": true, "started": true, "state": state})
            };
            let containers: Value = containers.iter().map(running).collect();
            json!({"phase": "Running", "startTime": time, "conditions": conditions, "containerStatuses": containers})
        }
    };
    let patch = Patch::Strategic(json!({"metadata": {"uid": job.uid}, "status": status}));
    api.patch(pods, &job.pod, Part::Status, &patch).await.map(drop)
}
