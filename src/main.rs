//! The `tenon` command.

mod commands;
mod history_source;
mod input;
mod journal_source;
mod local_host;
mod memory;
mod options;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Records and the view are made of many small allocations, which the system's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Kubernetes node autoscaler that packs by price and journals every decision.
#[derive(Parser)]
#[command(name = "tenon", version, after_help = "Example:\n  tenon simulate")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Say which nodes some manifests need, what they cost, and why any pod fits nowhere
    Plan(commands::plan::Args),
    /// Measure the planner's cost, time and memory
    Bench(commands::bench::Args),
    /// Run the controller on a cluster
    Run(Box<commands::run::Args>),
    /// Compare the running fleet's cost with Tenon's plan for the same pods
    Shadow(commands::shadow::Args),
    /// Play the kubelets of `run --cloud sim` in a process of their own
    SimKubelet(commands::run::sim_kubelet::Args),
    /// Check that a cluster and its AWS account are fit for the controller, and say how to mend them
    Doctor(Box<commands::doctor::Args>),
    /// Write a region's instance types and prices to a file
    Catalog(commands::catalog::Args),
    /// Print the CRDs that Tenon needs
    Crds(commands::crds::Args),
    /// Decide everything in a journal again, or see what other pools would have cost
    Replay(commands::replay::Args),
    /// List a journal's disruption decisions
    Audit(commands::audit::Args),
    /// Say why a node was launched, kept or removed, or why a pod waited or was evicted
    Explain(commands::explain::Args),
    /// Serve a web view of a journal
    Ui(commands::ui::Args),
    /// Print, check or export a journal
    Journal(commands::journal::Args),
    /// Run the whole controller on a simulated cluster and cloud
    Simulate(commands::simulate::Args),
    /// Print the script that completes commands and flags in a shell
    Completions(commands::completions::Args),
}

fn main() -> ExitCode {
    let answer: anyhow::Result<commands::Answer> = match Cli::parse().command {
        Command::Plan(args) => commands::plan::run(&args),
        Command::Bench(args) => commands::bench::run(&args),
        Command::Run(args) => commands::run::run(&args),
        Command::Shadow(args) => commands::shadow::run(&args),
        Command::SimKubelet(args) => commands::run::sim_kubelet::run(&args),
        Command::Doctor(args) => commands::doctor::run(&args),
        Command::Catalog(args) => commands::catalog::run(&args),
        Command::Crds(args) => commands::crds::run(&args),
        Command::Replay(args) => commands::replay::run(args),
        Command::Audit(args) => commands::audit::run(args),
        Command::Explain(args) => commands::explain::run(&args),
        Command::Ui(args) => commands::ui::run(&args),
        Command::Journal(args) => commands::journal::run(args),
        Command::Simulate(args) => commands::simulate::run(args),
        Command::Completions(args) => commands::completions::run(&args, Cli::command()),
    };
    commands::exit_code(answer)
}
