//! From the command line and a seed to a run.

use std::sync::Arc;

use tenon_actors::Retention;
use tenon_kube::manifest::{Document, Loader, Manifests};
use tenon_model::{Catalog, Duration, Settings};
use tenon_sim::scenario::{Manifest, Scenario};
use tenon_sim::{Faults, Report, Simulation, SimulationError, catalog};

use super::{Args, drawn, manifests, scenario};
use crate::input::{Input, read_catalog};

pub const EVENING: &str = include_str!("../../../examples/evening.yaml");

/// What is read once, however many seeds run.
pub struct Job<'a> {
    args: &'a Args,
    /// `None` where each seed draws its own.
    script: Option<Script>,
    pub catalog: Arc<Catalog>,
}

#[derive(Clone)]
struct Script {
    manifests: Vec<Manifest>,
    scenario: Scenario,
    document: Option<Arc<Document>>,
}

impl Script {
    fn read(mut loaded: Manifests) -> anyhow::Result<Self> {
        let document = loaded.scenario.take();
        let manifests = manifests::convert(&loaded)?;
        let scenario = document.as_ref().map(|document| scenario::read(document, &mut loaded)).transpose()?;
        Ok(Self { manifests, scenario: scenario.unwrap_or_default(), document: document.map(Arc::new) })
    }
}

pub struct Run {
    pub simulation: Simulation,
    document: Option<Arc<Document>>,
}

impl<'a> Job<'a> {
    pub fn read(args: &'a Args) -> anyhow::Result<Self> {
        if args.is_drawn() {
            let catalog = args.input.catalog.as_ref().map_or_else(|| Ok(catalog::builtin()), read_catalog)?;
            return Ok(Self { args, script: None, catalog: Arc::new(catalog) });
        }
        let mut loader = Loader::default();
        if args.is_example() {
            loader.read("examples/evening.yaml", EVENING.as_bytes())?;
        }
        let Input { manifests, catalog } = args.input.load_onto(loader)?;
        Ok(Self { args, script: Some(Script::read(manifests)?), catalog: Arc::new(catalog) })
    }

    pub fn with_seed(&self, seed: u64) -> anyhow::Result<Run> {
        let args = self.args;
        let mut settings = Settings { disruption: args.disruption.into(), ..args.options.settings() };
        let (script, catalog, faults) = match &self.script {
            Some(script) => {
                (script.clone(), self.catalog.clone(), if args.faults { Faults::All } else { Faults::None })
            }
            None => {
                let (drawn, mut loader) = (drawn::draw(seed), Loader::default());
                loader.read(&format!("the input of seed {seed}"), drawn.manifests.as_bytes())?;
                settings.gates = drawn.gates;
                let cut = args.input.catalog.is_none().then(|| Arc::new(drawn::catalog(seed, &self.catalog)));
                let catalog = cut.unwrap_or_else(|| self.catalog.clone());
                (Script::read(loader.finish())?, catalog, Faults::Drawn { lasts: drawn.lasts })
            }
        };
        let Script { manifests, scenario, document } = script;
        let retention = Retention { max_bytes: args.journal_max_size, ..Retention::default() };
        let simulation = Simulation { manifests, scenario, settings, catalog, seed, faults, journal: None, retention };
        Ok(Run { simulation, document })
    }
}

impl Run {
    pub fn run(&self, progress: impl FnMut(Duration)) -> anyhow::Result<Report> {
        self.simulation.run(progress).map_err(|error| match (error, &self.document) {
            (SimulationError::Step { index, problem }, Some(document)) => {
                document.error(&format!("spec.steps[{index}]"), problem).into()
            }
            (error, _) => anyhow::Error::from(error),
        })
    }
}
