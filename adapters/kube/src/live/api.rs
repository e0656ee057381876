//! Calls to the API server, bounded in time and in number.

use std::error::Error;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{GetParams, ListParams, Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::{Request, Status};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, Config};
use serde_json::Value;
use tenon_actors::message::Outcome;
use tenon_model::ObjectName;
use tokio::sync::Semaphore;

use super::fence::Fence;
use super::pace::Pace;
use super::raw::{Raw, Resource};

const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// The server ends a watch after this, and it resumes.
const WATCH_SECONDS: u32 = 60;
/// A watch that is silent for longer is broken. After 5 s more, kube would reconnect and tell nobody.
const WATCH_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 4);

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    #[error("{}: not a usable kubeconfig: {reason}", .path.display())]
    Kubeconfig { path: PathBuf, reason: String },
    #[error("found no cluster; name one with --kubeconfig: {0}")]
    NoCluster(String),
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApiError {
    /// Also when the name belongs to an object with another UID.
    #[error("not found")]
    NotFound,
    #[error("{}", .0.message)]
    Status(Box<Status>),
    #[error("{0}")]
    NoAnswer(String),
}

impl ApiError {
    pub(super) fn is_conflict(&self) -> bool {
        matches!(self, Self::Status(status) if status.code == 409)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 404 => Self::NotFound,
            kube::Error::Api(status) => Self::Status(status),
            other => Self::NoAnswer(with_root_cause(&other)),
        }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Status(Status::failure(&error.to_string(), "BadRequest").with_code(400).boxed())
    }
}

impl From<ApiError> for Outcome {
    fn from(error: ApiError) -> Self {
        match &error {
            ApiError::NotFound => Self::Gone,
            ApiError::Status(status) if matches!(status.code, 400 | 402..=407 | 410..=428) => {
                Self::Refused(error.to_string().into())
            }
            _ => Self::Failed(error.to_string().into()),
        }
    }
}

/// kube's errors repeat their direct source, but leave out what is at the bottom, such as "connection refused".
pub(super) fn with_root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string();
    let message = error.to_string();
    if message.contains(&root) { message } else { format!("{message}: {root}") }
}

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
    watches: Client,
    calls: Arc<Semaphore>,
    fence: Fence,
    pace: Option<Arc<Pace>>,
    meter: Option<Arc<Meter>>,
}

impl Api {
    /// With no file it uses `KUBECONFIG`, `~/.kube/config` or the pod's service account. Sends nothing yet.
    pub async fn connect(kubeconfig: Option<&Path>) -> Result<Self, ConnectError> {
        let clients = async {
            let mut config = match kubeconfig {
                Some(path) => {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default()).await?
                }
                None => Config::infer().await?,
            };
            // The actors own retries. The client's would sit for minutes on an eviction that a PDB refuses.
            config.default_retry = false;
            let mut of_watches = config.clone();
            of_watches.read_timeout = Some(WATCH_SILENCE);
            Ok::<_, Box<dyn Error + Send + Sync>>((Client::try_from(config)?, Client::try_from(of_watches)?))
        };
        let (client, watches) = clients.await.map_err(|error| match kubeconfig {
            Some(path) => ConnectError::Kubeconfig { path: path.into(), reason: with_root_cause(&*error) },
            None => ConnectError::NoCluster(with_root_cause(&*error)),
        })?;
        Ok(Self::over(client, watches))
    }

    pub(super) fn over(client: Client, watches: Client) -> Self {
        Self { client, watches, calls: Arc::new(Semaphore::new(32)), fence: Fence::default(), pace: None, meter: None }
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
        let info = within(CALL_TIMEOUT, async { Ok(self.client.apiserver_version().await?) }).await?;
        Ok(format!("{}.{}", info.major, info.minor.trim_end_matches('+')))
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
        let collection = collection(resource, &super::raw::name_of(&object));
        let request = collection.create(&PostParams::default(), object.to_string().into())?;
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
        let (params, body) = (PostParams::default(), body.to_string().into());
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
        let (collection, params) = (collection(resource, name), PatchParams::default());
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
        Some(self.get(resource, name).await?).filter(|it| super::raw::uid_of(it) == uid).ok_or(ApiError::NotFound)
    }

    /// Never ends, and backs off after an error.
    pub(super) fn watch(
        &self,
        resource: Resource,
        namespace: Option<&str>,
        config: watcher::Config,
    ) -> BoxStream<'static, watcher::Result<watcher::Event<Raw>>> {
        let api = match namespace {
            Some(namespace) => kube::Api::namespaced_with(self.watches.clone(), namespace, &resource),
            None => kube::Api::all_with(self.watches.clone(), &resource),
        };
        watcher(api, config.timeout(WATCH_SECONDS)).default_backoff().boxed()
    }

    async fn call(&self, resource: Resource, request: http::Request<Vec<u8>>) -> Result<Value, ApiError> {
        let _turn = self.calls.acquire().await;
        if let Some(pace) = &self.pace {
            tokio::time::sleep(pace.book(Instant::now())).await;
        }
        let (method, started) = (request.method().clone(), Instant::now());
        let call = within(CALL_TIMEOUT, async { Ok(self.client.request_text(request).await?) });
        let answer = self.fence.guard(call).await.ok_or_else(|| ApiError::NoAnswer("no longer the leader".into()))?;
        if let Some(meter) = &self.meter {
            let code = match &answer {
                Ok(_) => Some(if method == http::Method::POST { 201 } else { 200 }),
                Err(ApiError::NotFound) => Some(404),
                Err(ApiError::Status(status)) => Some(status.code),
                Err(ApiError::NoAnswer(_)) => None,
            };
            meter(Call { method: method.as_str(), kind: &resource.kind(), code, took: started.elapsed() });
        }
        serde_json::from_str(&answer?).map_err(|error| ApiError::NoAnswer(format!("the answer is not JSON: {error}")))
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
