//! Keeps the status of pools, policies, overlays and buffers true.

use tenon_model::ConditionStatus::{False, True, Unknown};
use tenon_model::keys::{self, condition};
use tenon_model::{Buffer, Conditions, Duration, Kind, Labels, Name, ObjectName, Plan, Pool, PoolStatus, PoolUsage};

use super::{Key, Scheduler, backoff};
use crate::machine::launcher::LAUNCH_TIMEOUT;
use crate::machine::patches::{Verdict, holds, restate};
use crate::machine::{Step, refusals};
use crate::message::{ClusterEffect, Decision};

const REGISTRATIONS_REMEMBERED: usize = 4;
const FAILURES_THAT_COUNT: usize = 2;
const FITS: &str = "FitsExistingCapacity";

fn conditions<'a>(
    current: &Conditions,
    verdicts: impl IntoIterator<Item = (&'a str, Verdict<'a>)>,
    step: &Step,
) -> Conditions {
    let mut wanted = current.clone();
    for (kind, verdict) in verdicts {
        wanted.0.insert(kind.into(), restate(current, kind, verdict, step.now));
    }
    wanted
}

/// A condition that holds unless there is a fault, given as reason and message.
fn unless<'a>(kind: &'a str, fault: Option<(&'a str, &'a str)>) -> (&'a str, Verdict<'a>) {
    (kind, fault.map_or(holds(kind), |(reason, message)| (False, reason, message)))
}

impl Scheduler {
    pub(super) fn write_statuses(&mut self, step: &mut Step) {
        let view = step.view;
        let mut usage = view.pool_usage();
        self.registrations.retain(|pool, _| view.pools.contains_key(pool));
        if let Some(next) = self.refusals.expire(step.now) {
            self.desk.visit_at(Key::Statuses, next);
        }
        let mut backoffs = self.backoffs.by_pool(view);
        for pool in view.pools.values().filter(|pool| pool.template.node_class.is_supported()) {
            self.write_pool(
                pool,
                usage.remove(&pool.meta.name).unwrap_or_default(),
                backoffs.remove(&pool.meta.name),
                step,
            );
        }
        for policy in view.policies.values() {
            let fault = tenon_planner::policy_fault(view, policy);
            let reason = if policy.invalid.is_some() { "ValidationFailed" } else { "Conflict" };
            let fault = fault.as_deref().map(|message| (reason, message));
            self.write_validation(Kind::NodePolicy, &policy.meta.name, &policy.conditions, fault, step);
        }
        if !view.overlays.is_empty() {
            let faults = tenon_planner::overlay_faults(view);
            for overlay in view.overlays.values() {
                let fault = faults.get(&overlay.meta.name).map(|(reason, message)| (*reason, message.as_str()));
                self.write_validation(Kind::NodeOverlay, &overlay.meta.name, &overlay.conditions, fault, step);
            }
        }
        for buffer in view.buffers.values() {
            self.write_buffer(buffer, step);
        }
    }

    fn write_pool(&mut self, pool: &Pool, usage: PoolUsage, backoff: Option<Name>, step: &mut Step) {
        let invalid = step.view.pool_fault(pool);
        let invalid = invalid.as_deref().map(|message| ("NodePoolValidationFailed", message));
        let class = step.view.ready_class(&pool.template.node_class.name).err();
        let class = class.as_ref().map(|(reason, message)| (&**reason, message.as_str()));
        let validation = match pool.unknown_value.as_deref().filter(|_| invalid.is_none()) {
            Some(message) => (condition::VALIDATION_SUCCEEDED, (True, "UnknownValue", message)),
            None => unless(condition::VALIDATION_SUCCEEDED, invalid),
        };
        let mut verdicts = vec![
            validation,
            unless(condition::NODE_CLASS_READY, class),
            unless(condition::READY, invalid.or(class).map(|(_, message)| ("UnhealthyDependents", message))),
        ];

        // A pool that has never had such a fault goes without its condition.
        let refusal = self.refusals.of_pool(&pool.meta.name);
        for (kind, reason, message) in [
            (condition::PATCHES_ACCEPTED, refusals::REASON, refusal.as_deref()),
            (condition::LAUNCHES_HEALTHY, backoff::REASON, backoff.as_deref()),
        ] {
            if message.is_some() || pool.status.conditions.get(kind).is_some() {
                verdicts.push(unless(kind, message.map(|message| (reason, message))));
            }
        }

        let healthy = condition::NODE_REGISTRATION_HEALTHY;
        if pool.status.observed_generation != pool.meta.generation {
            self.registrations.remove(&pool.meta.name);
            verdicts
                .push((healthy, (Unknown, "AwaitingReconciliation", "no node has registered since the last change")));
        } else if let Some(attempts) = self.registrations.get(&pool.meta.name) {
            let failures: Vec<&Name> = attempts.iter().flatten().collect();
            match failures.last() {
                Some(reason) if failures.len() >= FAILURES_THAT_COUNT => {
                    verdicts.push((healthy, (False, reason, "recent nodes did not join in time")));
                }
                _ if attempts.contains(&None) => verdicts.push((healthy, holds(healthy))),
                _ => {}
            }
        }

        let status = PoolStatus {
            resources: usage.capacity,
            nodes: Some(usage.nodes),
            conditions: conditions(&pool.status.conditions, verdicts, step),
            observed_generation: pool.meta.generation,
        };
        let hash = [(keys::POOL_HASH, &*pool.template_hash), (keys::POOL_HASH_VERSION, keys::HASH_VERSION)];
        let stale =
            hash.into_iter().filter(|(key, value)| pool.invalid.is_none() && pool.meta.annotation(key) != Some(value));
        let annotations: Labels = stale.map(|(key, value)| (key.into(), value.into())).collect();
        let status = (status != pool.status).then_some(status);
        if status.is_some() || !annotations.is_empty() {
            let key = Key::Status(Kind::NodePool, ObjectName::cluster(pool.meta.name.clone()));
            self.desk.call(key, ClusterEffect::PatchPool { pool: (&pool.meta).into(), annotations, status }, step);
        }
    }

