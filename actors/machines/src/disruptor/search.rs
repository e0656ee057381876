//! Chooses the next search and its candidates.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::keys::condition;
use tenon_model::{Host, KeepCause, Name, SearchGoal, SearchRequest, Timestamp};
use tenon_records::DisruptionReason;
use tenon_records::reasons::KeepReason;

use super::Disruptor;
use super::keep_rules::next_minute;
use super::key::Key;
use super::search_scope::{SearchScope, may_terminate_first};
use super::searches::search_soon;
use crate::keep::Keep;
use crate::pods::{is_empty, pods_to_move};
use crate::repair::overdue_condition;
use crate::step::Step;

impl Disruptor {
    /// Starts the most urgent search that has candidates. Each function that it calls returns whether it started one.
    pub(super) fn start_next_search(&mut self, step: &mut Step) {
        if self.searches.is_running() {
            return;
        }
        if self.commands.has_proposals() || self.searches.is_paused(step.now) {
            return search_soon(&mut self.queue, step);
        }
        self.stepwise.update(step.view, &mut self.queue, step.now);
        let mut required = [
            DisruptionReason::Unhealthy,
            DisruptionReason::OverMax,
            DisruptionReason::Expired,
            DisruptionReason::Drifted,
        ]
        .into_iter();
        let _ = required.any(|reason| self.search_for_replacements(reason, step))
            || self.replan_validated_moves(step)
            || self.search_for_savings(step);
    }

    fn scope<'a>(&mut self, reason: DisruptionReason, step: &Step<'a>) -> SearchScope<'a> {
        SearchScope::new(reason, &self.commands, &self.history, self.journal_failed, &mut self.queue, step)
    }

    /// Finds places for the pods of validated nodes that must go, whatever that costs.
    fn search_for_replacements(&mut self, reason: DisruptionReason, step: &mut Step) -> bool {
        let view = step.view;
        let validated = self.candidates.validated(step.now).filter_map(|claim| view.host_of_claim(claim));
        let mut hosts: Vec<&Host> = validated.map(|host| &**host).collect();
        hosts.retain(|host| reason != DisruptionReason::OverMax || self.excess.contains(host));
        hosts.retain(|host| reason != DisruptionReason::Unhealthy || overdue_condition(host, step.now).is_some());
        if hosts.is_empty() {
            return false;
        }
        let mut scope = self.scope(reason, step);
        hosts.retain(|host| {
            !host.is_leaving() && scope.admit(host, &self.candidates, &mut self.kept, &mut self.queue, step)
        });
        self.search_among(in_order_of_replacement(hosts, reason), &scope, step)
    }

    /// Plans again the consolidations whose nodes have all passed validation or dropped out.
    fn replan_validated_moves(&mut self, step: &mut Step) -> bool {
        let (view, now) = (step.view, step.now);
        let has_passed = |claim: &Name| self.candidates.passed_validation(claim, now).is_some();
        let mut groups: Vec<_> =
            self.searches.groups().iter().filter(|it| it.iter().all(has_passed)).cloned().collect();
        if groups.is_empty() {
            return false;
        }
        let mut scope = self.scope(DisruptionReason::Underutilized, step);
        let pool_of = |claim: &Name| view.host_of_claim(claim)?.pool();
        groups.retain(|group| !group.iter().filter_map(pool_of).any(|pool| scope.awaits_replacement(pool)));
        for group in &mut groups {
            group.retain(|claim| {
                let stays = view.host_of_claim(claim).is_some_and(|host| {
                    host.is_leaving() || scope.admit(host, &self.candidates, &mut self.kept, &mut self.queue, step)
                });
                if !stays {
                    self.searches.drop_from_group(claim, &mut self.queue);
                }
                stays
            });
        }
        // A rollback has yet to reach the view, and queues another search when it does.
        let is_leaving = |claim: &Name| view.host_of_claim(claim).is_some_and(|host| host.is_leaving());
        groups.retain(|group| !group.is_empty() && !group.iter().any(is_leaving));
        if groups.is_empty() {
            return false;
        }
        let request = self.base_request(&scope, &groups.concat(), step);
        self.searches.start_replanning(SearchRequest { groups, ..request }, step);
        true
    }

    /// Looks for consolidations in the whole cluster.
    fn search_for_savings(&mut self, step: &mut Step) -> bool {
        let (view, reason) = (step.view, DisruptionReason::Underutilized);
        if self.searches.is_too_early(reason, &mut self.queue, step.now)
            || self.searches.is_little_changed(&mut self.queue, step)
        {
            return false;
        }
        let mut scope = self.scope(reason, step);
        // The moves that are being validated will need their share of the budgets.
        for pool in self.searches.groups().iter().flatten().filter_map(|claim| view.host_of_claim(claim)?.pool()) {
            scope.reserve(pool);
        }
        let mut hosts = Vec::new();
        for claimed in self.candidates.claimed_hosts(view).filter(|it| !it.host.is_leaving() && !is_empty(it.host)) {
            let host = claimed.host;
            if self.searches.is_grouped(host.id.name())
                || self.stepwise.holds_back(host, step.now)
                || !scope.admit(host, &self.candidates, &mut self.kept, &mut self.queue, step)
            {
                continue;
            }
            if claimed.is_consolidatable() {
                hosts.push(host);
            } else if let Some(pool) = host.pool().filter(|_| claimed.waits_for_consolidate_after(step)) {
                let keep = Keep::new(KeepCause::Setting, KeepReason::ConsolidateAfter { pool: pool.clone() });
                self.kept.report(host, reason, &keep, &mut self.queue, step);
            }
        }
        let started = self.search_among(hosts, &scope, step);
        if !started {
            self.searches.note_idle(reason, step);
        }
        started
    }

    fn search_among(&mut self, hosts: Vec<&Host>, scope: &SearchScope, step: &mut Step) -> bool {
        let (reason, now) = (scope.reason(), step.now);
        if scope.met_timed_reason() {
            self.queue.add_at(Key::Search, next_minute(now));
        }
        let hosts = hosts.into_iter().filter(|host| host.pool().is_some_and(|pool| scope.may_lose_node(pool)));
        let candidates: Vec<_> = hosts.map(|host| host.id.name().clone()).collect();
        if candidates.is_empty() || self.searches.is_too_early(reason, &mut self.queue, now) {
            return false;
        }
        let request = SearchRequest { candidates, ..self.base_request(scope, &[], step) };
        self.searches.start(reason, request, self.history.recent_moves_expire_at(now), &mut self.queue, step)
    }

    /// What every request has. The nodes of other moves than `replanned` are about to go, so they take no pods.
    fn base_request(&self, scope: &SearchScope, replanned: &[Name], step: &Step) -> SearchRequest {
        let goal = match scope.reason() {
            DisruptionReason::Underutilized => SearchGoal::Save,
            DisruptionReason::OverMax => SearchGoal::Shrink,
            _ => SearchGoal::Replace,
        };
        let allowances = scope.remaining_by_pool();
        let terminate_first = may_terminate_first(step.view, scope.reason());
        let mut request =
            SearchRequest { goal, now: step.now, allowances, terminate_first, ..SearchRequest::default() };
        if goal == SearchGoal::Save {
            let unsettled = self.candidates.claimed_hosts(step.view).filter(|it| it.waits_for_consolidate_after(step));
            let grouped = self.searches.groups().iter().flatten().filter(|claim| !replanned.contains(claim));
            let closed: BTreeSet<_> = unsettled.map(|it| it.host.id.name()).chain(grouped).cloned().collect();
            request.unsettled = closed.into_iter().collect();
            request.recent = self.history.recent_moves(step.now);
            request.in_steps = self.stepwise.pools_that_may_start(step.view, &self.history, step.now);
        }
        request
    }
}

