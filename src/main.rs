//! The `tenon` command.

mod commands;
mod input;
mod journal_source;
mod options;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A Kubernetes node autoscaler that packs by price and journals every decision.
#[derive(Parser)]
#[command(name = "tenon", version, after_help = "Example:\n  tenon simulate")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the CRDs that Tenon needs
    Crds(commands::crds::Args),
    /// Decide everything in a journal again, and name the first record that differs
    Replay(commands::replay::Args),
    /// List a journal's disruption decisions
    Audit(commands::audit::Args),
    /// Print, check or export a journal
    Journal(commands::journal::Args),
}

fn main() -> ExitCode {
    let answer: anyhow::Result<commands::Answer> = match Cli::parse().command {
        Command::Crds(args) => commands::crds::run(&args),
        Command::Replay(args) => commands::replay::run(args),
        Command::Audit(args) => commands::audit::run(args),
        Command::Journal(args) => commands::journal::run(args),
    };
    commands::exit_code(answer)
}
