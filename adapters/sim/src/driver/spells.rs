//! The faults that come at a time of their own, and not with a call or a watch event.

use rand::Rng;
use rand::seq::{IndexedRandom, IteratorRandom};
use tenon_actors::message::Interruption;
use tenon_model::{CapacityType, Duration};

use super::timeline::count;
use super::{Driver, Event, SimulationError};
use crate::ec2::{INTERRUPTION_NOTICE, Shortage};
use crate::faults::Fault;

const SPELLS: [Fault; 7] = [
    Fault::FullDisk,
    Fault::LeaderChange,
    Fault::BrokenWatch,
    Fault::Throttling,
    Fault::CapacityError,
    Fault::SpotStorm,
    Fault::ClockJump,
];
const LONGEST_SPELL: Duration = Duration::minutes(4);
const CLOCK_ERRORS: [Duration; 3] = [Duration::seconds(5), Duration::minutes(1), Duration::minutes(10)];

impl Driver<'_> {
    pub(super) fn book_spell(&mut self) {
        let due = self.cluster.now + self.weather.respite();
        if due < self.weather.end {
            self.agenda.add(due, Event::Spell);
        }
    }

    pub(super) fn cast_spell(&mut self) -> Result<(), SimulationError> {
        self.book_spell();
        let now = self.cluster.now;
        let until = (now + self.weather.up_to(LONGEST_SPELL)).min(self.weather.end);
        let clock = self.clock();
        let Some(engine) = &mut self.engine else { return Ok(()) };
        // Replay must also work from a snapshot in the midst of things.
        engine.snapshot(clock);
        self.replay(false);
        let Some(fault) = self.weather.pick(&SPELLS, now) else { return Ok(()) };
        match fault {
            Fault::FullDisk => {
                self.leader.disk.iter().for_each(|disk| disk.set_full(true));
                self.agenda.add(until, Event::FreeDisks);
                self.note("The journal's disk fills up".to_owned());
            }
            Fault::LeaderChange => self.change_leader()?,
            Fault::BrokenWatch => self.break_watches(),
            Fault::Throttling if self.weather.rng.random() => self.calls.api_throttled_until = until,
            Fault::Throttling => self.calls.cloud_throttled_until = until,
            Fault::CapacityError => {
                let rng = &mut self.weather.rng;
                let zones = self.cluster.ec2.zones().choose(rng).filter(|_| rng.random_ratio(2, 3));
                let capacity_type = rng.random::<bool>().then_some(CapacityType::Spot);
                let zones = zones.into_iter().cloned().collect();
                self.run_short(Shortage { zones, instance_types: Vec::new(), capacity_type, until });
            }
            Fault::SpotStorm if !self.storm() => return Ok(()),
            Fault::ClockJump => {
                let longest = CLOCK_ERRORS.choose(&mut self.weather.rng).copied().unwrap_or_default();
                let error = Duration(self.weather.up_to(Duration(2 * longest.0)).0 - longest.0);
                self.set_clock(error);
                self.agenda.add(until, Event::MendClock);
            }
            _ => {}
        }
        self.weather.count(fault.name());
        Ok(())
    }

    pub(super) fn free_disks(&mut self) {
        [&self.leader, &self.standby].into_iter().flat_map(|it| &it.disk).for_each(|disk| disk.set_full(false));
    }

    pub(super) fn set_clock(&mut self, error: Duration) {
        let jump = Duration(error.0 - std::mem::replace(&mut self.clock_error, error).0);
        if jump != Duration::ZERO {
            // Tenon's time stands still until its clock has made up a jump back.
            self.disturb_until(self.cluster.now + Duration(jump.0.abs()));
            self.judge.note_clock(self.cluster.now, error);
            let direction = if jump > Duration::ZERO { "ahead" } else { "back" };
            self.note(format!("Tenon's clock jumps {direction} by {}", Duration(jump.0.abs())));
        }
    }

    /// Takes back many spot instances at once, some with no notice. False if none runs.
    fn storm(&mut self) -> bool {
        let share = self.weather.rng.random_range(3..=10);
        let spot = self.cluster.ec2.instances().filter(|it| it.offering.capacity_type == CapacityType::Spot);
        let hit = spot.filter(|it| it.terminated.is_none() && self.weather.rng.random_ratio(share, 10));
        let hit: Vec<_> = hit.map(|instance| (instance.provider_id.clone(), instance.id().clone())).collect();
        for (provider_id, node) in &hit {
            if self.weather.rng.random_ratio(1, 8) {
                self.cluster.interrupt(provider_id);
            } else {
                self.interrupt(provider_id, node, Interruption::Spot);
            }
        }
        if !hit.is_empty() {
            self.disturb_until(self.cluster.now + INTERRUPTION_NOTICE);
            self.note(format!("A spot storm takes back {}", count(hit.len(), "node")));
        }
        !hit.is_empty()
    }
}
