//! `tenon run`: the controller, on a real API server.

mod args;
mod http;
mod identity;
mod logs;
pub mod sim_kubelet;

use std::future::pending;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;

use anyhow::bail;
use tenon_actors::{Controller, Setup};
use tenon_kube::live::{self, Api, Election, KubeCluster, SimCloud};
use tenon_model::{Catalog, ObjectName, Settings};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::Answer;
pub use args::Args;
use args::CloudName;
use http::Stage;
use identity::Identity;

pub fn run(args: &Args) -> anyhow::Result<Answer> {
    if args.cloud == CloudName::Aws {
        bail!("this build has no AWS provider; `--cloud sim` runs against a simulated EC2");
    }
    let settings = args.settings();
    let catalog = Arc::new(load_catalog(args.sim.catalog.as_deref())?);
    logs::init(args.log_level);
    let runtime = tokio::runtime::Runtime::new()?;
    let answer = runtime.block_on(control(args, settings, catalog));
    // Calls in flight end here, and are decided again by whoever leads next.
    runtime.shutdown_background();
    answer
}

async fn control(args: &Args, settings: Settings, catalog: Arc<Catalog>) -> anyhow::Result<Answer> {
    let mut stop = Box::pin(stop_signal()?);
    let api = Api::connect(args.kubeconfig.as_deref()).await?;
    let sim_api = match &args.sim.sim_kubeconfig {
        Some(path) => Api::connect(Some(path)).await?,
        None => api.clone(),
    };

    // The journal comes first: nothing may touch the cluster unless it can be opened.
    let journal = Some(args.journal.clone());
    let setup = Setup { settings: settings.clone(), catalog: catalog.clone(), seed: random(), journal };
    let cloud = SimCloud::new(&sim_api, catalog.clone(), args.sim.sim_boot_time);
    let controller = Controller::start(setup, Arc::new(KubeCluster::new(&api)), Arc::new(cloud))?;
    let (stage, stage_reader) = watch::channel(Stage::Starting);

    let start = async {
        http::serve(&args.ports, stage_reader, controller.handle()).await?;
        live::check_access(&api, &settings).await?;
        anyhow::Ok(win_election(args, &api, &stage).await)
    };
    let started = tokio::select! {
        started = start => started.map(Some),
        () = &mut stop => Ok(None),
    };
    let Ok(Some(mut election)) = started else {
        controller.shutdown().await;
        return started.map(|_| Answer::Yes);
    };

    let synced = || {
        stage.send_replace(Stage::Synced);
        tracing::info!("dry-run" = args.dry_run, "cluster state synced");
    };
    let kubelets = async {
        if !args.dry_run && !args.sim.sim_no_kubelet {
            live::play_kubelets(&sim_api, catalog).await;
        }
        pending().await
    };
    let hold = async {
        match &mut election {
            Some(election) => election.hold().await,
            None => pending().await,
        }
    };
    let handle = controller.handle();
    let answer = tokio::select! {
        biased;
        error = hold => {
            // Another leader may be about to act, so there is no time for an orderly end.
            tracing::error!(%error, "leader election lost");
            std::process::exit(1);
        }
        () = stop => Answer::Yes,
        _ = handle.stopped() => failure("the controller stopped"),
        () = live::watch(&api, &settings, controller.facts(), synced) => failure("watching the cluster stopped"),
        () = kubelets => failure("the simulated kubelets stopped"),
    };

    tracing::info!("shutting down");
    controller.shutdown().await;
    if let Some(election) = election {
        election.release().await;
    }
    Ok(answer)
}

/// `None` when there is no election. A dry run holds none, since it must not keep the real controller out.
async fn win_election(args: &Args, api: &Api, stage: &watch::Sender<Stage>) -> Option<Election> {
    let flags = &args.election;
    if flags.disable_leader_election || args.dry_run {
        return None;
    }
    let namespace = flags.leader_election_namespace.as_deref().filter(|it| !it.is_empty());
    let lease = ObjectName::new(namespace.unwrap_or(api.own_namespace()), flags.leader_election_name.as_str());
    let identity = Identity::take_over(&args.journal, random());
    let mut election = Election::new(api, lease, identity.own);
    election.acquire(identity.predecessor.as_deref(), || _ = stage.send_replace(Stage::Standby)).await;
    Some(election)
}

fn load_catalog(source: Option<&str>) -> anyhow::Result<Catalog> {
    source.map_or_else(|| Ok(tenon_sim::catalog::builtin()), crate::input::read_catalog)
}

fn failure(what: &str) -> Answer {
    tracing::error!("{what}");
    Answer::No
}

fn random() -> u64 {
    RandomState::new().hash_one(())
}

fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
