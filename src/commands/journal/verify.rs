//! `tenon journal verify`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tenon_actors::SpanStart;
use tenon_actors::message::{Position, Record};
use tenon_history::count;
use tenon_journal::Error;

use crate::commands::{Answer, Format, print_json, progress};
use crate::journal_source;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tenon journal verify incident.journal")]
pub struct Args {
    #[arg(help = journal_source::HELP)]
    journal: PathBuf,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

/// In a damaged journal, the counts are of what comes before the damage.
#[derive(Default, Serialize)]
struct Report {
    intact: bool,
    damaged_at: Option<Position>,
    spans: usize,
    records: usize,
    archived_records: usize,
    first_position: Option<Position>,
    last_position: Option<Position>,
    /// Positions that were used while the journal could not be written.
    gaps: Vec<Gap>,
}

#[derive(Serialize)]
struct Gap {
    from: Position,
    to: Position,
}

pub fn run(args: Args) -> anyhow::Result<Answer> {
    let mut report = Report::default();
    let checked = check(&args.journal, &mut report);
    match checked.as_ref().map_err(anyhow::Error::downcast_ref) {
        Ok(()) => report.intact = true,
        Err(Some(Error::Damaged { position, .. })) => report.damaged_at = *position,
        Err(_) => return checked.map(|()| Answer::No),
    }
    match args.output {
        Format::Json => print_json(&report)?,
        Format::Table => print(&report)?,
    }
    checked.map(|()| Answer::Yes)
}

fn check(journal: &Path, report: &mut Report) -> anyhow::Result<()> {
    let reader = journal_source::open(journal)?;
    let bar = progress("verifying", Some(reader.flushed_position()));
    for record in reader.archived::<Record>() {
        record?;
        report.archived_records += 1;
    }
    let mut next_position = None;
    for span in reader.spans() {
        let span = span?;
        let mut position = span.first_position();
        if let Some(from) = next_position.filter(|next| *next < position) {
            report.gaps.push(Gap { from, to: position - 1 });
        }
        let start = SpanStart::read(&reader, &span)?;
        if start.has_own_actors() {
            start.into_state()?;
        }
        for record in span.records::<Record>() {
            if record?.position != position {
                let detail = "the record claims another position".into();
                return Err(Error::Damaged { path: journal.into(), position: Some(position), detail }.into());
            }
            report.records += 1;
            report.first_position.get_or_insert(position);
            report.last_position = Some(position);
            bar.set_position(position);
            position = position.saturating_add(1);
        }
        next_position = Some(position);
        report.spans += 1;
    }
    Ok(())
}

fn print(report: &Report) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let (records, spans) = (count(report.records, "record"), count(report.spans, "span"));
    if report.intact {
        write!(out, "The journal is intact: {records} in {spans}")?;
    } else {
        write!(out, "The journal is damaged. Before the damage, {records} can be read")?;
    }
    if let Some((first, last)) = report.first_position.zip(report.last_position) {
        write!(out, ", from position {first} to {last}")?;
    }
    writeln!(out, ".")?;
    if report.archived_records > 0 {
        writeln!(out, "Retention has kept {} of earlier spans.", count(report.archived_records, "record"))?;
    }
    for Gap { from, to } in &report.gaps {
        writeln!(out, "Positions {from} to {to} were never written: the journal was not writable then.")?;
    }
    Ok(())
}