/// By priority within each pool. Pools take turns, so that a bounded search reaches each of them.
fn in_order_of_replacement(mut hosts: Vec<&Host>, reason: DisruptionReason) -> Vec<&Host> {
    hosts.sort_by_cached_key(|host| priority(host, reason));
    let mut turns = BTreeMap::<_, u32>::new();
    let mut turn = |host: &Host| *turns.entry(host.pool().cloned()).and_modify(|turn| *turn += 1).or_default();
    let mut ranked: Vec<_> = hosts.into_iter().map(|host| (turn(host), host)).collect();
    ranked.sort_by_key(|(turn, _)| *turn);
    ranked.into_iter().map(|(_, host)| host).collect()
}

/// The lowest goes first. A rollout takes empty nodes, then those that have waited longest. A pool shrinks by its
/// emptiest nodes. The repair that is longest overdue comes first.
fn priority(host: &Host, reason: DisruptionReason) -> (usize, Timestamp) {
    if let Some(condition) = host.unhealthy_condition().filter(|_| reason == DisruptionReason::Unhealthy) {
        return (0, condition.tolerated_until());
    }
    let Some(claim) = &host.claim else { return Default::default() };
    let drifted = claim.status.conditions.get(condition::DRIFTED).filter(|_| reason == DisruptionReason::Drifted);
    let pods =
        if reason == DisruptionReason::OverMax { pods_to_move(host).count() } else { usize::from(!is_empty(host)) };
    (pods, drifted.map_or(claim.meta.created, |drifted| drifted.since))
}
