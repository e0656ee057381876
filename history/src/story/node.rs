//! The story of a node.

use tenon_model::Duration;

use super::{Draft, Line, Teller};
use crate::find::Subject;
use crate::life::{NodeEvent, NodeId, NodeLife, PodEvent, Tick};
use crate::words::{self, count, hourly, lasting, moment, some};

impl Teller<'_> {
    pub(super) fn node_story(&self, id: NodeId) -> Draft {
        let (history, node) = (self.history, &self.history.nodes[id]);
        let mut findings = self.verdict(id);
        let mut lines: Vec<_> = self.breaks(node.first, node.gone).collect();
        match &node.origin {
            Some(origin) => {
                let (line, lost_types) = self.plan_line(node, origin);
                let verb = if node.launched.is_some() { "launched" } else { "planned" };
                findings.summary.push(format!("It was {verb} at {} {}.", self.when(node.first), self.purpose(origin)));
                findings.lost_types = lost_types;
                lines.push(line);
            }
            None => {
                let created =
                    node.created.map(|time| format!(" It was created at {}.", moment(time))).unwrap_or_default();
                lines.push(self.line(
                    node.first,
                    "seen",
                    format!("First seen; the journal does not hold its launch.{created}"),
                ));
            }
        }
        for (place, (tick, event)) in node.events.iter().enumerate() {
            lines.extend(self.node_line(node, *tick, event).map(|line| match event {
                NodeEvent::Kept { .. } => {
                    line.with(self.later_looks(node, place, "Considered", "with the same result"))
                }
                NodeEvent::Validating(_) => {
                    line.with(self.later_looks(node, place, "Then considered", "and kept after all"))
                }
                _ => line,
            }));
        }
        lines.extend(self.drain_lines(node, ""));
        let namesake = history.nodes[..id].iter().rposition(|other| other.node.is_some() && other.node == node.node);
        findings.summary.extend(namesake.map(|old| self.namesake(Subject::Node(old))));
        Draft { description: self.describe_node(node), findings, lines }
    }

    fn describe_node(&self, node: &NodeLife) -> String {
        let offering = node.known_offering();
        let parts = [
            offering.map(ToString::to_string),
            node.price.map(hourly),
            node.pool.as_ref().map(|pool| format!("pool {pool}")),
            node.claim.as_ref().map(|claim| format!("NodeClaim {claim}")),
            node.instance_id().filter(|id| *id != node.name()).map(|id| format!("instance {id}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// The searches that kept it between this event and the next finding.
    fn later_looks(&self, node: &NodeLife, place: usize, verb: &str, result: &str) -> Vec<String> {
        let ends_it = |event: &NodeEvent| {
            matches!(event, NodeEvent::Kept { .. } | NodeEvent::Validating(_) | NodeEvent::Picked(_))
        };
        let next = node.events.iter().skip(place + 1).find(|(_, event)| ends_it(event));
        let from = node.looks.partition_point(|look| node.events.get(place).is_some_and(|(tick, _)| look <= tick));
        let mut to = node.looks.partition_point(|look| next.is_none_or(|(tick, _)| look < tick));
        // The last search before another reason is the one that found it.
        if let Some((tick, NodeEvent::Kept { .. })) = next
            && to > from
            && self.history.between(node.looks[to - 1], *tick) < Duration::seconds(1)
        {
            to -= 1;
        }
        let last = node.looks.get(from..to).and_then(<[Tick]>::last);
        let sentence =
            |last: &Tick| format!("{verb} {} {result}, last at {}.", count(to - from, "more time"), self.when(*last));
        last.map(sentence).into_iter().collect()
    }

    pub(super) fn node_line(&self, node: &NodeLife, tick: Tick, event: &NodeEvent) -> Option<Line> {
        let since = |start: Option<Tick>| lasting(self.history.between(start.unwrap_or(tick), tick));
        let (kind, text) = match event {
            NodeEvent::Withdrawn(why) => ("withdrawn", format!("Its NodeClaim could not be created: {why}.")),
            NodeEvent::OutOfCapacity(offerings) => {
                ("no-capacity", format!("EC2 had no capacity for {}.", some(offerings, 3)))
            }
            NodeEvent::LaunchFailed(why) => ("launch-failed", format!("The launch failed: {why}.")),
            NodeEvent::Launched(offering) if node.origin.as_ref().is_some_and(|it| it.plan.offering == *offering) => {
                ("launched", "EC2 launched the instance.".to_owned())
            }
            NodeEvent::Launched(offering) => ("launched", format!("EC2 launched it as {offering}.")),
            NodeEvent::Overpaid { planned, paid } => (
                "overpaid",
                format!("That costs {}, where the plan had counted on {}.", hourly(*paid), hourly(*planned)),
            ),
            NodeEvent::Registered => {
                ("registered", format!("It joined the cluster, {} after its launch.", since(node.launched)))
            }
            NodeEvent::Initialized => {
                ("initialized", format!("It was ready for pods, {} after its launch.", since(node.launched)))
            }
            NodeEvent::GaveUp(why) => ("gave-up", format!("Tenon gave up on it: {why}.")),
            NodeEvent::Ready(true) => ("ready", "It was Ready again.".to_owned()),
            NodeEvent::Ready(false) => ("not-ready", "It stopped being Ready.".to_owned()),
            NodeEvent::Cordoned(true) => ("cordoned", "Someone cordoned it.".to_owned()),
            NodeEvent::Cordoned(false) => ("uncordoned", "Its cordon was lifted.".to_owned()),
            NodeEvent::Tainted(true) => ("tainted", "It was tainted, to keep new pods off.".to_owned()),
            NodeEvent::Tainted(false) => ("untainted", "The taint was taken off.".to_owned()),
            NodeEvent::Drifted(why) => ("drifted", format!("It was marked as drifted ({why}).")),
            NodeEvent::Notice(kind) => ("notice", format!("{}.", words::notice(*kind))),
            NodeEvent::Validating(reason) => {
                ("validating", format!("Found {}, and watched for churn.", words::state(*reason)))
            }
            NodeEvent::Kept { wanted, cause, reason } => {
                ("kept", format!("Considered as {} and kept by {}: {reason}.", wanted.as_str(), words::cause(*cause).1))
            }
            NodeEvent::Spared(why) => ("spared", format!("Spared: {why}.")),
            NodeEvent::Overtaken(why) => ("overtaken", format!("A decision to remove it was overtaken: {why}.")),
            NodeEvent::Picked(id) => {
                let text = format!("Picked by {}. {}", self.decision(*id), self.intent(*id));
                return Some(self.line(tick, "picked", text).with(self.evidence(*id)));
            }
            NodeEvent::Confirmed => {
                ("confirmed", "A last look, past every cache, found nothing in the way.".to_owned())
            }
            NodeEvent::RolledBack(id, why) => {
                ("rolled-back", format!("Rolled back from {}: {why}.", self.decision(*id)))
            }
            NodeEvent::Reprieved(id) => {
                ("rolled-back", format!("It stays, since {} was given up.", self.decision(*id)))
            }
            NodeEvent::LatePod(pod) => {
                ("late-pod", format!("Pod {pod} bound after the last look, and is drained like any other."))
            }
            NodeEvent::Deleting => ("deleting", "Its deletion began.".to_owned()),
            NodeEvent::Terminating => ("terminating", "Tenon terminated the instance.".to_owned()),
            NodeEvent::Gone if node.launched.is_none() && node.created.is_none() && node.decision.is_none() => {
                return None;
            }
            NodeEvent::Gone => ("gone", "It was gone.".to_owned()),
            NodeEvent::Vanished => {
                ("gone", "It was missing from a fresh list, so it went while the journal was not looking.".to_owned())
            }
        };
        let line = self.line(tick, kind, text);
        Some(if matches!(kind, "validating" | "kept" | "spared" | "overtaken" | "ready" | "not-ready") {
            line.routine()
        } else {
            line
        })
    }

    /// The evictions from a node in one line, and those that were held up in another.
    pub(super) fn drain_lines(&self, node: &NodeLife, from: &str) -> Vec<Line> {
        let (mut evicted, mut forced, mut held) = (Vec::new(), Vec::new(), Vec::new());
        for &id in node.residents.iter().filter(|id| !self.history.pods[**id].belongs_to_node) {
            let pod = &self.history.pods[id];
            let protected = pod.events.iter().find(|(_, event)| matches!(event, PodEvent::Protected { .. }));
            held.extend(protected.map(|(tick, _)| (*tick, id)));
            if let Some((tick, eviction)) = pod.eviction() {
                (if eviction.forced { &mut forced } else { &mut evicted }).push((tick, id));
            }
        }
        let groups = [
            (evicted, "evicted", "Tenon evicted", ""),
            (held, "held", "A PDB held up the eviction of", ""),
            (forced, "deleted", "Tenon deleted", ", since the drain had run out of time"),
        ];
        let line = |(mut pods, kind, verb, why): (Vec<(Tick, usize)>, &'static str, &str, &str)| {
            pods.sort();
            let (first, last) = (pods.first()?.0, pods.last()?.0);
            let took =
                Some(self.history.between(first, last)).filter(|took| *took >= Duration::seconds(1) && kind != "held");
            let took = took.map(|took| format!(" over {}", lasting(took))).unwrap_or_default();
            let pods: Vec<_> = pods.into_iter().map(|(_, id)| id).collect();
            Some(self.line(first, kind, format!("{verb} {}{from}{took}{why}.", self.pods(&pods))))
        };
        groups.into_iter().filter_map(line).collect()
    }
}
