//! From a name that someone typed to the node, pod, workload or decision that they mean.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::life::{DecisionId, NodeId, PodId, WorkloadId};
use crate::{Filter, History};

const MOST_SUGGESTIONS: usize = 5;
/// Of a decision's id, as much as a table shows.
pub(crate) const SHORT_ID: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subject {
    Node(NodeId),
    Pod(PodId),
    Workload(WorkloadId),
    Decision(DecisionId),
}

#[derive(Debug, thiserror::Error)]
#[error("{}", self.describe())]
pub struct Unknown {
    pub asked: String,
    /// It matches all of `near`, as opposed to none.
    pub ambiguous: bool,
    pub near: Vec<String>,
}

impl Unknown {
    fn describe(&self) -> String {
        let mut text = match self.ambiguous {
            true => format!("{:?} could mean several things", self.asked),
            false => format!("the journal knows nothing called {:?}", self.asked),
        };
        match &self.near[..] {
            [] => text += "; give node/NAME, pod/NAMESPACE/NAME, workload/NAMESPACE/NAME or decision/ID",
            near => {
                text += "; did you mean";
                near.iter().for_each(|name| _ = write!(text, "\n  {}", name.escape_debug()));
            }
        }
        text
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Node,
    Workload,
    Pod,
    Decision,
}

/// The kinds to try, in order, and the name.
fn parse(asked: &str) -> (&'static [Kind], &str) {
    const ANY: &[Kind] = &[Kind::Node, Kind::Workload, Kind::Pod, Kind::Decision];
    let Some((kind, name)) = asked.split_once('/') else { return (ANY, asked) };
    let kind = kind.to_ascii_lowercase();
    let kind = kind.split('.').next().unwrap_or_default();
    let is = |names: &str| names.split(' ').any(|name| kind == name || kind.strip_suffix('s') == Some(name));
    match () {
        () if is("node no nodeclaim instance") => (&[Kind::Node], name),
        () if is("pod po") => (&[Kind::Pod, Kind::Workload], name),
        () if is("workload deployment deploy statefulset sts daemonset ds replicaset rs job") => {
            (&[Kind::Workload], name)
        }
        () if is("decision command") => (&[Kind::Decision], name),
        () => (ANY, asked),
    }
}

impl History {
    pub(crate) fn subject_name(&self, subject: Subject) -> String {
        match subject {
            Subject::Node(id) => format!("node/{}", self.nodes[id].name()),
            Subject::Pod(id) => format!("pod/{}", self.pods[id].name),
            Subject::Workload(id) => format!("workload/{}", self.workloads[id]),
            Subject::Decision(id) => format!("decision/{}", self.decisions[id].entry.command.id),
        }
    }

    /// With the position of its first record, which tells it from others of its name.
    pub(crate) fn address(&self, subject: Subject) -> String {
        let first = self.first_position(subject).map(|position| format!("@{position}"));
        self.subject_name(subject) + &first.unwrap_or_default()
    }

    fn first_position(&self, subject: Subject) -> Option<u64> {
        match subject {
            Subject::Node(id) => Some(self.stamp(self.nodes[id].first).position),
            Subject::Pod(id) => Some(self.stamp(self.pods[id].first).position),
            Subject::Workload(_) | Subject::Decision(_) => None,
        }
    }

    /// Calls back with the namespace and each name of everything of a kind, oldest first.
    fn each_name(&self, kind: Kind, mut visit: impl FnMut(Subject, &str, &str)) {
        match kind {
            Kind::Node => self.nodes.iter().enumerate().for_each(|(id, node)| {
                let names =
                    [node.node.as_deref(), node.claim.as_deref(), node.instance_id(), node.provider_id.as_deref()];
                names.into_iter().flatten().for_each(|name| visit(Subject::Node(id), "", name));
            }),
            Kind::Workload => self
                .workloads
                .iter()
                .enumerate()
                .for_each(|(id, it)| visit(Subject::Workload(id), &it.namespace, &it.name)),
            Kind::Pod => self.pods.iter().enumerate().for_each(|(id, pod)| {
                let (namespace, name) = pod.name.split_once('/').unwrap_or_default();
                visit(Subject::Pod(id), namespace, name);
            }),
            Kind::Decision => self
                .decisions
                .iter()
                .enumerate()
                .for_each(|(id, it)| visit(Subject::Decision(id), "", &it.entry.command.id)),
        }
    }

