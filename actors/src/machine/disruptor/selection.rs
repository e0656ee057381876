//! Picks the nodes for a command: validated ones within budgets, or the surplus of a static pool.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::{ClusterView, Duration, Host, Timestamp, keys};

use super::rules::{Allowances, obstacle};
use super::{Disruptor, Key, Window};
use crate::machine::Step;
use crate::machine::patches::{describe, managed_claim};
use crate::message::{Command, CommandOutcome, Decision, DisruptedNode, Reason, Spared};

impl Disruptor {
    /// A selection visits every host, so a burst of changes shares one.
    pub(super) fn select_soon(&mut self, step: &Step) {
        let has_static_pool = step.view.pools.values().any(|pool| pool.replicas.is_some());
        if has_static_pool || self.held_back {
            self.desk.visit_at(Key::Select, step.now + Duration(250));
        }
    }

    pub(super) fn select(&mut self, step: &mut Step) {
        if self.proposing {
            return;
        }
        let surplus = if self.journal_failed { Vec::new() } else { static_surplus(step.view, step.now) };
        if surplus.is_empty() || step.view.settings.dry_run {
            self.select_empty(step);
        } else {
            self.propose(Reason::OverMax, surplus, Vec::new(), step);
        }
        if !self.proposing {
            self.dismiss_bystanders(step);
        }
    }

    fn select_empty(&mut self, step: &mut Step) {
        let (view, now) = (step.view, step.now);
        let validated = self.candidates.iter().filter_map(|(claim, candidate)| {
            let window = candidate.validation.filter(|window| window.closes <= now)?;
            Some((view.host_of_claim(claim)?, window))
        });
        let (ripe, overtaken): (Vec<_>, Vec<_>) = validated.partition(|(host, _)| obstacle(view, host, now).is_none());
        overtaken.iter().for_each(|(host, _)| self.desk.visit(Key::Claim(host.id.name().clone())));
        self.held_back = false;
        if ripe.is_empty() {
            return;
        }

        let mut allowances = Allowances::new(view, now);
        let (mut nodes, mut windows) = (Vec::new(), Vec::new());
        for (host, node, window) in in_order_of_removal(view, ripe) {
            let verdict = match self.journal_failed {
                true => Err("the journal cannot be written".to_owned()),
                false => allowances.take(&node.pool, Reason::Empty),
            };
            match verdict {
                Ok(()) if view.settings.dry_run => self.keep(host, "it is empty, but this is a dry run", step),
                Ok(()) => {
                    nodes.push(node);
                    windows.push(window);
                }
                Err(reason) => {
                    self.held_back = true;
                    self.keep(host, &reason, step);
                }
            }
        }
        let scheduled = view.pools.values().flat_map(|pool| &pool.budgets).any(|budget| budget.schedule.is_some());
        if self.held_back && scheduled {
            self.desk.visit_at(Key::Select, now + Duration(60_000 - now.0.rem_euclid(60_000)));
        }
        if !nodes.is_empty() {
            let beside = self.bystanders.iter().filter(|it| windows.iter().any(|window| window.overlaps(it.window)));
            let others = beside.filter(|it| nodes.iter().all(|node| node.name != it.spared.name));
            let spared = others.map(|bystander| bystander.spared.clone()).collect();
            self.propose(Reason::Empty, nodes, spared, step);
        }
    }

    fn propose(&mut self, reason: Reason, nodes: Vec<DisruptedNode>, spared: Vec<Spared>, step: &mut Step) {
        self.proposing = true;
        let command = Command { spared, ..Command::new(self.seed.uuid(), reason, CommandOutcome::InProgress, nodes) };
        step.decide(Decision::CommandStarted(Arc::new(command)));
    }

    /// A spared node that no command can mention any more gets a decision of its own, so the audit still shows it.
    fn dismiss_bystanders(&mut self, step: &mut Step) {
        if self.bystanders.is_empty() {
            return;
        }
        let windows = self.candidates.values().filter_map(|candidate| candidate.validation);
        let running: Vec<Window> = windows.filter(|window| step.now < window.closes).collect();
        let dismissed = self.bystanders.extract_if(.., |it| !running.iter().any(|window| window.overlaps(it.window)));
        let spared: Vec<_> = dismissed.filter(|it| !it.reported).map(|it| it.spared).collect();
        if !spared.is_empty() {
            let (id, outcome) = (self.seed.uuid(), CommandOutcome::Abandoned);
            let command = Command { spared, ..Command::new(id, Reason::Empty, outcome, Vec::new()) };
            step.decide(Decision::CommandEnded(Arc::new(command)));
        }
        if let Some(last) = running.iter().map(|window| window.closes).max().filter(|_| !self.bystanders.is_empty()) {
            self.desk.visit_at(Key::Select, last);
        }
    }
}

/// The dearest first. Where a pool has a minimum, its fullest zone comes before that, so what stays is spread.
fn in_order_of_removal<'a>(
    view: &'a ClusterView,
    ripe: Vec<(&'a Arc<Host>, Window)>,
) -> Vec<(&'a Arc<Host>, DisruptedNode, Window)> {
    let place = |host: &'a Host| (host.pool(), host.labels().get(keys::ZONE));
    let mut in_zone = BTreeMap::<_, u32>::new();
    for host in view.hosts.values().filter(|host| !host.is_leaving()) {
        *in_zone.entry(place(host)).or_default() += 1;
    }
    let mut nodes: Vec<_> = ripe.into_iter().map(|(host, window)| (host, describe(view, host), window)).collect();
    nodes.sort_by_key(|(_, node, _)| Reverse(node.price));
    // A node's rank is how many its zone still has when its turn comes.
    let mut ranked: Vec<_> = (nodes.into_iter())
        .map(|(host, node, window)| {
            let has_floor = view.pools.get(&node.pool).is_some_and(|pool| view.node_bounds(pool).0 > 0);
            let left = in_zone.entry(place(host)).or_default();
            *left = left.saturating_sub(1);
            ((if has_floor { *left } else { 0 }, node.price), (host, node, window))
        })
        .collect();
    ranked.sort_by_key(|(rank, _)| Reverse(*rank));
    ranked.into_iter().map(|(_, node)| node).collect()
}

/// The nodes by which static pools exceed their replicas, starting with those that cost least to lose.
fn static_surplus(view: &ClusterView, now: Timestamp) -> Vec<DisruptedNode> {
    let mut surplus = Vec::new();
    for pool in view.pools.values().filter(|pool| view.pool_fault(pool).is_none()) {
        let Some(replicas) = pool.replicas else { continue };
        let members = view.hosts.values().filter(|host| host.pool() == Some(&pool.meta.name) && !host.is_leaving());
        let mut members: Vec<_> = members.collect();
        let excess = members.len().saturating_sub(replicas as usize);
        members.retain(|host| excess > 0 && managed_claim(host).is_some());
        members.sort_by_cached_key(|host| {
            let protected = host.node.as_ref().is_some_and(|node| node.refuses_disruption())
                || host.bound.pods.values().any(|pod| pod.refuses_disruption(now));
            (protected, host.is_initialized(), describe(view, host).pods)
        });
        surplus.extend(members.into_iter().take(excess).map(|host| describe(view, host)));
    }
    surplus
}
