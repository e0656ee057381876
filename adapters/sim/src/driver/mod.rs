//! Runs Tenon's state machines against the simulated cluster on a virtual clock.

mod calls;
mod faults;
mod journal;
mod mishaps;
mod recorded;
mod steps;
mod timeline;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tenon_actors::message::{Fact, Interruption, Message, Order, Outcome};
use tenon_actors::{Engine, Setup, StartError};
use tenon_model::{Catalog, Change, Duration, Kind, Name, Pod, Settings, Timestamp};

use crate::agenda::Agenda;
use crate::cluster::Cluster;
use crate::ec2::{Ec2, Phase};
use crate::judge::Judge;
use crate::report::{Moment, Report};
use crate::scenario::{Manifest, Scenario};
use faults::Faults;

/// Delays are whole ticks, so that what happens at nearly the same time is flushed together.
const TICK: Duration = Duration(20);
/// From a crash until the next controller has listed everything.
const DOWNTIME: Duration = Duration::seconds(5);

pub struct Simulation {
    pub manifests: Vec<Manifest>,
    pub scenario: Scenario,
    pub settings: Settings,
    pub catalog: Arc<Catalog>,
    pub seed: u64,
    pub faults: bool,
    /// A directory that is absent or empty. With `None`, every crash loses the journal.
    pub journal: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum SimulationError {
    #[error("{problem}")]
    Step { index: usize, problem: String },
    #[error("{} is not empty: it holds {holds}. A simulation needs a new or empty directory", path.display())]
    JournalInUse { path: PathBuf, holds: String },
    #[error("cannot use {} for the journal", path.display())]
    JournalDirectory { path: PathBuf, source: std::io::Error },
    #[error(transparent)]
    Start(#[from] StartError),
}

enum Event {
    Step(usize),
    Start,
    /// A request arrives. It does so even if the controller that sent it has died.
    Call {
        order: Order,
        epoch: u32,
    },
    Reply {
        order: Order,
        outcome: Outcome,
        epoch: u32,
    },
    Deliver {
        fact: Fact,
        epoch: u32,
    },
    /// The actors left work undone.
    Resume,
}

struct Driver<'a> {
    input: &'a Simulation,
    cluster: Cluster,
    engine: Option<Engine>,
    /// Goes up with every crash.
    epoch: u32,
    agenda: Agenda<Event>,
    judge: Judge,
    faults: Faults,
    /// When each watch delivers the last change it was given.
    watches: BTreeMap<Kind, Timestamp>,
    /// When the last call on each object arrives.
    lanes: BTreeMap<Name, Timestamp>,
    /// By provider id. The queue delivers a warning again after a crash.
    interrupted: Vec<(Name, Interruption)>,
    /// When the last step or fault has run its course.
    disturbed: Timestamp,
    launches: usize,
    evictions: usize,
    warnings: Vec<String>,
    timeline: Vec<Moment>,
    rng: ChaCha8Rng,
}

impl Simulation {
    /// `progress` is told how much virtual time has passed.
    pub fn run(&self, mut progress: impl FnMut(Duration)) -> Result<Report, SimulationError> {
        self.journal.as_deref().map(journal::demand_unused).transpose()?;
        let end = self.scenario.start + self.scenario.duration;
        let mut driver = Driver::new(self);
        while let Some(now) = driver.next_time().filter(|now| *now <= end) {
            driver.live_through(now)?;
            progress(now - self.scenario.start);
        }
        driver.cluster.advance(end);
        driver.finish()
    }
}

impl<'a> Driver<'a> {
    fn new(input: &'a Simulation) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(input.seed);
        let ec2 = Ec2::new(input.catalog.clone(), rng.random(), input.scenario.boot_time);
        let mut cluster = Cluster::new(ec2, rng.random(), input.settings.default_spreads.clone());
        let start = input.scenario.start;
        cluster.begin_at(start);
        cluster.apply(&input.manifests);
        cluster.settle();

        let mut agenda = Agenda::default();
        agenda.add(start, Event::Start);
        for (index, step) in input.scenario.steps.iter().enumerate() {
            agenda.add(start + step.at, Event::Step(index));
        }
        let faults = Faults::new(input.faults, &input.scenario, rng.random());
        Self {
            input,
            cluster,
            engine: None,
            epoch: 0,
            agenda,
            judge: Judge::new(input.settings.clone(), faults.longest_lag()).since(start),
            disturbed: faults.end(),
            faults,
            watches: BTreeMap::new(),
            lanes: BTreeMap::new(),
            interrupted: Vec::new(),
            launches: 0,
            evictions: 0,
            warnings: Vec::new(),
            timeline: Vec::new(),
            rng,
        }
    }

    fn next_time(&self) -> Option<Timestamp> {
        let deadline = self.engine.as_ref().and_then(Engine::next_deadline);
        let deadline = deadline.map(|deadline| deadline.max(self.cluster.now + Duration(1)));
        [deadline, self.agenda.next_time(), self.cluster.next_time()].into_iter().flatten().min()
    }

