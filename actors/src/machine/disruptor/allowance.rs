//! How many nodes a pool can lose now, by its budgets, its windows and its minimum.

use std::collections::BTreeMap;

use tenon_model::{BudgetReason, ClusterView, KeepCause, Name, Pool, Timestamp};

use super::obstacle::Block;
use crate::message::{BudgetUse, Reason};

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
            } else {
                tally.changing += 1;
            }
        }
        Self { view, now, pools }
    }

    fn tally(&self, pool: &Pool) -> Tally {
        self.pools.get(&pool.meta.name).copied().unwrap_or_default()
    }

    pub fn staying(&self, pool: &Pool) -> u32 {
        self.tally(pool).staying
    }

    pub fn unavailable(&self, pool: &Pool) -> u32 {
        self.tally(pool).unavailable
    }

    pub fn taken(&self, pool: &Pool) -> u32 {
        self.tally(pool).taken
    }

    pub fn has_nodes_leaving(&self, pool: &Pool) -> bool {
        self.tally(pool).leaving > 0
    }

    /// By how many nodes the pool is over the maximum of its policies.
    pub fn excess(&self, pool: &Pool) -> u32 {
        let most = self.view.max_replicas(pool);
        self.staying(pool).saturating_sub(most.unwrap_or(u32::MAX))
    }

    /// The most nodes that may be going at once, or why none may.
    pub fn opening(&self, pool: &Pool, reason: Reason) -> Result<u32, Block> {
        let (name, reason) = (&pool.meta.name, budget_reason(reason));
        if let Some(policy) = self.view.closed_by(pool, reason, self.now) {
            return Err(Block::new(KeepCause::Window, format!("no window of NodePolicy {policy} is open")));
        }
        match pool.tightest_budget(reason, self.tally(pool).running, self.now) {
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
        Some(allowed.saturating_sub(self.tally(pool).unavailable)).filter(|left| *left > 0).ok_or_else(|| {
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

    /// Takes one node from a pool's budget. The minimum is for [`Self::above_floor`].
    pub fn take(&mut self, pool: &Pool, reason: Reason) -> Result<BudgetUse, Block> {
        self.left(pool, reason)?;
        let allowed = Some(self.opening(pool, reason)?).filter(|allowed| *allowed < u32::MAX);
        if let Some(tally) = self.pools.get_mut(&pool.meta.name) {
            tally.staying = tally.staying.saturating_sub(1);
            tally.unavailable += 1;
            tally.taken += 1;
        }
        let tally = self.tally(pool);
        Ok(BudgetUse { nodes: tally.running, allowed, used: tally.unavailable })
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
