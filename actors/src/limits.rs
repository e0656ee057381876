//! The check that new claims keep to their pools' limits, whichever of their options they launch.

use tenon_model::{Claim, ClusterView, Host, Limit, LimitSource, LimitUsage, Resources};

use crate::message::{NewClaim, Provision};

/// Takes in the new claims of one plan or move, one by one.
pub(crate) struct Headroom<'a> {
    view: &'a ClusterView,
    limits: Vec<Limit<'a>>,
    /// Added up only once a pool with a limit needs it.
    used: Option<LimitUsage<'a>>,
}

fn replaced_by<'a>(view: &'a ClusterView, claim: &Claim) -> Vec<&'a Host> {
    claim.in_place_of().filter_map(|old| view.host_of_claim(&old)).map(|host| &**host).collect()
}

impl<'a> Headroom<'a> {
    pub fn new(view: &'a ClusterView) -> Self {
        Self { view, limits: view.limits(), used: None }
    }

    /// Fails with the limit that the claim would pass.
    pub fn take(&mut self, new: &NewClaim) -> Result<(), String> {
        let (view, claim) = (self.view, &new.claim);
        let largest = view.largest_launch(claim, &new.machine.capacity);
        self.take_from(claim, &largest, || LimitUsage::new(view, replaced_by(view, claim)))
    }

    /// The same at its launch, where only the hosts count that `size` gives one for. `largest` is the most that this
    /// claim can launch with.
    pub fn take_beside(
        &mut self,
        claim: &Claim,
        largest: &Resources,
        size: impl Fn(&Host) -> Option<Resources>,
    ) -> Result<(), String> {
        let view = self.view;
        let mut replaced = replaced_by(view, claim);
        // Its move was rolled back, so the old nodes need their share again.
        if !replaced.iter().any(|host| host.is_leaving()) {
            replaced.clear();
        }
        self.take_from(claim, largest, || LimitUsage::counting(view, replaced, size))
    }

    fn take_from(
        &mut self,
        claim: &Claim,
        largest: &Resources,
        usage: impl FnOnce() -> LimitUsage<'a>,
    ) -> Result<(), String> {
        let Some(pool) = claim.pool().filter(|pool| self.limits.iter().any(|limit| limit.covers(pool))) else {
            return Ok(());
        };
        let used = self.used.get_or_insert_with(usage);
        for limit in self.limits.iter().filter(|limit| limit.covers(pool)) {
            let (added, resource) = (limit.amount(largest), limit.resource);
            if added > 0 && used.of(limit).saturating_add(added) > limit.most {
                return Err(match limit.source {
                    LimitSource::Shared(policy) => {
                        format!("the pools of NodePolicy {policy} would pass its limit on {resource}")
                    }
                    _ => format!("pool {pool} would pass its limit on {resource}"),
                });
            }
        }
        used.add(pool, largest);
        Ok(())
    }
}

/// The limit that these claims would pass. The scheduler and the disruptor may each have counted on the same room.
pub(crate) fn overrun(view: &ClusterView, provision: &Provision) -> Option<String> {
    let mut headroom = Headroom::new(view);
    provision.claims.iter().find_map(|new| headroom.take(new).err())
}
