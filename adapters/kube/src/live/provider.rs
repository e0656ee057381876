//! What a cloud provider reads and writes in the cluster besides effects: whole node classes, and their status.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use kube::api::ListParams;
use serde_json::Value;
use tenon_model::{Conditions, Kind, Meta, Name, Object, ObjectName};
use tokio::sync::watch;

use super::api::{Api, Part};
use super::edit::{field, set_finalizer};
use super::error::ApiError;
use super::list_watch::{Event, Selection};
use super::raw::{Resource, name_of, text};
use super::render;
use crate::reduce::reduce;

const CLASS_FINALIZER: &str = "karpenter.k8s.aws/termination";
const CLASSES: Resource = Resource::Of(Kind::EC2NodeClass);

#[derive(Clone)]
pub struct ProviderApi {
    api: Api,
}

impl ProviderApi {
    pub fn new(api: &Api) -> Self {
        Self { api: api.lane(8) }
    }

    /// Follows a cluster-scoped kind for as long as the result is held. It is `None` until the first list is whole.
    pub fn mirror<T: Send + Sync + 'static>(
        &self,
        kind: Kind,
        keep: fn(Object, Value) -> Option<Arc<T>>,
    ) -> watch::Receiver<Option<BTreeMap<Name, Arc<T>>>> {
        let (sender, mirror) = watch::channel(None::<BTreeMap<_, _>>);
        let mut events = self.api.watch(Resource::Of(kind), Selection::default());
        let read = move |json: Value| Some((name_of(&json).name, keep(reduce(kind, &json).ok()?, json)?));
        tokio::spawn(async move {
            let mut listed = BTreeMap::new();
            while let Some(event) = events.next().await.filter(|_| !sender.is_closed()) {
                match event {
                    Event::ListBegan => listed.clear(),
                    Event::Listed(object) => listed.extend(read(object)),
                    Event::ListEnded => _ = sender.send_replace(Some(std::mem::take(&mut listed))),
                    Event::Put(object) => {
                        let entry = read(object);
                        sender.send_modify(|objects| objects.iter_mut().for_each(|it| it.extend(entry.clone())));
                    }
                    Event::Deleted(object) => {
                        let name = name_of(&object).name;
                        sender.send_modify(|objects| objects.iter_mut().for_each(|it| _ = it.remove(&name)));
                    }
                    // The controller's own watch of this kind reports it.
                    Event::Failed(error) => tracing::debug!(%kind, %error, "failed watching for the provider"),
                    Event::Behind | Event::CaughtUp => {}
                }
            }
        });
        mirror
    }

    /// Sets these fields and conditions, and says that they are of the generation in `class`.
    pub async fn set_class_status(
        &self,
        class: &Meta,
        fields: &Value,
        conditions: &Conditions,
    ) -> Result<(), ApiError> {
        let change = |object: &mut Value| {
            for (key, value) in fields.as_object().into_iter().flatten() {
                let is_empty = value.as_array().is_some_and(Vec::is_empty);
                *field(object, &["status", key]) = if is_empty { Value::Null } else { value.clone() };
            }
            for (kind, condition) in &conditions.0 {
                render::set_condition(object, kind, Some(condition), &class.generation.into());
            }
        };
        self.api.edit(CLASSES, self.class(class).await?, Part::Status, change).await.map(drop)
    }

    pub async fn set_class_finalizer(&self, class: &Meta, present: bool) -> Result<(), ApiError> {
        let change = |object: &mut Value| set_finalizer(object, CLASS_FINALIZER, present);
        let edit = async { self.api.edit(CLASSES, self.class(class).await?, Part::Main, change).await };
        match edit.await {
            Err(ApiError::NotFound) if !present => Ok(()),
            other => other.map(drop),
        }
    }

    async fn class(&self, class: &Meta) -> Result<Value, ApiError> {
        self.api.get_exactly(CLASSES, &ObjectName::cluster(class.name.clone()), &class.uid).await
    }

    /// The API server's address, and the certificates that it is trusted by, in DER.
    pub fn server(&self) -> (String, Vec<Vec<u8>>) {
        (*self.api.server).clone()
    }

    /// The UID of the namespace `kube-system`, which lasts as long as the cluster. The chart allows only a list.
    pub async fn cluster_uid(&self) -> Result<String, ApiError> {
        let by_name = ListParams::default().fields("metadata.name=kube-system");
        let found = self.api.list(Resource::Of(Kind::Namespace), "", &by_name).await?;
        found.first().and_then(|it| it["metadata"]["uid"].as_str()).map(str::to_owned).ok_or(ApiError::NotFound)
    }

    /// `None` where there is no such Node.
    pub async fn provider_id_of(&self, node: &str) -> Result<Option<String>, ApiError> {
        match self.api.get(Resource::Of(Kind::Node), &ObjectName::cluster(node)).await {
            Ok(node) => Ok(node["spec"]["providerID"].as_str().map(str::to_owned)),
            Err(ApiError::NotFound) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Such as `1.34`.
    pub async fn version(&self) -> Result<String, ApiError> {
        self.api.version().await
    }

    /// `None` where there is no such Service, or Tenon may not read it. The image then works the address out itself.
    pub async fn dns_address(&self) -> Result<Option<IpAddr>, ApiError> {
        match self.api.get(Resource::Of(Kind::Service), &ObjectName::new("kube-system", "kube-dns")).await {
            Ok(service) => Ok(text(&service["spec"]["clusterIP"]).parse().ok()),
            Err(ApiError::NotFound) => Ok(None),
            Err(ApiError::Status(status)) if status.code == 403 => {
                tracing::warn!(error = status.message, "failed reading the cluster's DNS address");
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}
