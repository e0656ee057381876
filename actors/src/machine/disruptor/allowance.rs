//! How many nodes a pool can lose now, by its budgets, its windows and its minimum.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use tenon_model::{BudgetReason, ClusterView, Duration, KeepCause, Name, Pool, Timestamp};

use super::obstacle::Block;
use super::over_limit::OverLimit;
use crate::message::{BudgetUse, Reason};

/// A node that has been NotReady this long is not about to come back, and no longer keeps empty nodes from going.
const MAX_NOT_READY: Duration = Duration::minutes(10);

pub(super) fn budget_reason(reason: Reason) -> BudgetReason {
    match reason {
        Reason::Empty => BudgetReason::Empty,
        Reason::Underutilized => BudgetReason::Underutilized,
        Reason::Expired => BudgetReason::Expired,
        Reason::OverMax => BudgetReason::OverMax,
        // The last three are never voluntary, so no budget is asked about them.
        Reason::Drifted | Reason::Interrupted | Reason::Unhealthy | Reason::Deleted => BudgetReason::Drifted,
    }
}

#[derive(Clone, Copy, Default)]
struct Tally {
    /// Neither being deleted nor picked by a command. Launching ones count.
    staying: u32,
    /// Those of `staying` that are decided and may yet fail to be created, so no minimum can rest on them.
    unborn: u32,
    /// Initialized, with an instance that is not terminating.
    running: u32,
    /// Those of `running` that are NotReady or leaving.
    unavailable: u32,
    /// Those of `unavailable` that are not leaving.
    not_ready: u32,
    /// Those of `not_ready` that have long been so.
    dead: u32,
    /// Those of `running` that are leaving.
    leaving: u32,
    /// Not initialized yet, or with an instance that is terminating.
    changing: u32,
    /// Since the view.
    taken: u32,
}

pub(super) struct Allowances<'a> {
    view: &'a ClusterView,
    now: Timestamp,
    pools: BTreeMap<&'a Name, Tally>,
    over_limit: OnceCell<OverLimit<'a>>,
}

impl<'a> Allowances<'a> {
    pub fn new(view: &'a ClusterView, now: Timestamp) -> Self {
        let mut pools = BTreeMap::<_, Tally>::new();
        for host in view.hosts.values() {
            let Some(pool) = host.pool() else { continue };
            let tally = pools.entry(pool).or_default();
            tally.staying += u32::from(!host.is_leaving());
            tally.unborn += u32::from(
                !host.is_initialized() && !host.is_leaving() && host.claim.as_ref().is_some_and(|it| !it.exists()),
            );
            if host.is_initialized() && !host.is_terminating() {
                tally.running += 1;
                tally.leaving += u32::from(host.is_leaving());
                let is_down = host.is_out_of_service() && host.node.as_ref().is_some_and(|node| !node.ready);
                tally.unavailable += u32::from(host.is_leaving() || is_down);
                if let Some(node) = host.node.as_ref().filter(|_| is_down && !host.is_leaving()) {
                    tally.not_ready += 1;
                    tally.dead += u32::from(node.ailment.as_ref().is_some_and(|it| it.since + MAX_NOT_READY <= now));
                }
            } else {
                tally.changing += 1;
            }
        }
        Self { view, now, pools, over_limit: OnceCell::new() }
    }

    fn tally(&self, pool: &Pool) -> Tally {
        self.pools.get(&pool.meta.name).copied().unwrap_or_default()
    }

    pub fn staying(&self, pool: &Pool) -> u32 {
        self.tally(pool).staying
    }

    /// The nodes that spend the budget for this reason.
    pub fn unavailable(&self, pool: &Pool, reason: Reason) -> u32 {
        let Tally { unavailable, dead, .. } = self.tally(pool);
        if reason == Reason::Empty { unavailable - dead } else { unavailable }
    }

    /// Whether a NotReady node will stop spending the budget for empty nodes, if it stays so.
    pub fn has_recent_failure(&self, pool: &Pool) -> bool {
        self.tally(pool).not_ready > self.tally(pool).dead
    }

