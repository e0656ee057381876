//! `tenon replay`: decides everything again, and names the first record that differs.

use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::{Value, json};
use tenon_actors::message::Message;
use tenon_actors::{Divergence, Replay, Until};

use super::journal::summary::{count, summary};
use super::moment::Moment;
use super::{Answer, Format, print_json, printable, progress};
use crate::journal_source;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tenon replay ./journal --until 2026-01-01T00:10:15Z")]
pub struct Args {
    #[arg(help = journal_source::HELP)]
    journal: PathBuf,
    /// Stop after this position or time
    #[arg(long, value_name = "POSITION|TIME")]
    until: Option<Moment>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub fn run(args: Args) -> anyhow::Result<Answer> {
    let reader = journal_source::open(&args.journal)?;
    let (until, last) = match args.until {
        Some(Moment::Position(position)) => (Some(Until::Position(position)), position),
        Some(Moment::Time(time)) => (Some(Until::Time(time)), u64::MAX),
        None => (None, u64::MAX),
    };
    let bar = progress("replaying", Some(reader.flushed_position().min(last)));
    let replay = tenon_actors::replay(&reader, until, |position| bar.set_position(position))?;
    drop(bar);
    if replay.skipped_spans > 0 {
        let skipped = count(replay.skipped_spans, "span");
        let advice = "another version of Tenon decided them, and only that version can replay them";
        anyhow::ensure!(
            replay.skipped_spans < reader.span_count(),
            "nothing was replayed, and {skipped} skipped: {advice}"
        );
        eprintln!("warning: {skipped} skipped: {advice}");
    }
    match args.output {
        Format::Json => print_json(&document(&replay))?,
        Format::Table => print(&replay)?,
    }
    Ok(Answer::yes_if(replay.divergence.is_none()))
}

fn document(replay: &Replay) -> Value {
    let mut document = json!({
        "records": replay.records,
        "decisions": replay.decisions,
        "diverged_at": replay.divergence.as_ref().map(|divergence| divergence.position),
    });
    if replay.skipped_spans > 0 {
        document["skipped_spans"] = json!(replay.skipped_spans);
    }
    if let Some(Divergence { author, recorded, replayed, .. }) = &replay.divergence {
        document["divergence"] =
            json!({"author": author.name(), "recorded": whole(recorded), "replayed": whole(replayed)});
    }
    document
}

fn whole(message: &Option<Message>) -> Value {
    serde_json::to_value(message).unwrap_or_else(|_| format!("{message:?}").into())
}

fn print(replay: &Replay) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let (records, decisions) = (count(replay.records as usize, "record"), count(replay.decisions as usize, "decision"));
    let Some(Divergence { position, author, recorded, replayed }) = &replay.divergence else {
        return writeln!(out, "Read {records} and made {decisions} again. None differs from the journal.");
    };
    writeln!(out, "The replay diverges at position {position}, in the {}.", author.name())?;
    let [was, is] = [recorded, replayed].map(|it| it.as_ref().map_or("nothing".into(), |it| printable(&summary(it))));
    writeln!(out, "  recorded: {was}\n  replayed: {is}")?;
    if was == is {
        writeln!(out, "They differ in a detail. `-o json` gives both in full.")?;
    }
    Ok(())
}
