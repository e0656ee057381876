//! The simulated EC2 against a real API server. All of its state is in the cluster, so it outlives any process.

mod class;
mod cloud;
mod node;
mod pod;
mod store;
mod supervise;

use std::sync::Arc;

use tenon_model::Catalog;

use super::api::Api;
pub use cloud::SimCloud;

/// Plays the kubelet of every simulated instance, and writes the status of EC2NodeClasses. Never returns.
pub async fn play_kubelets(api: &Api, catalog: Arc<Catalog>) {
    let running = node::Running::default();
    tokio::join!(node::run_all(api, &running), pod::run_all(api, &running), class::resolve_all(api, catalog));
}
