//! Why something happened, in plain words with journal positions.

mod decision;
mod keeping;
mod launch;
mod node;
mod pod;
mod verdict;
mod wait;
mod workload;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::find::Subject;
use crate::history::Break;
use crate::life::{DecisionId, NodeId, PodId, Tick, WorkloadId};
use crate::report::short_id;
use crate::words::{count, moment, some};
use crate::{History, Place, Unknown};

#[derive(Serialize)]
pub struct Story {
    /// In the form that it is asked for.
    pub subject: String,
    /// What it is, in one line.
    pub description: String,
    /// The last record that was read.
    pub as_of: Place,
    #[serde(flatten)]
    pub findings: Findings,
    /// Oldest first.
    pub events: Vec<Line>,
    /// By a name that occurs in the text: the subject that has its story.
    pub(crate) links: BTreeMap<String, String>,
}

#[derive(Default, Serialize)]
pub struct Findings {
    pub(crate) state: &'static str,
    /// The answer, a sentence or two each.
    pub summary: Vec<String>,
    /// Of the decision that removed the node or evicted the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) command_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) kept_by: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) wait_stages: Vec<Stage>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) lost_types: Vec<LostType>,
}

#[derive(Serialize)]
pub(crate) struct Stage {
    pub(crate) stage: &'static str,
    pub(crate) seconds: f64,
}

#[derive(Serialize)]
pub(crate) struct LostType {
    pub(crate) instance_type: String,
    pub(crate) hourly_price: f64,
    pub(crate) reason: String,
}

#[derive(Serialize)]
pub struct Line {
    #[serde(flatten)]
    pub place: Place,
    pub event: &'static str,
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    /// One of a kind that can recur without end, so that a short account may leave it out.
    pub routine: bool,
    #[serde(skip)]
    tick: Tick,
}

impl Line {
    fn with(self, details: Vec<String>) -> Self {
        Self { details, ..self }
    }

    fn routine(self) -> Self {
        Self { routine: true, ..self }
    }
}

/// Names things for a story, and remembers which.
struct Teller<'a> {
    history: &'a History,
    links: RefCell<BTreeMap<String, String>>,
}

/// A story before it is put in order.
struct Draft {
    description: String,
    findings: Findings,
    lines: Vec<Line>,
}

impl History {
    /// The story of `node/NAME`, `pod/NAMESPACE/NAME`, `workload/NAMESPACE/NAME`, `decision/ID` or a bare name.
    pub fn explain(&self, asked: &str) -> Result<Story, Unknown> {
        let subject = self.find(asked)?;
        let teller = Teller { history: self, links: RefCell::default() };
        let Draft { description, findings, mut lines } = match subject {
            Subject::Node(id) => teller.node_story(id),
            Subject::Pod(id) => teller.pod_story(id),
            Subject::Workload(id) => teller.workload_story(id),
            Subject::Decision(id) => teller.decision_story(id),
        };
        lines.sort_by_key(|line| line.tick);
        let (address, subject) = (self.address(subject), self.subject_name(subject));
        let mut links = teller.links.into_inner();
        links.retain(|_, target| *target != address);
        Ok(Story { subject, description, as_of: self.end(), findings, events: lines, links })
    }
}

impl Teller<'_> {
    fn line(&self, tick: Tick, event: &'static str, text: impl Into<String>) -> Line {
        Line { place: self.history.place(tick), event, text: text.into(), details: Vec::new(), routine: false, tick }
    }

    /// Where one name stands for two things in a story, the second comes with its position.
    fn link(&self, text: &str, subject: Subject) -> String {
        let (address, mut links) = (self.history.address(subject), self.links.borrow_mut());
        let text = match (links.get(text), address.rfind('@')) {
            (Some(known), Some(at)) if *known != address => format!("{text}{}", &address[at..]),
            _ => text.to_owned(),
        };
        links.insert(text.clone(), address);
        text
    }

    fn node(&self, id: NodeId) -> String {
        self.link(self.history.nodes[id].name(), Subject::Node(id))
    }

    fn pod(&self, id: PodId) -> String {
        self.link(&self.history.pods[id].name, Subject::Pod(id))
    }

    fn workload(&self, id: WorkloadId) -> String {
        self.link(&self.history.workloads[id].to_string(), Subject::Workload(id))
    }

    fn decision(&self, id: DecisionId) -> String {
        format!("decision {}", self.link(short_id(&self.history.decisions[id].entry.command.id), Subject::Decision(id)))
    }

    /// The first few of many. Only those are linked.
    fn some(&self, ids: &[usize], most: usize, name: impl Fn(&Self, usize) -> String) -> String {
        some(ids.iter().enumerate().map(|(place, id)| if place < most { name(self, *id) } else { String::new() }), most)
    }

    /// By name if they are few, and otherwise counted by workload.
    fn pods(&self, pods: &[PodId]) -> String {
        if pods.len() <= 3 {
            return self.some(pods, 3, Self::pod);
        }
        let mut counts = BTreeMap::<_, usize>::new();
        pods.iter().for_each(|pod| *counts.entry(self.history.pods[*pod].workload).or_default() += 1);
        let mut workloads: Vec<_> = counts.keys().copied().collect();
        if let [workload] = workloads[..] {
            return format!("{} of {}", count(pods.len(), "pod"), self.workload(workload));
        }
        workloads.sort_by_key(|workload| Reverse(counts[workload]));
        let listed = self.some(&workloads, 4, |teller, id| format!("{} of {}", counts[&id], teller.workload(id)));
        let rest = ["", " workload", " workloads"][workloads.len().saturating_sub(4).min(2)];
        format!("{} ({listed}{rest})", count(pods.len(), "pod"))
    }

    fn namesake(&self, earlier: Subject) -> String {
        format!("An earlier one had the same name: {}.", self.link(&self.history.address(earlier), earlier))
    }

    fn when(&self, tick: Tick) -> String {
        moment(self.history.time(tick))
    }

    /// Restarts and gaps between two ticks.
    fn breaks(&self, from: Tick, to: Option<Tick>) -> impl Iterator<Item = Line> {
        let within = self.history.breaks.iter().filter(move |(tick, _)| from < *tick && to.is_none_or(|to| *tick < to));
        within.map(|(tick, kind)| match kind {
            Break::Restart => self.line(*tick, "restart", "A controller started, or took over as leader.").routine(),
            Break::Gap => self.line(*tick, "gap", "Records are missing before this one."),
        })
    }
}
