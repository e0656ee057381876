//! The story of a workload: its evictions and its waits.

use std::collections::BTreeMap;

use tenon_model::Duration;

use super::pod::refusals;
use super::{Draft, Findings, Line, Teller};
use crate::life::{PodEvent, PodId, Tick, WorkloadId};
use crate::words::{count, lasting, some};

impl Teller<'_> {
    pub(super) fn workload_story(&self, id: WorkloadId) -> Draft {
        let history = self.history;
        let pods: Vec<PodId> = (0..history.pods.len()).filter(|pod| history.pods[*pod].workload == id).collect();
        let those =
            |test: &dyn Fn(PodId) -> bool| -> Vec<PodId> { pods.iter().copied().filter(|pod| test(*pod)).collect() };
        let active = those(&|pod| history.pods[pod].is_active());
        let pending = those(&|pod| history.pods[pod].settled().is_none());
        let evicted = those(&|pod| history.pods[pod].eviction().is_some());
        let waited = those(&|pod| history.pods[pod].unschedulable.is_some());

        let mut summary = Vec::new();
        if let Some(&pod) = pending.first() {
            summary.push(format!("It has {} without a node.", count(pending.len(), "pod")));
            summary.extend(self.wait_summary(pod, &self.pod(pod)));
        }
        let last_evicted =
            evicted.iter().copied().max_by_key(|pod| history.pods[*pod].eviction().map(|(tick, _)| tick));
        match last_evicted {
            Some(last) => {
                summary.push(format!("Tenon has evicted {} of its pods: {}.", evicted.len(), self.by_reason(&evicted)));
                summary.push(self.eviction_summary(last, &format!("The latest, {},", self.pod(last))).join(" "));
            }
            None => summary.push("Tenon has evicted none of its pods.".to_owned()),
        }
        let mut waits: Vec<_> =
            waited.iter().filter_map(|pod| Some((history.wait(&history.pods[*pod])?, *pod))).collect();
        waits.sort();
        match waits.last().zip(waits.get(waits.len() / 2)) {
            Some(((_, longest), (median, _))) => {
                summary.push(format!(
                    "{} of its pods found no room at first. The median wait was {}.",
                    waits.len(),
                    lasting(*median)
                ));
                summary.extend(
                    self.wait_summary(*longest, &format!("The slowest, {},", self.pod(*longest)))
                        .filter(|_| pending.first() != Some(longest)),
                );
            }
            None if pending.is_empty() => summary.push("None of its pods had to wait for Tenon.".to_owned()),
            None => {}
        }

        let mut lines = self.eviction_lines(&evicted);
        lines.extend(self.wait_lines(&waited));
        let state = match () {
            () if !pending.is_empty() => "pending",
            () if active.is_empty() => "gone",
            () => "running",
        };
        let decision = last_evicted.and_then(|pod| history.pods[pod].eviction()?.1.decision);
        let command_id = decision.map(|id| history.decisions[id].entry.command.id.to_string());
        Draft {
            description: format!("{} now, and {} in the journal", count(active.len(), "pod"), pods.len()),
            findings: Findings { state, summary, command_id, ..Findings::default() },
            lines,
        }
    }

    fn by_reason(&self, evicted: &[PodId]) -> String {
        let mut reasons = BTreeMap::<_, usize>::new();
        for (_, eviction) in evicted.iter().filter_map(|pod| self.history.pods[*pod].eviction()) {
            let reason =
                eviction.decision.map_or("deleted", |id| self.history.decisions[id].entry.command.reason.as_str());
            *reasons.entry(reason).or_default() += 1;
        }
        some(reasons.into_iter().map(|(reason, pods)| format!("{pods} as their node was {reason}")), usize::MAX)
    }

    /// One for each decision.
    fn eviction_lines(&self, evicted: &[PodId]) -> Vec<Line> {
        let mut groups = BTreeMap::<_, (Tick, Vec<PodId>)>::new();
        for &id in evicted {
            let pod = &self.history.pods[id];
            if let Some((tick, eviction)) = pod.eviction() {
                let group = groups
                    .entry((eviction.decision, pod.node.filter(|_| eviction.decision.is_none())))
                    .or_insert((tick, Vec::new()));
                group.0 = group.0.min(tick);
                group.1.push(id);
            }
        }
        let line = |((decision, _), (tick, pods)): ((Option<usize>, _), (Tick, Vec<PodId>))| {
            let cause = decision.map_or(", whose node was being deleted.".to_owned(), |id| {
                format!(" for {}. {}", self.decision(id), self.intent(id))
            });
            self.line(tick, "evicted", format!("Tenon evicted {}{cause}", self.some(&pods, 3, Self::pod))).routine()
        };
        groups.into_iter().map(line).collect()
    }

    /// One for the pods of each plan.
    fn wait_lines(&self, waited: &[PodId]) -> Vec<Line> {
        let history = self.history;
        let (mut planned, mut refused) = (BTreeMap::<_, Vec<PodId>>::new(), BTreeMap::<_, Vec<PodId>>::new());
        for &id in waited {
            let pod = &history.pods[id];
            let mut events = pod.events.iter().filter(|(tick, _)| pod.settled().is_none_or(|settled| *tick <= settled));
            for (tick, event) in events.clone() {
                if let PodEvent::Refused(why) = event {
                    refused.entry((*tick, why)).or_default().push(id);
                }
            }
            if let Some((tick, _)) = events.find(|(_, event)| matches!(event, PodEvent::Planned(_))) {
                planned.entry(*tick).or_default().push(id);
            }
        }
        let refused = refused.into_iter().map(|((tick, why), pods)| {
            self.line(tick, "refused", format!("No pool could take {}.", self.some(&pods, 3, Self::pod)))
                .with(refusals(why))
        });
        let planned = planned.into_iter().map(|(tick, pods)| {
            let longest =
                pods.iter().filter_map(|pod| history.wait(&history.pods[*pod])).max().unwrap_or(Duration::ZERO);
            let bound = if pods.len() > 1 { "up to " } else { "" };
            self.line(
                tick,
                "planned",
                format!(
                    "Tenon planned room for {}, which waited {bound}{}.",
                    self.some(&pods, 2, Self::pod),
                    lasting(longest)
                ),
            )
        });
        refused.chain(planned).map(Line::routine).collect()
    }
}
