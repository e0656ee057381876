//! Picks the nodes that go with no search: empty ones within budgets, and the surplus of a pool.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{ClusterView, Duration, Host, KeepCause, Name, Timestamp, keys};

use super::allowance::Allowances;
use super::obstacle::{Block, Examiner, doubt};
use super::over_limit::OverLimit;
use super::surplus::surplus;
use super::{Disruptor, Key, Validation};
use crate::machine::Step;
use crate::machine::patches::describe;
use crate::message::{Command, CommandOutcome, Decision, DisruptedNode, Reason};

const SEARCH_LAG: Duration = Duration::seconds(3);

/// Schedules and windows change on the minute.
pub(super) fn next_minute(now: Timestamp) -> Timestamp {
    now + Duration(60_000 - now.0.rem_euclid(60_000))
}

impl Disruptor {
    /// A selection visits every host, so a burst of changes shares one.
    pub(super) fn select_soon(&mut self, step: &Step) {
        let has_static_pool = step.view.pools.values().any(|pool| pool.replicas.is_some());
        let has_maximum = step.view.policies.values().any(|policy| policy.max_replicas.is_some());
        let has_limit = step.view.pools.values().any(|pool| step.view.is_limited(pool));
        if has_static_pool || has_maximum || has_limit || self.held_back {
            self.desk.visit_at(Key::Select, step.now + Duration(250));
        }
    }

    pub(super) fn select(&mut self, step: &mut Step) {
        if self.proposing > 0 {
            return;
        }
        self.find_pools_over_max(step);
        self.find_claims_over_limit(step);
        let is_sure = doubt(step.view, self.journal_failed).is_none() && !step.view.settings.dry_run;
        let surplus = if is_sure { surplus(step.view, step.now) } else { Vec::new() };
        if surplus.is_empty() {
            self.select_empty(step);
        } else {
            let command = Command::new(self.seed.uuid(), Reason::OverMax, CommandOutcome::InProgress, surplus);
            self.propose(command, step);
        }
        if self.proposing == 0 && self.searches.in_flight.is_none() {
            self.dismiss_bystanders(step);
        }
    }

    /// Whether the host is one of those that its pool may lose to get back within its maximum or its limits.
    pub(super) fn is_excess(&self, host: &Host) -> bool {
        host.pool().is_some_and(|pool| self.over_max.contains(pool)) || self.over_limit.contains(host.id.name())
    }

    fn find_claims_over_limit(&mut self, step: &Step) {
        let found = OverLimit::find(step.view, step.now);
        if found.waits {
            self.desk.visit_at(Key::Select, next_minute(step.now));
        }
        let excess: BTreeSet<_> = found.excess.into_iter().cloned().collect();
        excess.symmetric_difference(&self.over_limit).for_each(|claim| self.desk.visit(Key::Claim(claim.clone())));
        self.over_limit = excess;
    }

    fn find_pools_over_max(&mut self, step: &Step) {
        let view = step.view;
        let mut over = BTreeSet::new();
        if view.policies.values().any(|policy| policy.max_replicas.is_some()) {
            let allowances = Allowances::new(view, step.now);
            over.extend(
                view.pools.values().filter(|it| allowances.over_maximum(it) > 0).map(|it| it.meta.name.clone()),
            );
        }
        let changed: BTreeSet<&Name> = over.symmetric_difference(&self.over_max).collect();
        if !changed.is_empty() {
            let members = view.hosts.values().filter(|host| host.pool().is_some_and(|pool| changed.contains(pool)));
            members.for_each(|host| self.desk.visit(Key::Claim(host.id.name().clone())));
        }
        self.over_max = over;
    }

    fn select_empty(&mut self, step: &mut Step) {
        let (view, now) = (step.view, step.now);
        let mut examiner = Examiner::new(view, now);
        let passed = self.candidates.iter().filter(|(_, it)| it.consolidatable && it.passed(now).is_some());
        let hosts = passed.filter_map(|(claim, _)| view.host_of_claim(claim));
        let ripe: Vec<_> =
            hosts.filter(|it| !it.is_leaving() && examiner.obstacle(it, Reason::Empty).is_none()).collect();
        self.held_back = false;
        if ripe.is_empty() {
            return;
        }

        let mut allowances = Allowances::new(view, now);
        let mut nodes = Vec::new();
        for host in in_order_of_removal(view, ripe) {
            let pool = host.pool().and_then(|pool| view.pools.get(pool));
            let above_floor = pool.map_or(Ok(()), |pool| allowances.above_floor(pool, 1));
            match above_floor.and_then(|()| self.take(host, Reason::Empty, &mut allowances, step)) {
                Ok(node) if view.settings.dry_run => self.rehearse([&node.claim].into_iter(), Reason::Empty, &[], step),
                Ok(node) => nodes.push(node),
                Err(block) => {
                    self.held_back = true;
                    let goes_by_time = pool.is_some_and(|pool| {
                        allowances.has_recent_failure(pool) || pool.budgets.iter().any(|it| it.schedule.is_some())
                    });
                    if goes_by_time || matches!(block.cause, KeepCause::Window | KeepCause::Rate) {
                        self.desk.visit_at(Key::Select, next_minute(now));
                    }
                    self.keep(host, Reason::Empty, &block, step);
                }
            }
        }
        if !nodes.is_empty() {
            let command = Command::new(self.seed.uuid(), Reason::Empty, CommandOutcome::InProgress, nodes);
            self.propose(command, step);
        }
    }

