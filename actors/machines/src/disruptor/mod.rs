//! The disruptor: removes or replaces nodes that are unhealthy, empty, underutilized, drifted, expiring or over a maximum.
//!
//! A node that is disrupted voluntarily passes through these steps:
//!
//! 1. [`keep_rules`] say whether anything protects it. **A new reason to keep a node belongs there.** [`kept`] reports
//!    the reason to users.
//! 2. [`candidates`] validates it: no pod may come to it for the validation period.
//! 3. [`proposals`] puts it in a command. Unless it is empty, a [`search`] first finds a place for its pods.
//! 4. The writer checks the command against the latest view, in [`arbitration`].
//! 5. [`commands`] taints it, waits for its replacements, checks it once more, and deletes its NodeClaim.
//!
//! The terminator then drains it. Apart from all that, [`fill_last`] and [`steering`] let nodes empty with no eviction.
//! This file routes records to the work queue.

pub(crate) mod arbitration;
mod candidates;
mod commands;
mod emptiness;
mod excess;
mod expiry;
mod fill_last;
mod history;
mod keep_rules;
mod kept;
mod key;
mod load;
mod moves;
mod node_claims;
mod over_limit;
mod picker;
mod proposals;
mod search;
mod search_scope;
mod searches;
mod spared;
mod status;
mod steering;
mod stepwise;
mod surplus;
mod validation;

use serde::{Deserialize, Serialize};
use tenon_model::{ClusterView, HostId, ObjectChange, ObjectKind, ObjectName};
use tenon_records::{ActorId, ClusterEffect, Decision, DisruptionReason, Effect, Fact, Message, Outcome};

use crate::actor::Actor;
use crate::changes::{changed_host, changes_spec};
use crate::seed::Seed;
use crate::step::Step;
use candidates::Candidates;
use commands::{Commands, queue_replacement_taints};
use emptiness::Emptiness;
use excess::ExcessNodes;
use fill_last::FillLastTaints;
use history::DisruptionHistory;
use keep_rules::untrusted_state;
pub use keep_rules::{BudgetUsage, budget_usage};
use kept::KeptNodes;
use key::{Key, Queue};
use searches::{Searches, search_soon};
use steering::ScaleInSteering;
use stepwise::StepwiseMerges;

#[derive(Clone, Serialize, Deserialize)]
pub struct Disruptor {
    queue: Queue,
    seed: Seed,
    candidates: Candidates,
    kept: KeptNodes,
    emptiness: Emptiness,
    excess: ExcessNodes,
    searches: Searches,
    commands: Commands,
    history: DisruptionHistory,
    journal_failed: bool,
    #[serde(default)]
    steering: ScaleInSteering,
    #[serde(default)]
    fill_last: FillLastTaints,
    #[serde(default)]
    stepwise: StepwiseMerges,
}

impl Disruptor {
    pub(crate) fn new(seed: Seed) -> Self {
        Self {
            queue: Queue::new(ActorId::Disruptor),
            seed,
            candidates: Candidates::default(),
            kept: KeptNodes::default(),
            emptiness: Emptiness::default(),
            excess: ExcessNodes::default(),
            searches: Searches::default(),
            commands: Commands::default(),
            history: DisruptionHistory::default(),
            journal_failed: false,
            steering: ScaleInSteering::default(),
            fill_last: FillLastTaints::default(),
            stepwise: StepwiseMerges::default(),
        }
    }

    /// The reasons that were last journaled for keeping each node. They are not journaled again until they change.
    pub fn standing_reasons(&self) -> impl Iterator<Item = Decision> {
        self.kept.decisions()
    }

    fn queue_everything(&mut self, step: &Step) {
        for claim in step.view.claims.keys() {
            self.queue.add(Key::Claim(claim.clone()));
            self.queue.add(Key::FillLast(claim.clone()));
        }
        self.commands.queue_all(&mut self.queue);
        self.queue.add(Key::Select);
        if let Some(time) = step.view.commitments.next_change() {
            self.queue.add_at(Key::Commitments, time);
        }
        self.steering.note_change(&mut self.queue, step);
        self.fill_last.note_change(&mut self.queue, step);
        self.searches.note_new_terms(&mut self.queue, step);
    }

    fn queue_host(&mut self, id: &HostId) {
        if let HostId::Claim(claim) = id {
            self.queue.add(Key::Claim(claim.clone()));
        }
    }

