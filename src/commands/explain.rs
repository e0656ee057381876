//! `tenon explain`: the story of a node, a pod, a workload or a decision.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{bail, ensure};
use tenon_history::{Line, Place, Story, count};

use super::moment::Moment;
use super::{Answer, Format, print_json, printable};
use crate::history_source::{self, Indexes};

/// Of each kind of line that can recur without end, the latest so many are shown.
const ROUTINE_LINES: usize = 4;
const WIDEST: usize = 120;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tenon explain ./my-journal node/ip-10-0-3-7.ec2.internal\n  \
    tenon explain ./my-journal pod/shop/cart-6d5f7-x2k9p\n  \
    tenon explain first.journal second.journal shop/cart --at 2026-01-01T03:10:00Z")]
pub struct Args {
    #[arg(required = true, value_name = "JOURNAL", help = history_source::HELP)]
    journals: Vec<PathBuf>,
    /// node/NAME, pod/NAMESPACE/NAME, workload/NAMESPACE/NAME, decision/ID, or just a name
    subject: String,
    /// Tell it as it stood then
    #[arg(long, value_name = "POSITION|TIME")]
    at: Option<Moment>,
    /// Leave out no event, however often it recurs
    #[arg(long)]
    all: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub fn run(args: &Args) -> anyhow::Result<Answer> {
    let by_position = matches!(args.at, Some(Moment::Position(_)));
    ensure!(args.journals.len() == 1 || !by_position, "--at: each journal has its own positions, so give a time");
    let indexes = Indexes::load(&args.journals)?;
    let history = indexes.history(args.at.map(|at| at.end().into()));
    let story = match history.explain(&args.subject) {
        Ok(story) => story,
        Err(unknown) if indexes.damage.is_empty() => {
            drop(history);
            if let Some(later) = args.at.and_then(|_| indexes.history(None).explain(&args.subject).ok()) {
                let first = later.events.first().map_or(&later.as_of, |line| &line.place);
                bail!(
                    "--at: {} comes later in the journal; ask at {} or after",
                    printable(&later.subject),
                    second(first)
                );
            }
            return Err(unknown.into());
        }
        Err(unknown) => {
            eprintln!("error: {unknown}");
            return Ok(indexes.conclude());
        }
    };
    match args.output {
        Format::Json => print_json(&story)?,
        Format::Table => io::stdout().write_all(render(&story, args.all).as_bytes())?,
    }
    Ok(indexes.conclude())
}

fn second(place: &Place) -> String {
    let (date, clock) = date_and_clock(place);
    format!("{date}T{clock}Z")
}

fn date_and_clock(place: &Place) -> (&str, &str) {
    let (date, rest) = place.time.split_once('T').unwrap_or_default();
    (date, rest.get(..8).unwrap_or(rest))
}

/// With several journals, the journal's number comes first.
pub fn position(place: &Place) -> String {
    place.journal.map(|journal| format!("{journal}:")).unwrap_or_default() + &place.position.to_string()
}

fn render(story: &Story, all: bool) -> String {
    let width = if io::stdout().is_terminal() { textwrap::termwidth().min(WIDEST) } else { usize::MAX };
    let paragraph = |lead: &str, text: &str| {
        let indent = " ".repeat(lead.len());
        let options = textwrap::Options::new(width).initial_indent(lead).subsequent_indent(&indent);
        // A name that is broken over two lines cannot be copied.
        textwrap::fill(
            &printable(text),
            options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation),
        ) + "\n"
    };
    let mut out = paragraph("", &format!("{}: {}", story.subject, story.description));
    out += &format!("As of {}, position {}.\n\n", second(&story.as_of), position(&story.as_of));
    story.findings.summary.iter().for_each(|sentence| out += &paragraph("", sentence));

    let mut later = BTreeMap::<&str, usize>::new();
    let mut lines: Vec<&Line> = Vec::new();
    for line in story.events.iter().rev() {
        let later = later.entry(line.event).or_default();
        *later += 1;
        lines.extend((all || !line.routine || *later <= ROUTINE_LINES).then_some(line));
    }
    lines.reverse();
    let left_out = story.events.len() - lines.len();
    let digits = lines.iter().map(|line| position(&line.place).len()).max().unwrap_or(0).max("POSITION".len());
    let mut day = "";
    for line in lines {
        let (date, clock) = date_and_clock(&line.place);
        if std::mem::replace(&mut day, date) != date {
            out += &format!("\n{date}  {:>digits$}\n", "POSITION");
        }
        let lead = format!("{clock}Z   {:>digits$}  ", position(&line.place));
        out += &paragraph(&lead, &line.text);
        line.details.iter().for_each(|detail| out += &paragraph(&format!("{}- ", " ".repeat(lead.len())), detail));
    }
    if left_out > 0 {
        out += &format!("\nLeft out: {} of kinds that recur. --all shows them.\n", count(left_out, "earlier event"));
    }
    out
}
