//! `tenon simulate`: the whole controller on a simulated cluster and cloud.

mod manifests;
mod scenario;
mod summary;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use serde::Serialize;
use tenon_kube::manifest::Loader;
use tenon_model::Settings;
use tenon_sim::{Report, Simulation, SimulationError};

use super::{Answer, Format, print_json, progress};
use crate::input::{Input, InputArgs, warn};
use crate::options::{Disruption, Options};

const EVENING: &str = include_str!("../../../examples/evening.yaml");
const EXAMPLES: &str = "Examples:
  tenon simulate
  tenon simulate -f pools.yaml -f app.yaml -f scenario.yaml --journal ./journal
  tenon simulate -f examples/evening.yaml --faults --seed 7 -o json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// A new or empty directory for the journal [default: a temporary one for the built-in example, else none]
    #[arg(long, value_name = "DIR")]
    journal: Option<PathBuf>,
    /// The same seed gives the same run
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// Add API errors, lost replies, slow watches, crashes, capacity errors and nodes that never join
    #[arg(long)]
    faults: bool,
    /// Which voluntary disruptions are allowed
    #[arg(long, default_value = "all")]
    disruption: Disruption,
    /// How to print the report
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    options: Options,
}

#[derive(Serialize)]
struct Output<'a> {
    #[serde(flatten)]
    report: &'a Report,
    seed: u64,
    journal: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<Answer> {
    let is_example = args.input.files.is_empty();
    let mut loader = Loader::default();
    if is_example {
        loader.read("examples/evening.yaml", EVENING.as_bytes())?;
    }
    let Input { manifests: mut loaded, catalog } = args.input.load_onto(loader)?;
    let document = loaded.scenario.take();
    let manifests = manifests::convert(&loaded)?;
    let scenario = document.as_ref().map(|document| scenario::read(document, &mut loaded)).transpose()?;
    let synthetic_spot = catalog.synthetic_spot;
    let scenario = scenario.unwrap_or_default();
    // A crash needs a journal to recover from, even if nobody wants it afterwards.
    let needs_journal = is_example || args.faults || scenario.steps.iter().any(|step| step.action.is_crash());
    let scratch = (needs_journal && args.journal.is_none()).then(|| temporary_directory(is_example)).transpose()?;

    let simulation = Simulation {
        manifests,
        scenario,
        settings: Settings { disruption: args.disruption.into(), ..args.options.settings() },
        catalog: Arc::new(catalog),
        seed: args.seed,
        faults: args.faults,
        journal: args.journal.clone().or(scratch.as_ref().map(|it| it.path().to_owned())),
    };
    let bar = progress("Simulating", Some(simulation.scenario.duration.0.unsigned_abs()));
    let outcome = simulation.run(|passed| bar.set_position(passed.0.unsigned_abs()));
    drop(bar);
    let report = outcome.map_err(|error| match (error, &document) {
        (SimulationError::Step { index, problem }, Some(document)) => {
            document.error(&format!("spec.steps[{index}]"), problem).into()
        }
        (error, _) => anyhow::Error::from(error),
    })?;

    report.warnings.iter().for_each(|warning| warn(warning));
    let journal: Option<&Path> = simulation.journal.as_deref().filter(|_| is_example || args.journal.is_some());
    match args.output {
        Format::Json => {
            let journal = journal.map(|path| path.display().to_string());
            print_json(&Output { report: &report, seed: args.seed, journal })?;
        }
        Format::Table => {
            let summary = summary::Summary { report: &report, is_example, synthetic_spot, journal };
            write!(io::stdout().lock(), "{summary}")?;
        }
    }
    Ok(Answer::yes_if(report.violations.is_empty()))
}

fn temporary_directory(keep: bool) -> anyhow::Result<tempfile::TempDir> {
    let directory = tempfile::Builder::new().prefix("tenon-journal-").disable_cleanup(keep).tempdir();
    directory.context("cannot make a temporary directory; name one with --journal")
}
