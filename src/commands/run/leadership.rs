//! Winning the lease, and doing nothing without it.

use std::sync::Arc;
use std::time::Instant;

use futures::future::BoxFuture;
use tenon_actors::message::{CloudEffect, Outcome};
use tenon_actors::ports::Cloud;
use tenon_kube::live::{Api, Election, Fence, LeadershipLost};
use tenon_model::ObjectName;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use super::http::Stage;
use super::identity::Identity;
use super::metrics::Metrics;
use super::{Args, random};

/// No thread of it takes up a task once the lease has lapsed, which covers the provider's own loops after a pause.
pub fn runtime(fence: Fence) -> std::io::Result<Runtime> {
    let check = move || {
        if fence.has_lapsed() {
            abdicate(&LeadershipLost::NotRenewed);
        }
    };
    Builder::new_multi_thread().enable_all().on_thread_unpark(check).build()
}

/// Another leader may be about to act, so there is no time for an orderly end.
pub fn abdicate(error: &LeadershipLost) -> ! {
    tracing::error!(%error, "leader election lost");
    std::process::exit(1);
}

/// `None` when there is no election. A dry run holds none, since it must not keep the real controller out.
pub async fn win(args: &Args, api: &Api, fence: &Fence, stage: &watch::Sender<Stage>) -> Option<Election> {
    let flags = &args.election;
    if flags.disable_leader_election || args.dry_run {
        return None;
    }
    let namespace = flags.leader_election_namespace.as_deref().filter(|it| !it.is_empty());
    let lease = ObjectName::new(namespace.unwrap_or(api.own_namespace()), flags.leader_election_name.as_str());
    let identity = Identity::take_over(&args.journal, random());
    let mut election = Election::new(api, lease, identity.own, fence.clone());
    election.acquire(identity.predecessor.as_deref(), || _ = stage.send_replace(Stage::Standby)).await;
    Some(election)
}

/// Any cloud, timed, and cut off when this process no longer leads.
pub struct LeadersCloud {
    pub cloud: Arc<dyn Cloud>,
    pub fence: Fence,
    pub metrics: Arc<Metrics>,
}

impl Cloud for LeadersCloud {
    fn perform<'a>(&'a self, effect: &'a CloudEffect) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let started = Instant::now();
            let outcome = self.fence.guard(async { self.cloud.perform(effect).await }).await;
            let outcome = outcome.unwrap_or_else(|| Outcome::Failed("no longer the leader".into()));
            self.metrics.cloud_call(effect, &outcome, started.elapsed());
            outcome
        })
    }
}
