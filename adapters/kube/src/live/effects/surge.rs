//! Releases a pod from its ReplicaSet, and gives it back. Each is one patch, which holds its own undo.

use serde_json::{Value, json};
use tenon_actors::message::Target;
use tenon_model::{Kind, keys};

use crate::live::api::{Api, Part};
use crate::live::edit::{edit_list, field};
use crate::live::error::ApiError;
use crate::live::raw::{Resource, items};

const LABEL: [&str; 3] = ["metadata", "labels", keys::POD_TEMPLATE_HASH];
const UNDO: [&str; 3] = ["metadata", "annotations", keys::SURGE];
const OWNERS: [&str; 2] = ["metadata", "ownerReferences"];

pub(super) async fn release(api: &Api, pod: &Target, deployment: &Target) -> Result<(), ApiError> {
    edit(api, pod, |pod| let_go(pod, deployment)).await
}

pub(super) async fn restore(api: &Api, pod: &Target) -> Result<(), ApiError> {
    edit(api, pod, take_back).await
}

async fn edit(api: &Api, target: &Target, change: impl Fn(&mut Value)) -> Result<(), ApiError> {
    let resource = Resource::Of(Kind::Pod);
    let pod = api.get_exactly(resource, &target.name, &target.uid).await?;
    api.edit(resource, pod, Part::Main, change).await.map(drop)
}

/// The Deployment becomes an owner, though not the controller, so that the pod is still collected with it. The
/// ReplicaSet removes its own reference, which is also its cue to make a successor.
fn let_go(pod: &mut Value, deployment: &Target) {
    let hash = pod["metadata"]["labels"][keys::POD_TEMPLATE_HASH].clone();
    let controller = items(&pod["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true);
    let Some(controller) = controller.filter(|_| hash.is_string()) else { return };
    let undo = json!({keys::POD_TEMPLATE_HASH: hash, "controller": controller});
    *field(pod, &UNDO) = undo.to_string().into();
    *field(pod, &LABEL) = Value::Null;
    edit_list(pod, &OWNERS, |owners| {
        let Target { name, uid } = deployment;
        owners.retain(|owner| owner["uid"] != **uid);
        owners.push(json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name.name, "uid": uid}));
    });
}

/// The controller is put back with the label, so that the pod is never seen without an owner.
fn take_back(pod: &mut Value) {
    let Value::String(undo) = field(pod, &UNDO).take() else { return };
    let undo: Value = serde_json::from_str(&undo).unwrap_or_default();
    let (hash, controller) = (&undo[keys::POD_TEMPLATE_HASH], &undo["controller"]);
    if !(hash.is_string() && controller["uid"].is_string()) {
        return;
    }
    *field(pod, &LABEL) = hash.clone();
    edit_list(pod, &OWNERS, |owners| {
        owners.retain(|owner| owner["kind"] != "Deployment");
        if !owners.iter().any(|owner| owner["controller"] == true) {
            owners.push(controller.clone());
        }
    });
}
