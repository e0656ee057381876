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

use std::time::{SystemTime, UNIX_EPOCH};

use tenon_model::Timestamp;

pub use api::{Api, ApiError, Call, ConnectError};
pub use effects::KubeCluster;
pub use election::{Election, LeadershipLost};
pub use fence::Fence;
pub use provider::ProviderApi;
pub use sim::{SimCloud, play_kubelets};
pub use survey::Permission;
pub use watch::{AccessError, PodDetails, check_access, watch};

fn now() -> Timestamp {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp(i64::try_from(elapsed.as_millis()).unwrap_or(i64::MAX))
}