    pub fn over_limit(&self) -> &OverLimit<'a> {
        self.over_limit.get_or_init(|| OverLimit::find(self.view, self.now))
    }

    pub fn taken(&self, pool: &Pool) -> u32 {
        self.tally(pool).taken
    }

    pub fn has_nodes_leaving(&self, pool: &Pool) -> bool {
        self.tally(pool).leaving > 0
    }

    /// By how many nodes the pool is over the maximum of its policies.
    pub fn over_maximum(&self, pool: &Pool) -> u32 {
        let most = self.view.max_replicas(pool);
        self.staying(pool).saturating_sub(most.unwrap_or(u32::MAX))
    }

    /// How many nodes the pool must lose now, for its maximum or for a limit that a move has left it over.
    pub fn excess(&self, pool: &Pool) -> u32 {
        let over_limit = self.over_limit().pools.contains(&pool.meta.name) && self.above_floor(pool, 1).is_ok();
        self.over_maximum(pool).max(over_limit.into())
    }

    /// A pool's budgets cannot name expiry, so those for drift pace the replacements ahead of a forceful one.
    pub fn pool_reason(&self, pool: &Pool, reason: Reason) -> BudgetReason {
        let is_early = reason == Reason::Expired && !self.view.opts_in(pool, |rules| rules.voluntary_expiry);
        if is_early { BudgetReason::Drifted } else { budget_reason(reason) }
    }

    /// The most nodes that may be going at once, or why none may.
    pub fn opening(&self, pool: &Pool, reason: Reason) -> Result<u32, Block> {
        let own = self.opening_for(pool, reason)?;
        // The rest of a merge is still a consolidation.
        let is_merging = reason == Reason::OverMax
            && self.over_maximum(pool) == 0
            && self.over_limit().merging.contains(&pool.meta.name);
        Ok(if is_merging { own.min(self.opening_for(pool, Reason::Underutilized)?) } else { own })
    }

    fn opening_for(&self, pool: &Pool, reason: Reason) -> Result<u32, Block> {
        let name = &pool.meta.name;
        if let Some(policy) = self.view.closed_by(pool, budget_reason(reason), self.now) {
            return Err(Block::new(KeepCause::Window, format!("no window of NodePolicy {policy} is open")));
        }
        match pool.tightest_budget(self.pool_reason(pool, reason), self.tally(pool).running, self.now) {
            None => Ok(u32::MAX),
            Some((index, 0)) => Err(Block::new(
                KeepCause::Budget,
                format!("the disruption budgets of pool {name} allow no nodes now (budgets[{index}])"),
            )),
            Some((_, nodes)) => Ok(nodes),
        }
    }

    /// How many more nodes may go, or why none may.
    pub fn left(&self, pool: &Pool, reason: Reason) -> Result<u32, Block> {
        let allowed = self.opening(pool, reason)?;
        Some(allowed.saturating_sub(self.unavailable(pool, reason))).filter(|left| *left > 0).ok_or_else(|| {
            let name = &pool.meta.name;
            let reason = format!(
                "the disruption budgets of pool {name} allow {allowed} at once, and that many are leaving or NotReady"
            );
            Block::new(KeepCause::Budget, reason)
        })
    }

    /// Whether a node may go before its replacement. The budget is spent on it until its successor is up.
    pub fn allows_a_gap(&self, pool: &Pool, reason: Reason) -> Result<(), Block> {
        if self.left(pool, reason)? > self.tally(pool).changing {
            return Ok(());
        }
        let reason =
            format!("the disruption budgets of pool {} are spent until more successors are up", pool.meta.name);
        Err(Block::new(KeepCause::Budget, reason))
    }

    /// A static pool at its limit launches a successor only once the old node has gone. No replacement may take its place.
    pub fn is_whole(&self, pool: &Pool) -> Result<(), Block> {
        let Tally { running, changing, .. } = self.tally(pool);
        if pool.replicas.is_none() || pool.limits.is_empty() || running + changing >= self.view.node_bounds(pool).0 {
            return Ok(());
        }
        Err(Block::new(KeepCause::Budget, format!("pool {} is short of its replicas", pool.meta.name)))
    }

    /// Takes one node from a pool's budget. The minimum is for [`Self::above_floor`].
    pub fn take(&mut self, pool: &Pool, reason: Reason) -> Result<BudgetUse, Block> {
        self.left(pool, reason)?;
        let allowed = Some(self.opening(pool, reason)?).filter(|allowed| *allowed < u32::MAX);
        if let Some(tally) = self.pools.get_mut(&pool.meta.name) {
            tally.staying = tally.staying.saturating_sub(1);
            tally.unavailable += 1;
            tally.taken += 1;
        }
        Ok(BudgetUse { nodes: self.tally(pool).running, allowed, used: self.unavailable(pool, reason) })
    }

    /// Whether the pool can do with this many nodes fewer.
    pub fn above_floor(&self, pool: &Pool, fewer: u32) -> Result<(), Block> {
        let floor = self.view.node_bounds(pool).0;
        if self.staying(pool).saturating_sub(self.tally(pool).unborn) < floor.saturating_add(fewer) {
            return Err(Block::new(
                KeepCause::Minimum,
                format!("pool {} is at its minimum of {floor}", pool.meta.name),
            ));
        }
        Ok(())
    }
}
