//! `tenon journal`: prints records, checks them, or writes one portable file.

mod export;
mod show;
pub mod summary;
mod verify;

use std::path::Path;

use super::Answer;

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

/// A journal is never changed, not even by being named as the output.
pub fn refuse_to_overwrite(journal: &Path, output: &Path) -> anyhow::Result<()> {
    let folder = output.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let target = output.canonicalize().or_else(|_| folder.canonicalize());
    let is_within = journal.canonicalize().is_ok_and(|journal| target.is_ok_and(|target| target.starts_with(journal)));
    #[cfg(unix)]
    let is_within = is_within || {
        use std::os::unix::fs::MetadataExt;
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        identity(output).is_some_and(|output| Some(output) == identity(journal))
    };
    let is_stdout = output.as_os_str() == "-";
    anyhow::ensure!(is_stdout || !is_within, "cannot write {}: it is the journal, or inside it", output.display());
    Ok(())
}
