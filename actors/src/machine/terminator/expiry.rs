//! `expireAfter`, where no policy has made it voluntary.

use tenon_model::{Claim, Duration, Host, KeepCause, Pool};

use super::{Key, Terminator};
use crate::machine::Step;
use crate::machine::desk::LONGEST_SLEEP;
use crate::message::Reason;

/// How often an expired node that stays is looked at again.
const RECHECK: Duration = Duration::minutes(1);

fn unreadable(pool: &Pool, step: &Step) -> Option<String> {
    if let Some(fault) = step.view.pool_fault(pool) {
        return Some(format!("pool {} is invalid: {fault}", pool.meta.name));
    }
    let policy = step.view.invalid_policy_of(pool)?;
    Some(format!("NodePolicy {} is invalid: {}", policy.meta.name, policy.invalid.as_deref()?))
}

impl Terminator {
    /// Whether the host must go now for its age. If not, it books the next look.
    pub(super) fn has_expired(&mut self, host: &Host, claim: &Claim, step: &mut Step) -> bool {
        let Some(lifetime) = claim.spec.expire_after else { return false };
        let (key, end) = (Key::Host(host.id.clone()), claim.meta.created + lifetime);
        if step.now < end {
            self.desk.visit_at(key, end.min(step.now + LONGEST_SLEEP));
            return false;
        }
        let pool = host.pool().and_then(|pool| step.view.pools.get(pool));
        // A command that has it already is gentler, and ends soon one way or the other.
        if !host.disrupting && !pool.is_some_and(|pool| step.view.opts_in(pool, |rules| rules.voluntary_expiry)) {
            let unreadable = pool.and_then(|pool| unreadable(pool, step)).map(|why| (KeepCause::Setting, why));
            let Some((cause, why)) = unreadable.or_else(|| super::doubt(step)) else { return true };
            if self.keep(host, Reason::Expired, cause, &why, step) {
                self.announce(host, false, "DisruptionBlocked", &format!("it has expired, but {why}"), step);
            }
        }
        self.desk.visit_around(key, step.now + RECHECK);
        false
    }
}
