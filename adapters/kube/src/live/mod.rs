//! Everything that talks to a real API server.

mod api;
mod connect;
mod edit;
mod effects;
mod election;
mod error;
mod fence;
mod list_watch;
mod pace;
mod parse;
mod provider;
mod raw;
mod render;
#[cfg(test)]
mod scripted;
mod sim;
mod survey;
mod watch;

use tenon_actors::now;

pub use api::{Api, Call};
pub use connect::ConnectError;
pub use effects::KubeCluster;
pub use election::{Election, LeadershipLost};
pub use error::ApiError;
pub use fence::Fence;
pub use provider::ProviderApi;
pub use sim::{SimCloud, play_kubelets, refuse_real_machines};
pub use survey::Permission;
pub use watch::{AccessError, PodDetails, check_access, watch};
