//! `tenon audit`: lists disruption decisions.

mod check;
mod csv;
mod text;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::ensure;
use clap::builder::PossibleValuesParser;
use tenon_actors::message::{CommandOutcome, Reason};
use tenon_history::{Filter, History};
use tenon_model::{Duration, Timestamp};

use super::{Answer, print_json, printable};
use crate::history_source::{self, Indexes};

const OUTCOMES: [CommandOutcome; 4] =
    [CommandOutcome::Succeeded, CommandOutcome::RolledBack, CommandOutcome::Abandoned, CommandOutcome::InProgress];

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tenon audit ./my-journal --reason empty --since 24h -o csv\n  \
    tenon audit first.journal second.journal --workload shop/cart -o wide")]
pub struct Args {
    #[arg(required = true, value_name = "JOURNAL", help = history_source::HELP)]
    journals: Vec<PathBuf>,
    /// Only decisions that disrupted, launched or spared this node or NodeClaim
    #[arg(long)]
    node: Option<String>,
    /// Only decisions that disrupted, launched or spared a node of this pool
    #[arg(long)]
    pool: Option<String>,
    /// Only decisions taken for these reasons
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Reason::ALL.map(Reason::as_str)))]
    reason: Vec<String>,
    /// Only decisions that came to this
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(OUTCOMES.map(CommandOutcome::as_str)))]
    outcome: Vec<String>,
    /// Only decisions that moved a pod of this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Only decisions that moved a pod of this workload
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    workload: Option<String>,
    /// Only decisions from this time on, such as 2026-01-01T00:10:00Z, or of the last 24h
    #[arg(long, value_name = "TIME|DURATION", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Only decisions up to this time, or up to this long ago
    #[arg(long, value_name = "TIME|DURATION", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// Print only what the decisions add up to
    #[arg(long)]
    totals: bool,
    /// Verify from the recorded facts that no decision broke a budget, PDB, do-not-disrupt, minimum or minValues
    #[arg(long, conflicts_with_all = ["node", "pool", "reason", "outcome", "namespace", "workload", "since", "until", "totals"])]
    check: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    /// The table with each decision's evidence
    Wide,
    Json,
    Csv,
}

fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    (text.parse().or_else(|_| text.parse::<Duration>().map(|ago| tenon_actors::now() - ago)))
        .map_err(|_| "give a time such as 2026-01-01T00:10:00Z, or a duration such as 24h")
}

pub fn run(args: Args) -> anyhow::Result<Answer> {
    if args.check {
        let [journal] = &args.journals[..] else { anyhow::bail!("--check takes one journal at a time") };
        ensure!(args.output != Format::Csv, "--check prints a table or JSON");
        return check::run(journal, args.output == Format::Json);
    }
    let Args { node, pool, reason: reasons, outcome: outcomes, namespace, workload, since, until, .. } = args;
    let until = until.map(super::moment::end_of);
    ensure!(since.zip(until).is_none_or(|(since, until)| since <= until), "--since is later than --until");
    let filter = Filter { since, until, node, pool, reasons, outcomes, namespace, workload };
    let indexes = Indexes::load(&args.journals)?;
    let history = indexes.history(None);
    let rows: Vec<_> = history.audit(&filter).collect();
    let totals = || history.totals(&filter);
    let mut out = io::stdout();
    match (args.output, args.totals) {
        (Format::Json, false) => print_json(&rows)?,
        (Format::Json, true) => print_json(&totals())?,
        (Format::Csv, false) => out.write_all(&csv::decisions(&rows)?)?,
        (Format::Csv, true) => out.write_all(&csv::totals(&totals())?)?,
        _ if history.decision_count() == 0 => eprintln!("The journal holds no disruption decision."),
        _ if rows.is_empty() => eprintln!("No disruption decision matches, of {}.", history.decision_count()),
        (_, true) => write!(out, "{}", text::totals(&totals()))?,
        (format, false) => {
            write!(out, "{}\n{}", text::decisions(&rows, format == Format::Wide), text::totals(&totals()))?
        }
    }
    if rows.is_empty() {
        hint(&history, &filter);
    }
    Ok(indexes.conclude())
}

/// An empty answer should not pass for "it never happened" when a name or a time was simply off.
fn hint(history: &History, filter: &Filter) {
    for (flag, near) in history.unknown_names(filter) {
        let near: Vec<_> = near.iter().map(|name| printable(name)).collect();
        let suggestion = if near.is_empty() { String::new() } else { format!("; did you mean {}?", near.join(" or ")) };
        eprintln!("warning: --{flag}: the journal knows no such {flag}{suggestion}");
    }
    if let Some((start, end)) = history.period()
        && (filter.since.is_some_and(|since| since > end) || filter.until.is_some_and(|until| until < start))
    {
        eprintln!("warning: the journal runs from {start} to {end}");
    }
}
