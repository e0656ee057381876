//! Runs the scheduler at the pace of a real one, and makes its binds late.

use rand::Rng;
use tenon_actors::message::Target;
use tenon_model::{Duration, Name};

use super::{Cluster, Task, target_of};
use crate::scheduler::Verdict;

pub(super) const RETRY_PERIOD: Duration = Duration::minutes(5);
pub(crate) const SLOWEST_BIND: Duration = Duration::seconds(2);
/// 500 attempts a second, as on a control plane whose scheduler is not held to the default 50 requests a second.
const ROUND: Duration = Duration(20);
const ATTEMPTS_A_ROUND: usize = 10;

impl Cluster {
    pub(super) fn request_schedule(&mut self) {
        if self.scheduler.has_work() && !std::mem::replace(&mut self.schedule_due, true) {
            self.after(ROUND, Task::Schedule);
        }
    }

    pub(super) fn schedule(&mut self) {
        for _ in 0..ATTEMPTS_A_ROUND {
            self.attempt();
        }
        self.schedule_due = false;
        self.request_schedule();
    }

    pub(super) fn retry_unschedulable(&mut self) {
        self.scheduler.retry_all();
        self.request_schedule();
        self.after(RETRY_PERIOD, Task::RetryUnschedulable);
    }

    /// False when no pod is due.
    pub(super) fn attempt(&mut self) -> bool {
        let Some((pod, verdict)) = self.scheduler.attempt(self.now) else { return false };
        match verdict {
            Verdict::Assumed(node) => {
                self.provision_volumes(&pod, &node);
                let slow = self.rng.random_ratio(1, 50);
                let rounds = self.rng.random_range(1..=if slow { self.slowest_bind.0 / ROUND.0 } else { 3 });
                self.late_binds += u64::from(rounds * ROUND.0 > SLOWEST_BIND.0);
                self.after(Duration(rounds * ROUND.0), Task::Bind(target_of(&pod), node));
            }
            Verdict::Unschedulable if pod.unschedulable && pod.nominated_node.is_none() => {}
            Verdict::Unschedulable => {
                self.update_pod(&pod.name, |pod| (pod.unschedulable, pod.nominated_node) = (true, None));
                self.name_node_of_daemon(&pod.name);
            }
            Verdict::Preempts { node, victims } => {
                self.update_pod(&pod.name, |pod| (pod.unschedulable, pod.nominated_node) = (true, Some(node)));
                victims.iter().for_each(|victim| self.delete_pod(victim, None));
            }
        }
        true
    }

    /// The API server checks only that the pod is still there and still unbound.
    pub(super) fn finish_bind(&mut self, target: &Target, node: &Name) {
        if let Some(pod) = self.pod(target).filter(|pod| pod.node.is_none()) {
            self.bind(&pod, node);
        }
    }
}
