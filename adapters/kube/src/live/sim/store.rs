//! One ConfigMap for each instance. Its name is the instance id, which follows from the client token, so creating it
//! is what makes a launch happen once.

use kube::api::ListParams;
use serde_json::{Value, json};
use tenon_model::{Kind, ObjectName};
use tenon_sim::ec2::SimInstance;

use crate::live::api::{Api, Part};
use crate::live::edit::field;
use crate::live::error::ApiError;
use crate::live::raw::{Resource, name_of, text, uid_of};

pub(super) const NAMESPACE: &str = "tenon-sim";
pub(super) const SELECTOR: &str = "tenon.sh/sim-instance=true";
const KEY: &str = "instance.json";

pub(super) fn decode(map: &Value) -> Option<SimInstance> {
    let log =
        |error: &serde_json::Error| tracing::error!(name = %name_of(map), %error, "cannot read simulated instance");
    serde_json::from_str(text(&map["data"][KEY])).inspect_err(log).ok()
}

fn encode(instance: &SimInstance) -> Value {
    json!(instance).to_string().into()
}

pub(super) async fn all(api: &Api) -> Result<Vec<SimInstance>, ApiError> {
    let maps = api.list(Resource::ConfigMap, NAMESPACE, &ListParams::default().labels(SELECTOR)).await?;
    Ok(maps.iter().filter_map(decode).collect())
}

/// Gives the instance that was there first, if there was one.
pub(super) async fn insert(api: &Api, instance: &SimInstance) -> Result<Option<SimInstance>, ApiError> {
    let labels = json!({
        "tenon.sh/sim-instance": "true",
        "instance-type": instance.offering.instance_type,
        "zone": instance.offering.zone,
        "capacity-type": instance.offering.capacity_type.as_str(),
    });
    let metadata = json!({"namespace": NAMESPACE, "name": instance.id(), "labels": labels});
    let map = json!({"metadata": metadata, "data": {KEY: encode(instance)}});
    let mut created = api.create(Resource::ConfigMap, map.clone()).await;
    if matches!(created, Err(ApiError::NotFound)) {
        api.ensure(Resource::Of(Kind::Namespace), json!({"metadata": {"name": NAMESPACE}})).await?;
        created = api.create(Resource::ConfigMap, map).await;
    }
    match created {
        Err(error) if error.is_conflict() => decode(&get(api, instance.id()).await?).ok_or(error).map(Some),
        other => other.map(|_| None),
    }
}

/// Gives the instance as it then is.
pub(super) async fn update(api: &Api, id: &str, change: impl Fn(&mut SimInstance)) -> Result<SimInstance, ApiError> {
    let change = |map: &mut Value| {
        if let Some(mut instance) = decode(map) {
            change(&mut instance);
            *field(map, &["data", KEY]) = encode(&instance);
        }
    };
    decode(&api.edit(Resource::ConfigMap, get(api, id).await?, Part::Main, change).await?).ok_or(ApiError::NotFound)
}

pub(super) async fn remove(api: &Api, id: &str) -> Result<(), ApiError> {
    let map = get(api, id).await?;
    api.delete(Resource::ConfigMap, &name_of(&map), uid_of(&map), None).await
}

async fn get(api: &Api, id: &str) -> Result<Value, ApiError> {
    api.get(Resource::ConfigMap, &ObjectName::new(NAMESPACE, id)).await
}
