//! The story of a disruption decision.

use tenon_actors::message::{CommandOutcome, Reason};
use tenon_model::Money;

use super::{Draft, Findings, Teller};
use crate::life::{DecisionId, NodeEvent, NodeId};
use crate::words::{self, capitalized, count, hourly, lasting};

impl Teller<'_> {
    fn typed_node(&self, id: NodeId) -> String {
        let node = &self.history.nodes[id];
        match node.known_offering() {
            Some(offering) => format!("{} ({})", self.node(id), offering.instance_type),
            None => self.node(id),
        }
    }

    /// What the decision set out to do, and why, in one sentence.
    pub(super) fn intent(&self, id: DecisionId) -> String {
        let (history, decision) = (self.history, &self.history.decisions[id]);
        let command = &decision.entry.command;
        let (subject, their) = match &decision.nodes[..] {
            [] => return format!("Each node that had been found {} was spared.", words::state(command.reason)),
            [_] => ("The node was".to_owned(), "its"),
            nodes => (format!("{} were", count(nodes.len(), "node")), "their"),
        };
        let detail = command.nodes.iter().map(|node| &node.detail).find(|detail| !detail.is_empty());
        let mut text = format!("{subject} {}", words::state(command.reason));
        text.extend(detail.map(|detail| format!(" ({detail})")));
        let pods: usize = command.nodes.iter().map(|node| node.pods as usize).sum();
        if !decision.replacements.is_empty() {
            text +=
                &format!(", and {} could take {their} place", self.some(&decision.replacements, 3, Self::typed_node));
        } else if pods > 0 && command.reason == Reason::Underutilized {
            text += &format!(", and {their} {} fitted on other nodes", count(pods, "pod"));
        }
        let price = |ids: &[NodeId]| ids.iter().filter_map(|id| history.nodes[*id].price).sum::<Money>();
        let (before, after) = (price(&decision.nodes), price(&decision.replacements));
        if command.reason.is_consolidation() && before > after {
            text += &format!(", saving {}", hourly(Money(before.0.saturating_sub(after.0))));
        }
        text + "."
    }

    pub(super) fn evidence(&self, id: DecisionId) -> Vec<String> {
        let sentences = self.history.row(&self.history.decisions[id]).evidence.sentences().into_iter();
        sentences.map(|(label, text)| format!("{}: {text}.", capitalized(label))).collect()
    }

    pub(super) fn decision_story(&self, id: DecisionId) -> Draft {
        let (history, decision) = (self.history, &self.history.decisions[id]);
        let command = &decision.entry.command;
        let nodes = self.some(&decision.nodes, 6, Self::typed_node);
        let text = if nodes.is_empty() {
            "Given up before it began.".to_owned()
        } else {
            format!("Decided to remove {nodes}.")
        };
        let mut lines = vec![self.line(decision.started, "decided", text).with(self.evidence(id))];
        let mut last = decision.ended;
        for &node_id in decision.nodes.iter().chain(&decision.replacements) {
            let (node, is_new) = (&history.nodes[node_id], decision.replacements.contains(&node_id));
            for (tick, event) in node.events.iter().filter(|(tick, _)| *tick >= decision.started) {
                use NodeEvent::{
                    Deleting, Gone, Initialized, Picked, Registered, Reprieved, RolledBack, Terminating, Vanished,
                };
                if !matches!(event, Picked(_) | Registered | Deleting | Terminating) {
                    lines.extend(self.node_line(node, *tick, event).map(|mut line| {
                        line.text = format!("{}: {}", self.node(node_id), line.text);
                        line.routine = decision.nodes.len() > 3;
                        line
                    }));
                    last = last.max(Some(*tick));
                }
                if matches!(event, RolledBack(..) | Reprieved(_) | Gone | Vanished)
                    || is_new && matches!(event, Initialized)
                {
                    break;
                }
            }
            if node.decision == Some(id) {
                lines.extend(self.drain_lines(node, &format!(" from {}", self.node(node_id))));
            }
        }
        lines.extend(self.breaks(decision.started, last));

        let is_draining =
            |node: &NodeId| history.nodes[*node].decision == Some(id) && history.nodes[*node].gone.is_none();
        let mut summary = vec![self.intent(id)];
        let took = lasting(history.between(decision.started, last.unwrap_or(decision.started)));
        summary.push(match (command.outcome, &decision.evicted[..]) {
            (CommandOutcome::InProgress, _) => "It is still in progress.".to_owned(),
            (CommandOutcome::RolledBack, _) => "It was rolled back, and no node went.".to_owned(),
            (CommandOutcome::Abandoned, _) => "It was abandoned, and no node went.".to_owned(),
            (CommandOutcome::Succeeded, _) if decision.archived => {
                "It succeeded. Retention has dropped the rest.".to_owned()
            }
            (CommandOutcome::Succeeded, pods) if decision.nodes.iter().any(is_draining) => {
                format!("Its drain is under way, and has evicted {} so far.", count(pods.len(), "pod"))
            }
            (CommandOutcome::Succeeded, []) => format!("It took {took} and evicted no pod."),
            (CommandOutcome::Succeeded, pods) => {
                format!("It took {took} and evicted {}.", self.pods(pods))
            }
        });
        summary.extend(command.spared.iter().take(5).map(|spared| {
            let life = history.nodes.iter().rposition(|it| it.first <= decision.started && *it.name() == *spared.name);
            format!("It spared {}: {}.", life.map_or(spared.name.to_string(), |id| self.node(id)), spared.reason)
        }));
        let command_id = Some(command.id.to_string());
        Draft {
            description: format!("a decision about {} nodes", command.reason.as_str()),
            findings: Findings { state: command.outcome.as_str(), summary, command_id, ..Findings::default() },
            lines,
        }
    }
}
