//! Seeded faults. They stop well before the end, so that convergence can be demanded.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tenon_actors::message::{CloudEffect, ClusterEffect, Effect, Launch};
use tenon_model::{Duration, Timestamp};

use super::TICK;
use crate::cluster::SLOWEST_BIND;
use crate::ec2::Shortage;
use crate::scenario::Scenario;

pub(super) const CALL_TIMEOUT: Duration = Duration::seconds(10);
/// Karpenter's registration time-out, which Tenon shares.
pub(super) const NEVER_JOINS_FOR: Duration = Duration::minutes(15);
const CALM_ENDING: Duration = Duration::minutes(30);
const LONGEST_STALL: Duration = Duration::seconds(20);
const LONGEST_CALL: Duration = Duration::seconds(3);
const BETWEEN_CRASHES: Duration = Duration::minutes(1);

#[derive(Clone, Copy)]
pub(super) enum Mishap {
    /// Nothing happens.
    Error,
    /// It happens, and Tenon is not told.
    LostReply,
    /// It happens, and Tenon dies before it is told.
    Crash { lose_journal: bool },
}

pub(super) struct Faults {
    start: Timestamp,
    end: Timestamp,
    /// There is time enough after the last fault for Tenon to give up on a node.
    has_calm_ending: bool,
    next_crash: Timestamp,
    rng: ChaCha8Rng,
}

impl Faults {
    pub fn new(enabled: bool, scenario: &Scenario, seed: u64) -> Self {
        let Scenario { start, duration, .. } = *scenario;
        let calm = CALM_ENDING.min(Duration(duration.0 / 2));
        Self {
            start,
            end: if enabled { start + duration - calm } else { start },
            has_calm_ending: calm == CALM_ENDING,
            next_crash: start,
            rng: ChaCha8Rng::seed_from_u64(seed),
        }
    }

    pub fn end(&self) -> Timestamp {
        self.end
    }

    /// How old the news may be that an effect was decided on, when it arrives.
    pub fn longest_lag(&self) -> Duration {
        if self.end > self.start { Duration(LONGEST_STALL.0 + 2 * CALL_TIMEOUT.0) } else { Duration::seconds(2) }
    }

    fn strikes(&mut self, now: Timestamp, one_in: u32) -> bool {
        now < self.end && self.rng.random_ratio(1, one_in)
    }

    fn delay(&mut self, now: Timestamp, one_in: u32, longest: Duration) -> Duration {
        let ticks = if self.strikes(now, one_in) { self.rng.random_range(0..=longest.0 / TICK.0) } else { 0 };
        Duration(ticks * TICK.0)
    }

    pub fn watch_stall(&mut self, now: Timestamp) -> Duration {
        self.delay(now, 40, LONGEST_STALL)
    }

    pub fn call_delay(&mut self, now: Timestamp) -> Duration {
        self.delay(now, 20, LONGEST_CALL)
    }

    /// Long enough to outlast the settling of a taint.
    pub fn slowest_bind(&self, now: Timestamp) -> Duration {
        if now < self.end { Duration::seconds(12) } else { SLOWEST_BIND }
    }

    pub fn mishap(&mut self, now: Timestamp, effect: &Effect) -> Option<Mishap> {
        let is_idle =
            matches!(effect, Effect::Cloud(CloudEffect::ListInstances) | Effect::Cluster(ClusterEffect::Publish(_)));
        if !is_idle && now >= self.next_crash && self.strikes(now, 25) {
            self.next_crash = now + BETWEEN_CRASHES;
            Some(Mishap::Crash { lose_journal: self.rng.random_ratio(1, 3) })
        } else if self.strikes(now, 15) {
            Some(Mishap::Error)
        } else {
            self.strikes(now, 25).then_some(Mishap::LostReply)
        }
    }

    /// Takes away the launch's first choice, or the whole of its zone.
    pub fn shortage(&mut self, now: Timestamp, launch: &Launch) -> Option<Shortage> {
        let first = &launch.options.first().filter(|_| self.strikes(now, 8))?.offering;
        let instance_types = self.rng.random_ratio(3, 4).then(|| first.instance_type.clone());
        Some(Shortage {
            zones: vec![first.zone.clone()],
            instance_types: instance_types.into_iter().collect(),
            capacity_type: Some(first.capacity_type),
            until: now + Duration::minutes(2),
        })
    }

    pub fn never_joins(&mut self, now: Timestamp) -> bool {
        self.has_calm_ending && self.strikes(now, 15)
    }
}
