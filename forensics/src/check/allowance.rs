//! The rules on how many nodes a pool may lose, and when: budgets, windows, rates and the minimum.

use std::collections::{BTreeMap, VecDeque};

use tenon_actors::message::{Command, Reason};
use tenon_model::keys::condition;
use tenon_model::{Budget, BudgetReason, BudgetSize, Claim, Duration, Name, Pool, Timestamp};

use super::facts::Facts;
use super::{Findings, Rule, clock};

const HOUR: Duration = Duration::minutes(60);
/// After this long, a NotReady node no longer spends the budget for empty nodes.
const MAX_NOT_READY: Duration = Duration::minutes(10);

struct Taking {
    time: Timestamp,
    pool: Name,
    claim: Name,
    reason: Reason,
    confirmed: bool,
}

/// The nodes that commands took within the last hour, oldest first.
#[derive(Default)]
pub(super) struct Takings(VecDeque<Taking>);

impl Takings {
    pub fn refund(&mut self, claim: &Name) {
        self.0.retain(|taking| taking.claim != *claim);
    }

    /// A command ends with its epoch, and the nodes that it had not confirmed stay.
    pub fn abandon(&mut self) {
        self.0.retain(|taking| taking.confirmed);
    }
}

fn applies(reasons: &[BudgetReason], reason: Reason) -> bool {
    let is_it = |listed: &BudgetReason| match listed {
        BudgetReason::Empty => reason == Reason::Empty,
        BudgetReason::Underutilized => reason == Reason::Underutilized,
        BudgetReason::Drifted => reason == Reason::Drifted,
        BudgetReason::Expired => reason == Reason::Expired,
        BudgetReason::OverMax => reason == Reason::OverMax,
        BudgetReason::Unhealthy => reason == Reason::Unhealthy,
    };
    reasons.is_empty() || reasons.iter().any(is_it)
}

/// The command's nodes are already picked, and its replacements expected.
pub(super) fn of_start(facts: &Facts, takings: &mut Takings, command: &Command, now: Timestamp, found: &mut Findings) {
    while takings.0.pop_front_if(|taking| taking.time + HOUR <= now).is_some() {}
    let (reason, mut pools) = (command.reason, BTreeMap::new());
    for claim in command.nodes.iter().filter_map(|node| facts.claims.get(&node.claim)) {
        let Some(pool) = facts.pool_of(claim) else { continue };
        pools.insert(&pool.meta.name, pool);
        let (pool, claim) = (pool.meta.name.clone(), claim.meta.name.clone());
        takings.0.push_back(Taking { time: now, pool, claim, reason, confirmed: false });
    }
    for pool in pools.into_values() {
        let is_going = |claim: &Claim| facts.is_deleting(claim) || facts.picked.contains(&claim.meta.name);
        minimum(facts, pool, command, is_going, found);
        // Lowering a static pool's replicas is an order, as deleting a node is.
        let surplus = pool.replicas.is_some() && reason == Reason::OverMax;
        if !surplus {
            budgets(facts, pool, reason, now, found);
            windows(facts, pool, reason, now, found);
            rates(facts, takings, pool, reason, found);
        }
    }
}

/// The rules may have changed while the replacements booted.
pub(super) fn of_confirmation(
    facts: &Facts,
    takings: &mut Takings,
    command: &Command,
    claim: &Name,
    now: Timestamp,
    found: &mut Findings,
) {
    takings.0.iter_mut().filter(|taking| taking.claim == *claim).for_each(|taking| taking.confirmed = true);
    if let Some(pool) = facts.claims.get(claim).and_then(|claim| facts.pool_of(claim)) {
        let is_going = |claim: &Claim| facts.is_deleting(claim) || facts.confirmed.contains(&claim.meta.name);
        minimum(facts, pool, command, is_going, found);
        windows(facts, pool, command.reason, now, found);
    }
}

