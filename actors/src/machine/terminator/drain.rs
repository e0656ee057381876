//! Empties a node: ordinary pods first and critical daemons last, each group gone before the next starts.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use tenon_model::{
    ClusterView, DoNotDisrupt, Duration, Host, Kind, Name, Node, ObjectName, OwnerKind, Pdb, Pod, Taint, Timestamp,
    keys,
};

use super::{Key, Stage, Termination, Terminator, drain_deadline};
use crate::machine::Step;
use crate::message::{ClusterEffect, Event, NodePatch, Outcome};

/// A pod this far past its deletion time has lost its kubelet, and is not waited for.
const STUCK_AFTER: Duration = Duration::minutes(1);
/// For changes that come with time alone, such as a surge that runs out of patience.
const POLL: Duration = Duration::seconds(10);

/// A pod that tolerates the taint would only come back, and a static pod cannot be evicted.
pub(in crate::machine) fn is_drainable(pod: &Pod) -> bool {
    !pod.shape.tolerates(&Taint::disrupted()) && !pod.is_owned_by(OwnerKind::Node)
}

/// The pods that a drain evicts and waits for.
///
/// Those that tolerate the taint are left to stop with the instance, unless that is more than their PDB allows. Then
/// they are evicted after all, but not their successors, which may come back for ever.
fn awaited<'a>(view: &ClusterView, host: &'a Host, termination: &Termination, now: Timestamp) -> Vec<&'a Pod> {
    let deleting = view.hosts.values().map(|host| &**host).filter(|host| host.is_deleting());
    let stopping = LazyCell::new(|| view.tolerating_pods(deleting));
    let began = host.claim.iter().map(|it| &it.meta).chain(host.node.iter().map(|it| &it.meta));
    let began = began.filter_map(|meta| meta.deleted).min();
    let is_guarded = |pod: &Pod| {
        let is_short = |pdb: &Pdb| stopping.get(&pdb.name).is_some_and(|pods| *pods > pdb.disruptions_allowed);
        let serves = pod.ready && pod.is_active() && began.is_some_and(|began| pod.created < began);
        serves && pod.tolerates_drain() && view.pdbs_of(pod).any(|pdb| is_short(pdb))
    };
    let pods = host.bound.pods.values().map(|pod| &**pod);
    let was_removed = |pod: &Pod| termination.evicted.contains(&pod.uid) || termination.deleted.contains(&pod.uid);
    let drained = pods.filter(|pod| is_drainable(pod) || was_removed(pod) || is_guarded(pod));
    drained.filter(|pod| pod.deleted.is_none_or(|deleted| now < deleted + STUCK_AFTER)).collect()
}

fn group(pod: &Pod) -> (bool, bool) {
    (pod.shape.critical, pod.is_owned_by(OwnerKind::DaemonSet))
}

/// Whether a volume is still attached that a drained pod's successor may need.
fn has_attachments(view: &ClusterView, host: &Host) -> bool {
    let volume_of = |pod: &Pod, claim: &Name| {
        view.volume_claims.get(&ObjectName::new(pod.name.namespace.clone(), claim.clone()))?.volume.clone()
    };
    let pods = host.bound.pods.values();
    let staying: BTreeSet<Name> =
        pods.flat_map(|pod| pod.volumes.iter().filter_map(|it| volume_of(pod, &it.claim))).collect();
    let attached = view.attachments.values().filter(|attachment| attachment.node == *host.name());
    attached.filter_map(|attachment| attachment.volume.as_ref()).any(|volume| !staying.contains(volume))
}

impl Termination {
    /// True the first time that it is asked about an event.
    pub(super) fn is_news(&mut self, reason: &str, pod: Option<&Pod>) -> bool {
        self.told.insert((reason.into(), pod.map(|pod| pod.uid.clone()).unwrap_or_default()))
    }
}

