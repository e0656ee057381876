//! What the disruptor remembers of recent commands: for rate budgets, to avoid moving the same pods again, and to
//! back off after a failed replacement.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tenon_model::{ClusterView, Duration, KeepCause, Name, NodePool, ObjectName, RateBudget, Timestamp, keys};
use tenon_records::reasons::KeepReason;
use tenon_records::{Command, DisruptedNode, DisruptionReason};

use super::keep_rules::budget_reason;
use crate::keep::Keep;
use crate::work_queue::exponential_backoff;

/// How long a move counts against moving its workloads again.
const RECENT_MOVE_PERIOD: Duration = Duration::minutes(30);
const MIN_BACKOFF: Duration = Duration::minutes(1);
const MAX_BACKOFF: Duration = Duration::minutes(16);

#[derive(Clone, Serialize, Deserialize)]
struct PastDisruption {
    /// Empty for one of an earlier epoch.
    claim: Name,
    time: Timestamp,
    /// `None` when it could not be read. Then it counts for every rate.
    reason: Option<DisruptionReason>,
}

impl PastDisruption {
    fn counts_for(&self, rate: &RateBudget, now: Timestamp) -> bool {
        now < self.time + Duration::HOUR
            && self.reason.is_none_or(|reason| budget_reason(reason).is_listed_in(&rate.reasons))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct DisruptionHistory {
    /// By pool: the nodes that commands have removed or are removing.
    disruptions: BTreeMap<Name, Vec<PastDisruption>>,
    /// When, of which workload, and how many pods.
    moves: Vec<(Timestamp, ObjectName, u32)>,
    /// By pool: its replacements' failures in a row, and when to try again.
    failures: BTreeMap<Name, (u32, Timestamp)>,
}

fn rates<'a>(view: &'a ClusterView, pool: &'a NodePool) -> impl Iterator<Item = (&'a Name, &'a RateBudget)> {
    view.policies_of(pool).flat_map(|policy| policy.disruption.rates.iter().map(|rate| (&policy.meta.name, rate)))
}

impl DisruptionHistory {
    /// Reads the disruptions of earlier leaders from the pools' annotations.
    pub fn load_from_pools(&mut self, view: &ClusterView, now: Timestamp) {
        for pool in view.pools.values() {
            let entries = pool.meta.annotation(keys::RECENT_DISRUPTIONS).unwrap_or_default().split_whitespace();
            let disruptions = entries.map(|entry| {
                let (time, reason) = entry.split_once('=').unwrap_or_default();
                let reason = DisruptionReason::ALL.into_iter().find(|known| known.as_str() == reason);
                PastDisruption { claim: Name::default(), time: time.parse().map_or(now, |time| now.min(time)), reason }
            });
            self.disruptions.insert(pool.meta.name.clone(), disruptions.collect());
        }
    }

    /// Counts a node against its pool's rates from now, in place of any earlier time.
    pub fn charge(&mut self, pool: &Name, claim: &Name, reason: DisruptionReason, now: Timestamp) {
        self.refund(pool, claim);
        // Of every pool, since one that was deleted is never charged again.
        self.disruptions.retain(|_, disruptions| {
            disruptions.retain(|past| now < past.time + Duration::HOUR);
            !disruptions.is_empty()
        });
        self.disruptions.entry(pool.clone()).or_default().push(PastDisruption {
            claim: claim.clone(),
            time: now,
            reason: Some(reason),
        });
    }

    pub fn refund(&mut self, pool: &Name, claim: &Name) {
        self.disruptions.entry(pool.clone()).or_default().retain(|past| past.claim != *claim);
    }

    fn disruptions_of(&self, pool: &NodePool) -> impl Iterator<Item = &PastDisruption> {
        self.disruptions.get(&pool.meta.name).into_iter().flatten()
    }

