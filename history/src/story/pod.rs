//! The story of a pod.

use super::{Draft, Findings, Line, Teller};
use crate::find::Subject;
use crate::life::{DecisionId, NodeId, PodEvent, PodId, PodLife, Tick};
use crate::words::{count, lasting, moment, size};

impl Teller<'_> {
    pub(super) fn pod_story(&self, id: PodId) -> Draft {
        let (history, pod) = (self.history, &self.history.pods[id]);
        let eviction = pod.eviction();
        // The plain name is this pod's, whatever namesakes come up.
        self.pod(id);
        let (state, mut summary) = match (eviction, pod.ending.or(pod.gone), pod.node) {
            (Some(_), ..) => ("evicted", self.eviction_summary(id, "It")),
            (None, Some(end), _) if pod.finished => {
                ("finished", vec![format!("It ran to its end at {}.", self.when(end))])
            }
            (None, Some(end), _) => ("deleted", vec![self.other_end(pod, end)]),
            (None, None, Some(node)) => ("running", self.whereabouts(pod, node)),
            (None, None, None) => ("pending", Vec::new()),
        };
        summary.extend(self.wait_summary(id, "It"));
        let predecessor = pod.events.iter().find_map(|(_, event)| match event {
            PodEvent::Succeeds(old) => Some(*old),
            _ => None,
        });
        match predecessor {
            // Whoever asks about a StatefulSet's pod by name most likely means the eviction of the one before.
            Some(old) if history.pods[old].name == pod.name => {
                summary.extend(self.eviction_summary(old, &format!("The pod before it, {},", self.pod(old))));
            }
            _ => {
                summary.extend(
                    predecessor.map(|old| format!("It took the place of {}, which Tenon moved.", self.pod(old))),
                );
                let namesake = history.pods[..id].iter().rposition(|other| other.name == pod.name);
                summary.extend(namesake.map(|old| self.namesake(Subject::Pod(old))));
            }
        }
        let command_id =
            eviction.and_then(|(_, it)| it.decision).map(|id| history.decisions[id].entry.command.id.to_string());
        Draft {
            description: format!("a pod of {}, requesting {}", self.workload(pod.workload), size(pod.cpu, pod.memory)),
            findings: Findings { state, summary, command_id, wait_stages: self.wait_stages(id), ..Findings::default() },
            lines: self.pod_lines(pod),
        }
    }

    fn whereabouts(&self, pod: &PodLife, node: NodeId) -> Vec<String> {
        let mut summary = vec![format!("It is on {}, and Tenon has not evicted it.", self.node(node))];
        if let Some(decision) = self.history.nodes[node].decision {
            summary.push(format!(
                "That node is being removed by {}. {}",
                self.decision(decision),
                self.intent(decision)
            ));
        }
        if let Some((_, PodEvent::Protected { why, times, .. })) = pod.events.last() {
            summary.push(format!("Its eviction was refused {}: {why}.", count(*times as usize, "time")));
        }
        summary
    }

    fn other_end(&self, pod: &PodLife, end: Tick) -> String {
        let (history, at) = (self.history, self.when(end));
        let node =
            pod.node.filter(|id| history.nodes[*id].deleting.or(history.nodes[*id].gone).is_some_and(|it| it <= end));
        match node {
            _ if matches!(pod.events.last(), Some((_, PodEvent::EvictionUnanswered))) => {
                format!(
                    "It went at {at}. Tenon had asked for its eviction and got no clear answer, so that is the likely cause."
                )
            }
            _ if !pod.listed && pod.ending.is_none() => {
                format!("It went some time before {at}, while the journal was not looking.")
            }
            Some(node) => {
                format!("Tenon did not evict it. It went at {at}, as its node {} was going.", self.node(node))
            }
            None => {
                format!("Tenon did not evict it. Something else deleted it at {at}, such as a scale-down or a rollout.")
            }
        }
    }

    /// Who evicted it, why, and where it went, in sentences about `name`.
    pub(super) fn eviction_summary(&self, id: PodId, name: &str) -> Vec<String> {
        let (history, pod) = (self.history, &self.history.pods[id]);
        let Some(((tick, eviction), node)) = pod.eviction().zip(pod.node) else { return Vec::new() };
        let verb = if eviction.forced { "deleted, at the drain's deadline," } else { "evicted" };
        let cause = match eviction.decision {
            Some(decision) => format!("for {}. {}", self.decision(decision), self.intent(decision)),
            None => "because that node was being deleted.".to_owned(),
        };
        let mut summary =
            vec![format!("{name} was {verb} from {} by Tenon at {}, {cause}", self.node(node), self.when(tick))];
        let meant = destination(pod, eviction.decision);
        let successor = pod.events.iter().find_map(|(_, event)| match event {
            PodEvent::SucceededBy(successor) => Some(*successor),
            _ => None,
        });
        let outcome = successor.map(|id| {
            let successor = &history.pods[id];
            let place = match successor.node {
                Some(node) if Some(node) == meant => "landed there".to_owned(),
                Some(node) => format!("landed on {}", self.node(node)),
                None if successor.is_active() => "is still waiting for a node".to_owned(),
                None => "was deleted before it had a node".to_owned(),
            };
            let ready = successor.ready.map(|ready| match ready > tick {
                true => format!(" and was Ready {} after the eviction", lasting(history.between(tick, ready))),
                false => " and was Ready before the eviction".to_owned(),
            });
            format!("The next pod of its workload, {}, {place}{}.", self.pod(id), ready.unwrap_or_default())
        });
        let plan = meant.map(|node| format!("It was meant to go to {}.", self.node(node)));
        let sequel: Vec<_> = plan.into_iter().chain(outcome).collect();
        summary.extend((!sequel.is_empty()).then(|| sequel.join(" ")));
        summary
    }

    fn pod_lines(&self, pod: &PodLife) -> Vec<Line> {
        let history = self.history;
        let fresh = history.birth(pod) == history.time(pod.first);
        let mut lines = vec![match fresh {
            true => self.line(pod.first, "created", "It was created."),
            false => self.line(pod.first, "seen", format!("First seen. It was created at {}.", moment(pod.created))),
        }];
        lines.extend(
            pod.unschedulable.map(|tick| self.line(tick, "unschedulable", "kube-scheduler found no node for it.")),
        );
        lines.extend(pod.events.iter().filter_map(|(tick, event)| self.pod_line(pod, *tick, event)));
        if let Some((tick, node)) = pod.bound.zip(pod.node) {
            let by_tenon = pod.events.iter().any(|(_, event)| matches!(event, PodEvent::BoundByTenon));
            let verb = match () {
                () if tick == pod.first => "It was on",
                () if by_tenon => "Tenon bound it to",
                () => "kube-scheduler bound it to",
            };
            lines.push(self.line(tick, "bound", format!("{verb} {}.", self.node(node))));
        }
        lines.extend(pod.ready.filter(|tick| *tick != pod.first).map(|tick| self.line(tick, "ready", "It was Ready.")));
        lines.extend(pod.ending.map(|tick| match pod.finished {
            true => self.line(tick, "finished", "It finished."),
            false => self.line(tick, "terminating", "It began to terminate."),
        }));
        lines.extend(pod.gone.map(|tick| self.line(tick, "gone", "It was gone.")));
        lines.extend(self.breaks(pod.first, Some(pod.settled().unwrap_or(history.last_tick()))));
        lines
    }

    fn pod_line(&self, pod: &PodLife, tick: Tick, event: &PodEvent) -> Option<Line> {
        let history = self.history;
        let place = |id: NodeId| {
            let node = &history.nodes[id];
            let state = match () {
                () if node.first == tick => "a new node",
                () if node.claim.is_some() && node.initialized.is_none_or(|at| at > tick) => "which was on its way",
                () => "which had room",
            };
            format!("{}, {state}", self.node(id))
        };
        Some(match event {
            PodEvent::Gated => self.line(tick, "gated", "It had scheduling gates."),
            PodEvent::Ungated => self.line(tick, "ungated", "Its scheduling gates were lifted."),
            PodEvent::Refused(why) => {
                self.line(tick, "refused", "No pool could take it.").with(refusals(why)).routine()
            }
            PodEvent::Planned(node) if pod.bound.is_some_and(|bound| bound < tick) => self
                .line(tick, "moving", format!("Its node was going, and Tenon planned it onto {}.", place(*node)))
                .routine(),
            PodEvent::Planned(node) => {
                self.line(tick, "planned", format!("Tenon planned it onto {}.", place(*node))).routine()
            }
            PodEvent::Released => {
                self.line(tick, "released", "It had not landed there, so it was to be planned again.").routine()
            }
            PodEvent::Moving(id, node) => {
                let text =
                    format!("Its node was picked by {}, which meant it to go to {}.", self.decision(*id), place(*node));
                let line = self.line(tick, "moving", text);
                if pod.eviction().is_some_and(|(_, it)| it.decision == Some(*id)) {
                    line.with(self.evidence(*id))
                } else {
                    line.routine()
                }
            }
            PodEvent::Surging => {
                self.line(tick, "surging", "Tenon had a successor started while this pod still served.")
            }
            PodEvent::Protected { why, last, times } => {
                let again =
                    (*times > 1).then(|| format!("It was refused {times} times, last at {}.", self.when(*last)));
                self.line(tick, "held", format!("Its eviction was refused: {why}."))
                    .with(again.into_iter().collect())
                    .routine()
            }
            PodEvent::Evicted(eviction) if eviction.forced => {
                self.line(tick, "deleted", "Tenon deleted it, since its node's drain had run out of time.")
            }
            PodEvent::Evicted(_) => self.line(tick, "evicted", "Tenon evicted it, through the Eviction API."),
            PodEvent::EvictionUnanswered => {
                self.line(tick, "unanswered", "Tenon asked to evict it, and got no clear answer.")
            }
            PodEvent::SucceededBy(next) => {
                self.line(tick, "succeeded", format!("Its workload made {}.", self.pod(*next)))
            }
            PodEvent::Succeeds(_) | PodEvent::BoundByTenon => return None,
        })
    }
}

/// Where the decision that evicted it, or else the last plan, meant it to go.
fn destination(pod: &PodLife, decision: Option<DecisionId>) -> Option<NodeId> {
    pod.events.iter().rev().find_map(|(tick, event)| match event {
        PodEvent::Moving(by, node) if Some(*by) == decision => Some(*node),
        PodEvent::Planned(node) if pod.bound.is_some_and(|bound| bound < *tick) => Some(*node),
        _ => None,
    })
}

/// The planner gives one reason for each pool, in one text.
pub(super) fn refusals(reason: &str) -> Vec<String> {
    let mut parts = reason.split("; pool ");
    let first = parts.next().map(str::to_owned);
    first.into_iter().chain(parts.map(|part| format!("pool {part}"))).collect()
}
