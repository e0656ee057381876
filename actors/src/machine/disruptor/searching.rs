//! Decides when to search, and among which nodes. One search runs at a time, on a worker of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tenon_model::keys::condition;
use tenon_model::{ClusterView, Duration, Goal, Host, KeepCause, Name, SearchRequest, Timestamp};

use super::obstacle::{Block, is_empty, movers};
use super::survey::Survey;
use super::validation::quiet_from;
use super::{Candidate, Disruptor, Key};
use crate::machine::Step;
use crate::message::{Message, Reason};

/// A burst of changes shares one look at the nodes.
const GATHER: Duration = Duration::seconds(1);
/// After a round, however much changes. A large cluster rests for longer.
const SHORTEST_REST: Duration = Duration::seconds(10);
const REST_PER_NODE: Duration = Duration(50);
/// For each node, after a look at all of them that led to no search.
const LOOK_REST: Duration = Duration(2);
/// For a write to come back through the watch.
pub(super) const WRITE_LAG: Duration = Duration::seconds(2);
/// Prices change without any event.
const LONGEST_REST: Duration = Duration::minutes(30);

/// The searches for one reason.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Rounds {
    /// The cluster is as it was when the last round began.
    unchanged: bool,
    /// The candidates and allowances of that round.
    asked: (Vec<Name>, Vec<(Name, u32)>),
    /// Where the round under way goes on.
    cursor: Option<Name>,
    not_before: Timestamp,
    not_after: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct InFlight {
    pub reason: Reason,
    /// The validated nodes that it plans afresh. Empty while it explores.
    pub regrouping: Vec<Name>,
    /// A pool, class, policy or overlay has changed since.
    pub outdated: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Searches {
    pub in_flight: Option<InFlight>,
    /// The nodes of each move that would save money, while they are validated.
    groups: Vec<Vec<Name>>,
    rounds: BTreeMap<Reason, Rounds>,
    paused_until: Timestamp,
}

impl Searches {
    pub fn outdate(&mut self) {
        self.in_flight.iter_mut().for_each(|search| search.outdated = true);
    }

    /// A node that was rolled back can take pods again once its taint is gone.
    pub fn pause(&mut self, now: Timestamp) {
        self.paused_until = now + WRITE_LAG;
    }

    pub fn is_grouped(&self, claim: &Name) -> bool {
        self.groups.iter().any(|group| group.contains(claim))
    }

    pub fn group(&mut self, claims: Vec<Name>) {
        claims.iter().for_each(|claim| self.leave_group(claim));
        self.groups.push(claims);
    }

    pub fn leave_group(&mut self, claim: &Name) {
        self.groups.iter_mut().for_each(|group| group.retain(|member| member != claim));
        self.groups.retain(|group| !group.is_empty());
    }

    /// Books the next search after one that explored.
    pub fn end(&mut self, reason: Reason, cursor: Option<Name>, fruitful: bool, step: &Step) {
        let rounds = self.rounds.entry(reason).or_default();
        let rest = SHORTEST_REST.max(per_node(REST_PER_NODE, step));
        // What a round of consolidation found must be validated before the next can build on it.
        let goes_on = cursor.is_some() || (fruitful && reason != Reason::Underutilized);
        rounds.not_before = step.now + if goes_on { GATHER } else { rest };
        rounds.not_after = step.now + LONGEST_REST;
        rounds.cursor = cursor;
    }
}

fn per_node(each: Duration, step: &Step) -> Duration {
    Duration(each.0.saturating_mul(i64::try_from(step.view.hosts.len()).unwrap_or(i64::MAX)))
}

fn is_unsettled(host: &Host, candidate: Option<&Candidate>, step: &Step) -> bool {
    quiet_from(step.view, host, candidate).is_some_and(|from| step.now < from)
}

impl Disruptor {
    /// Something has happened that may make another move possible.
    pub(super) fn note_change(&mut self, step: &Step) {
        self.searches.rounds.values_mut().for_each(|rounds| rounds.unchanged = false);
        self.search_soon(step);
    }

    pub(super) fn search_soon(&mut self, step: &Step) {
        self.desk.visit_at(Key::Search, step.now + GATHER);
    }

    pub(super) fn search(&mut self, step: &mut Step) {
        if self.searches.in_flight.is_some() {
            return;
        }
        if self.proposing > 0 || step.now < self.searches.paused_until {
            return self.search_soon(step);
        }
        let _ = [Reason::OverMax, Reason::Expired, Reason::Drifted].into_iter().any(|reason| self.roll(reason, step))
            || self.regroup(step)
            || self.explore(step);
    }

    /// Searches for the replacements of validated nodes that must go. Returns whether it did.
    fn roll(&mut self, reason: Reason, step: &mut Step) -> bool {
        let view = step.view;
        let passed = self.candidates.iter().filter(|(_, it)| it.passed(step.now).is_some());
        let mut hosts: Vec<&Host> = passed.filter_map(|(claim, _)| view.host_of_claim(claim)).map(|it| &**it).collect();
        hosts.retain(|host| reason != Reason::OverMax || self.is_excess(host));
        if hosts.is_empty() {
            return false;
        }
        let mut survey = self.survey(reason, step);
        hosts.retain(|host| !host.is_leaving() && self.admits(host, &mut survey, step));
        hosts.sort_by_cached_key(|host| urgency(host, reason));
        // Pools take turns, so that a bounded search reaches each of them.
        let mut turns = BTreeMap::<_, u32>::new();
        let mut turn = |host: &Host| *turns.entry(host.pool().cloned()).and_modify(|turn| *turn += 1).or_default();
        let mut ranked: Vec<_> = hosts.into_iter().map(|host| (turn(host), host)).collect();
        ranked.sort_by_key(|(turn, _)| *turn);
        self.ask(ranked.into_iter().map(|(_, host)| host).collect(), &survey, step)
    }

    /// Plans afresh the moves whose nodes have all passed or dropped out. Returns whether it did.
    fn regroup(&mut self, step: &mut Step) -> bool {
        let (view, now) = (step.view, step.now);
        let is_ripe = |group: &&Vec<Name>| group.iter().all(|claim| self.passed(claim, now).is_some());
        let groups: Vec<_> = self.searches.groups.iter().filter(is_ripe).cloned().collect();
        if groups.is_empty() {
            return false;
        }
        let mut survey = self.survey(Reason::Underutilized, step);
        let waits =
            |claim| view.host_of_claim(claim).and_then(|it| it.pool()).is_some_and(|it| survey.waiting.contains(it));
        let mut groups: Vec<_> = groups.iter().filter(|group| !group.iter().any(waits)).cloned().collect();
        for group in &mut groups {
            let refused = group.extract_if(.., |claim| {
                !view.host_of_claim(claim).is_some_and(|host| host.is_leaving() || self.admits(host, &mut survey, step))
            });
            for claim in refused.collect::<Vec<_>>() {
                self.searches.leave_group(&claim);
                self.desk.visit(Key::Claim(claim));
            }
        }
        // A rollback has yet to reach the view, and prompts another look when it does.
        let is_leaving = |claim: &Name| view.host_of_claim(claim).is_some_and(|host| host.is_leaving());
        groups.retain(|group| !group.is_empty() && !group.iter().any(is_leaving));
        if groups.is_empty() {
            return false;
        }
        let regrouping = groups.concat();
        let request = SearchRequest { groups, ..self.request(&survey, &regrouping, step) };
        self.searches.in_flight = Some(InFlight { reason: survey.reason, regrouping, outdated: false });
        step.out.push(Message::SearchRequested(Arc::new(request)));
        true
    }

    /// Searches the whole cluster for savings. Returns whether it did.
    fn explore(&mut self, step: &mut Step) -> bool {
        if self.is_resting(Reason::Underutilized, step) {
            return false;
        }
        let view = step.view;
        let mut survey = self.survey(Reason::Underutilized, step);
        // The moves that are being validated will need their share of the budgets.
        for pool in self.searches.groups.iter().flatten().filter_map(|claim| view.host_of_claim(claim)?.pool()) {
            if let Some(Ok(left)) = survey.left.get_mut(pool) {
                *left = left.saturating_sub(1);
            }
        }
        let mut candidates = Vec::new();
        let occupied = self.claimed_hosts(view).filter(|(host, _)| !host.is_leaving() && !is_empty(host));
        let occupied: Vec<_> = occupied.map(|(host, it)| (host, it.is_some_and(|it| it.consolidatable))).collect();
        for (host, consolidatable) in occupied {
            let claim = host.id.name();
            if self.searches.is_grouped(claim) || !self.admits(host, &mut survey, step) {
                continue;
            }
            if consolidatable {
                candidates.push(host);
            } else if let Some(pool) = host.pool().filter(|_| is_unsettled(host, self.candidates.get(claim), step)) {
                let reason = format!("a pod came or went within the consolidateAfter of pool {pool}");
                self.keep(host, survey.reason, &Block::new(KeepCause::Setting, reason), step);
            }
        }
        let asked = self.ask(candidates, &survey, step);
        if !asked {
            self.searches.rounds.entry(survey.reason).or_default().not_before = step.now + per_node(LOOK_REST, step);
        }
        asked
    }

    /// The hosts that have a claim, each with what is known of it. Both are sorted by name, which saves the lookups.
    fn claimed_hosts<'a>(&self, view: &'a ClusterView) -> impl Iterator<Item = (&'a Host, Option<&Candidate>)> {
        let mut candidates = self.candidates.iter().peekable();
        view.hosts.values().filter(|host| host.claim.is_some()).map(move |host| {
            while candidates.next_if(|(claim, _)| *claim < host.id.name()).is_some() {}
            (&**host, candidates.next_if(|(claim, _)| *claim == host.id.name()).map(|(_, candidate)| candidate))
        })
    }

    fn is_resting(&mut self, reason: Reason, step: &Step) -> bool {
        let not_before = self.searches.rounds.entry(reason).or_default().not_before;
        if step.now < not_before {
            self.desk.visit_at(Key::Search, not_before);
        }
        step.now < not_before
    }

    /// Starts a search, unless it would only repeat the last one.
    fn ask(&mut self, hosts: Vec<&Host>, survey: &Survey, step: &mut Step) -> bool {
        let (reason, now) = (survey.reason, step.now);
        if survey.waits_for_time {
            self.desk.visit_at(Key::Search, super::selection::next_minute(now));
        }
        let may_lose = |pool| !survey.waiting.contains(pool) && matches!(survey.left.get(pool), Some(Ok(1..)));
        let candidates = hosts.into_iter().filter(|host| host.pool().is_some_and(may_lose));
        let candidates: Vec<_> = candidates.map(|host| host.id.name().clone()).collect();
        if candidates.is_empty() || self.is_resting(reason, step) {
            return false;
        }
        let request = SearchRequest { candidates, ..self.request(survey, &[], step) };
        let rounds = self.searches.rounds.entry(reason).or_default();
        if rounds.cursor.is_none() {
            let asked = (request.candidates.clone(), request.allowances.clone());
            rounds.not_after = rounds.not_after.min(self.history.forgets_moves_at(now).unwrap_or(rounds.not_after));
            if rounds.unchanged && rounds.asked == asked && now < rounds.not_after {
                self.desk.visit_at(Key::Search, rounds.not_after);
                return false;
            }
            (rounds.unchanged, rounds.asked) = (true, asked);
        }
        let cursor = rounds.cursor.clone();
        self.searches.in_flight = Some(InFlight { reason, regrouping: Vec::new(), outdated: false });
        step.out.push(Message::SearchRequested(Arc::new(SearchRequest { cursor, ..request })));
        true
    }

    /// What every request has. The nodes of other moves than `regrouping` are about to go, so they take no pods.
    fn request(&self, survey: &Survey, regrouping: &[Name], step: &Step) -> SearchRequest {
        let goal = match survey.reason {
            Reason::Underutilized => Goal::Save,
            Reason::OverMax => Goal::Shrink,
            _ => Goal::Replace,
        };
        let allowances = survey.left.iter().filter_map(|(pool, left)| Some(((*pool).clone(), *left.as_ref().ok()?)));
        let mut request = SearchRequest { goal, now: step.now, allowances: allowances.collect(), ..Default::default() };
        if goal == Goal::Save {
            let unsettled = self.claimed_hosts(step.view).filter(|(host, it)| is_unsettled(host, *it, step));
            let grouped = self.searches.groups.iter().flatten().filter(|claim| !regrouping.contains(claim));
            let closed: BTreeSet<_> = unsettled.map(|(host, _)| host.id.name()).chain(grouped).cloned().collect();
            request.unsettled = closed.into_iter().collect();
            request.recent = self.history.recent_moves(step.now);
        }
        request
    }
}

/// A rollout takes empty nodes first, then those that have waited longest. A pool shrinks by its emptiest nodes.
fn urgency(host: &Host, reason: Reason) -> (usize, Timestamp) {
    let Some(claim) = &host.claim else { return Default::default() };
    let drifted = claim.status.conditions.get(condition::DRIFTED).filter(|_| reason == Reason::Drifted);
    let pods = if reason == Reason::OverMax { movers(host).count() } else { usize::from(!is_empty(host)) };
    (pods, drifted.map_or(claim.meta.created, |drifted| drifted.since))
}
