//! The steps that befall some nodes: interruptions, illness, taints and deletion.

use rand::seq::IndexedRandom;
use tenon_actors::message::{CloudEffect, Fact, Interruption};
use tenon_model::keys::condition;
use tenon_model::{Duration, Name, ObjectName};

use super::timeline::count;
use super::{Driver, Event};
use crate::ec2::SimInstance;
use crate::scenario::{Mishap, Pick};

/// The longest that an ailment is tolerated before it is repaired.
const TOLERATION: Duration = Duration::minutes(30);

impl Driver<'_> {
    pub(super) fn befall(&mut self, index: usize, pick: &Pick, mishap: &Mishap) {
        let picked = self.pick(pick, matches!(mishap, Mishap::Interruption(_)));
        if picked.len() < pick.count as usize {
            self.warnings.push(format!("step {index}: it is about {} nodes, and {} run", pick.count, picked.len()));
        }
        self.judge.note_thinning(self.cluster.now);
        for (provider_id, node) in &picked {
            match mishap {
                Mishap::Interruption(kind) => self.interrupt(provider_id, node, *kind),
                Mishap::Illness { condition, lasts } => {
                    self.cluster.sicken(node, condition, *lasts);
                    self.disturb_until(self.cluster.now + lasts.unwrap_or(TOLERATION));
                }
                Mishap::Taint(taint) => self.cluster.update_node(node, |node| {
                    let is_new = !node.has_taint(taint);
                    node.taints.extend(is_new.then(|| taint.clone()));
                }),
                Mishap::Deletion => _ = self.cluster.delete("Node", &ObjectName::cluster(node.clone())),
            }
        }
        let nodes = count(picked.len(), "node");
        self.note(match mishap {
            Mishap::Interruption(Interruption::Spot) => format!("EC2 takes back {nodes} in two minutes"),
            Mishap::Interruption(kind) => format!("EC2 sends a notice of kind {kind:?} for {nodes}"),
            Mishap::Illness { condition, .. } => format!("The condition {condition} fails on {nodes}"),
            Mishap::Taint(taint) => format!("The taint {taint} appears on {nodes}"),
            Mishap::Deletion => format!("You delete {nodes}"),
        });
    }

    /// Provider ids and node names.
    fn pick(&mut self, pick: &Pick, booting_too: bool) -> Vec<(Name, Name)> {
        let cluster = &self.cluster;
        let runs = |node: &Name, workload: &ObjectName| cluster.pods_on(node).any(|it| it.pod.workload() == *workload);
        let suits = |instance: &&SimInstance| {
            instance.terminated.is_none()
                && (booting_too || cluster.nodes.get(instance.id()).is_some_and(|it| it.ready && it.ailment.is_none()))
                && pick.running.as_ref().is_none_or(|workload| runs(instance.id(), workload))
        };
        let claims = cluster.claims.values().filter(|claim| pick.pool.is_none() || claim.pool() == pick.pool.as_ref());
        let instances = claims.filter_map(|claim| cluster.ec2.instance(claim.status.provider_id.as_ref()?));
        let all: Vec<_> = instances.filter(suits).map(|it| (it.provider_id.clone(), it.id().clone())).collect();
        all.choose_multiple(&mut self.rng, pick.count as usize).cloned().collect()
    }

    pub(super) fn interrupt(&mut self, provider_id: &Name, node: &Name, kind: Interruption) {
        match kind {
            Interruption::Spot | Interruption::ReservationEnding => self.cluster.interrupt(provider_id),
            Interruption::Terminating => {
                self.cluster.call_cloud(&CloudEffect::Terminate { provider_id: provider_id.clone() });
            }
            Interruption::Stopping | Interruption::StatusCheckFailed => {
                self.cluster.sicken(node, condition::READY, None);
            }
            Interruption::Rebalance | Interruption::ScheduledChange => {}
        }
        if kind != Interruption::Rebalance {
            self.judge.note_interruption(provider_id, kind);
            self.interrupted.push((provider_id.clone(), kind));
        }
        let (due, fact) =
            (self.cluster.now + self.latency(), Fact::Interrupted { provider_id: provider_id.clone(), kind });
        self.agenda.add(due, Event::Deliver { fact, epoch: self.epoch });
    }
}