    fn write_validation(
        &mut self,
        kind: Kind,
        name: &Name,
        current: &Conditions,
        fault: Option<(&str, &str)>,
        step: &mut Step,
    ) {
        let verdicts = [condition::VALIDATION_SUCCEEDED, condition::READY].map(|kind| unless(kind, fault));
        let wanted = conditions(current, verdicts, step);
        if wanted != *current {
            self.set_status(kind, ObjectName::cluster(name.clone()), wanted, None, step);
        }
    }

    fn write_buffer(&mut self, buffer: &Buffer, step: &mut Step) {
        let size = tenon_planner::buffer_size(step.view, buffer);
        let (ready, provisioning) = match (&size, self.buffer_verdicts.get(&buffer.name)) {
            (Err((reason, message)), _) => ((False, *reason, message.as_str()), (False, "NotReadyForProvisioning", "")),
            (Ok(0), _) => ((True, "Resolved", ""), (False, "BufferEmpty", "")),
            (Ok(_), Some((reason, message))) => {
                ((True, "Resolved", ""), (if &**reason == FITS { True } else { False }, &**reason, &**message))
            }
            (Ok(_), None) => return,
        };
        let verdicts = [(condition::READY_FOR_PROVISIONING, ready), (condition::PROVISIONING, provisioning)];
        let wanted = conditions(&buffer.status.conditions, verdicts, step);
        let replicas = size.as_ref().ok().copied();
        if wanted != buffer.status.conditions || replicas.is_some_and(|size| Some(size) != buffer.status.replicas) {
            self.set_status(Kind::CapacityBuffer, buffer.name.clone(), wanted, replicas, step);
        }
    }

    fn set_status(
        &mut self,
        kind: Kind,
        name: ObjectName,
        conditions: Conditions,
        replicas: Option<u32>,
        step: &mut Step,
    ) {
        self.desk.call(
            Key::Status(kind, name.clone()),
            ClusterEffect::SetStatus { kind, name, conditions, replicas },
            step,
        );
    }

    pub(super) fn note_refusal(&mut self, decision: &Decision, step: &Step) {
        self.refusals.note(decision, step.now);
        self.desk.visit_at(Key::Statuses, step.now + Duration::seconds(1));
    }

    pub(super) fn note_buffers(&mut self, plan: &Plan, step: &Step) {
        let verdicts = plan.buffers.iter().map(|placement| {
            let fits = placement.new_nodes.is_empty() && placement.unplaced.is_none();
            let reason = if fits { FITS } else { "RequiresNewCapacity" };
            (placement.buffer.clone(), (reason.into(), placement.unplaced.clone().unwrap_or_default()))
        });
        self.buffer_verdicts = verdicts.collect();
        if !plan.buffers.is_empty() {
            self.desk.visit_at(Key::Statuses, step.now + Duration::seconds(1));
        }
    }

    /// Remembers a registration, or a claim that timed out on its way there. Capacity errors are not the pool's fault.
    pub(super) fn count_registration(&mut self, claim: &Name, registered: bool, step: &Step) {
        let Some(claim) = step.view.claims.get(claim) else { return };
        let timed_out = !claim.is_registered() && step.now >= claim.meta.created + LAUNCH_TIMEOUT;
        let Some(pool) = claim.pool().filter(|_| registered || timed_out) else { return };
        let failure = if claim.is_launched() { "RegistrationFailed" } else { "LaunchFailed" };
        let attempts = self.registrations.entry(pool.clone()).or_default();
        attempts.push((!registered).then(|| failure.into()));
        attempts.drain(..attempts.len().saturating_sub(REGISTRATIONS_REMEMBERED));
    }
}
