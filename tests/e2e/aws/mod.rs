//! The whole binary on AWS: the real SDK against moto, beside the real control plane.

#[path = "../../support/aws/python.rs"]
mod python;
#[path = "../../support/aws/wire.rs"]
mod wire;

mod catalog;
mod moto;
mod nodes;
mod setup;

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::cluster::Cluster;
use crate::release::Release;
use crate::support::Process;
use crate::tenon::{BINARY, Tenon};

/// The binary, with no environment but the one that keeps the SDK on loopback.
fn tenon(endpoint: &str, with_credentials: bool) -> Command {
    let mut command = Command::new(BINARY);
    command.env_clear().envs(wire::environment(endpoint, with_credentials));
    command.env("CLUSTER_NAME", "test").env("INTERRUPTION_QUEUE", moto::QUEUE);
    command
}

/// Runs it as the chart would. Returns once it has listed the cluster.
async fn run(mut command: Command, cluster: &Cluster, journal: &str, flags: &[&str]) -> Tenon {
    static RUNS: AtomicU32 = AtomicU32::new(0);
    let journal = cluster.dir().join(journal);
    let (release, flags) = Release::for_flags(cluster, &[&["--cloud=aws"], flags].concat());
    release.configure(&mut command);
    command.arg("--journal").arg(&journal).arg("--admin-port=0").env("INTERRUPTION_QUEUE", moto::QUEUE);
    command.args([
        "--bind-address=127.0.0.1",
        "--metrics-port=0",
        "--health-probe-port=0",
        "--disable-leader-election",
    ]);
    command.args(["--validation-period=2s", "--taint-settle=1s"]).args(flags);
    let log = cluster.dir().join(format!("tenon-aws-{}.log", RUNS.fetch_add(1, Ordering::Relaxed)));
    let mut tenon = Tenon { process: Process::spawn(command, &log), journal, account: release.name };
    tenon.await_log("cluster state synced").await;
    tenon
}
