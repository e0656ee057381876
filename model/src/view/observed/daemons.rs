//! What a DaemonSet's pods really request. A LimitRange, a webhook, a VPA or a RuntimeClass adds to the template.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{ClusterView, DaemonSet, ObjectName, OwnerKind, Pod, Resources, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RealDaemon {
    /// Those of its newest pod, which went through admission as the next one will.
    requests: Resources,
    /// An older pod says nothing new.
    since: Timestamp,
    /// What the template requested then.
    template: Resources,
    /// One of its pods has found a node.
    has_run: bool,
}

impl RealDaemon {
    /// Only the pods that are made from now on count.
    pub(super) fn forget_requests(&mut self) {
        (self.requests, self.since) = (Resources::default(), Timestamp(self.since.0.saturating_add(1)));
    }
}

impl ClusterView {
    /// What its next pod is expected to request.
    pub fn daemon_requests<'a>(&self, set: &'a DaemonSet) -> Cow<'a, Resources> {
        let mut requests = Cow::Borrowed(&set.shape.requests);
        // The newest pod may still be from a smaller template.
        if let Some(real) = self.observed.daemons.get(&set.name).filter(|real| !real.requests.fits_in(&requests)) {
            requests.to_mut().raise_to(&real.requests);
        }
        requests
    }

    pub fn daemon_has_run(&self, set: &DaemonSet) -> bool {
        self.observed.daemons.get(&set.name).is_some_and(|real| real.has_run)
    }

    pub(in crate::view) fn observe_daemon_pod(&mut self, old: Option<&Pod>, pod: &Pod) {
        let Some(owner) = pod.owner.as_ref().filter(|it| it.kind == OwnerKind::DaemonSet && pod.is_active()) else {
            return;
        };
        if old.is_some_and(|old| old.uid == pod.uid && old.node == pod.node && old.shape == pod.shape) {
            return;
        }
        let name = ObjectName::new(pod.name.namespace.clone(), owner.name.clone());
        let mut real = self.observed.daemons.get(&name).cloned().unwrap_or_default();
        real.has_run |= pod.node.is_some();
        let was_resized = old.is_some_and(|old| old.uid == pod.uid && old.shape.requests != pod.shape.requests);
        if pod.created > real.since || was_resized {
            (real.requests, real.since) = (pod.shape.requests.clone(), real.since.max(pod.created));
        } else if pod.created == real.since {
            real.requests.raise_to(&pod.shape.requests);
        }
        self.set_daemon(name, real);
    }

    pub(in crate::view) fn put_daemon_set(&mut self, set: Arc<DaemonSet>) {
        let mut real = self.observed.daemons.get(&set.name).cloned().unwrap_or_default();
        if !real.template.fits_in(&set.shape.requests) {
            real.forget_requests();
        }
        real.template = set.shape.requests.clone();
        self.set_daemon(set.name.clone(), real);
        self.daemon_sets.insert(set.name.clone(), set);
    }

    pub(in crate::view) fn remove_daemon_set(&mut self, name: &ObjectName) {
        self.daemon_sets.remove(name);
        Arc::make_mut(&mut self.observed.daemons).remove(name);
    }

    pub(super) fn restore_daemon(&mut self, name: &ObjectName, saved: &RealDaemon) {
        let present = self.observed.daemons.get(name).filter(|_| self.daemon_sets.contains_key(name));
        if let Some(present) = present.filter(|it| it.template == saved.template && it.since <= saved.since) {
            self.set_daemon(name.clone(), RealDaemon { has_run: present.has_run || saved.has_run, ..saved.clone() });
        }
    }

    fn set_daemon(&mut self, name: ObjectName, real: RealDaemon) {
        if self.observed.daemons.get(&name) != Some(&real) {
            Arc::make_mut(&mut self.observed.daemons).insert(name, real);
        }
    }
}