impl Terminator {
    pub(super) fn drain(&mut self, host: &Host, node: &Node, termination: &mut Termination, step: &mut Step) -> Stage {
        let (key, now) = (Key::Host(host.id.clone()), step.now);
        if !node.has_taint(&Taint::disrupted()) || !node.meta.labels.contains_key(keys::EXCLUDE_FROM_LOAD_BALANCERS) {
            let mut patch = NodePatch { add_taints: vec![Taint::disrupted()], ..NodePatch::default() };
            patch.meta.labels.insert(keys::EXCLUDE_FROM_LOAD_BALANCERS.into(), "karpenter".into());
            self.desk.call(key, ClusterEffect::PatchNode((&node.meta).into(), patch), step);
            return Stage::Draining;
        }
        let settled = *termination.settled.get_or_insert(now + step.view.settings.taint_settle);
        let deadline = host.claim.as_deref().and_then(drain_deadline);
        let awaited = awaited(step.view, host, termination, now);
        // A broken watch may hide a pod of the first group.
        let hidden = step.view.stale.contains(&Kind::Pod).then(Default::default);
        let first_group = awaited.iter().map(|pod| group(pod)).chain(hidden).min();

        if let Some(deadline) = deadline.filter(|_| !awaited.is_empty())
            && termination.is_news("TerminationGracePeriodExpiring", None)
        {
            let message = format!("its pods are deleted by {deadline}");
            self.announce(host, true, "TerminationGracePeriodExpiring", &message, step);
        }

        for pod in &awaited {
            // A pod keeps its whole grace period for as long as the node's deadline allows.
            let last_call = deadline.filter(|deadline| pod.deleted.is_none_or(|deleted| deleted > *deadline));
            if let Some(deadline) = last_call {
                let latest = if pod.deleted.is_some() { now } else { deadline - pod.grace_period };
                if now >= latest {
                    if !termination.deleted.contains(&pod.uid) {
                        let grace_period = (deadline - now).max(Duration::seconds(1));
                        let delete = ClusterEffect::DeletePod { pod: (*pod).into(), grace_period };
                        self.desk.call(Key::Pod(pod.name.clone()), delete, step);
                    }
                    continue;
                }
                self.desk.visit_at(key.clone(), latest);
            }
            if pod.deleted.is_some() || termination.evicted.contains(&pod.uid) {
                continue;
            }
            let its_turn = !self.refuses(host, node, pod, termination, step) && Some(group(pod)) == first_group;
            // A surge goes on even when it is not the pod's turn.
            let may_go = (its_turn || pod.surging) && self.make_way(host, pod, termination, step);
            if its_turn && may_go {
                self.desk.call(Key::Pod(pod.name.clone()), ClusterEffect::Evict((*pod).into()), step);
            }
        }

        // A broken watch may hide pods that have bound since.
        let is_blind = [Kind::Pod, Kind::Node, Kind::VolumeAttachment].iter().any(|it| step.view.stale.contains(it));
        if !awaited.is_empty() || (is_blind && deadline.is_none_or(|deadline| now < deadline)) {
            self.desk.visit_around(key, now + POLL);
            return Stage::Draining;
        }
        if now < settled {
            self.desk.visit_at(key, settled);
            return Stage::Draining;
        }
        if has_attachments(step.view, host) {
            if deadline.is_none_or(|deadline| now < deadline) {
                deadline.into_iter().for_each(|deadline| self.desk.visit_at(key.clone(), deadline));
                if termination.is_news("AwaitingVolumeDetachment", None) {
                    let message = "its volumes are still attached";
                    self.desk.publish(Event::normal(Kind::Node, &node.meta, "AwaitingVolumeDetachment", message), step);
                }
                return Stage::AwaitingVolumes;
            }
            termination.volumes_abandoned = true;
        }
        Stage::Drained
    }

    /// Whether `do-not-disrupt` holds a pod back. It tells when that begins and ends.
    fn refuses(&mut self, host: &Host, node: &Node, pod: &Pod, termination: &mut Termination, step: &mut Step) -> bool {
        let refuses = pod.refuses_disruption(step.now);
        if refuses && termination.is_news("FailedDraining", None) {
            let message = format!("pod {} has do-not-disrupt", pod.name);
            self.desk.publish(Event::warning(Kind::Node, &node.meta, "FailedDraining", message), step);
        }
        if let (Some(DoNotDisrupt::For(duration)), Some(started)) = (pod.do_not_disrupt, pod.started) {
            let (end, reason) =
                (started + duration, if refuses { "DoNotDisruptUntil" } else { "DoNotDisruptGracePeriodElapsed" });
            if refuses {
                self.desk.visit_at(Key::Host(host.id.clone()), end);
            }
            if termination.is_news(reason, Some(pod)) {
                self.desk.publish(Event::normal(Kind::Pod, pod, reason, format!("do-not-disrupt ends at {end}")), step);
            }
        }
        let invalid = "InvalidDoNotDisruptAnnotation";
        if pod.do_not_disrupt == Some(DoNotDisrupt::Invalid) && termination.is_news(invalid, Some(pod)) {
            let message = "do-not-disrupt is neither \"true\" nor a duration such as 30m, and is ignored";
            self.desk.publish(Event::warning(Kind::Pod, pod, invalid, message), step);
        }
        refuses
    }

    pub(super) fn conclude_removal(&mut self, effect: &ClusterEffect, outcome: &Outcome, step: &mut Step) {
        let (ClusterEffect::Evict(pod) | ClusterEffect::DeletePod { pod, .. }) = effect else { return };
        let Some((host, termination)) = self.termination_of(&pod.name, step) else { return };
        let event = match (effect, outcome, &host.node) {
            (ClusterEffect::Evict(_), Outcome::Done | Outcome::Gone, _) => {
                termination.evicted.insert(pod.uid.clone());
                Event::normal(Kind::Pod, pod.clone(), "Evicted", format!("node {} is being removed", host.name()))
            }
            (_, Outcome::Done | Outcome::Gone, _) => {
                termination.deleted.insert(pod.uid.clone());
                let message = format!("deleted to meet the termination deadline of node {}", host.name());
                Event::warning(Kind::Pod, pod.clone(), "Disrupted", message)
            }
            (_, Outcome::Refused(why), Some(node)) if termination.is_news("FailedDraining", None) => Event::warning(
                Kind::Node,
                &node.meta,
                "FailedDraining",
                format!("cannot evict pod {}: {why}", pod.name),
            ),
            _ => return,
        };
        if *outcome != Outcome::Gone {
            self.desk.publish(event, step);
        }
    }
}
