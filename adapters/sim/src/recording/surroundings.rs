//! The objects that people and other controllers wrote: pools, policies, budgets, storage, and nodes not Tenon's.

use std::sync::Arc;

use tenon_model::{BindingMode, ClusterView, Name, Object, Timestamp, VolumeClaim};

use super::Recorded;
use super::fleet::Fleet;

type Events = Vec<(Timestamp, Recorded)>;

#[derive(Default)]
pub(super) struct Surroundings {
    start: Option<Timestamp>,
    /// Each with the provider id of the Node that it is about.
    events: Vec<(Timestamp, Recorded, Option<Name>)>,
    /// The DaemonSet and static pods that run at the start.
    daemons: Events,
}

impl Surroundings {
    pub fn observe(
        &mut self,
        now: Timestamp,
        old: Option<&Object>,
        new: Option<&Object>,
        view: &ClusterView,
        fleet: &Fleet,
    ) {
        let Some(object) = new.or(old) else { return };
        let at_start = *self.start.get_or_insert(now) == now;
        let mut provider_id = None;
        let is_repeated = match object {
            Object::Pod(_) if at_start && old.is_none() => {
                return self.daemons.push((now, Recorded::Put(object.clone())));
            }
            Object::Pod(_) | Object::Claim(_) | Object::VolumeAttachment(_) => false,
            Object::CsiNode(_) => at_start,
            Object::Node(node) => {
                provider_id = node.provider_id.clone();
                !fleet.has(provider_id.as_ref())
            }
            // A pod lives on where it was never evicted, and needs its volumes.
            Object::Volume(volume) => new.is_some() && !volume.deleting,
            Object::VolumeClaim(claim) => {
                new.is_some() && !claim.deleting && (old.is_none() || !follows_pod(claim, view))
            }
            _ => old.map(as_written) != new.map(as_written),
        };
        if is_repeated {
            let (kind, name) = object.key();
            let event = new.cloned().map_or(Recorded::Remove(kind, name), Recorded::Put);
            self.events.push((now, event, provider_id));
        }
    }

    /// A Node may show before its claim, so only now is it clear which are Tenon's.
    pub fn into_events(self, fleet: &Fleet) -> (Events, Events) {
        let foreign = self.events.into_iter().filter(|(.., provider_id)| !fleet.has(provider_id.as_ref()));
        (foreign.map(|(time, event, _)| (time, event)).collect(), self.daemons)
    }
}

/// Whether its volume is made wherever its first pod lands, which the simulated cluster decides anew.
fn follows_pod(claim: &VolumeClaim, view: &ClusterView) -> bool {
    let class = claim.class.as_ref().and_then(|class| view.storage_classes.get(class));
    class.is_some_and(|class| {
        class.binding_mode == BindingMode::WaitForFirstConsumer
            && &*class.provisioner != crate::scheduler::NO_PROVISIONER
    })
}

/// Without what Tenon and Kubernetes' controllers write to it.
fn as_written(object: &Object) -> Object {
    let mut object = object.clone();
    match &mut object {
        Object::Pool(pool) => {
            let pool = Arc::make_mut(pool);
            (pool.status, pool.meta.annotations) = Default::default();
        }
        Object::Policy(policy) => Arc::make_mut(policy).conditions = Default::default(),
        Object::Overlay(overlay) => Arc::make_mut(overlay).conditions = Default::default(),
        Object::Buffer(buffer) => Arc::make_mut(buffer).status = Default::default(),
        Object::Pdb(pdb) => Arc::make_mut(pdb).disruptions_allowed = 0,
        _ => {}
    }
    object
}
