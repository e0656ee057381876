//! The flags of `tenon run`. Each of Karpenter's is also read from its variable.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::{ArgAction, ValueEnum};
use tenon_model::{Duration, Settings};

use super::logs::LogLevel;
use crate::options::{Disruption, Options};

const EXAMPLE: &str = "Example:
  tenon crds | kubectl apply --server-side -f -
  tenon run --cloud sim --journal ./journal --kubeconfig ~/.kube/test-cluster";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum CloudName {
    /// Amazon EC2
    Aws,
    /// A simulated EC2 that also plays the kubelets, for test clusters
    Sim,
}

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Where nodes come from
    #[arg(long)]
    pub cloud: CloudName,
    /// The journal's directory, which is created if need be
    #[arg(long, value_name = "DIR")]
    pub journal: PathBuf,
    /// [default: $KUBECONFIG, ~/.kube/config or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Decide and journal, but write nothing to the cluster or the cloud
    #[arg(long)]
    pub dry_run: bool,
    /// Which voluntary disruptions are allowed
    #[arg(long, default_value = "all")]
    disruption: Disruption,
    /// How long an empty node must stay undisturbed before it is removed
    #[arg(long, value_name = "DURATION", default_value_t = Settings::default().validation_period)]
    validation_period: Duration,
    /// How long the disruption taint is left to reach kube-scheduler before the last look at a node
    #[arg(long, value_name = "DURATION", default_value_t = Settings::default().taint_settle)]
    taint_settle: Duration,
    /// The least important logs to write
    #[arg(long, env = "LOG_LEVEL", default_value = "info", ignore_case = true)]
    pub log_level: LogLevel,

    #[command(flatten)]
    settings: Options,
    #[command(flatten, next_help_heading = "Simulated cloud")]
    pub sim: Sim,
    #[command(flatten, next_help_heading = "Ports (0 is any free one)")]
    pub ports: Ports,
    #[command(flatten, next_help_heading = "Leader election")]
    pub election: LeaderElection,
    #[command(flatten, next_help_heading = "Accepted for Karpenter's sake, with no effect")]
    _inert: Inert,
}

#[derive(clap::Args)]
pub struct Sim {
    /// From launch to Ready. Each node varies by up to a quarter
    #[arg(long, value_name = "DURATION", default_value = "40s")]
    pub sim_boot_time: Duration,
    /// The simulator's own credentials [default: the controller's]
    #[arg(long, value_name = "FILE")]
    pub sim_kubeconfig: Option<PathBuf>,
    /// Leave the kubelets to a separate `tenon sim-kubelet`
    #[arg(long)]
    pub sim_no_kubelet: bool,
    /// Instance types and prices [default: the built-in us-east-1 table]
    #[arg(long, value_name = "FILE")]
    pub catalog: Option<String>,
}

#[derive(clap::Args)]
pub struct Ports {
    /// Serves /metrics
    #[arg(long, env = "METRICS_PORT", value_name = "PORT", default_value_t = 8080)]
    pub metrics_port: u16,
    /// Serves /healthz and /readyz
    #[arg(long, env = "HEALTH_PROBE_PORT", value_name = "PORT", default_value_t = 8081)]
    pub health_probe_port: u16,
    /// The address of those two ports
    #[arg(long, value_name = "IP", default_value = "0.0.0.0")]
    pub bind_address: IpAddr,
    /// Serves the journal at /journal, with no authentication [default: off]
    #[arg(long, value_name = "PORT")]
    pub admin_port: Option<u16>,
    /// The address of the admin port
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    pub admin_address: IpAddr,
}

#[derive(clap::Args)]
pub struct LeaderElection {
    /// Act without holding the Lease. Safe only when no other controller runs
    #[arg(long, env = "DISABLE_LEADER_ELECTION", value_name = "BOOL", value_parser = go_bool, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    pub disable_leader_election: bool,
    /// The name of the Lease
    #[arg(long, env = "LEADER_ELECTION_NAME", value_name = "NAME", default_value = "karpenter-leader-election")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub leader_election_name: String,
    /// The namespace of the Lease [default: that of the pod or of the kubeconfig's context]
    #[arg(long, env = "LEADER_ELECTION_NAMESPACE", value_name = "NAMESPACE")]
    pub leader_election_namespace: Option<String>,
}

#[derive(clap::Args)]
struct Inert {
    #[arg(long, env = "KUBE_CLIENT_QPS", value_name = "N")]
    kube_client_qps: Option<String>,
    #[arg(long, env = "KUBE_CLIENT_BURST", value_name = "N")]
    kube_client_burst: Option<String>,
    #[arg(long, env = "LOG_OUTPUT_PATHS", value_name = "PATHS")]
    log_output_paths: Option<String>,
    #[arg(long, env = "LOG_ERROR_OUTPUT_PATHS", value_name = "PATHS")]
    log_error_output_paths: Option<String>,
    #[arg(long, env = "CPU_REQUESTS", value_name = "N")]
    cpu_requests: Option<String>,
    #[arg(long, env = "MEMORY_LIMIT", value_name = "N", allow_negative_numbers = true)]
    memory_limit: Option<String>,
    #[arg(long, env = "KARPENTER_SERVICE", value_name = "NAME")]
    karpenter_service: Option<String>,
    #[arg(long, env = "IGNORE_DRA_REQUESTS", value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    ignore_dra_requests: Option<String>,
    #[arg(long, env = "ENABLE_PROFILING", value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    enable_profiling: Option<String>,
    #[arg(long, env = "DISABLE_CONTROLLER_WARMUP", value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    disable_controller_warmup: Option<String>,
    #[arg(long, env = "DISABLE_CLUSTER_STATE_OBSERVABILITY", value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true)]
    disable_cluster_state_observability: Option<String>,
}

impl Args {
    pub fn settings(&self) -> Settings {
        Settings {
            disruption: self.disruption.into(),
            validation_period: self.validation_period,
            taint_settle: self.taint_settle,
            dry_run: self.dry_run,
            ..self.settings.settings()
        }
    }
}

fn go_bool(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "" | "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("must be true or false"),
    }
}
