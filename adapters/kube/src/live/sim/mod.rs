//! The simulated EC2 against a real API server. All of its state is in the cluster, so it outlives any process.

mod class;
mod cloud;
mod node;
mod pod;
mod pod_timing;
mod store;
mod supervise;

use std::sync::Arc;

use tenon_model::{Catalog, Kind, keys};

use super::api::Api;
use super::error::ApiError;
use super::list_watch::{Event, Selection};
use super::raw::{Resource, name_of, text};
use super::watch::AccessError;
pub use cloud::SimCloud;

/// The simulated cloud would take a real machine's instance for gone, and so drain its node and leave it running.
pub async fn refuse_real_machines(api: &Api) -> Result<(), AccessError> {
    let mut nodes = api.watch(Resource::Of(Kind::Node), Selection { labels: keys::NODE_POOL, ..Selection::default() });
    loop {
        match nodes.next().await {
            // Only a kubelet on a machine has a boot to report.
            Some(Event::Listed(node)) if !text(&node["status"]["nodeInfo"]["bootID"]).is_empty() => {
                return Err(AccessError::RealMachine(name_of(&node).name));
            }
            Some(Event::ListEnded) => return Ok(()),
            Some(Event::Failed(error)) if error.code() != Some(429) => {
                return Err(AccessError::Unlisted(Kind::Node, error));
            }
            Some(_) => {}
            None => return Err(AccessError::Unlisted(Kind::Node, ApiError::NoAnswer("the list stopped".into()))),
        }
    }
}

/// Plays the kubelet of every simulated instance, and writes the status of EC2NodeClasses. Never returns.
pub async fn play_kubelets(api: &Api, catalog: Arc<Catalog>) {
    let running = node::Running::default();
    tokio::join!(node::run_all(api, &running), pod::run_all(api, &running), class::resolve_all(api, catalog));
}