    fn live_through(&mut self, now: Timestamp) -> Result<(), SimulationError> {
        self.cluster.slowest_bind = self.faults.slowest_bind(now);
        self.cluster.advance(now);
        while let Some(event) = self.agenda.take_due(now) {
            match (event, &mut self.engine) {
                (Event::Step(index), _) => self.take_step(index)?,
                (Event::Start, None) => self.start()?,
                (Event::Call { order, epoch }, _) => self.answer(order, epoch)?,
                (Event::Reply { order, outcome, epoch }, Some(engine)) if epoch == self.epoch => {
                    engine.report(now, &order, outcome);
                }
                (Event::Deliver { fact, epoch }, Some(engine)) if epoch == self.epoch => engine.observe(now, fact),
                _ => {}
            }
        }
        self.send_changes();
        self.think();
        Ok(())
    }

    fn start(&mut self) -> Result<(), SimulationError> {
        let Simulation { settings, catalog, journal, .. } = self.input;
        let (now, seed) = (self.cluster.now, self.rng.random());
        let setup = Setup { settings: settings.clone(), catalog: catalog.clone(), seed, journal: journal.clone() };
        let mut engine = Engine::open(setup, now)?;
        self.cluster.changes.clear();
        for object in self.cluster.objects().filter(|object| is_watched(settings, object.key().0)) {
            engine.observe(now, Fact::Observed(Change::Put(object)));
        }
        engine.observe(now, Fact::Synced);
        self.interrupted.retain(|(id, _)| self.cluster.ec2.instance(id).is_some_and(|it| it.phase(now) != Phase::Gone));
        for (provider_id, kind) in &self.interrupted {
            engine.observe(now, Fact::Interrupted { provider_id: provider_id.clone(), kind: *kind });
        }
        self.engine = Some(engine);
        Ok(())
    }

    fn crash(&mut self, lose_journal: bool) -> Result<(), SimulationError> {
        self.engine = None;
        self.epoch += 1;
        self.watches.clear();
        self.judge.note_crash(&self.cluster);
        self.agenda.add(self.cluster.now + DOWNTIME, Event::Start);
        self.note(format!("Tenon crashes{}", if lose_journal { ", and its journal is lost" } else { "" }));
        if let Some(directory) = self.input.journal.as_ref().filter(|_| lose_journal) {
            journal::set_aside(directory)?;
        }
        Ok(())
    }

    /// The usual delay of a request, a reply or a watch.
    fn latency(&mut self) -> Duration {
        Duration(TICK.0 * self.rng.random_range(1..=3))
    }

    /// Each kind has a watch of its own, which keeps its order but may overtake the others.
    fn send_changes(&mut self) {
        let now = self.cluster.now;
        let (changes, settings) = (std::mem::take(&mut self.cluster.changes), &self.input.settings);
        if self.engine.is_none() {
            return;
        }
        for change in changes.into_iter().filter(|change| is_watched(settings, change.key().0)) {
            let due = now + self.latency() + self.faults.watch_stall(now);
            let last = self.watches.entry(change.key().0).or_default();
            *last = due.max(*last);
            self.agenda.add(*last, Event::Deliver { fact: Fact::Observed(change), epoch: self.epoch });
        }
    }

    fn think(&mut self) {
        let now = self.cluster.now;
        let Some(engine) = &mut self.engine else { return };
        // Now and then the actors fall behind the world, so that the writer has something to arbitrate.
        let falls_behind = self.rng.random_ratio(1, 5);
        let endless = 1_000_000 + 1000 * self.cluster.pods.len();
        let allowed = if falls_behind { self.rng.random_range(1..8) } else { endless };
        let taken = (0..allowed).take_while(|_| engine.step(now, self.rng.random())).count();
        let (decisions, orders) = (engine.take_decisions(), engine.take_orders());
        if taken == endless {
            self.judge.object(now, "the actors never come to rest".to_owned());
            self.engine = None;
        } else if taken == allowed {
            self.agenda.add(now + TICK, Event::Resume);
        }
        for record in decisions {
            if let Message::Decision(decision) = &record.message {
                self.judge.hear(&self.cluster, decision);
                self.note_decision(decision);
            }
        }
        orders.into_iter().for_each(|order| self.send(order));
    }

    fn finish(mut self) -> Result<Report, SimulationError> {
        let convergence_checked = self.judge.demand_rest(&self.cluster, self.disturbed, self.input.scenario.boot_time);
        let view = self.engine.as_ref().map(Engine::view);
        let reason = |pod: &Pod| match view.and_then(|view| view.nominations.get(&pod.name)) {
            Some(nomination) => format!("it is planned for {}", nomination.host),
            None => self.judge.reason_for(pod).unwrap_or_else(|| "it is not planned for yet".to_owned()),
        };
        let report = Report::of(&self.cluster, reason);
        self.engine.map(Engine::close).transpose()?;
        Ok(Report {
            launches: self.launches,
            evictions: self.evictions,
            violations: self.judge.violations,
            convergence_checked,
            warnings: self.warnings,
            timeline: self.timeline,
            ..report
        })
    }
}

/// A live controller watches these kinds only when its decisions use them.
fn is_watched(settings: &Settings, kind: Kind) -> bool {
    match kind {
        Kind::Service => !settings.default_spreads.is_empty(),
        Kind::ReplicaSet | Kind::StatefulSet | Kind::ReplicationController | Kind::PodTemplate => {
            !settings.default_spreads.is_empty() || settings.gates.capacity_buffer
        }
        _ => true,
    }
}
