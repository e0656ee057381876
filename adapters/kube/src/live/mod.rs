//! Everything that talks to a real API server.

mod api;
mod edit;
mod effects;
mod election;
mod fence;
mod pace;
mod provider;
mod raw;
mod render;
mod sim;
mod survey;
mod watch;

use tenon_actors::now;

pub use api::{Api, ApiError, Call, ConnectError};
pub use effects::KubeCluster;
pub use election::{Election, LeadershipLost};
pub use fence::Fence;
pub use provider::ProviderApi;
pub use sim::{SimCloud, play_kubelets, refuse_real_machines};
pub use survey::Permission;
pub use watch::{AccessError, PodDetails, check_access, watch};