    /// The value of the pool's annotation, if a rate of it covers this reason.
    pub fn pool_annotation(
        &self,
        view: &ClusterView,
        pool: &NodePool,
        reason: DisruptionReason,
        now: Timestamp,
    ) -> Option<Name> {
        rates(view, pool).find(|(_, rate)| budget_reason(reason).is_listed_in(&rate.reasons))?;
        let counted =
            self.disruptions_of(pool).filter(|past| rates(view, pool).any(|(_, it)| past.counts_for(it, now)));
        let entries = counted.map(|past| format!("{}={}", past.time, past.reason.map_or("", DisruptionReason::as_str)));
        Some(entries.collect::<Vec<_>>().join(" ").into())
    }

    /// How many more nodes the pool's rates allow, beside `taken` that are not charged yet, or why none.
    pub fn remaining_rate(
        &self,
        view: &ClusterView,
        pool: &NodePool,
        reason: DisruptionReason,
        taken: u32,
        now: Timestamp,
    ) -> Result<u32, Keep> {
        let mut covering = rates(view, pool).filter(|(_, rate)| budget_reason(reason).is_listed_in(&rate.reasons));
        covering.try_fold(u32::MAX, |fewest, (policy, rate)| {
            let used = self.disruptions_of(pool).filter(|past| past.counts_for(rate, now)).count();
            match rate.nodes_per_hour.saturating_sub(u32::try_from(used).unwrap_or(u32::MAX)).saturating_sub(taken) {
                0 => Err(Keep::new(
                    KeepCause::Rate,
                    KeepReason::RateUsedUp { policy: policy.clone(), nodes_per_hour: rate.nodes_per_hour },
                )),
                left => Ok(fewest.min(left)),
            }
        })
    }

    pub fn note_move(&mut self, node: &DisruptedNode, now: Timestamp) {
        self.moves.retain(|(time, ..)| now < *time + RECENT_MOVE_PERIOD);
        self.moves.extend(node.workloads.iter().map(|(workload, pods)| (now, workload.clone(), *pods)));
    }

    /// When the last of the recent moves stops counting.
    pub fn recent_moves_expire_at(&self, now: Timestamp) -> Option<Timestamp> {
        self.moves.iter().map(|(time, ..)| *time + RECENT_MOVE_PERIOD).max().filter(|time| now < *time)
    }

    pub fn recent_moves(&self, now: Timestamp) -> Vec<(ObjectName, u32)> {
        let mut moved = BTreeMap::<_, u32>::new();
        for (_, workload, pods) in self.moves.iter().filter(|(time, ..)| now < *time + RECENT_MOVE_PERIOD) {
            *moved.entry(workload.clone()).or_default() += pods;
        }
        moved.into_iter().collect()
    }

    /// Whether the command is its pools' first to fail since one succeeded. The next backs off, since launching for
    /// the same move again and again would be paid for each time.
    pub fn excuse_failure(&mut self, command: &Command) -> bool {
        let is_first = command.nodes.iter().all(|node| !self.failures.contains_key(&node.pool));
        command.nodes.iter().for_each(|node| _ = self.failures.entry(node.pool.clone()).or_default());
        is_first
    }

    /// Replacements that fail side by side count once.
    pub fn note_failure(&mut self, pool: &Name, now: Timestamp) {
        let (failures, until) = self.failures.entry(pool.clone()).or_default();
        if now >= *until {
            *until = now + exponential_backoff(MIN_BACKOFF, *failures, MAX_BACKOFF);
            *failures += 1;
        }
    }

    pub fn note_success(&mut self, pool: &Name) {
        self.failures.remove(pool);
    }

    /// A pool, class or policy has changed, which may have fixed whatever failed.
    pub fn reset_backoffs(&mut self) {
        self.failures.clear();
    }

    pub fn check_backoff(&self, pool: &NodePool, now: Timestamp) -> Result<(), Keep> {
        match self.failures.get(&pool.meta.name).filter(|(_, until)| now < *until) {
            Some((_, until)) => {
                let reason =
                    KeepReason::ReplacementBackoff { pool: pool.meta.name.clone(), until: until.whole_seconds() };
                Err(Keep::new(KeepCause::Backoff, reason))
            }
            None => Ok(()),
        }
    }
}
