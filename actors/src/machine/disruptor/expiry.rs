//! When the disruptor replaces a node for its age.

use tenon_model::{ClusterView, Duration, Host, Timestamp};

/// A node is left alone for this long after it came up, so that a replacement is never due at once.
const MIN_SERVICE: Duration = Duration::minutes(5);
/// Unless that is over a quarter of its life, a node is replaced at least this long before its deadline.
const MIN_LEAD: Duration = Duration::minutes(30);
const MAX_LEAD: Duration = Duration::minutes(12 * 60);

#[derive(Clone, Copy)]
pub(super) struct Expiry {
    pub from: Timestamp,
    /// When the terminator takes it. `None` under `expiry: Voluntary`.
    pub deadline: Option<Timestamp>,
}

impl Expiry {
    pub fn of(view: &ClusterView, host: &Host) -> Option<Self> {
        let (claim, pool) = (host.claim.as_ref()?, view.pools.get(host.pool()?)?);
        let lifetime = claim.spec.expire_after?;
        let (end, served) = (claim.meta.created + lifetime, host.initialized_since()? + MIN_SERVICE);
        if view.opts_in(pool, |rules| rules.voluntary_expiry) {
            return Some(Self { from: end.max(served), deadline: None });
        }
        let lead = Duration(lifetime.0 / 20).clamp(MIN_LEAD, MAX_LEAD).min(Duration(lifetime.0 / 4));
        Some(Self { from: (end - lead).max(served), deadline: Some(end) })
    }

    pub fn is_due(self, now: Timestamp) -> bool {
        self.from <= now && self.deadline.is_none_or(|deadline| now < deadline)
    }
}
