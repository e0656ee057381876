//! What is counted from records, steps and calls.

use std::time::{Duration, Instant};

use tenon_model::{ClusterView, Money, Name, SearchGoal, keys};
use tenon_records::{
    Author, CloudEffect, ClusterEffect, Command, CommandOutcome, Decision, DisruptionReason, Effect, Fact, Message,
    Outcome, Record,
};

use super::MetricsState;
use super::changes::{capacity_type, pool, zone};
use super::disruption::{count_disrupted, count_terminate_first, termination_mode};
use super::names::*;
use super::text::MetricRegistry;

const PROVISIONER: (&str, &str) = ("controller", "provisioner");

/// `rate` and `increase` miss the first event of a series that is not there before it.
pub fn start_at_zero(registry: &mut MetricRegistry) {
    let kinds = [
        ("delete", "empty", "empty"),
        ("delete", "underutilized", "single"),
        ("delete", "underutilized", "multi"),
        ("replace", "underutilized", "single"),
        ("replace", "underutilized", "multi"),
        ("delete", "drifted", ""),
        ("replace", "drifted", ""),
    ];
    for (decision, reason, kind) in kinds {
        let labels = [("decision", decision), ("reason", reason), ("consolidation_type", kind)];
        registry.add(DECISIONS, &labels, 0.);
        registry.add(COMMAND_FAILURES, &labels, 0.);
    }
    ["single", "multi"].iter().for_each(|kind| registry.add(SEARCH_TIMEOUTS, &[("consolidation_type", kind)], 0.));
    ["empty", "underutilized"].iter().for_each(|reason| registry.add(SAVINGS, &[("reason", reason)], 0.));
    [SPARED, EVICTIONS].iter().for_each(|metric| registry.add(metric, &[], 0.));
    registry.set(QUEUE_DEPTH, &[PROVISIONER], 0.);
}

pub fn count(state: &mut MetricsState, record: &Record, view: &ClusterView) {
    let registry = &mut state.registry;
    registry.count(RECORDS, &[("author", record.author.name())]);
    match &record.message {
        Message::Decision(decision) => decided(state, decision, view),
        Message::PlanRequested(request) => registry.set(QUEUE_DEPTH, &[PROVISIONER], request.pods.len() as f64),
        Message::Planned(_) => registry.set(QUEUE_DEPTH, &[PROVISIONER], 0.),
        Message::Fact(Fact::Stale(_)) => _ = state.unsynced_since.get_or_insert_with(Instant::now),
        Message::Fact(Fact::Synced) | Message::Fact(Fact::Fresh(_)) if view.stale.is_empty() => {
            state.unsynced_since = None;
        }
        Message::Effect(_, effect) => {
            if matches!(**effect, Effect::Cluster(ClusterEffect::Evict(_) | ClusterEffect::DeletePod { .. })) {
                registry.count(EVICTIONS, &[]);
            }
        }
        Message::Outcome(effect_id, outcome @ (Outcome::Failed(_) | Outcome::Refused(_))) => {
            let actor = Author::Actor(effect_id.actor).name();
            registry.count(WORK_RETRIES, &[("name", actor), ("controller", actor)]);
            registry.add(RECONCILE_ERRORS, &[("controller", actor)], f64::from(matches!(outcome, Outcome::Failed(_))));
        }
        _ => {}
    }
}

fn decided(state: &mut MetricsState, decision: &Decision, view: &ClusterView) {
    let registry = &mut state.registry;
    let meta_of = |claim: &Name| view.claims.get(claim).map(|claim| &claim.meta);
    match decision {
        Decision::Registered { claim, .. } => {
            meta_of(claim).inspect(|meta| registry.count(NODES_CREATED, &[pool(meta), zone(meta)]));
        }
        Decision::GaveUp { claim, .. } => {
            if let Some(claim) = view.claims.get(claim) {
                let (meta, mode) = (&claim.meta, termination_mode(claim.drain_limit()));
                registry.count(CLAIMS_DISRUPTED, &[("reason", "launch_failed"), pool(meta), capacity_type(meta), mode]);
            }
        }
        Decision::ClaimWithdrawn { claim, .. } => _ = state.replacements.remove(claim),
        Decision::OfferingsOut(offerings) => {
            for offering in offerings {
                let zone_id = view.catalog.zones.get(&offering.zone).map_or("", |id| id);
                let place = [("zone", &*offering.zone), ("zone_id", zone_id)];
                let why = [("capacity_type", offering.capacity_type.as_str()), ("reason", "insufficient_capacity")];
                registry.count(LAUNCH_FAILURES, &[place, why].concat());
            }
        }
        Decision::NodeKept { node, wanted, cause, .. } => {
            if *wanted == DisruptionReason::Unhealthy {
                state.blocked_repairs.note(node, *cause, view);
            }
            registry.count(KEPT, &[("reason", wanted.as_str()), ("cause", &format!("{cause:?}").to_lowercase())]);
        }
        Decision::NodeSpared(_) | Decision::NodeRolledBack { .. } => registry.count(SPARED, &[]),
        Decision::CommandStarted(command) => {
            registry.count(DECISIONS, &labels_of(command));
            count_terminate_first(registry, command, view);
            let claims = command.provision.claims.iter();
            state.replacements.extend(claims.map(|new| (new.claim.meta.name.clone(), command.reason)));
        }
        Decision::CommandEnded(command) => ended(registry, &mut state.added_cost, command, view),
        _ => {}
    }
}

