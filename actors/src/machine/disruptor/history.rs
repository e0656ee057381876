//! What the disruptor remembers of recent commands: for rate budgets, against churn, and to back off.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tenon_model::{ClusterView, Duration, KeepCause, Name, ObjectName, Pool, RateBudget, Timestamp, keys};

use super::allowance::budget_reason;
use super::obstacle::Block;
use crate::machine::desk::doubled;
use crate::message::{DisruptedNode, Reason};

const HOUR: Duration = Duration::minutes(60);
/// How long a move counts against moving its workloads again.
const MOVES_REMEMBERED: Duration = Duration::minutes(30);
const FIRST_BACKOFF: Duration = Duration::minutes(1);
const LONGEST_BACKOFF: Duration = Duration::minutes(16);

#[derive(Clone, Serialize, Deserialize)]
struct Loss {
    /// Empty for one of an earlier epoch.
    claim: Name,
    time: Timestamp,
    /// `None` when it could not be read. Then it counts for every rate.
    reason: Option<Reason>,
}

impl Loss {
    fn counts_for(&self, rate: &RateBudget, now: Timestamp) -> bool {
        now < self.time + HOUR && self.reason.is_none_or(|reason| budget_reason(reason).is_among(&rate.reasons))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct History {
    /// By pool: the nodes that commands have taken or are taking.
    losses: BTreeMap<Name, Vec<Loss>>,
    /// When, of which workload, and how many pods.
    moves: Vec<(Timestamp, ObjectName, u32)>,
    /// By pool: its replacements' failures in a row, and when to try again.
    failures: BTreeMap<Name, (u32, Timestamp)>,
}

fn rates<'a>(view: &'a ClusterView, pool: &'a Pool) -> impl Iterator<Item = (&'a Name, &'a RateBudget)> {
    view.policies_of(pool).flat_map(|policy| policy.disruption.rates.iter().map(|rate| (&policy.meta.name, rate)))
}

impl History {
    /// Reads what earlier leaders took from the pools' annotations.
    pub fn recall(&mut self, view: &ClusterView, now: Timestamp) {
        for pool in view.pools.values() {
            let entries = pool.meta.annotation(keys::RECENT_DISRUPTIONS).unwrap_or_default().split_whitespace();
            let losses = entries.map(|entry| {
                let (time, reason) = entry.split_once('=').unwrap_or_default();
                let reason = Reason::ALL.into_iter().find(|known| known.as_str() == reason);
                Loss { claim: Name::default(), time: time.parse().map_or(now, |time| now.min(time)), reason }
            });
            self.losses.insert(pool.meta.name.clone(), losses.collect());
        }
    }

    /// Counts a node against its pool's rates from now, in place of any earlier time.
    pub fn charge(&mut self, pool: &Name, claim: &Name, reason: Reason, now: Timestamp) {
        self.refund(pool, claim);
        // Of every pool, since one that was deleted is never charged again.
        self.losses.retain(|_, losses| {
            losses.retain(|loss| now < loss.time + HOUR);
            !losses.is_empty()
        });
        self.losses.entry(pool.clone()).or_default().push(Loss {
            claim: claim.clone(),
            time: now,
            reason: Some(reason),
        });
    }

    pub fn refund(&mut self, pool: &Name, claim: &Name) {
        self.losses.entry(pool.clone()).or_default().retain(|loss| loss.claim != *claim);
    }

    fn losses_of(&self, pool: &Pool) -> impl Iterator<Item = &Loss> {
        self.losses.get(&pool.meta.name).into_iter().flatten()
    }

    /// The value of the pool's annotation, if a rate of it covers this reason.
    pub fn ledger(&self, view: &ClusterView, pool: &Pool, reason: Reason, now: Timestamp) -> Option<Name> {
        rates(view, pool).find(|(_, rate)| budget_reason(reason).is_among(&rate.reasons))?;
        let counted = self.losses_of(pool).filter(|loss| rates(view, pool).any(|(_, it)| loss.counts_for(it, now)));
        let entries = counted.map(|loss| format!("{}={}", loss.time, loss.reason.map_or("", Reason::as_str)));
        Some(entries.collect::<Vec<_>>().join(" ").into())
    }

    /// How many more nodes the pool's rates allow, beside `taken` that are not charged yet, or why none.
    pub fn rate_left(
        &self,
        view: &ClusterView,
        pool: &Pool,
        reason: Reason,
        taken: u32,
        now: Timestamp,
    ) -> Result<u32, Block> {
        let mut covering = rates(view, pool).filter(|(_, rate)| budget_reason(reason).is_among(&rate.reasons));
        covering.try_fold(u32::MAX, |least, (policy, rate)| {
            let spent = self.losses_of(pool).filter(|loss| loss.counts_for(rate, now)).count();
            match rate.nodes_per_hour.saturating_sub(u32::try_from(spent).unwrap_or(u32::MAX)).saturating_sub(taken) {
                0 => Err(Block::new(
                    KeepCause::Rate,
                    format!("the rate budget of NodePolicy {policy}, {} an hour, is spent", rate.nodes_per_hour),
                )),
                left => Ok(least.min(left)),
            }
        })
    }

    pub fn note_move(&mut self, node: &DisruptedNode, now: Timestamp) {
        self.moves.retain(|(time, ..)| now < *time + MOVES_REMEMBERED);
        self.moves.extend(node.workloads.iter().map(|(workload, pods)| (now, workload.clone(), *pods)));
    }

    /// When the last of the recent moves stops counting.
    pub fn forgets_moves_at(&self, now: Timestamp) -> Option<Timestamp> {
        self.moves.iter().map(|(time, ..)| *time + MOVES_REMEMBERED).max().filter(|time| now < *time)
    }

    pub fn recent_moves(&self, now: Timestamp) -> Vec<(ObjectName, u32)> {
        let mut moved = BTreeMap::<_, u32>::new();
        for (_, workload, pods) in self.moves.iter().filter(|(time, ..)| now < *time + MOVES_REMEMBERED) {
            *moved.entry(workload.clone()).or_default() += pods;
        }
        moved.into_iter().collect()
    }

    /// Replacements that fail side by side count once.
    pub fn note_failure(&mut self, pool: &Name, now: Timestamp) {
        let (failures, until) = self.failures.entry(pool.clone()).or_default();
        if now >= *until {
            *until = now + doubled(FIRST_BACKOFF, *failures, LONGEST_BACKOFF);
            *failures += 1;
        }
    }

    pub fn note_success(&mut self, pool: &Name) {
        self.failures.remove(pool);
    }

    /// The rules have changed, which may have mended whatever failed.
    pub fn forgive(&mut self) {
        self.failures.clear();
    }

    pub fn backoff(&self, pool: &Pool, now: Timestamp) -> Result<(), Block> {
        match self.failures.get(&pool.meta.name).filter(|(_, until)| now < *until) {
            Some((_, until)) => {
                let (name, until) = (&pool.meta.name, until.whole_seconds());
                let reason = format!("a replacement for pool {name} came to nothing, so it rests until {until}");
                Err(Block::new(KeepCause::Backoff, reason))
            }
            None => Ok(()),
        }
    }
}
