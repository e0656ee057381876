//! Which faults a run has, and the dice that say when each strikes. They stop before the end, so that convergence can
//! be demanded.

use std::collections::{BTreeMap, BTreeSet};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tenon_model::{Duration, Timestamp};

use crate::scenario::Scenario;

/// Delays are whole ticks, so that what happens at nearly the same time is flushed together.
pub(crate) const TICK: Duration = Duration(20);
const CALM_ENDING: Duration = Duration::minutes(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Faults {
    None,
    /// Until half an hour before the end, or halfway through a shorter run.
    All,
    /// The seed picks which and how fierce, since some bugs show only while other faults keep away.
    Drawn {
        lasts: Duration,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    CrashBefore,
    CrashAfter,
    TornJournal,
    LostJournal,
    FullDisk,
    LeaderChange,
    StaleWatch,
    RepeatedEvent,
    BrokenWatch,
    Conflict,
    Throttling,
    SlowCall,
    LostReply,
    LateBind,
    LateVisibility,
    CapacityError,
    NeverJoins,
    SpotStorm,
    ClockJump,
}

const NAMES: [(Fault, &str); 19] = [
    (Fault::CrashBefore, "crash-before"),
    (Fault::CrashAfter, "crash-after"),
    (Fault::TornJournal, "torn-journal"),
    (Fault::LostJournal, "lost-journal"),
    (Fault::FullDisk, "full-disk"),
    (Fault::LeaderChange, "leader-change"),
    (Fault::StaleWatch, "stale-watch"),
    (Fault::RepeatedEvent, "repeated-event"),
    (Fault::BrokenWatch, "broken-watch"),
    (Fault::Conflict, "conflict"),
    (Fault::Throttling, "throttling"),
    (Fault::SlowCall, "slow-call"),
    (Fault::LostReply, "lost-reply"),
    (Fault::LateBind, "late-bind"),
    (Fault::LateVisibility, "late-visibility"),
    (Fault::CapacityError, "capacity-error"),
    (Fault::NeverJoins, "never-joins"),
    (Fault::SpotStorm, "spot-storm"),
    (Fault::ClockJump, "clock-jump"),
];

impl Fault {
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(fault, _)| *fault == self).map_or("", |(_, name)| name)
    }
}

pub(crate) struct Weather {
    on: BTreeSet<Fault>,
    pub end: Timestamp,
    /// Every fault is this many times rarer.
    mildness: u32,
    /// The mean time between two spells, and from a crash until the next may come.
    respite: Duration,
    /// How often each has struck.
    pub struck: BTreeMap<String, u64>,
    pub rng: ChaCha8Rng,
}

impl Weather {
    pub fn new(faults: Faults, scenario: &Scenario, seed: u64) -> Self {
        let Scenario { start, duration, .. } = *scenario;
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let every = NAMES.into_iter().map(|(fault, _)| fault);
        let (on, lasts, mildness, respite) = match faults {
            Faults::None => (BTreeSet::new(), Duration::ZERO, 1, duration),
            Faults::All => {
                let calm = CALM_ENDING.min(Duration(duration.0 / 2));
                // Tenon needs a quarter of an hour to give up on a node.
                let on = every.filter(|fault| calm == CALM_ENDING || *fault != Fault::NeverJoins);
                // Each start journals the whole cluster and catalogue again.
                (on.collect(), Duration(duration.0 - calm.0), 1, Duration::minutes(2).max(Duration(duration.0 / 50)))
            }
            Faults::Drawn { lasts } => {
                let share = rng.random_range(2..=10);
                let on = every.filter(|_| rng.random_ratio(share, 10)).collect();
                (on, lasts, rng.random_range(1..=3), Duration::seconds(rng.random_range(20..=400)))
            }
        };
        Self { on, end: start + lasts, mildness, respite, struck: BTreeMap::new(), rng }
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.on.contains(&fault)
    }

    pub fn is_on(&self, fault: Fault, now: Timestamp) -> bool {
        now < self.end && self.has(fault)
    }

    pub fn count(&mut self, name: &str) {
        *self.struck.entry(name.to_owned()).or_default() += 1;
    }

    pub fn strikes(&mut self, fault: Fault, now: Timestamp, one_in: u32) -> bool {
        let strikes = self.is_on(fault, now) && self.rng.random_ratio(1, one_in * self.mildness);
        if strikes {
            self.count(fault.name());
        }
        strikes
    }

    /// One of these, if any is on.
    pub fn pick(&mut self, faults: &[Fault], now: Timestamp) -> Option<Fault> {
        let on: Vec<_> = faults.iter().filter(|fault| self.is_on(**fault, now)).collect();
        on.choose(&mut self.rng).map(|fault| **fault)
    }

    pub fn up_to(&mut self, longest: Duration) -> Duration {
        Duration(TICK.0 * self.rng.random_range(1..=(longest.0 / TICK.0).max(1)))
    }

    pub fn respite(&mut self) -> Duration {
        self.up_to(Duration(2 * self.respite.0))
    }

    /// Zero unless it strikes.
    pub fn delay(&mut self, fault: Fault, now: Timestamp, one_in: u32, longest: Duration) -> Duration {
        if self.strikes(fault, now, one_in) { self.up_to(longest) } else { Duration::ZERO }
    }
}
