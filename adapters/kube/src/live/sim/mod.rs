//! The simulated EC2 against a real API server. All of its state is in the cluster, so it outlives any process.

mod class;
mod cloud;
mod node;
mod pod;
mod store;
mod supervise;

use std::sync::Arc;

use kube::api::ListParams;
use tenon_model::{Catalog, Kind, keys};

use super::api::Api;
use super::raw::{Resource, name_of, text};
use super::watch::AccessError;
pub use cloud::SimCloud;

/// The simulated cloud would take a real machine's instance for gone, and so drain its node and leave it running.
pub async fn refuse_real_machines(api: &Api) -> Result<(), AccessError> {
    let of_pools = ListParams::default().labels(keys::NODE_POOL);
    let nodes = api.list(Resource::Of(Kind::Node), "", &of_pools).await;
    let nodes = nodes.map_err(|error| AccessError::Unlisted(Kind::Node, error))?;
    // Only a kubelet on a machine has a boot to report.
    let real = nodes.iter().find(|node| !text(&node["status"]["nodeInfo"]["bootID"]).is_empty());
    real.map_or(Ok(()), |node| Err(AccessError::RealMachine(name_of(node).name)))
}

/// Plays the kubelet of every simulated instance, and writes the status of EC2NodeClasses. Never returns.
pub async fn play_kubelets(api: &Api, catalog: Arc<Catalog>) {
    let running = node::Running::default();
    tokio::join!(node::run_all(api, &running), pod::run_all(api, &running), class::resolve_all(api, catalog));
}
