//! Launches and disruptions in one list that can be searched.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use tenon_model::Timestamp;

use crate::find::Subject;
use crate::life::{NodeLife, Tick};
use crate::words::{count, some};
use crate::{History, Place};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FeedQuery {
    /// Words that must all occur, in the text or in the name of a node, pool or workload concerned.
    pub(crate) search: String,
    /// `launch`, `disruption` or a reason. Empty for all.
    pub(crate) kind: String,
    pub(crate) from: Option<Timestamp>,
    pub(crate) to: Option<Timestamp>,
    pub(crate) limit: usize,
}

#[derive(Serialize)]
pub struct Feed {
    pub(crate) total: usize,
    /// Newest first.
    pub(crate) items: Vec<Item>,
}

#[derive(Serialize)]
pub(crate) struct Item {
    #[serde(flatten)]
    pub(crate) place: Place,
    /// What to ask for its story.
    pub(crate) subject: String,
    pub(crate) kind: &'static str,
    pub(crate) outcome: Option<&'static str>,
    pub(crate) text: String,
    /// What it adds to the bill.
    pub(crate) hourly_change: f64,
}

impl History {
    pub fn feed(&self, query: &FeedQuery) -> Feed {
        let launches = self
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| node.origin.as_ref().is_some_and(|it| it.decision.is_none()));
        let launches = launches.map(|(id, node)| (node.first, Subject::Node(id), "launch"));
        let disruptions = self.decisions.iter().enumerate();
        let disruptions =
            disruptions.map(|(id, it)| (it.started, Subject::Decision(id), it.entry.command.reason.as_str()));
        let words: Vec<_> = query.search.split_whitespace().map(str::to_lowercase).collect();
        let mut found: Vec<_> = (launches.chain(disruptions))
            .filter(|(.., kind)| ["", kind].contains(&&*query.kind) || query.kind == "disruption" && *kind != "launch")
            .filter(|(tick, ..)| {
                query.from.is_none_or(|it| self.time(*tick) >= it) && query.to.is_none_or(|it| self.time(*tick) <= it)
            })
            .filter(|&(tick, subject, kind)| {
                words.is_empty() || {
                    let text = self.searchable(subject, &self.item(tick, subject, kind));
                    words.iter().all(|word| text.contains(word))
                }
            })
            .collect();
        found.sort_by_key(|(tick, ..)| Reverse(*tick));
        let items = found.iter().take(query.limit).map(|&(tick, subject, kind)| self.item(tick, subject, kind));
        Feed { total: found.len(), items: items.collect() }
    }

    fn item(&self, tick: Tick, subject: Subject, kind: &'static str) -> Item {
        let types = |nodes: &[usize]| some(nodes.iter().map(|id| instance_type(&self.nodes[*id])), 3);
        let (outcome, text, hourly_change) = match subject {
            Subject::Decision(id) => {
                let decision = &self.decisions[id];
                let text = match &decision.replacements[..] {
                    [] if decision.nodes.is_empty() => {
                        format!("Spare {}", count(decision.entry.command.spared.len(), "node"))
                    }
                    [] => format!("Remove {}", types(&decision.nodes)),
                    new => format!("Replace {} with {}", types(&decision.nodes), types(new)),
                };
                let pods: usize = decision.entry.command.nodes.iter().map(|node| node.pods as usize).sum();
                let moving = if pods == 0 { String::new() } else { format!(", moving {}", count(pods, "pod")) };
                (Some(decision.entry.command.outcome.as_str()), text + &moving, -self.savings(decision).dollars())
            }
            Subject::Node(id) => {
                let node = &self.nodes[id];
                let pods = node.origin.as_ref().map_or(0, |origin| origin.pods.len());
                let purpose = if pods == 0 { "a minimum or a buffer".to_owned() } else { count(pods, "pod") };
                let failed = (node.launched.is_none() && node.gone.is_some()).then_some("failed");
                let price = node.price.filter(|_| failed.is_none()).unwrap_or_default();
                (failed, format!("Launch {} for {purpose}", instance_type(node)), price.dollars())
            }
            Subject::Pod(_) | Subject::Workload(_) => Default::default(),
        };
        Item { place: self.place(tick), subject: self.address(subject), kind, outcome, text, hourly_change }
    }

    fn searchable(&self, subject: Subject, item: &Item) -> String {
        let (nodes, pods) = match subject {
            Subject::Decision(id) => (
                [&self.decisions[id].nodes[..], &self.decisions[id].replacements].concat(),
                &self.decisions[id].evicted[..],
            ),
            Subject::Node(id) => (vec![id], self.nodes[id].origin.as_ref().map_or(&[][..], |origin| &origin.pods)),
            Subject::Pod(_) | Subject::Workload(_) => Default::default(),
        };
        let mut words = vec![&*item.text, &item.subject, item.kind, item.outcome.unwrap_or_default()];
        for node in nodes.into_iter().map(|id| &self.nodes[id]) {
            words.extend([&node.node, &node.claim, &node.pool].into_iter().filter_map(Option::as_deref));
            words.extend(node.offering.iter().flat_map(|it| [&*it.instance_type, &it.zone, it.capacity_type.as_str()]));
        }
        if let Subject::Decision(id) = subject {
            words.extend(self.decisions[id].entry.command.spared.iter().map(|spared| &*spared.name));
        }
        words.extend(pods.iter().map(|pod| &*self.pods[*pod].name));
        words.join(" ").to_lowercase()
    }
}

fn instance_type(node: &NodeLife) -> &str {
    let offering = node.known_offering();
    offering.map_or(node.name(), |offering| &offering.instance_type)
}
