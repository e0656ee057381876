//! `tenon run`: the controller, on a real API server.

mod args;
pub mod aws;
mod events;
mod http;
mod identity;
mod leadership;
mod logs;
mod metrics;
mod onlookers;
pub mod sim_kubelet;

use std::future::pending;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tenon_actors::{Controller, Setup};
use tenon_kube::live::{self, Api, Fence, KubeCluster, PodDetails, SimCloud};
use tenon_model::{Catalog, Settings};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::Answer;
pub use args::{Args, CloudName};
use aws::Aws;
use events::Events;
use http::{Sources, Stage};
use leadership::LeadersCloud;
use metrics::Metrics;
use onlookers::Onlookers;

/// How long the lease is kept for the journal to close. A slow search must not hold up the next leader.
const CLOSING_TIME: Duration = Duration::from_secs(1);

pub fn run(args: &Args) -> anyhow::Result<Answer> {
    crate::memory::return_promptly();
    if args.cloud == CloudName::Aws {
        args.aws.check()?;
        anyhow::ensure!(args.sim.catalog.is_none(), "--catalog is for --cloud sim; AWS gives its own types and prices");
    }
    let settings = args.settings();
    let catalog = Arc::new(load_catalog(args.sim.catalog.as_deref())?);
    logs::init(args.log_level, &args.log_output_paths)?;
    let fence = Fence::default();
    let runtime = leadership::runtime(fence.clone())?;
    let answer = runtime.block_on(control(args, settings, catalog, fence));
    // Calls in flight end here, and are decided again by whoever leads next.
    runtime.shutdown_background();
    answer
}

async fn control(args: &Args, settings: Settings, catalog: Arc<Catalog>, fence: Fence) -> anyhow::Result<Answer> {
    let mut stop = Box::pin(stop_signal()?);
    let plain_api = Api::connect(args.kubeconfig.as_deref()).await?;
    let sim_api = match &args.sim.sim_kubeconfig {
        Some(path) => Api::connect(Some(path)).await?,
        None => plain_api.clone(),
    };
    let pods = (!args.disable_cluster_state_observability && !args.dry_run).then(PodDetails::default);
    let metrics = Arc::new(Metrics::new(metrics::Options {
        dry_run: args.dry_run,
        cloud: if args.cloud == CloudName::Aws { "aws" } else { "sim" },
        lease: args.election.leader_election_name.clone(),
        pods: pods.clone(),
    }));
    #[cfg(feature = "aws")]
    tenon_aws::report_readings_to({
        let metrics = metrics.clone();
        move |name, labels, value| metrics.provider_reading(name, labels, value)
    });
    let meter = metrics.clone();
    let lease_api = plain_api.metered(move |call| meter.api_call(call));
    let mut api = lease_api.clone().fenced(fence.clone());
    if let Some(per_second) = args.kube_client_qps {
        api = api.paced(per_second, args.kube_client_burst);
    }

    let aws = match args.cloud {
        CloudName::Aws => Some(Aws::connect(&args.aws, &api, &settings).await?),
        CloudName::Sim => None,
    };
    let catalog = aws.as_ref().map_or(catalog, Aws::catalog);

    // The journal comes first: its lock keeps a second controller on the same directory off the cluster.
    let journal = Some(args.journal.clone());
    let setup = Setup { settings: settings.clone(), catalog: catalog.clone(), seed: random(), journal };
    let cloud = match &aws {
        Some(aws) => aws.cloud(),
        None => Arc::new(SimCloud::new(&sim_api, catalog.clone(), args.sim.sim_boot_time)),
    };
    let cloud = Arc::new(LeadersCloud { cloud, fence: fence.clone(), metrics: metrics.clone() });
    let cluster = Arc::new(KubeCluster::new(&api));
    let events = (!args.dry_run).then(|| Events::start(cluster.clone()));
    let onlookers = Arc::new(Onlookers { metrics: metrics.clone(), events });
    let controller = Controller::start(setup, args.retention(), cluster, cloud, onlookers)?;
    let (stage, stage_reader) = watch::channel(Stage::Starting);

    let start = async {
        http::serve(
            &args.ports,
            Sources { stage: stage_reader, controller: controller.handle(), metrics: metrics.clone() },
        )
        .await?;
        live::check_access(&api, &settings).await?;
        if aws.is_none() && !args.dry_run {
            live::refuse_real_machines(&api).await?;
        }
        anyhow::Ok(leadership::win(args, &lease_api, &fence, &stage).await)
    };
    let handle = controller.handle();
    let started = tokio::select! {
        () = handle.stopped() => return Ok(failure("the controller stopped")),
        started = start => started.map(Some),
        () = &mut stop => Ok(None),
    };
    let Ok(Some(mut election)) = started else {
        controller.shutdown().await;
        return started.map(|_| Answer::Yes);
    };

    stage.send_replace(Stage::Listing);
    metrics.begin_leading();
    let synced = || {
        stage.send_replace(Stage::Synced);
        tracing::info!("dry-run" = args.dry_run, "cluster state synced");
    };
    let provider = async {
        if let Some(aws) = &aws {
            _ = stage.subscribe().wait_for(|stage| matches!(stage, Stage::Synced)).await;
            return aws.lead(controller.facts()).await;
        }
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
    let answer = tokio::select! {
        biased;
        error = hold => leadership::abdicate(&error),
        () = stop => Answer::Yes,
        _ = handle.stopped() => failure("the controller stopped"),
        () = live::watch(&api, &settings, controller.facts(), pods, synced) => failure("watching the cluster stopped"),
        () = provider => failure("the cloud provider stopped"),
    };

    tracing::info!("shutting down");
    fence.close();
    _ = tokio::time::timeout(CLOSING_TIME, controller.shutdown()).await;
    if let Some(election) = election {
        election.release().await;
    }
    handle.stopped().await;
    Ok(answer)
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