    /// Queues the host that a pod was nominated to before this record.
    fn queue_nominated_host(&mut self, pod: &ObjectName, step: &Step) {
        if let Some(nomination) = step.before.nominations.get(pod) {
            self.queue_host(&nomination.host);
        }
    }

    fn on_decision(&mut self, decision: &Decision, step: &mut Step) {
        let before = step.before;
        match decision {
            Decision::Churned { claim, churn } => self.on_churn(claim, churn, step),
            Decision::Released { pods } => {
                pods.iter().for_each(|pod| self.queue_nominated_host(pod, step));
                self.searches.note_change(&mut self.queue, step);
            }
            Decision::Reseated(nominations) => {
                nominations.iter().for_each(|(pod, _)| self.queue_nominated_host(pod, step));
                self.commands.queue_all(&mut self.queue);
            }
            Decision::Provisioned(provision) => {
                before.buffer_hosts.iter().chain(&provision.buffer_hosts).for_each(|id| self.queue_host(id));
            }
            Decision::OfferingsBack(_) | Decision::OftenInterrupted(_) => {
                self.searches.note_change(&mut self.queue, step)
            }
            Decision::ClaimWithdrawn { claim, .. } => {
                self.commands.queue_waiting_for_host(&HostId::Claim(claim.clone()), &mut self.queue);
            }
            Decision::CommandStarted(command) => self.on_command_started(command, step),
            Decision::CommandEnded(command) => queue_replacement_taints(command, &mut self.queue),
            Decision::NodeConfirmed { claim, .. } => self.commands.on_confirmed(claim, &mut self.queue),
            Decision::NodeRolledBack { claim, .. } => {
                let pods = before.host_of_claim(claim).into_iter().flat_map(|host| host.bound.pods.keys());
                pods.for_each(|pod| self.queue_nominated_host(pod, step));
                self.queue.add(Key::Claim(claim.clone()));
                self.queue.add(Key::Select);
                self.searches.note_change(&mut self.queue, step);
            }
            _ => {}
        }
    }

    fn on_pod_change(&mut self, name: &ObjectName, step: &Step) {
        self.steering.on_pod_change(name, &mut self.queue, step);
        // The watcher reports what pods do on their nodes. A pod that binds elsewhere frees a node without churn.
        let (before, view) = (step.before, step.view);
        self.queue_nominated_host(name, step);
        if let Some(host) = before.pods.get(name).and_then(|pod| before.host_of_node(pod.nominated_node.as_ref()?)) {
            self.queue_host(&host.id);
        }
        if before.stand_ins.len() > view.stand_ins.len() {
            let replaced = before.stand_ins.keys().filter(|pod| !view.stand_ins.contains_key(*pod));
            replaced.for_each(|pod| self.queue_nominated_host(pod, step));
        }
        let search_inputs = |view: &ClusterView| {
            let pod = view.pods.get(name)?;
            let cost = pod.annotated_eviction_cost(&view.settings.gates);
            Some((pod.node.clone()?, pod.is_active(), pod.shape.clone(), pod.do_not_disrupt, cost))
        };
        // A pod that waits for a limit may call for a merge, and one that no longer waits may allow a saving.
        let has_limits = || view.pools.values().any(|pool| view.is_limited(pool));
        let demand_changed = before.provisionable.contains(name) != view.provisionable.contains(name);
        if search_inputs(before) != search_inputs(view) || (demand_changed && has_limits()) {
            self.fill_last.on_pod_change(name, &mut self.queue, step);
            self.searches.note_change(&mut self.queue, step);
        }
    }

    fn on_host_change(&mut self, id: &HostId, step: &Step) {
        self.queue_host(id);
        if let HostId::Claim(claim) = id {
            self.queue.add(Key::FillLast(claim.clone()));
        }
        self.commands.queue_waiting_for_host(id, &mut self.queue);
        self.steering.note_change(&mut self.queue, step);
        self.fill_last.note_change(&mut self.queue, step);
        self.select_soon(step);
        let search_inputs = |view: &ClusterView| {
            let host = view.hosts.get(id)?;
            Some((host.node.clone(), host.is_initialized(), host.is_deleting(), host.is_terminating()))
        };
        if search_inputs(step.before) != search_inputs(step.view) {
            self.searches.note_change(&mut self.queue, step);
        }
    }
}

impl Actor for Disruptor {
    type Key = Key;

