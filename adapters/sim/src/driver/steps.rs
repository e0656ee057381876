//! A scenario's steps.

use tenon_model::{Object, ObjectName};

use super::replicas::DOWNTIME;
use super::{Driver, SimulationError};
use crate::ec2::Shortage;
use crate::scenario::{Action, Manifest, NewNodes, Pick, Quirk};

impl Driver<'_> {
    pub(super) fn take_step(&mut self, index: usize) -> Result<(), SimulationError> {
        let (now, action) = (self.cluster.now, &self.input.scenario.steps[index].action);
        let error = |problem| Err(SimulationError::Step { index, problem });
        self.disturb_until(now);
        match action {
            Action::Scale(targets) => {
                for (name, replicas) in targets {
                    if !self.cluster.scale(name, *replicas) {
                        return error(format!("there is no workload {name} to scale"));
                    }
                }
                self.judge.note_thinning(now);
                self.note(describe_scale(targets));
            }
            Action::Apply(manifests) => {
                self.cluster.apply(manifests);
                self.judge.note_edit(now);
                let written = manifests.iter().filter(|it| !matches!(it, Manifest::Object(Object::Workload(..))));
                let names: Vec<_> = written.map(ToString::to_string).collect();
                self.note(format!(
                    "You apply {}",
                    if names.is_empty() { "nothing new".into() } else { names.join(", ") }
                ));
            }
            Action::Delete { kind, name } if self.cluster.delete(kind, name) => {
                self.judge.note_edit(now);
                self.note(format!("You delete {kind} {}", name.name));
            }
            // These come and go as the run unfolds, so their absence need not be a mistake.
            Action::Delete { kind, name } if matches!(&**kind, "Pod" | "Node" | "NodeClaim") => {
                self.warnings.push(format!("step {index}: there is no {kind} {} to delete", name.name));
            }
            Action::Delete { kind, name } => {
                return error(format!("the simulated cluster has no {kind} {} to delete", name.name));
            }
            Action::Befall(Pick { running: Some(name), .. }, _) if !self.cluster.has_workload(name) => {
                return error(format!("there is no workload {name}"));
            }
            Action::Befall(Pick { pool: Some(pool), .. }, _) if self.cluster.pool(pool).is_none() => {
                return error(format!("there is no NodePool {pool}"));
            }
            Action::Befall(pick, mishap) => self.befall(index, pick, mishap),
            Action::PodTimes(times) => {
                if let Some((name, _)) = times.iter().find(|(name, _)| !self.cluster.has_workload(name)) {
                    return error(format!("there is no workload {name}"));
                }
                self.cluster.pod_times.extend(times.iter().cloned());
            }
            Action::MissingMemory(types) => {
                if let Some((name, _)) = types.iter().find(|(it, _)| self.input.catalog.instance_type(it).is_none()) {
                    return error(format!("the catalogue has no instance type {name}"));
                }
                self.cluster.ec2.missing_memory.extend(types.iter().cloned());
            }
            Action::OutOfCapacity { zones, instance_types, capacity_type, lasts } => {
                let catalog = &self.input.catalog;
                if let Some(zone) = zones.iter().find(|zone| !catalog.zones.contains_key(*zone)) {
                    return error(format!("the catalogue has no zone {zone}"));
                }
                if let Some(name) = instance_types.iter().find(|name| catalog.instance_type(name).is_none()) {
                    return error(format!("the catalogue has no instance type {name}"));
                }
                let (zones, instance_types, until) = (zones.clone(), instance_types.clone(), now + *lasts);
                self.run_short(Shortage { zones, instance_types, capacity_type: *capacity_type, until });
                self.note(format!("EC2 runs out of some capacity for {lasts}"));
            }
            Action::Quirk(quirk) => {
                if let Some(problem) = self.missing_for(quirk) {
                    return error(problem);
                }
                self.cluster.quirks.add(now, quirk);
            }
            Action::RefusePatches(lasts) => {
                self.calls.patches_refused_until = now + *lasts;
                self.disturb_until(now + *lasts);
                self.note(format!("The API server refuses patches of claims and Nodes for {lasts}"));
            }
            Action::Crash { lose_journal } => self.crash(*lose_journal, DOWNTIME)?,
            Action::Recorded(event) => self.repeat(event),
        }
        Ok(())
    }

    fn missing_for(&self, quirk: &Quirk) -> Option<String> {
        match quirk {
            Quirk::ExtraRequests(extras) => {
                let (name, _) = extras.iter().find(|(name, _)| !self.cluster.has_workload(name))?;
                Some(format!("there is no workload {name}"))
            }
            Quirk::NewNodes(NewNodes { pool: Some(pool), .. }) if self.cluster.pool(pool).is_none() => {
                Some(format!("there is no NodePool {pool}"))
            }
            Quirk::AttachLimits(limits) => {
                let is_known = |name: &str| name.starts_with('*') || self.input.catalog.instance_type(name).is_some();
                let (name, _) = limits.iter().find(|(name, _)| !is_known(name))?;
                Some(format!("the catalogue has no instance type {name}"))
            }
            _ => None,
        }
    }
}

fn describe_scale(targets: &[(ObjectName, u32)]) -> String {
    if targets.len() > 3 {
        return format!("You scale {} workloads", targets.len());
    }
    let parts: Vec<_> = targets.iter().map(|(name, replicas)| format!("{} to {replicas}", name.name)).collect();
    format!("You scale {}", parts.join(", "))
}
