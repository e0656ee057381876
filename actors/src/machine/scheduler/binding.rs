//! The `bind` placement: binds the planned pods to a held node, then hands the node to kube-scheduler.

use tenon_model::keys::{self, condition};
use tenon_model::{Duration, Host};

use super::landing::{Stragglers, is_unbound};
use super::{Key, Scheduler};
use crate::machine::Step;
use crate::message::{ClusterEffect, NodePatch};

/// From registration. No node stays closed for longer, whatever becomes of its pods.
const HOLD_TIMEOUT: Duration = Duration::minutes(5);
/// The same for a replacement, whose pods come only as fast as PDBs let their old nodes drain.
const DRAIN_HOLD_TIMEOUT: Duration = Duration::minutes(15);

pub(super) fn is_held(host: &Host) -> bool {
    host.claim.is_some() && host.is_held()
}

impl Scheduler {
    /// Returns whether any bind to this host is out.
    pub(super) fn bind_planned_pods(&mut self, host: &Host, step: &mut Step) -> bool {
        let tried = self.binds.entry(host.id.name().clone()).or_default();
        let untried = host.nominated.pods.values().any(|pod| is_unbound(step.view, pod) && !tried.contains(&pod.name));
        if untried && host.is_initialized() && !host.is_leaving() {
            for name in tenon_planner::bindable(step.view, host) {
                if let Some(pod) = step.view.pods.get(&name).filter(|_| tried.insert(name.clone())) {
                    let bind = ClusterEffect::Bind { pod: (&**pod).into(), node: host.name().clone() };
                    self.desk.call(Key::Bind(name), bind, step);
                    self.last_landing = step.now;
                }
            }
        }
        tried.iter().any(|pod| self.desk.is_busy(&Key::Bind(pod.clone())))
    }

    /// Lets go of a held node when its part is done. Returns whether it needs another look soon.
    pub(super) fn review_hold(&mut self, host: &Host, booting: Stragglers, step: &mut Step) -> bool {
        let (Some(claim), Some(node)) = (&host.claim, &host.node) else { return false };
        let registered = claim.status.conditions.get(condition::REGISTERED).map(|registered| registered.since);
        let awaits_drain = host.nominated.pods.values().any(|pod| !is_unbound(step.view, pod));
        let timeout = if awaits_drain { DRAIN_HOLD_TIMEOUT } else { HOLD_TIMEOUT };
        let deadline = registered.unwrap_or(node.meta.created) + timeout;
        let forgotten = node.meta.created < self.started.whole_seconds() && host.nominated.pods.is_empty();
        if step.now < deadline && !forgotten {
            if !host.is_initialized() {
                self.desk.visit_at(Key::Landing, deadline);
                return false;
            }
            // An open node's spare room would draw pods away from the nodes still to come, and upset their spread.
            if self.bind_planned_pods(host, step) || booting.hold_up(host, step.now) {
                return true;
            }
            if awaits_drain {
                self.desk.visit_at(Key::Landing, deadline);
                return false;
            }
            // A pod that is still planned here may be waiting for a bind that the watch has not shown yet.
            let just_bound = step.now < self.last_landing + Duration::seconds(1);
            if just_bound && !host.nominated.pods.is_empty() {
                return true;
            }
        }
        let mut patch = NodePatch { unschedulable: Some(false), ..NodePatch::default() };
        patch.meta.annotations.insert(keys::HOLD.into(), None);
        let key = Key::Hold(claim.meta.name.clone());
        if !self.desk.is_busy(&key) {
            self.desk.call(key, ClusterEffect::PatchNode((&node.meta).into(), patch), step);
        }
        false
    }
}