    fn queue(&mut self) -> &mut Queue {
        &mut self.queue
    }

    fn start(&mut self, step: &mut Step) {
        self.candidates.start(step);
        self.steering.start(step);
        self.history.load_from_pools(step.view, step.now);
        self.queue_everything(step);
    }

    fn reconcile(&mut self, key: Key, step: &mut Step) {
        match key {
            Key::Status(claim) | Key::Untaint(claim) => self.queue.add(Key::Claim(claim)),
            Key::Claim(claim) => self.reconcile_claim(&claim, step),
            Key::Command(id) => {
                if let Some(rollback) = self.commands.reconcile_command(&id, &mut self.history, &mut self.queue, step) {
                    self.plan_again(rollback, step);
                }
            }
            Key::Search => self.start_next_search(step),
            Key::Commitments => {
                self.searches.mark_outdated();
                self.queue_everything(step);
            }
            Key::Select => self.select(step),
            Key::Steering if untrusted_state(step.view, self.journal_failed).is_none() => {
                self.steering.run_pass(&mut self.queue, step);
            }
            Key::FillOrder if untrusted_state(step.view, self.journal_failed).is_none() => {
                self.fill_last.run_pass(&mut self.queue, step);
            }
            Key::FillLast(claim) if !self.journal_failed => {
                self.fill_last.reconcile(&claim, &self.commands, &mut self.queue, step);
            }
            Key::Steering | Key::DeletionCost(_) | Key::FillOrder | Key::FillLast(_) => {}
        }
    }

    fn on_change(&mut self, change: &ObjectChange, step: &mut Step) {
        match change.key() {
            (ObjectKind::Pod, name) => self.on_pod_change(&name, step),
            (ObjectKind::Node | ObjectKind::NodeClaim, _) => {
                if let Some(id) = changed_host(change, step) {
                    self.on_host_change(&id, step);
                }
            }
            (ObjectKind::PodDisruptionBudget, _) => {
                self.commands.queue_waiting_for_pdbs(&mut self.queue);
                search_soon(&mut self.queue, step);
            }
            _ if changes_spec(change, step) => {
                self.searches.mark_outdated();
                self.history.reset_backoffs();
                self.queue_everything(step);
            }
            _ => {}
        }
    }

    fn on_message(&mut self, message: &Message, step: &mut Step) {
        match message {
            Message::Decision(decision) => self.on_decision(decision, step),
            Message::Searched(result) => self.on_search_result(result, step),
            Message::Rejected { decision: Decision::CommandStarted(command), .. } => {
                self.commands.note_proposal_answered();
                let claims = command.nodes.iter().map(|node| &node.claim);
                self.searches.drop_move(claims, command.reason, &mut self.queue, step);
                // Surplus nodes have no validation to repeat, so the same ones would be proposed again at once.
                if command.reason == DisruptionReason::OverMax {
                    self.select_soon(step);
                } else {
                    self.queue.add(Key::Select);
                }
            }
            Message::Rejected { decision: Decision::NodeConfirmed { claim, .. }, conflict } => {
                let end = self.commands.on_confirmation_rejected(claim, conflict, &mut self.queue, step);
                self.end_removal(claim, end, step);
            }
            Message::JournalFailed | Message::EpochOpened { .. } => {
                self.journal_failed = *message == Message::JournalFailed;
                self.queue_everything(step);
            }
            Message::Fact(Fact::CatalogChanged(_))
                if step.before.catalog.shifted_zones().ne(step.view.catalog.shifted_zones()) =>
            {
                self.queue_everything(step);
            }
            Message::Fact(Fact::CatalogChanged(change)) if !change.prices.is_empty() || !change.types.is_empty() => {
                self.searches.note_new_terms(&mut self.queue, step);
            }
            Message::Fact(Fact::Stale(_) | Fact::Fresh(_)) => self.queue_everything(step),
            _ => {}
        }
    }

    fn on_outcome(&mut self, key: &Key, effect: &Effect, outcome: &Outcome, step: &mut Step) {
        if let Effect::Cluster(ClusterEffect::SetDeletionCost { pod, .. }) = effect {
            self.steering.on_outcome(pod, outcome, &mut self.queue, step);
        } else if let (Key::Claim(claim), Effect::Cluster(effect)) = (key, effect) {
            let end = self.commands.on_outcome(claim, effect, outcome, &mut self.queue, step);
            self.end_removal(claim, end, step);
        }
    }
}
