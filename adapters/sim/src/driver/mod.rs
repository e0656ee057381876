//! Runs Tenon's state machines against the simulated cluster on a virtual clock.

mod calls;
mod journal;
mod mishaps;
mod recorded;
mod replicas;
mod spells;
mod steps;
mod timeline;
mod watches;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tenon_actors::message::{Decision, Fact, Interruption, Message, Order, Outcome};
use tenon_actors::{Disk, Engine, Retention, StartError};
use tenon_model::{Catalog, Duration, Kind, Name, Pod, Settings, Timestamp};

use crate::agenda::Agenda;
use crate::cluster::{Cluster, SLOWEST_BIND};
use crate::ec2::Ec2;
use crate::faults::{Fault, Faults, TICK, Weather};
use crate::judge::Judge;
use crate::report::{Moment, Report};
use crate::scenario::{Manifest, Scenario};
use replicas::Replica;

/// Long enough to outlast the settling of a taint.
const LATEST_BIND: Duration = Duration::seconds(12);
/// How often what is long gone is dropped.
const FORGETTING: Duration = Duration::minutes(60);

pub struct Simulation {
    pub manifests: Vec<Manifest>,
    pub scenario: Scenario,
    pub settings: Settings,
    pub catalog: Arc<Catalog>,
    pub seed: u64,
    pub faults: Faults,
    /// A directory that is absent or empty. The run is the same with and without one.
    pub journal: Option<PathBuf>,
    /// Its ages go by the real clock, so only its size has a say.
    pub retention: Retention,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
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
    Relist {
        kind: Kind,
        epoch: u32,
    },
    Spell,
    FreeDisks,
    MendClock,
}

