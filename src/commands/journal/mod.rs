//! `tenon journal`: prints records, checks them, or writes one portable file.

mod show;
pub mod summary;
mod verify;

use std::io::Write;
use std::path::PathBuf;

use serde_json::json;

use super::{Answer, Format, print_json, progress};
use crate::journal_source;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tenon journal show ./journal --author disruptor")]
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
    /// Write the journal as one portable file
    Export(ExportArgs),
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tenon journal export http://127.0.0.1:8082 --to incident.journal")]
struct ExportArgs {
    #[arg(help = journal_source::HELP)]
    journal: PathBuf,
    /// The file to write. One that exists is replaced
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub fn run(args: Args) -> anyhow::Result<Answer> {
    match args.action {
        Action::Show(args) => show::run(args),
        Action::Verify(args) => verify::run(args),
        Action::Export(args) => export(args),
    }
}

fn export(args: ExportArgs) -> anyhow::Result<Answer> {
    let reader = journal_source::open(&args.journal)?;
    let spinner = progress("exporting", None);
    reader.export(&args.to)?;
    drop(spinner);
    let (file, bytes) = (args.to.display().to_string(), args.to.metadata()?.len());
    match args.output {
        Format::Json => print_json(&json!({"file": file, "bytes": bytes, "spans": reader.span_count()}))?,
        Format::Table => writeln!(std::io::stdout(), "Wrote {file} ({}).", indicatif::HumanBytes(bytes))?,
    }
    Ok(Answer::Yes)
}