    /// Takes a node that has passed its validation from its pool's allowance, and notes the evidence.
    pub(super) fn take(
        &self,
        host: &Host,
        reason: Reason,
        allowances: &mut Allowances,
        step: &Step,
    ) -> Result<DisruptedNode, Block> {
        let (view, now) = (step.view, step.now);
        doubt(view, self.journal_failed).map_or(Ok(()), Err)?;
        let candidate = self.passed(host.id.name(), now).zip(host.pool().and_then(|pool| view.pools.get(pool)));
        let (validation, pool) = candidate.ok_or_else(|| Block::new(KeepCause::Unsure, "it has not been validated"))?;
        self.history.rate_left(view, pool, reason, allowances.taken(pool), now)?;
        let budget = Some(allowances.take(pool, reason)?);
        Ok(DisruptedNode { validated_since: Some(validation.opened), budget, ..describe(view, host) })
    }

    /// Hands a command to the writer, with the nodes that were spared while its own were validated.
    pub(super) fn propose(&mut self, mut command: Command, step: &mut Step) {
        let own: Vec<_> = command.nodes.iter().filter_map(|node| self.passed(&node.claim, step.now)).collect();
        let beside = self.bystanders.iter().filter(|it| own.iter().any(|own| own.overlaps(it.validation)));
        let others = beside.filter(|it| command.nodes.iter().all(|node| node.name != it.spared.name));
        command.spared = others.map(|bystander| bystander.spared.clone()).collect();
        self.proposing += 1;
        step.decide(Decision::CommandStarted(Arc::new(command)));
    }

    /// A spared node that no command can mention any more gets a decision of its own, so the audit still shows it.
    fn dismiss_bystanders(&mut self, step: &mut Step) {
        if self.bystanders.is_empty() {
            return;
        }
        // A node that needs a search goes a moment after it has passed.
        let ends = |it: &Validation| it.closes + if it.reason == Reason::Empty { Duration::ZERO } else { SEARCH_LAG };
        let validations = self.candidates.values().filter_map(|candidate| candidate.validation);
        let running: Vec<Validation> = validations.filter(|validation| step.now < ends(validation)).collect();
        let dismissed = self.bystanders.extract_if(.., |it| !running.iter().any(|other| other.overlaps(it.validation)));
        let mut unreported = BTreeMap::<_, Vec<_>>::new();
        for bystander in dismissed.filter(|bystander| !bystander.reported) {
            unreported.entry(bystander.validation.reason).or_default().push(bystander.spared);
        }
        for (reason, spared) in unreported {
            let command = Command::new(self.seed.uuid(), reason, CommandOutcome::Abandoned, Vec::new());
            step.decide(Decision::CommandEnded(Arc::new(Command { spared, ..command })));
        }
        if let Some(last) = running.iter().map(ends).max().filter(|_| !self.bystanders.is_empty()) {
            self.desk.visit_at(Key::Select, last);
        }
    }
}

/// Those that are NotReady first, then the dearest. Where a pool has a minimum, its fullest zone comes before price,
/// so what stays is spread.
fn in_order_of_removal<'a>(view: &'a ClusterView, ripe: Vec<&'a Arc<Host>>) -> Vec<&'a Arc<Host>> {
    let place = |host: &'a Host| (host.pool(), host.labels().get(keys::ZONE));
    let mut in_zone = BTreeMap::<_, u32>::new();
    for host in view.hosts.values().filter(|host| !host.is_leaving()) {
        *in_zone.entry(place(host)).or_default() += 1;
    }
    let mut nodes: Vec<_> = ripe.into_iter().map(|host| (host, describe(view, host))).collect();
    nodes.sort_by_key(|(_, node)| Reverse(node.price));
    // A node's rank is how many its zone still has when its turn comes.
    let mut ranked: Vec<_> = (nodes.into_iter())
        .map(|(host, node)| {
            let has_floor = view.pools.get(&node.pool).is_some_and(|pool| view.node_bounds(pool).0 > 0);
            let left = in_zone.entry(place(host)).or_default();
            *left = left.saturating_sub(1);
            let is_down = host.node.as_ref().is_some_and(|node| !node.ready);
            ((is_down, if has_floor { *left } else { 0 }, node.price), host)
        })
        .collect();
    ranked.sort_by_key(|(rank, _)| Reverse(*rank));
    ranked.into_iter().map(|(_, host)| host).collect()
}
