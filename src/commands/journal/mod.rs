//! `tenon journal`: prints records, checks them, or writes one portable file.

mod export;
mod show;
pub mod summary;
mod verify;

use super::Answer;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tenon journal show ./my-journal --author disruptor")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print records, one a line
    Show(show::Args),
    /// Check that no record was damaged, changed or lost
    Verify(verify::Args),
    /// Write the journal, or a range of it, as one portable file
    Export(export::Args),
}

pub fn run(args: Args) -> anyhow::Result<Answer> {
    match args.action {
        Action::Show(args) => show::run(args),
        Action::Verify(args) => verify::run(args),
        Action::Export(args) => export::run(args),
    }
}
