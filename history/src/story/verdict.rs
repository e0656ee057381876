//! The short answer about a node: what removed it, or why it is still there.

use tenon_actors::message::CommandOutcome;
use tenon_model::{ConsolidationPolicy, DisruptionMode};

use super::{Findings, Teller};
use crate::history::History;
use crate::life::{DecisionId, NodeEvent, NodeId, NodeLife, PodEvent, Tick};
use crate::words::{self, count, lasting, percent};

impl Teller<'_> {
    pub(super) fn verdict(&self, id: NodeId) -> Findings {
        let (history, node) = (self.history, &self.history.nodes[id]);
        let given_up = |id: &DecisionId| history.decisions[*id].entry.command.outcome == CommandOutcome::Abandoned;
        let decision = node.decision.filter(|id| node.deleting.is_some() || node.gone.is_some() || !given_up(id));
        let command_id = decision.map(|id| history.decisions[id].entry.command.id.to_string());
        let (state, summary, kept_by) = match (node.gone, decision) {
            (Some(gone), _) => ("gone", self.removal(node, gone, decision), None),
            (None, Some(_)) => ("leaving", self.departure(node, decision), None),
            (None, None) if node.deleting.is_some() => ("leaving", self.departure(node, None), None),
            (None, None) if node.claim.is_none() => (
                "unmanaged",
                vec!["It has no NodeClaim, so Tenon never removes it.".to_owned(), self.fullness(node)],
                None,
            ),
            (None, None) if node.initialized.is_none() => ("starting", vec![self.start(node)], None),
            (None, None) => {
                let (kept_by, mut summary) = self.stay(node);
                summary.push(self.fullness(node));
                ("running", summary, kept_by)
            }
        };
        Findings { state, summary, command_id, kept_by, ..Findings::default() }
    }

    fn removal(&self, node: &NodeLife, gone: Tick, decision: Option<DecisionId>) -> Vec<String> {
        let cause = match (decision, failure(node)) {
            (Some(id), _) => format!("It was removed by {}. {}", self.decision(id), self.intent(id)),
            (None, Some(why)) => format!("It never became a working node: {why}."),
            (None, None) => "It is gone, and no decision of Tenon's in the journal removed it.".to_owned(),
        };
        let lived =
            node.launched.filter(|_| node.origin.is_some()).map(|launched| self.history.between(launched, gone));
        let cost = lived.zip(self.history.price(node)).map(|(lived, price)| {
            format!(", after {} and about ${:.2}", lasting(lived), price.dollars() * lived.0 as f64 / 3_600_000.0)
        });
        vec![cause, format!("It was gone at {}{}.", self.when(gone), cost.unwrap_or_default())]
    }

    fn departure(&self, node: &NodeLife, decision: Option<DecisionId>) -> Vec<String> {
        let history = self.history;
        let cause = match (decision, failure(node)) {
            (Some(id), _) => format!("It is being removed by {}. {}", self.decision(id), self.intent(id)),
            (None, Some(why)) => format!("Tenon gave up on it, and is removing it: {why}."),
            (None, None) => "It is being deleted, by no decision that the journal holds.".to_owned(),
        };
        let replacements = decision.iter().flat_map(|id| &history.decisions[*id].replacements);
        let booting: Vec<_> = replacements.copied().filter(|id| history.nodes[*id].initialized.is_none()).collect();
        let left =
            node.residents.iter().copied().filter(|id| history.pods[*id].gone.is_none() && !history.pods[*id].finished);
        let left: Vec<_> = left.filter(|id| !history.pods[*id].belongs_to_node).collect();
        let protected = left.iter().filter(|id| history.pods[**id].is_active()).find_map(|id| {
            match history.pods[*id].events.last()? {
                (_, PodEvent::Protected { why, times, .. }) => Some((*id, why, *times)),
                _ => None,
            }
        });
        let wait = match protected {
            _ if node.state.terminating => "It waits for EC2 to shut the instance down.".to_owned(),
            _ if node.deleting.is_none() && !booting.is_empty() => {
                format!("It waits for {} to be ready.", self.some(&booting, 3, Self::node))
            }
            _ if node.deleting.is_none() => "It waits for its taint to settle, and for a last look.".to_owned(),
            Some((pod, why, times)) => {
                format!(
                    "Its drain is held up: evicting {} was refused {} ({why}).",
                    self.pod(pod),
                    count(times as usize, "time")
                )
            }
            None if left.is_empty() => "Its drain waits only for DaemonSet pods and volumes.".to_owned(),
            None => format!("Its drain waits for {}.", self.pods(&left)),
        };
        vec![cause, wait]
    }

    fn start(&self, node: &NodeLife) -> String {
        let (since, stage) = match (node.launched, node.registered) {
            (_, Some(registered)) => (registered, "It has joined the cluster, and is not ready for pods"),
            (Some(launched), None) => (launched, "Its instance runs, and has not joined the cluster"),
            (None, None) if self.history.scene(node.first).is_some_and(|(settings, _)| settings.dry_run) => {
                return "It was only planned, since the controller ran with --dry-run.".to_owned();
            }
            (None, None) => (node.first, "It has no instance"),
        };
        format!("{stage} after {}.", lasting(self.history.between(since, self.history.last_tick())))
    }

    fn fullness(&self, node: &NodeLife) -> String {
        let load = self.history.load(node, self.history.last_tick());
        let (cpu, memory) = (percent(load.cpu, node.cpu), percent(load.memory, node.memory));
        format!(
            "It runs {} besides DaemonSets, and is {cpu}% full by cpu and {memory}% by memory.",
            count(load.pods, "pod")
        )
    }

    /// What keeps a running node.
    fn stay(&self, node: &NodeLife) -> (Option<&'static str>, Vec<String>) {
        let is_finding = |event: &NodeEvent| {
            use NodeEvent::{Kept, Overtaken, Reprieved, RolledBack, Spared, Validating};
            matches!(event, Kept { .. } | Validating(_) | Spared(_) | Overtaken(_) | RolledBack(..) | Reprieved(_))
        };
        let latest = node.events.iter().enumerate().rfind(|(_, (_, event))| is_finding(event));
        let setting = self.setting_that_keeps(node);
        let still = |why: &str| format!("It is still here because {why}.");
        let Some((place, (tick, event))) = latest else {
            let why = setting.as_deref().unwrap_or("no search for savings has reached it yet");
            return (setting.as_ref().map(|_| "setting"), vec![still(why)]);
        };
        let at = format!("at {}, position {}", self.when(*tick), self.history.place(*tick).position);
        let (kept_by, finding) = match event {
            NodeEvent::Kept { cause, reason, .. } => {
                let (name, phrase) = words::cause(*cause);
                let looks = self.later_looks(node, place).map(|it| format!(" {it}")).unwrap_or_default();
                (
                    Some(name),
                    vec![
                        format!("It is still here because of {phrase}: {reason}."),
                        format!("That was found {at}.{looks}"),
                    ],
                )
            }
            NodeEvent::Validating(reason) => {
                let state = words::state(*reason);
                (
                    None,
                    vec![format!(
                        "It was found {state} {at}, and goes if no pod comes or leaves during its validation."
                    )],
                )
            }
            NodeEvent::Spared(why) | NodeEvent::Overtaken(why) | NodeEvent::RolledBack(_, why) => {
                (None, vec![format!("It was about to be removed, and was spared {at}: {why}.")])
            }
            _ => (None, vec![format!("It was about to be removed, and that was given up {at}.")]),
        };
        // A finding about drift or expiry stands whatever consolidation may do.
        let about_savings = !matches!(event, NodeEvent::Kept { wanted, .. } | NodeEvent::Validating(wanted) if !crate::report::is_consolidation(*wanted));
        let outdated = last_churn(self.history, node).is_some_and(|churn| churn > *tick);
        match setting.filter(|_| about_savings && outdated) {
            Some(why) => {
                let earlier =
                    self.node_line(node, *tick, event).map(|line| format!("Before that, {at}: {}", line.text));
                (Some("setting"), [still(&why)].into_iter().chain(earlier).collect())
            }
            None => (kept_by, finding),
        }
    }

    /// Why consolidation does not look at it at all.
    fn setting_that_keeps(&self, node: &NodeLife) -> Option<String> {
        let (history, now) = (self.history, self.history.last_tick());
        let view = history.rules_at(now);
        let name = node.pool.as_ref()?;
        let Some(pool) = view.pools.get(name) else { return Some(format!("its pool {name} is not known")) };
        let in_use = history.load(node, now).pods > 0;
        Some(match (view.settings.disruption, pool.consolidate_after) {
            (DisruptionMode::Off, _) => "the controller runs with --disruption off".to_owned(),
            _ if pool.replicas.is_some() => format!("pool {name} is static"),
            (_, None) => format!("pool {name} has consolidateAfter: Never"),
            (DisruptionMode::Empty, _) if in_use => {
                "it has pods, and the controller runs with --disruption empty".to_owned()
            }
            _ if in_use && pool.consolidation_policy == ConsolidationPolicy::WhenEmpty => {
                format!("it has pods, and pool {name} has consolidationPolicy: WhenEmpty")
            }
            (_, Some(after)) => {
                let churn = last_churn(history, node).or(node.initialized)?;
                if history.between(churn, now) >= after {
                    return None;
                }
                format!("its pods last changed at {}, and pool {name} has consolidateAfter: {after}", self.when(churn))
            }
        })
    }
}

fn last_churn(history: &History, node: &NodeLife) -> Option<Tick> {
    let pods = node.residents.iter().map(|id| &history.pods[*id]).filter(|pod| !pod.belongs_to_node);
    pods.filter_map(|pod| pod.ending.or(pod.gone).or(pod.bound.filter(|bound| *bound != pod.first))).max()
}

fn failure(node: &NodeLife) -> Option<&str> {
    node.events.iter().find_map(|(_, event)| match event {
        NodeEvent::Withdrawn(why) | NodeEvent::GaveUp(why) => Some(&**why),
        _ => None,
    })
}