    /// Of several lives under one name, the one that is [addressed](Self::address), or else the latest.
    pub(crate) fn find(&self, asked: &str) -> Result<Subject, Unknown> {
        let address = asked.rsplit_once('@').and_then(|(name, position)| Some((name, position.parse().ok()?)));
        let (asked, position) = address.map_or((asked, None), |(name, position)| (name, Some(position)));
        let (kinds, name) = parse(asked);
        for &kind in kinds {
            let (wanted_namespace, wanted) = split(kind, name);
            let mut found = Vec::new();
            self.each_name(kind, |subject, namespace, name| {
                let abbreviated = kind == Kind::Decision && wanted.len() >= 4 && name.starts_with(wanted);
                if (name == wanted || abbreviated) && wanted_namespace.is_none_or(|it| it == namespace) {
                    found.push(subject);
                }
            });
            let names: BTreeSet<_> = found.iter().map(|subject| self.subject_name(*subject)).collect();
            let addressed =
                found.iter().copied().rfind(|it| position.is_some() && self.first_position(*it) == position);
            match addressed.or(found.pop()) {
                Some(_) if names.len() > 1 && kind != Kind::Node => {
                    return Err(Unknown {
                        asked: asked.to_owned(),
                        ambiguous: true,
                        near: names.into_iter().take(20).collect(),
                    });
                }
                // A pod with no controller is its own workload, and has the better story.
                Some(Subject::Workload(id)) if kinds.len() > 2 => {
                    return Ok(self.lone_pod(id).unwrap_or(Subject::Workload(id)));
                }
                Some(subject) => return Ok(subject),
                None => {}
            }
        }
        Err(Unknown { asked: asked.to_owned(), ambiguous: false, near: self.near(asked) })
    }

    fn lone_pod(&self, workload: WorkloadId) -> Option<Subject> {
        let name = self.workloads[workload].to_string();
        self.pods.iter().rposition(|pod| pod.workload == workload && *pod.name == *name).map(Subject::Pod)
    }

    /// The names that are most like this one, in the form that a story is asked for.
    fn near(&self, asked: &str) -> Vec<String> {
        let (kinds, name) = parse(asked);
        let mut scored = Vec::new();
        for (rank, &kind) in kinds.iter().enumerate() {
            let (wanted_namespace, wanted) = split(kind, name);
            let tolerance = (wanted.len() / 3).clamp(1, 4);
            self.each_name(kind, |subject, namespace, name| {
                let close =
                    (name.len().abs_diff(wanted.len()) <= tolerance).then(|| strsim::osa_distance(name, wanted));
                let partial = || (wanted.len() >= 3 && name.contains(wanted)).then_some(tolerance);
                // The name of a pod that is long gone still gives its workload away.
                let owner = || (kind == Kind::Workload && wanted.strip_prefix(name)?.starts_with('-')).then_some(1);
                if let Some(distance) = close.filter(|it| *it <= tolerance).or_else(partial).or_else(owner) {
                    scored.push((
                        distance + usize::from(wanted_namespace.is_some_and(|it| it != namespace)),
                        rank,
                        subject,
                    ));
                }
            });
        }
        scored.sort_by_key(|(distance, rank, _)| (*distance, *rank));
        let mut seen = BTreeSet::new();
        let names = scored.into_iter().map(|(.., subject)| self.subject_name(subject));
        names.filter(|name| seen.insert(name.clone())).take(MOST_SUGGESTIONS).collect()
    }

    /// The parts of a filter that name nothing in the journal, each with the names that are most like it.
    pub fn unknown_names(&self, filter: &Filter) -> Vec<(&'static str, Vec<String>)> {
        let subject = |kind: &'static str, name: &Option<String>| {
            let unknown = self.find(&format!("{kind}/{}", name.as_ref()?)).err().filter(|it| !it.ambiguous)?;
            Some((kind, unknown.near.iter().filter_map(|it| Some(it.split_once('/')?.1.to_owned())).collect()))
        };
        let among = |kind, name: &Option<String>, known: BTreeSet<&str>| {
            let name = name.as_deref().filter(|name| !known.contains(name))?;
            let mut known: Vec<_> = known.into_iter().map(str::to_owned).collect();
            known.sort_by_cached_key(|it| strsim::osa_distance(it, name));
            known.truncate(3);
            Some((kind, known))
        };
        let unknown = [
            subject("node", &filter.node),
            subject("workload", &filter.workload),
            among("pool", &filter.pool, self.nodes.iter().filter_map(|node| node.pool.as_deref()).collect()),
            among("namespace", &filter.namespace, self.workloads.iter().map(|it| &*it.namespace).collect()),
        ];
        unknown.into_iter().flatten().collect()
    }
}

fn split(kind: Kind, name: &str) -> (Option<&str>, &str) {
    match name.split_once('/') {
        Some((namespace, name)) if matches!(kind, Kind::Pod | Kind::Workload) => (Some(namespace), name),
        _ => (None, name),
    }
}