struct Driver<'a> {
    input: &'a Simulation,
    cluster: Cluster,
    engine: Option<Engine>,
    leader: Replica,
    standby: Replica,
    /// How far the leader's clock is ahead.
    clock_error: Duration,
    next_crash: Timestamp,
    /// Goes up with every crash and change of leader.
    epoch: u32,
    agenda: Agenda<Event>,
    judge: Judge,
    weather: Weather,
    watches: BTreeMap<Kind, watches::Watch>,
    calls: calls::Calls,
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
        let free = |node| format!("the catalogue has no price for Node {node}, so it counts as free");
        let warnings = cluster.unpriced_nodes().map(free).collect();
        cluster.settle();

        let mut agenda = Agenda::default();
        agenda.add(start, Event::Start);
        for (index, step) in input.scenario.steps.iter().enumerate() {
            agenda.add(start + step.at, Event::Step(index));
        }
        let weather = Weather::new(input.faults, &input.scenario, rng.random());
        // How old the news may be that an effect was decided on, when it arrives.
        let delays = [(Fault::StaleWatch, watches::LONGEST_STALL), (Fault::SlowCall, calls::SLOWEST_CALL)];
        let lag = delays
            .iter()
            .filter(|(fault, _)| weather.has(*fault))
            .fold(Duration::seconds(2), |a, b| Duration(a.0 + b.1.0));
        let may_crash = input.faults != Faults::None || input.scenario.steps.iter().any(|step| step.action.is_crash());
        let replica = |directory| Replica { disk: may_crash.then(Disk::default), directory };
        let mut driver = Self {
            input,
            cluster,
            engine: None,
            leader: replica(input.journal.clone()),
            standby: replica(input.journal.as_deref().map(journal::of_standby)),
            clock_error: Duration::ZERO,
            next_crash: start,
            epoch: 0,
            agenda,
            judge: Judge::new(input.settings.clone(), lag).since(start),
            disturbed: weather.end,
            weather,
            watches: BTreeMap::new(),
            calls: calls::Calls::default(),
            interrupted: Vec::new(),
            launches: 0,
            evictions: 0,
            warnings,
            timeline: Vec::new(),
            rng,
        };
        driver.book_spell();
        driver
    }

    fn disturb_until(&mut self, time: Timestamp) {
        self.disturbed = self.disturbed.max(time);
    }

    fn next_time(&self) -> Option<Timestamp> {
        let deadline = self.engine.as_ref().and_then(Engine::next_deadline);
        let deadline = deadline.map(|deadline| (deadline - self.clock_error).max(self.cluster.now + Duration(1)));
        [deadline, self.agenda.next_time(), self.cluster.next_time()].into_iter().flatten().min()
    }

    fn live_through(&mut self, now: Timestamp) -> Result<(), SimulationError> {
        self.cluster.slowest_bind = if self.weather.is_on(Fault::LateBind, now) { LATEST_BIND } else { SLOWEST_BIND };
        if now.0 / FORGETTING.0 != self.cluster.now.0 / FORGETTING.0 {
            self.replay(false);
            self.cluster.forget_the_past();
            self.judge.forget_launches(&self.cluster);
            self.judge.forget_the_past(&self.cluster, self.disturbed);
            self.interrupted.retain(|(id, _)| self.cluster.ec2.instance(id).is_some());
        }
        self.cluster.advance(now);
        while let Some(event) = self.agenda.take_due(now) {
            let clock = self.clock();
            match (event, &mut self.engine) {
                (Event::Step(index), _) => self.take_step(index)?,
                (Event::Start, None) => self.start()?,
                (Event::Call { order, epoch }, _) => self.answer(order, epoch)?,
                (Event::Reply { order, outcome, epoch }, Some(engine)) if epoch == self.epoch => {
                    engine.report(clock, &order, outcome);
                }
                (Event::Deliver { fact, epoch }, Some(engine)) if epoch == self.epoch => engine.observe(clock, fact),
                (Event::Relist { kind, epoch }, _) if epoch == self.epoch => self.relist(kind),
                (Event::Spell, _) => self.cast_spell()?,
                (Event::FreeDisks, _) => self.free_disks(),
                (Event::MendClock, _) => self.set_clock(Duration::ZERO),
                _ => {}
            }
        }
        self.send_changes();
        self.think()
    }

    /// The usual delay of a request, a reply or a watch.
    fn latency(&mut self) -> Duration {
        Duration(TICK.0 * self.rng.random_range(1..=3))
    }

    fn think(&mut self) -> Result<(), SimulationError> {
        let (now, clock) = (self.cluster.now, self.clock());
        let Some(engine) = &mut self.engine else { return Ok(()) };
        // Now and then the actors fall behind the world, so that the writer has something to arbitrate.
        let falls_behind = self.rng.random_ratio(1, 5);
        let endless = 1_000_000 + 1000 * self.cluster.pods.len();
        let allowed = if falls_behind { self.rng.random_range(1..8) } else { endless };
        let taken = (0..allowed).take_while(|_| engine.step(clock, self.rng.random())).count();
        if engine.has_orders() && now >= self.next_crash && self.weather.strikes(Fault::TornJournal, now, 60) {
            return self.crash_by_chance();
        }
        let (decisions, orders) = (engine.take_decisions(), engine.take_orders());
        let flushed = self.leader.disk.as_ref().map(Disk::flushed);
        let journal_failed = engine.journal_failed();
        if taken == endless {
            self.judge.object(now, "the actors never come to rest".to_owned());
            self.engine = None;
        } else if taken == allowed {
            self.agenda.add(now + TICK, Event::Resume);
        }
        for record in decisions {
            if let Message::Decision(decision) = &record.message {
                self.judge.hear(&self.cluster, decision, record.time);
                match decision {
                    Decision::Provisioned(provision) => self.judge.hear_provision(&self.cluster, provision),
                    // The types that failed a pod are tried once more.
                    Decision::ObservationsForgotten { .. } => self.disturb_until(now + Duration::minutes(15)),
                    _ => {}
                }
                self.note_decision(decision);
            }
        }
        for order in orders {
            if self.crashes_at(Fault::CrashBefore, &order.effect) {
                return self.crash_by_chance();
            }
            if flushed.is_some_and(|flushed| flushed < order.position) {
                self.judge.watch_unrecorded(now, &order, journal_failed);
            }
            self.send(order);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Report, SimulationError> {
        let convergence_checked = self.judge.demand_rest(&self.cluster, self.disturbed, self.input.scenario.boot_time);
        if convergence_checked && self.engine.as_ref().is_some_and(Engine::journal_failed) {
            self.judge.object(self.cluster.now, "the journal is still not written, though there is room".to_owned());
        }
        let view = self.engine.as_ref().map(Engine::view);
        let reason = |pod: &Pod| match view.and_then(|view| view.nominations.get(&pod.name)) {
            Some(nomination) => format!("it is planned for {}", nomination.host),
            None => self.judge.reason_for(pod).unwrap_or_else(|| "it is not planned for yet".to_owned()),
        };
        let report = Report::of(&self.cluster, reason);
        (0..self.cluster.late_binds).for_each(|_| self.weather.count(Fault::LateBind.name()));
        self.stop()?;
        self.replay(true);
        std::mem::swap(&mut self.leader, &mut self.standby);
        self.replay(true);
        Ok(Report {
            launches: self.launches,
            evictions: self.evictions + self.judge.stopped_pods,
            violations: self.judge.violations,
            convergence_checked,
            faults: self.weather.struck,
            warnings: self.warnings,
            timeline: self.timeline,
            ..report
        })
    }
}
