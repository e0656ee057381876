//! The controller's two replicas: their starts, their crashes, and the journal that each keeps.

use std::io::ErrorKind;
use std::path::PathBuf;

use rand::Rng;
use tenon_actors::message::{CloudEffect, ClusterEffect, Effect, Fact};
use tenon_actors::{Disk, Engine, Setup, StartError};
use tenon_model::{Duration, Timestamp};

use super::{Driver, Event, SimulationError, journal};
use crate::dice;
use crate::ec2::Phase;
use crate::faults::Fault;

/// From a crash until the next controller has listed everything.
pub(super) const DOWNTIME: Duration = Duration::seconds(5);
const LONGEST_DOWNTIME: Duration = Duration::minutes(2);
/// What a standby waits for the lease of a leader that was killed.
const LEASE: Duration = Duration::seconds(15);

pub(super) struct Replica {
    /// `None` in a run that neither crashes nor has faults.
    pub disk: Option<Disk>,
    pub directory: Option<PathBuf>,
}

impl Driver<'_> {
    /// The time by the leader's clock.
    pub(super) fn clock(&self) -> Timestamp {
        self.cluster.now + self.clock_error
    }

    pub(super) fn start(&mut self) -> Result<(), SimulationError> {
        let (now, clock, input) = (self.cluster.now, self.clock(), self.input);
        let (settings, catalog, journal) =
            (input.settings.clone(), input.catalog.clone(), self.leader.directory.clone());
        let setup = Setup { settings, catalog, seed: self.rng.random(), journal };
        let mut engine = match &self.leader.disk {
            Some(disk) => Engine::open_on(disk.clone(), setup, clock)?,
            None => Engine::open(setup, clock)?,
        };
        engine.set_retention(input.retention);
        self.list_everything().for_each(|fact| engine.observe(clock, fact));
        self.interrupted.retain(|(id, _)| self.cluster.ec2.instance(id).is_some_and(|it| it.phase(now) != Phase::Gone));
        for (provider_id, kind) in &self.interrupted {
            engine.observe(clock, Fact::Interrupted { provider_id: provider_id.clone(), kind: *kind });
        }
        self.engine = Some(engine);
        self.replay(false);
        Ok(())
    }

    /// Whether the controller dies just before or after this effect. Each run aims at a few kinds of effect, so that
    /// rare ones are hit too.
    pub(super) fn crashes_at(&mut self, fault: Fault, effect: &Effect) -> bool {
        let now = self.cluster.now;
        if now < self.next_crash || !self.weather.is_on(fault, now) {
            return false;
        }
        let kind = kind_of(effect);
        let is_aimed_at = dice::roll(self.input.seed, &[kind]).is_multiple_of(4);
        let crashes = self.weather.strikes(fault, now, if is_aimed_at { 2 } else { 100 });
        if crashes {
            self.weather.count(&format!("{}/{kind}", fault.name()));
        }
        crashes
    }

    pub(super) fn crash_by_chance(&mut self) -> Result<(), SimulationError> {
        let now = self.cluster.now;
        let longest = if self.weather.rng.random_ratio(1, 5) { LONGEST_DOWNTIME } else { DOWNTIME };
        let downtime = self.weather.up_to(longest).max(Duration::seconds(1));
        self.next_crash = now + downtime + self.weather.respite();
        if self.weather.is_on(Fault::TornJournal, now) {
            self.leader.disk.iter().for_each(|disk| disk.tear(self.weather.rng.random()));
        }
        let lose_journal = self.weather.strikes(Fault::LostJournal, now, 3);
        self.crash(lose_journal, downtime)
    }

    pub(super) fn crash(&mut self, lose_journal: bool, downtime: Duration) -> Result<(), SimulationError> {
        self.end_epoch(downtime);
        self.note(format!("Tenon crashes{}", if lose_journal { ", and its journal is lost" } else { "" }));
        if lose_journal {
            self.replay(true);
            self.leader.disk = Some(Disk::default());
            self.leader.directory.as_deref().map(journal::set_aside).transpose()?;
        }
        Ok(())
    }

    /// The standby's journal is empty, or ends where it last led.
    pub(super) fn change_leader(&mut self) -> Result<(), SimulationError> {
        let is_orderly = self.weather.rng.random();
        if is_orderly {
            self.stop()?;
        }
        let downtime = if is_orderly { Duration::seconds(1) } else { LEASE };
        self.end_epoch(downtime);
        self.note(format!("The standby takes over from a leader that {}", if is_orderly { "stops" } else { "dies" }));
        std::mem::swap(&mut self.leader, &mut self.standby);
        Ok(())
    }

    /// A full disk is the run's own doing, and no error of it.
    pub(super) fn stop(&mut self) -> Result<(), StartError> {
        match self.engine.take().map_or(Ok(()), Engine::close) {
            Err(StartError::Journal(tenon_journal::Error::Io { cause, .. }))
                if cause.kind() == ErrorKind::StorageFull && self.weather.has(Fault::FullDisk) =>
            {
                Ok(())
            }
            stopped => stopped,
        }
    }

    fn end_epoch(&mut self, downtime: Duration) {
        self.engine = None;
        self.epoch += 1;
        self.judge.note_crash(&self.cluster);
        self.disturb_until(self.cluster.now + downtime);
        self.agenda.add(self.cluster.now + downtime, Event::Start);
    }

    /// Holds the leader's journal to an exact replay. With `is_final`, nothing will be added to it.
    pub(super) fn replay(&mut self, is_final: bool) {
        if let Some(position) = self.leader.disk.as_ref().and_then(|disk| disk.replay(is_final)) {
            self.judge.object(self.cluster.now, format!("the replay diverges at position {position}"));
        }
    }
}

fn kind_of(effect: &Effect) -> &'static str {
    match effect {
        Effect::Cloud(CloudEffect::Launch(_)) => "launch",
        Effect::Cloud(CloudEffect::Terminate { .. }) => "terminate",
        Effect::Cloud(CloudEffect::ListInstances) => "list-instances",
        Effect::Cluster(effect) => match effect {
            ClusterEffect::CreateClaim { .. } => "create-claim",
            ClusterEffect::PatchClaim(..) => "patch-claim",
            ClusterEffect::DeleteClaim(_) => "delete-claim",
            ClusterEffect::PatchNode(..) => "patch-node",
            ClusterEffect::DeleteNode(_) => "delete-node",
            ClusterEffect::PatchPool { .. } => "patch-pool",
            ClusterEffect::SetStatus { .. } => "set-status",
            ClusterEffect::Evict(_) => "evict",
            ClusterEffect::DeletePod { .. } => "delete-pod",
            ClusterEffect::ReleasePod { .. } => "release-pod",
            ClusterEffect::RestorePod(_) => "restore-pod",
            ClusterEffect::Bind { .. } => "bind",
            ClusterEffect::Inspect(_) => "inspect",
            ClusterEffect::Publish(_) => "publish",
        },
    }
}
