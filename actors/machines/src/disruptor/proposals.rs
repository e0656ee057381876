//! Proposes commands to the writer: for surplus nodes, for empty nodes, and for the moves that a search found.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::{Duration, SearchResult};
use tenon_records::reasons::KeepReason;
use tenon_records::{Command, CommandOutcome, Decision, DisruptionReason};

use super::Disruptor;
use super::candidates::Candidates;
use super::commands::Commands;
use super::keep_rules::untrusted_state;
use super::key::Key;
use super::moves::{command_for_move, pick_nodes_of_move};
use super::picker::NodePicker;
use super::surplus::surplus_nodes;
use crate::keep::Keep;
use crate::node_claims::set_prices;
use crate::step::Step;

/// A selection looks at every host, so a burst of changes shares one.
const SELECT_DELAY: Duration = Duration(250);

/// Hands a command to the writer, with the nodes that were spared while its own were validated.
fn propose(mut command: Command, candidates: &Candidates, commands: &mut Commands, step: &mut Step) {
    command.spared = candidates.spared_alongside(&command, step.now);
    set_prices(step.view, &mut command.nodes);
    commands.note_proposal();
    step.decide(Decision::CommandStarted(Arc::new(command)));
}

impl Disruptor {
    /// Queues a selection, if a change to a host can alter its result.
    pub(super) fn select_soon(&mut self, step: &Step) {
        let has_static_pool = step.view.pools.values().any(|pool| pool.replicas.is_some());
        let has_maximum = step.view.policies.values().any(|policy| policy.max_replicas.is_some());
        let has_limit = step.view.pools.values().any(|pool| step.view.is_limited(pool));
        if has_static_pool || has_maximum || has_limit || self.emptiness.has_blocked_node() {
            self.queue.add_at(Key::Select, step.now + SELECT_DELAY);
        }
    }

    /// Proposes a command for the nodes that need no search: surplus ones, or else empty ones.
    pub(super) fn select(&mut self, step: &mut Step) {
        if self.commands.has_proposals() {
            return;
        }
        let (view, now) = (step.view, step.now);
        self.excess.update(&mut self.queue, step);
        let may_act = untrusted_state(view, self.journal_failed).is_none() && !view.settings.dry_run;
        let surplus = if may_act { surplus_nodes(view, now) } else { Vec::new() };
        let (reason, nodes) = if surplus.is_empty() {
            let picker = || NodePicker::new(view, now, &self.candidates, &self.history, self.journal_failed);
            (
                DisruptionReason::Empty,
                self.emptiness.pick(&self.candidates, picker, &mut self.kept, &mut self.queue, step),
            )
        } else {
            (DisruptionReason::OverMax, surplus)
        };
        if !nodes.is_empty() {
            let command = Command::new(self.seed.uuid(), reason, CommandOutcome::InProgress, nodes);
            propose(command, &self.candidates, &mut self.commands, step);
        } else if !self.searches.is_running() {
            self.candidates.report_spared(&mut self.seed, &mut self.queue, step);
        }
    }

    /// The nodes of a new consolidation are validated first. Any other move becomes a command now.
    pub(super) fn on_search_result(&mut self, result: &SearchResult, step: &mut Step) {
        let Self { queue, searches, kept, .. } = self;
        let Some(search) = searches.take_running() else { return };
        queue.add(Key::Search);
        queue.add(Key::Select);
        // A command that is still with the writer has not been counted against its rate yet.
        if search.is_outdated || self.commands.has_proposals() {
            return searches.note_change(queue, step);
        }
        let (view, reason) = (step.view, search.reason);
        if search.replanned.is_empty() {
            let found_moves = !result.moves.is_empty() && !view.settings.dry_run;
            searches.schedule_next(reason, result.cursor.clone(), found_moves, step);
        }
        for node in &result.kept {
            if let Some(host) = view.host_of_claim(&node.claim).filter(|host| !host.is_leaving()) {
                let blocker = Box::new(node.reason.clone());
                kept.report(host, reason, &Keep::new(node.cause, KeepReason::NoMove { blocker }), queue, step);
            }
        }
        let mut picker = NodePicker::new(view, step.now, &self.candidates, &self.history, self.journal_failed);
        let mut new_names = BTreeSet::new();
        let mut moved = BTreeSet::new();
        for found in result.moves.iter().filter(|found| !found.claims.is_empty()) {
            let claims = || found.claims.iter().chain(&found.later);
            moved.extend(&found.claims);
            if view.settings.dry_run {
                let types: Vec<_> = found.nodes.iter().map(|node| node.offering.instance_type.clone()).collect();
                kept.report_dry_run(claims(), reason, types, queue, step);
            } else if reason == DisruptionReason::Underutilized
                && !claims().all(|claim| search.replanned.contains(claim))
            {
                moved.extend(&found.later);
                claims().for_each(|claim| queue.add(Key::Claim(claim.clone())));
                searches.group(claims().cloned().collect());
            } else if let Some(nodes) = pick_nodes_of_move(found, reason, &self.excess, &mut picker, kept, queue, step)
                && let Some(command) = command_for_move(found, reason, nodes, &mut self.seed, &mut new_names, step)
            {
                self.stepwise.start(found, &command, step.now);
                propose(command, &self.candidates, &mut self.commands, step);
            } else {
                searches.drop_move(found.claims.iter(), reason, queue, step);
            }
        }
        for claim in search.replanned.iter().filter(|claim| !moved.contains(claim)) {
            searches.drop_from_group(claim, queue);
        }
    }
}
