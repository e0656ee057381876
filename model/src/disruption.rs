//! What NodePolicy says about disruption: when, how fast, and at what price.

use std::collections::BTreeMap;

use chrono::{Datelike, Timelike};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use crate::{
    BudgetReason, ClusterView, Duration, Host, Name, ObjectName, Pod, Policy, PolicyScope, Pool, Taint, Timestamp,
};

/// A stretch of wall-clock time in which disruption is allowed. It follows the zone's daylight saving.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// The days on which it opens, from Monday as 0. Empty for all.
    pub days: Vec<u8>,
    /// Minutes after midnight.
    pub start: u32,
    /// Minutes after midnight. At or before `start`, it lies in the next day.
    pub end: u32,
    /// An IANA name, such as `Europe/Berlin`.
    pub time_zone: Name,
    /// Empty for all.
    pub reasons: Vec<BudgetReason>,
}

impl Window {
    pub fn knows_zone(name: &str) -> bool {
        name.parse::<Tz>().is_ok()
    }

    /// One whose zone is unknown never opens.
    pub fn is_open(&self, now: Timestamp) -> bool {
        let Ok(zone) = self.time_zone.parse::<Tz>() else { return false };
        let local = now.to_utc().with_timezone(&zone);
        let minute = local.hour() * 60 + local.minute();
        let opens_on = |day: chrono::Weekday| {
            self.days.is_empty() || self.days.iter().any(|it| u32::from(*it) == day.num_days_from_monday())
        };
        if self.start < self.end {
            return opens_on(local.weekday()) && (self.start..self.end).contains(&minute);
        }
        (minute >= self.start && opens_on(local.weekday())) || (minute < self.end && opens_on(local.weekday().pred()))
    }
}

/// The most nodes that each selected pool may lose in any hour.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RateBudget {
    pub nodes_per_hour: u32,
    /// Empty for all.
    pub reasons: Vec<BudgetReason>,
}

/// A NodePolicy's `spec.disruption`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DisruptionRules {
    /// `paybackTime`: how soon a consolidation must have saved what it costs.
    pub payback: Option<Duration>,
    /// `surgeSingleReplicas`.
    pub surge: bool,
    /// A reason that any of these covers is allowed only while one of those is open.
    pub windows: Vec<Window>,
    pub rates: Vec<RateBudget>,
    /// `expiry: Voluntary`: an expired node is replaced like a drifted one, within windows and budgets.
    pub voluntary_expiry: bool,
    /// `replaceWhenFull: DeleteFirst`: where limits leave no room for a replacement, the old node goes first.
    pub delete_first: bool,
}

impl Pod {
    /// Whether it needs another node when its own goes, and yet tolerates the disruption taint. An eviction may only
    /// bring it back, so all such pods of a node stop together, with its instance.
    pub fn tolerates_drain(&self) -> bool {
        !self.shape.tolerations.is_empty() && !self.belongs_to_node() && self.shape.tolerates(&Taint::disrupted())
    }
}

impl ClusterView {
    /// By PDB: how many of its healthy pods are on these hosts and [tolerate a drain](Pod::tolerates_drain).
    pub fn tolerating_pods<'a>(&'a self, hosts: impl Iterator<Item = &'a Host>) -> BTreeMap<&'a ObjectName, i32> {
        let mut counts = BTreeMap::new();
        let pods = hosts.take_while(|_| !self.pdbs.is_empty()).flat_map(|host| host.bound.pods.values());
        for pod in pods.filter(|pod| pod.ready && pod.is_active() && pod.tolerates_drain()) {
            self.pdbs_of(pod).for_each(|pdb| *counts.entry(&pdb.name).or_default() += 1);
        }
        counts
    }

    /// Whether any policy of the pool switches something on.
    pub fn opts_in(&self, pool: &Pool, option: fn(&DisruptionRules) -> bool) -> bool {
        self.policies_of(pool).any(|policy| option(&policy.disruption))
    }

    /// The shortest that the pool's policies name, since that disrupts least.
    pub fn payback_of(&self, pool: &Pool) -> Option<Duration> {
        self.policies_of(pool).filter_map(|policy| policy.disruption.payback).min()
    }

    /// An invalid policy that selects the pool, or may have been meant to. It allows no disruption.
    pub fn invalid_policy_of(&self, pool: &Pool) -> Option<&Policy> {
        let is_unclear = |policy: &Policy| policy.scope == PolicyScope::Named(Vec::new());
        let mut policies = self.policies.values().map(|policy| &**policy);
        policies.find(|policy| policy.invalid.is_some() && (policy.selects(pool) || is_unclear(policy)))
    }

    /// The first policy of the pool that has windows for this reason, none of them open, or that is invalid.
    pub fn closed_by(&self, pool: &Pool, reason: BudgetReason, now: Timestamp) -> Option<Name> {
        let closed = self.policies_of(pool).find(|policy| {
            let windows = policy.disruption.windows.iter();
            let mut covering = windows.filter(|window| reason.is_among(&window.reasons)).peekable();
            covering.peek().is_some() && !covering.any(|window| window.is_open(now))
        });
        closed.map(|policy| &**policy).or_else(|| self.invalid_policy_of(pool)).map(|policy| policy.meta.name.clone())
    }
}
