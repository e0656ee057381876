//! Calls to the API server, bounded in time and in number.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::Client;
use kube::api::{GetParams, ListParams, Patch, PatchParams, PostParams};
use kube::client::Body;
use kube::core::Request;
use serde_json::Value;
use tenon_model::ObjectName;
use tokio::sync::Semaphore;

use super::connect::{self, ConnectError};
use super::error::ApiError;
use super::fence::Fence;
use super::pace::Pace;
use super::raw::{Resource, name_of, text, uid_of};

pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// How often a call is sent again after a 429. It is client-go's number.
const MAX_THROTTLED_RETRIES: u32 = 10;
const FIELD_MANAGER: &str = "tenon";

/// A call that has ended.
pub struct Call<'a> {
    pub method: &'a str,
    pub kind: &'a str,
    /// `None` when there was no answer.
    pub code: Option<u16>,
    pub took: Duration,
}

type Meter = dyn Fn(Call<'_>) + Send + Sync;

/// A connection to one cluster.
#[derive(Clone)]
pub struct Api {
    client: Client,
    throttled_retries: u32,
    calls: Arc<Semaphore>,
    fence: Fence,
    pace: Option<Arc<Pace>>,
    meter: Option<Arc<Meter>>,
    /// The API server's address, and the certificates that it is trusted by, in DER.
    pub(super) server: Arc<(String, Vec<Vec<u8>>)>,
}

impl Api {
    /// With no file it uses `KUBECONFIG`, `~/.kube/config` or the pod's service account. Sends nothing yet.
    pub async fn connect(kubeconfig: Option<&Path>) -> Result<Self, ConnectError> {
        let (client, config) = connect::client(kubeconfig).await?;
        let server = Arc::new((config.cluster_url.to_string(), config.root_cert.unwrap_or_default()));
        Ok(Self { server, ..Self::over(client) })
    }

    pub(super) fn over(client: Client) -> Self {
        let (calls, throttled_retries) = (Arc::new(Semaphore::new(32)), MAX_THROTTLED_RETRIES);
        Self {
            client,
            throttled_retries,
            calls,
            fence: Fence::default(),
            pace: None,
            meter: None,
            server: Arc::default(),
        }
    }

    /// A throttled call waits as long as the server asks, and then fails. This is for a caller who must decide again
    /// before it acts, since a delete that has waited would rest on an old look at the node.
    pub(super) fn without_retries(self) -> Self {
        Self { throttled_retries: 0, ..self }
    }

    /// Its calls stop, those under way too, when this process no longer leads.
    pub fn fenced(self, fence: Fence) -> Self {
        Self { fence, ..self }
    }

    pub fn paced(self, per_second: NonZeroU32, burst: NonZeroU32) -> Self {
        Self { pace: Some(Arc::new(Pace::new(per_second, burst))), ..self }
    }

    /// Tells `meter` of every call but those of watches.
    pub fn metered(self, meter: impl Fn(Call<'_>) + Send + Sync + 'static) -> Self {
        Self { meter: Some(Arc::new(meter)), ..self }
    }

    /// The namespace of the pod or of the kubeconfig's context.
    pub fn own_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Such as `1.34`, which EKS spells `1.34+`.
    pub async fn version(&self) -> Result<String, ApiError> {
        let mut request = http::Request::new(Vec::new());
        *request.uri_mut() = http::Uri::from_static("/version");
        let info = self.call_about("Version", request).await?;
        Ok(format!("{}.{}", text(&info["major"]), text(&info["minor"]).trim_end_matches('+')))
    }

    /// The same connection with a queue of its own, so that a burst elsewhere cannot hold these calls up.
    pub(super) fn lane(&self, calls_at_once: usize) -> Self {
        Self { calls: Arc::new(Semaphore::new(calls_at_once)), ..self.clone() }
    }

    pub(super) async fn get(&self, resource: Resource, name: &ObjectName) -> Result<Value, ApiError> {
        let request = collection(resource, name).get(&name.name, &GetParams::default())?;
        self.call(resource, request).await
    }

    /// One page, which is everything unless `params` has a limit.
    pub(super) async fn list(
        &self,
        resource: Resource,
        namespace: &str,
        params: &ListParams,
    ) -> Result<Vec<Value>, ApiError> {
        let request = Request::new(resource.path(namespace)).list(params)?;
        match self.call(resource, request).await?.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => Ok(items),
            _ => Err(ApiError::NoAnswer(format!("the {} list has no items", resource.kind()))),
        }
    }

    pub(super) async fn create(&self, resource: Resource, mut object: Value) -> Result<Value, ApiError> {
        object["apiVersion"] = resource.api_version().into();
        object["kind"] = resource.kind().into();
        let collection = collection(resource, &name_of(&object));
        let request = collection.create(&post_params(), object.to_string().into())?;
        self.call(resource, request).await
    }

    /// Replaces an object, on the condition that its `resourceVersion` is still the latest.
    pub(super) async fn put(&self, resource: Resource, object: &Value) -> Result<Value, ApiError> {
        let name = name_of(object);
        let request = collection(resource, &name).replace(&name.name, &post_params(), object.to_string().into())?;
        self.call(resource, request).await
    }

    /// Does nothing where the name is taken.
    pub(super) async fn ensure(&self, resource: Resource, object: Value) -> Result<(), ApiError> {
        match self.create(resource, object).await {
            Err(ApiError::Status(status)) if status.is_already_exists() => Ok(()),
            other => other.map(drop),
        }
    }

    pub(super) async fn post(
        &self,
        resource: Resource,
        name: &ObjectName,
        subresource: &str,
        body: &Value,
    ) -> Result<Value, ApiError> {
        let (params, body) = (post_params(), body.to_string().into());
        let request = collection(resource, name).create_subresource(subresource, &name.name, &params, body)?;
        self.call(resource, request).await
    }

    pub(super) async fn patch(
        &self,
        resource: Resource,
        name: &ObjectName,
        part: Part,
        patch: &Patch<Value>,
    ) -> Result<Value, ApiError> {
        let collection = collection(resource, name);
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let request = match part {
            Part::Main => collection.patch(&name.name, &params, patch)?,
            Part::Status => collection.patch_subresource("status", &name.name, &params, patch)?,
        };
        self.call(resource, request).await
    }

    pub(super) async fn delete(
        &self,
        resource: Resource,
        name: &ObjectName,
        uid: &str,
        grace_seconds: Option<u32>,
    ) -> Result<(), ApiError> {
        let params = kube::api::DeleteParams {
            grace_period_seconds: grace_seconds,
            preconditions: Some(kube::api::Preconditions { uid: Some(uid.into()), resource_version: None }),
            ..Default::default()
        };
        let request = collection(resource, name).delete(&name.name, &params)?;
        match self.call(resource, request).await {
            Err(error) if error.is_conflict() => self.get_exactly(resource, name, uid).await.and(Err(error)),
            other => other.map(drop),
        }
    }

    /// An object with another UID counts as not found.
    pub(super) async fn get_exactly(
        &self,
        resource: Resource,
        name: &ObjectName,
        uid: &str,
    ) -> Result<Value, ApiError> {
        Some(self.get(resource, name).await?).filter(|it| uid_of(it) == uid).ok_or(ApiError::NotFound)
    }

    /// One request as it is, with no queue, limit or retry. Gives the body of a success, unread.
    pub(super) async fn send(&self, request: http::Request<Vec<u8>>) -> Result<Body, ApiError> {
        let response = self.client.send(request.map(Body::from)).await.map_err(ApiError::no_answer)?;
        if response.status().is_success() {
            Ok(response.into_body())
        } else {
            Err(ApiError::of_response(response).await)
        }
    }

    async fn call(&self, resource: Resource, request: http::Request<Vec<u8>>) -> Result<Value, ApiError> {
        self.call_about(&resource.kind(), request).await
    }

    async fn call_about(&self, kind: &str, request: http::Request<Vec<u8>>) -> Result<Value, ApiError> {
        // The turn is kept while a throttled call waits, so that the calls behind it slow down too.
        let _turn = self.calls.acquire().await;
        let mut retries = 0;
        loop {
            let answer = self.attempt(kind, request.clone()).await;
            let Some(wait) = answer.as_ref().err().and_then(ApiError::retry_after) else { return answer };
            tokio::time::sleep(wait).await;
            // Any other answer leaves it open whether the call took effect.
            if retries == self.throttled_retries || answer.as_ref().is_err_and(|error| error.code() != Some(429)) {
                return answer;
            }
            retries += 1;
        }
    }

    async fn attempt(&self, kind: &str, request: http::Request<Vec<u8>>) -> Result<Value, ApiError> {
        if let Some(pace) = &self.pace {
            tokio::time::sleep(pace.book(Instant::now())).await;
        }
        let (method, started) = (request.method().clone(), Instant::now());
        let call = async { self.send(request).await?.collect_bytes().await.map_err(ApiError::no_answer) };
        let answer = self.fence.guard(within(CALL_TIMEOUT, call)).await;
        let answer = answer.ok_or_else(|| ApiError::NoAnswer("no longer the leader".into()))?;
        if let Some(meter) = &self.meter {
            let code = match &answer {
                Ok(_) => Some(if method == http::Method::POST { 201 } else { 200 }),
                Err(error) => error.code(),
            };
            meter(Call { method: method.as_str(), kind, code, took: started.elapsed() });
        }
        serde_json::from_slice(&answer?).map_err(|error| ApiError::NoAnswer(format!("the answer is not JSON: {error}")))
    }
}

#[derive(Clone, Copy)]
pub(super) enum Part {
    Main,
    Status,
}

pub(super) async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    let late = |_| ApiError::NoAnswer(format!("the API server did not answer within {limit:?}"));
    tokio::time::timeout(limit, work).await.map_err(late)?
}

fn collection(resource: Resource, name: &ObjectName) -> Request {
    Request::new(resource.path(&name.namespace))
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() }
}