fn budgets(facts: &Facts, pool: &Pool, reason: Reason, now: Timestamp, found: &mut Findings) {
    let (mut nodes, mut unavailable) = (0_u64, 0_u64);
    for claim in facts.claims_of(pool) {
        let conditions = &claim.status.conditions;
        let runs = conditions.is_true(condition::INITIALIZED) && !conditions.is_true(condition::INSTANCE_TERMINATING);
        if let Some(node) = facts.node_of(claim).filter(|_| runs) {
            nodes += 1;
            let is_dead = node.ailment.as_ref().is_some_and(|ailment| ailment.since + MAX_NOT_READY <= now);
            let is_down = !(node.ready || (is_dead && reason == Reason::Empty));
            unavailable += u64::from(is_down || facts.is_deleting(claim) || facts.picked.contains(&claim.meta.name));
        }
    }
    let allowed = |budget: &Budget| match budget.schedule.as_ref().map_or(Some(true), |it| clock::is_in_force(it, now))
    {
        None => Some(0),
        Some(in_force) => (in_force && applies(&budget.reasons, reason)).then(|| match budget.size {
            BudgetSize::Nodes(count) => u64::from(count),
            BudgetSize::Percent(percent) => (nodes * u64::from(percent)).div_ceil(100),
        }),
    };
    for (index, budget) in pool.budgets.iter().enumerate() {
        if let Some(allowed) = allowed(budget).filter(|allowed| unavailable > *allowed) {
            let detail = format!(
                "budgets[{index}] of pool {} allows {allowed} of its {nodes} nodes, and {unavailable} are going or NotReady",
                pool.meta.name
            );
            found.push((Rule::Budget, detail));
        }
    }
}

fn windows(facts: &Facts, pool: &Pool, reason: Reason, now: Timestamp, found: &mut Findings) {
    for policy in facts.policies_over(pool) {
        let own: Vec<_> = policy.disruption.windows.iter().filter(|window| applies(&window.reasons, reason)).collect();
        if !own.is_empty() && !own.iter().any(|window| clock::is_open(window, now)) {
            let (policy, reason, pool) = (&policy.meta.name, reason.as_str(), &pool.meta.name);
            found.push((
                Rule::Window,
                format!("NodePolicy {policy} has no window open for {reason} nodes of pool {pool}"),
            ));
        }
    }
}

fn rates(facts: &Facts, takings: &Takings, pool: &Pool, reason: Reason, found: &mut Findings) {
    for policy in facts.policies_over(pool) {
        for rate in policy.disruption.rates.iter().filter(|rate| applies(&rate.reasons, reason)) {
            let own = takings.0.iter().filter(|it| it.pool == pool.meta.name && applies(&rate.reasons, it.reason));
            let (taken, most) = (own.count(), rate.nodes_per_hour);
            if taken > most as usize {
                let (policy, pool) = (&policy.meta.name, &pool.meta.name);
                let detail =
                    format!("NodePolicy {policy} allows {most} an hour, and pool {pool} lost {taken} within one");
                found.push((Rule::Rate, detail));
            }
        }
    }
}

fn minimum(facts: &Facts, pool: &Pool, command: &Command, is_going: impl Fn(&Claim) -> bool, found: &mut Findings) {
    let policies = || facts.policies_over(pool);
    let limit = pool.limits.get(Pool::NODES).map(|nodes| u64::try_from(*nodes).unwrap_or(0));
    let most = policies().filter_map(|policy| policy.max_replicas).map(u64::from).chain(limit).min();
    let least = pool.replicas.or(policies().filter_map(|policy| policy.min_replicas).max()).map_or(0, u64::from);
    let least = most.map_or(least, |most| least.min(most));
    let staying = facts.claims_of(pool).filter(|claim| !is_going(claim)).count() as u64;

    let is_own = |claim: &Claim| facts.pool_of(claim).is_some_and(|own| own.meta.name == pool.meta.name);
    let lost = command.nodes.iter().filter(|node| facts.claims.get(&node.claim).is_none_or(|it| is_own(it))).count();
    let gained = command.provision.claims.iter().filter(|new| is_own(&new.claim)).count();
    // Where a limit leaves no room for the replacement, a policy may ask for the old node to go first.
    let goes_first = matches!(command.reason, Reason::Drifted | Reason::Expired)
        && policies().any(|policy| policy.disruption.delete_first);
    if staying < least && lost > gained && !goes_first {
        let detail = format!("pool {} is left with {staying} of its minimum of {least} nodes", pool.meta.name);
        found.push((Rule::Minimum, detail));
    }
}
