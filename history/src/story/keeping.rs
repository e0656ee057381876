//! Why a running node is still there.

use tenon_actors::message::Reason;
use tenon_model::{ConsolidationPolicy, DisruptionMode, Duration, KeepCause};

use super::Teller;
use crate::history::History;
use crate::life::{NodeEvent, NodeLife, Tick};
use crate::words;

/// Well above any validation period in use.
const LONGEST_VALIDATION: Duration = Duration::minutes(5);

/// One thing that keeps a node.
struct Finding {
    cause: Option<KeepCause>,
    /// Completes "because".
    why: String,
    when: Option<String>,
}

impl Teller<'_> {
    /// The kind of thing that keeps it, and sentences.
    pub(super) fn stay(&self, node: &NodeLife) -> (Option<&'static str>, Vec<String>) {
        let mut findings: Vec<_> = self.overdue(node).into_iter().chain([self.consolidation(node)]).collect();
        findings.dedup_by(|second, first| first.why == second.why);
        let mut summary = Vec::new();
        for (place, finding) in findings.iter().enumerate() {
            let opening = if place == 0 { "It is still here" } else { "Consolidation leaves it" };
            summary.push(format!("{opening} because {}.", finding.why));
            summary.extend(finding.when.clone());
        }
        (findings.first().and_then(|it| it.cause).map(|cause| words::cause(cause).0), summary)
    }

    /// What holds back a node that is due to go for another reason than its cost.
    fn overdue(&self, node: &NodeLife) -> Option<Finding> {
        let is_due = |wanted: Reason| match wanted {
            Reason::Drifted => node.state.drifted,
            Reason::Unhealthy => node.state.not_ready,
            other => other == Reason::Expired,
        };
        let is_finding = |event: &NodeEvent| wanted(event).is_some_and(is_due);
        let (tick, event) = node.events.iter().rfind(|(_, event)| is_finding(event))?;
        self.finding(*tick, event)
    }

    fn consolidation(&self, node: &NodeLife) -> Finding {
        let latest =
            node.events.iter().rev().find_map(|(tick, event)| Some((*tick, event, self.finding(*tick, event)?)));
        let latest_tick = latest.as_ref().map(|(tick, ..)| *tick);
        let look = node.looks.last().copied().zip(node.last_look.as_ref());
        let known_at = latest_tick.max(look.map(|(tick, _)| tick));
        let outdated = known_at.is_none() || last_churn(self.history, node) > known_at;
        if let Some(why) = self.setting_that_keeps(node).filter(|_| outdated) {
            return Finding { cause: Some(KeepCause::Setting), why, when: None };
        }
        let Some((tick, (cause, reason))) = look.filter(|(tick, _)| Some(*tick) > latest_tick) else {
            let unreached =
                || Finding { cause: None, why: "no search for savings has reached it yet".to_owned(), when: None };
            return latest.map_or_else(unreached, |(.., finding)| finding);
        };
        let since =
            latest.filter(|(_, event, _)| matches!(event, NodeEvent::Kept { cause: known, .. } if known == cause));
        let since = since.map(|(first, ..)| format!(", and each time since {}", self.when(first))).unwrap_or_default();
        let when = Some(format!("A search found that {}{since}.", self.at(tick)));
        Finding { cause: Some(*cause), why: format!("of {}: {reason}", words::cause(*cause).1), when }
    }

    fn finding(&self, tick: Tick, event: &NodeEvent) -> Option<Finding> {
        let (cause, why) = match event {
            NodeEvent::Kept { cause, reason, .. } => (Some(*cause), format!("of {}: {reason}", words::cause(*cause).1)),
            NodeEvent::Validating(_) if self.history.between(tick, self.history.last_tick()) > LONGEST_VALIDATION => {
                (None, "it was validated, and no decision has taken it since".to_owned())
            }
            NodeEvent::Validating(_) => {
                (None, "it is being validated, and goes only if no pod comes or leaves".to_owned())
            }
            NodeEvent::Spared(why) | NodeEvent::Overtaken(why) | NodeEvent::RolledBack(_, why) => {
                (None, format!("it was spared when it was about to go: {why}"))
            }
            NodeEvent::Reprieved(id) => (None, format!("{} was given up", self.decision(*id))),
            _ => return None,
        };
        let when = match wanted(event).filter(|wanted| *wanted != Reason::Underutilized) {
            Some(wanted) => format!("It is {}, and that was found {}.", words::state(wanted), self.at(tick)),
            None if self.history.facts_from == Some(self.history.time(tick)) => {
                format!("That already held at the start of the journal, {}.", self.at(tick))
            }
            None => format!("That was found {}.", self.at(tick)),
        };
        Some(Finding { cause, why, when: Some(when) })
    }

    fn at(&self, tick: Tick) -> String {
        format!("at {} (position {})", self.when(tick), self.history.place(tick).position)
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

fn wanted(event: &NodeEvent) -> Option<Reason> {
    match event {
        NodeEvent::Kept { wanted, .. } | NodeEvent::Validating(wanted) => Some(*wanted),
        _ => None,
    }
}

fn last_churn(history: &History, node: &NodeLife) -> Option<Tick> {
    let pods = node.residents.iter().map(|id| &history.pods[*id]).filter(|pod| !pod.belongs_to_node);
    pods.filter_map(|pod| pod.ending.or(pod.gone).or(pod.bound.filter(|bound| *bound != pod.first))).max()
}