fn labels_of(command: &Command) -> [(&'static str, &'static str); 3] {
    let kind = match command.reason {
        DisruptionReason::Empty => "empty",
        DisruptionReason::Underutilized if command.nodes.len() > 1 => "multi",
        DisruptionReason::Underutilized => "single",
        _ => "",
    };
    let decision = if command.terminates_first() { "terminate-first" } else { command.decision() };
    [("decision", decision), ("reason", command.reason.as_str()), ("consolidation_type", kind)]
}

fn ended(registry: &mut MetricRegistry, added_cost: &mut Money, command: &Command, view: &ClusterView) {
    let reason = ("reason", command.reason.as_str());
    registry.count(COMMANDS, &[reason, ("outcome", command.outcome.as_str())]);
    if command.outcome == CommandOutcome::RolledBack {
        registry.count(COMMAND_FAILURES, &labels_of(command));
    }
    if command.outcome != CommandOutcome::Succeeded || command.reason == DisruptionReason::Deleted {
        return;
    }
    // A node that was forced out meanwhile is counted under what forced it.
    let is_forced_out = |claim| view.claims.get(claim).is_some_and(|it| it.meta.annotation(keys::REMOVAL).is_some());
    let own: Vec<_> = command.nodes.iter().filter(|node| command.is_forced() || !is_forced_out(&node.claim)).collect();
    own.iter().for_each(|node| count_disrupted(registry, command, node, view));
    if command.reason.is_consolidation() {
        let before: Money = own.iter().map(|node| node.saved_cost()).sum();
        let after: Money = command.provision.claims.iter().map(|new| new.added_cost()).sum();
        let saved = (before - after).max(Money(0));
        let owed = if command.reason == DisruptionReason::Underutilized { saved.min(*added_cost) } else { Money(0) };
        let added = if command.is_first_step() { (after - before).max(Money(0)) } else { Money(0) };
        *added_cost = *added_cost + added - owed;
        registry.add(SAVINGS, &[reason], (saved - owed).dollars());
    }
}

pub fn step(registry: &mut MetricRegistry, author: Author, record: &Record, waited: Duration, took: Duration) {
    let (controller, took) = (("controller", author.name()), took.as_secs_f64());
    let queue = [("name", author.name()), controller];
    registry.count(RECONCILES, &[controller, ("result", "success")]);
    registry.observe(RECONCILE_TIME, &[controller], took);
    registry.count(WORK_ADDS, &queue);
    registry.observe(WORK_WAIT, &queue, waited.as_secs_f64());
    registry.observe(WORK_TIME, &queue, took);
    match (&record.message, author) {
        (_, Author::Planner) => registry.observe(SCHEDULING, &[PROVISIONER], took),
        (Message::SearchRequested(request), Author::Search) => {
            registry.observe(SCHEDULING, &[("controller", "disruption")], took);
            let (reason, kind) = match request.goal {
                SearchGoal::Save => (DisruptionReason::Underutilized, "multi"),
                SearchGoal::Replace => (DisruptionReason::Drifted, ""),
                SearchGoal::Shrink => (DisruptionReason::OverMax, ""),
            };
            registry.observe(EVALUATION, &[("reason", reason.as_str()), ("consolidation_type", kind)], took);
        }
        _ => {}
    }
}

pub fn cloud_call(
    registry: &mut MetricRegistry,
    provider: &str,
    effect: &CloudEffect,
    outcome: &Outcome,
    took: Duration,
) {
    let (controller, method) = match effect {
        CloudEffect::Launch(_) => ("nodeclaim.lifecycle", "Create"),
        CloudEffect::Terminate { .. } => ("node.termination", "Delete"),
        _ => ("nodeclaim.garbagecollection", "List"),
    };
    let labels = [("controller", controller), ("method", method), ("provider", provider)];
    registry.observe(CLOUD_DURATION, &labels, took.as_secs_f64());
    let error = match outcome {
        Outcome::NoCapacity { .. } => "InsufficientCapacityError",
        Outcome::Failed(_) | Outcome::Refused(_) => "unknown",
        _ => return,
    };
    registry.count(CLOUD_ERRORS, &[&labels[..], &[("error", error)]].concat());
    if let CloudEffect::Terminate { provider_id } = effect {
        registry.count(TERMINATION_FAILURES, &[("zone", provider_id.rsplit('/').nth(1).unwrap_or_default())]);
    }
}
