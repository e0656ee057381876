//! Removes nodes that stay unhealthy, unless so many are that the fault is likely not theirs.

use std::collections::BTreeMap;

use tenon_model::{Ailment, BudgetReason, Duration, Host, KeepCause, Name};

use super::cause::Cause;
use super::{Key, Stage, Terminator};
use crate::machine::Step;
use crate::machine::patches::managed_claim;
use crate::message::Reason;

/// Of a pool, rounded up.
const MOST_UNHEALTHY_PERCENT: usize = 20;
/// How often a repair that is held back is looked at again.
const RECHECK: Duration = Duration::minutes(1);

#[derive(Default)]
struct Tally {
    nodes: usize,
    unhealthy: usize,
}

fn ailment(host: &Host) -> Option<&Ailment> {
    host.node.as_ref()?.ailment.as_ref()
}

/// By pool, and under `None` the whole cluster, which is what a claim without a pool is judged by.
fn tallies<'a>(step: &Step<'a>) -> BTreeMap<Option<&'a Name>, Tally> {
    let mut tallies = BTreeMap::<_, Tally>::new();
    for host in step.view.hosts.values().filter(|host| host.node.is_some()) {
        for scope in host.pool().map(Some).into_iter().chain([None]) {
            let tally = tallies.entry(scope).or_default();
            tally.nodes += 1;
            tally.unhealthy += usize::from(ailment(host).is_some());
        }
    }
    tallies
}

impl Terminator {
    pub(super) fn watch_health(&mut self, host: &Host, step: &Step) {
        match ailment(host).filter(|_| step.view.settings.gates.node_repair) {
            Some(ailment) => self.desk.visit_around(Key::Repairs, ailment.tolerated_until().max(step.now)),
            None => _ = self.kept.remove(&(host.id.clone(), Reason::Unhealthy)),
        }
    }

    /// Only the nodes that are already going spend a budget for the reason `Unhealthy`, and they need none.
    fn spent_repair_budget(&self, host: &Host, nodes: usize, step: &Step) -> Option<(KeepCause, String)> {
        let is_going = |host: &Host| host.is_deleting() || self.sentences.contains_key(&host.id);
        let pool = step.view.pools.get(host.pool()?).filter(|_| !is_going(host))?;
        let (index, allowed) = pool.tightest_budget(BudgetReason::Unhealthy, nodes.try_into().ok()?, step.now)?;
        let going = step.view.hosts.values().filter(|other| other.pool() == host.pool() && is_going(other));
        let why = format!("budget {index} of NodePool {} allows {allowed} at once for Unhealthy", pool.meta.name);
        (going.count() >= allowed as usize).then_some((KeepCause::Budget, why))
    }

    /// A node that is being deleted is repaired too, since only a deadline ends a drain that its kubelet has left.
    pub(super) fn repair(&mut self, step: &mut Step) {
        let tallies = tallies(step);
        for host in step.view.hosts.values().filter(|host| managed_claim(host).is_some()) {
            let Some((ailment, tally)) = ailment(host).zip(tallies.get(&host.pool())) else { continue };
            if self.terminations.get(&host.id).is_some_and(|termination| termination.stage >= Stage::Drained) {
                continue;
            }
            if step.now < ailment.tolerated_until() {
                self.desk.visit_around(Key::Repairs, ailment.tolerated_until());
                continue;
            }
            let brake = (tally.unhealthy > (tally.nodes * MOST_UNHEALTHY_PERCENT).div_ceil(100)).then(|| {
                let scope = host.pool().map_or("the cluster".to_owned(), |pool| format!("pool {pool}"));
                (
                    KeepCause::Unhealthy,
                    format!("more than {MOST_UNHEALTHY_PERCENT}% of the nodes of {scope} are unhealthy"),
                )
            });
            let brake = brake.or_else(|| self.spent_repair_budget(host, tally.nodes, step));
            if let Some((cause, why)) = brake.or_else(|| super::doubt(step)) {
                if self.keep(host, Reason::Unhealthy, cause, &why, step) {
                    self.announce(host, true, "NodeRepairBlocked", &why, step);
                }
                self.desk.visit_around(Key::Repairs, step.now + RECHECK);
            } else if self.sentence(host, Cause::Unhealthy, step) {
                self.announce(host, true, "NodeRepair", &format!("{ailment}, so it is removed at once"), step);
            }
        }
    }
}
