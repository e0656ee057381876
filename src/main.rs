//! The `tenon` command.

mod commands;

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
enum Command {}

fn main() -> ExitCode {
    let answer: anyhow::Result<commands::Answer> = match Cli::parse().command {};
    commands::exit_code(answer)
}
