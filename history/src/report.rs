//! Disruption decisions with their evidence, as `tenon audit` lists them.

use std::collections::BTreeMap;

use serde::Serialize;
use tenon_actors::message::{Command, CommandOutcome, DisruptedNode, Reason};
use tenon_model::{Duration, Money, Name, ObjectName, OfferingKey, Timestamp};

use crate::find::SHORT_ID;
use crate::life::{DecisionLife, NodeLife};
use crate::words::{count, dollars, lasting, some};
use crate::{History, Place};

#[derive(Clone, Default)]
pub struct Filter {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub node: Option<String>,
    pub pool: Option<String>,
    /// Empty for all.
    pub reasons: Vec<String>,
    pub outcomes: Vec<String>,
    pub namespace: Option<String>,
    /// With or without its namespace.
    pub workload: Option<String>,
}

impl Filter {
    pub(crate) fn covers(&self, workload: &ObjectName) -> bool {
        let named = |wanted: &String| match wanted.split_once('/') {
            Some((namespace, name)) => *workload.namespace == *namespace && *workload.name == *name,
            None => *workload.name == **wanted,
        };
        self.namespace.as_ref().is_none_or(|it| *workload.namespace == **it) && self.workload.as_ref().is_none_or(named)
    }
}

#[derive(Serialize)]
pub struct Row<'a> {
    pub command_id: &'a str,
    #[serde(flatten)]
    pub place: Place,
    pub reason: &'static str,
    pub decision: &'static str,
    pub outcome: &'static str,
    pub pod_count: u64,
    pub hourly_savings: f64,
    pub disrupted_nodes: Vec<Node<'a>>,
    pub replacement_nodes: Vec<Node<'a>>,
    pub spared_nodes: Vec<Spared<'a>>,
    pub late_pods: Vec<LatePod<'a>>,
    pub evicted_pods: Vec<&'a str>,
    pub workloads: Vec<WorkloadPods>,
    pub evidence: Evidence<'a>,
}

#[derive(Serialize)]
pub struct Node<'a> {
    pub name: &'a str,
    pub(crate) node_claim: &'a str,
    pub(crate) node_pool: &'a str,
    pub(crate) instance_type: Option<&'a str>,
    pub(crate) zone: Option<&'a str>,
    pub(crate) capacity_type: Option<&'static str>,
    pub(crate) hourly_price: f64,
}

#[derive(Serialize)]
pub struct Spared<'a> {
    pub name: &'a str,
    pub reason: &'a str,
}

#[derive(Serialize)]
pub struct LatePod<'a> {
    pub pod: String,
    pub node: &'a str,
}

#[derive(Serialize)]
pub struct WorkloadPods {
    pub workload: String,
    pub pods: u64,
}

#[derive(Serialize)]
pub struct Evidence<'a> {
    pub prices: Prices,
    pub(crate) payback: Option<Payback>,
    pub budgets: Vec<Budget<'a>>,
    pub pdbs: Vec<Pdb>,
    pub validation: Vec<Validation<'a>>,
    pub details: Vec<Spared<'a>>,
}

#[derive(Serialize)]
pub struct Prices {
    pub removed: f64,
    pub replacements: f64,
}

#[derive(Serialize)]
pub(crate) struct Payback {
    pub(crate) hourly_savings: f64,
    pub(crate) eviction_cost: f64,
    pub(crate) overlap_cost: f64,
    pub(crate) within_seconds: i64,
}

#[derive(Serialize)]
pub struct Budget<'a> {
    pub node_pool: &'a str,
    pub(crate) nodes: u32,
    pub allowed: Option<u32>,
    pub used: u32,
}

#[derive(Serialize)]
pub struct Pdb {
    pub name: String,
    pub disruptions_allowed: i32,
}

#[derive(Serialize)]
pub struct Validation<'a> {
    pub(crate) node: &'a str,
    pub(crate) since: String,
    pub seconds: f64,
}

impl<'a> Node<'a> {
    fn new(
        name: &'a str,
        node_claim: &'a str,
        node_pool: &'a str,
        offering: Option<&'a OfferingKey>,
        price: Money,
    ) -> Self {
        Self {
            name,
            node_claim,
            node_pool,
            instance_type: offering.map(|it| &*it.instance_type),
            zone: offering.map(|it| &*it.zone),
            capacity_type: offering.map(|it| it.capacity_type.as_str()),
            hourly_price: price.dollars(),
        }
    }

    pub fn describe(&self) -> String {
        match self.instance_type.zip(self.capacity_type) {
            Some((instance_type, capacity_type)) => format!("{} ({capacity_type} {instance_type})", self.name),
            None => self.name.to_owned(),
        }
    }
}

impl Row<'_> {
    pub fn short_id(&self) -> &str {
        short_id(self.command_id)
    }
}

pub(crate) fn short_id(id: &str) -> &str {
    id.get(..SHORT_ID).unwrap_or(id)
}

impl<'a> Evidence<'a> {
    fn new(command: &'a Command, time: Timestamp, prices: Prices) -> Self {
        let mut budgets = BTreeMap::new();
        for (node, budget) in command.nodes.iter().filter_map(|node| Some((node, node.budget?))) {
            let known = budgets.entry(&node.pool).or_insert(budget);
            known.used = known.used.max(budget.used);
        }
        let pdbs: BTreeMap<_, _> =
            command.nodes.iter().flat_map(|node| &node.pdbs).map(|(name, allowed)| (name, *allowed)).collect();
        let validation = |node: &'a DisruptedNode| {
            let since = node.validated_since?;
            Some(Validation { node: &node.name, since: since.to_string(), seconds: (time - since).0 as f64 / 1000.0 })
        };
        let explained = command.nodes.iter().filter(|node| !node.detail.is_empty());
        Self {
            prices,
            payback: command.payback.map(|it| Payback {
                hourly_savings: it.hourly_savings.dollars(),
                eviction_cost: it.eviction_cost.dollars(),
                overlap_cost: it.overlap_cost.dollars(),
                within_seconds: it.within.0 / 1000,
            }),
            budgets: (budgets.into_iter())
                .map(|(pool, it)| Budget { node_pool: pool, nodes: it.nodes, allowed: it.allowed, used: it.used })
                .collect(),
            pdbs: pdbs
                .into_iter()
                .map(|(name, allowed)| Pdb { name: name.to_string(), disruptions_allowed: allowed })
                .collect(),
            validation: command.nodes.iter().filter_map(validation).collect(),
            details: explained.map(|node| Spared { name: &node.name, reason: &node.detail }).collect(),
        }
    }

    /// Each piece with its label, in words.
    pub fn sentences(&self) -> Vec<(&'static str, String)> {
        let mut sentences = Vec::new();
        sentences.extend(self.details.iter().map(|it| ("detail", format!("{}: {}", it.name, it.reason))));
        if self.prices.removed > 0.0 || self.prices.replacements > 0.0 {
            let Prices { removed, replacements } = self.prices;
            sentences.push(("prices", format!("{}/h removed, {}/h launched", dollars(removed), dollars(replacements))));
        }
        sentences.extend(self.payback.as_ref().map(|it| {
            let [savings, evictions, overlap] = [it.hourly_savings, it.eviction_cost, it.overlap_cost].map(dollars);
            let within = lasting(Duration::seconds(it.within_seconds));
            (
                "payback",
                format!(
                    "a saving of {savings}/h pays for the evictions ({evictions}) and the overlap ({overlap}) within {within}"
                ),
            )
        }));
        sentences.extend(self.budgets.iter().map(|it| {
            let Budget { node_pool, nodes, used, .. } = it;
            let nodes = count(*nodes as usize, "node");
            (
                "budget",
                match it.allowed {
                    Some(allowed) => {
                        format!("pool {node_pool} allowed {allowed} of its {nodes} to be down, and this made it {used}")
                    }
                    None => format!("no budget applied to pool {node_pool}"),
                },
            )
        }));
        let pdbs = self.pdbs.iter().map(|it| format!("{} allowed {}", it.name, it.disruptions_allowed));
        sentences.extend((!self.pdbs.is_empty()).then(|| ("PDBs", some(pdbs, 6))));
        let shortest = self.validation.iter().map(|it| it.seconds).reduce(f64::min);
        sentences.extend(shortest.map(|seconds| {
            let bound = if self.validation.len() > 1 { "at least " } else { "" };
            ("validation", format!("{bound}{} without churn", lasting(Duration((seconds * 1000.0) as i64))))
        }));
        sentences
    }
}

impl History {
    /// Oldest first.
    pub fn audit<'a>(&'a self, filter: &'a Filter) -> impl Iterator<Item = Row<'a>> {
        self.selected(filter).map(|decision| self.row(decision))
    }

    pub(crate) fn selected<'a>(&'a self, filter: &'a Filter) -> impl Iterator<Item = &'a DecisionLife> {
        let mut selected: Vec<_> = self.decisions.iter().filter(|decision| self.selects(filter, decision)).collect();
        // An archive is read in one piece, and another replica may have led in the meantime.
        if !self.turns.is_empty() {
            selected.sort_by_key(|decision| decision.entry.time);
        }
        selected.into_iter()
    }

    fn selects(&self, filter: &Filter, decision: &DecisionLife) -> bool {
        let (command, time) = (&decision.entry.command, decision.entry.time);
        let lives = decision.nodes.iter().chain(&decision.replacements).map(|id| &self.nodes[*id]);
        let names =
            lives.clone().flat_map(|life| [life.node.as_deref(), life.claim.as_deref(), life.instance_id()]).flatten();
        let mut names =
            names.chain(command.nodes.iter().map(|it| &*it.name)).chain(command.spared.iter().map(|it| &*it.name));
        let mut pools = lives.filter_map(|life| life.pool.as_ref()).chain(command.spared.iter().map(|it| &it.pool));
        let evicted = decision.evicted.iter().map(|pod| &self.workloads[self.pods[*pod].workload]);
        let mut workloads = command.nodes.iter().flat_map(|node| &node.workloads).map(|(name, _)| name).chain(evicted);
        let among =
            |wanted: &[String], own: &str| wanted.is_empty() || wanted.iter().any(|it| it.eq_ignore_ascii_case(own));
        filter.since.is_none_or(|since| time >= since)
            && filter.until.is_none_or(|until| time <= until)
            && among(&filter.reasons, command.reason.as_str())
            && among(&filter.outcomes, command.outcome.as_str())
            && filter.node.as_ref().is_none_or(|node| names.any(|name| name == node))
            && filter.pool.as_ref().is_none_or(|pool| pools.any(|name| **name == **pool))
            && (filter.namespace.is_none() && filter.workload.is_none() || workloads.any(|it| filter.covers(it)))
    }

    /// The price of the nodes that go, and of those that come for them.
    fn prices(&self, decision: &DecisionLife) -> (Money, Money) {
        let removed = decision.entry.command.nodes.iter().map(|node| node.price).sum();
        (removed, decision.replacements.iter().filter_map(|id| self.nodes[*id].price).sum())
    }

    pub(crate) fn savings(&self, decision: &DecisionLife) -> Money {
        let (removed, launched) = self.prices(decision);
        match decision.entry.command.outcome {
            CommandOutcome::Succeeded | CommandOutcome::InProgress => Money(removed.0.saturating_sub(launched.0)),
            CommandOutcome::RolledBack | CommandOutcome::Abandoned => Money(0),
        }
    }

    pub(crate) fn row<'a>(&'a self, decision: &'a DecisionLife) -> Row<'a> {
        let (entry, command) = (&decision.entry, &decision.entry.command);
        let text = |name: &'a Option<Name>| name.as_deref().unwrap_or_default();
        let replacement = |life: &'a NodeLife| {
            let offering = life.known_offering();
            Node::new(life.name(), text(&life.claim), text(&life.pool), offering, life.price.unwrap_or_default())
        };
        let mut workloads = BTreeMap::<_, u64>::new();
        for (workload, pods) in command.nodes.iter().flat_map(|node| &node.workloads) {
            *workloads.entry(workload).or_default() += u64::from(*pods);
        }
        let (removed, launched) = self.prices(decision);
        Row {
            command_id: &command.id,
            place: self.place(decision.started),
            reason: command.reason.as_str(),
            decision: if decision.replacements.is_empty() { command.decision() } else { "replace" },
            outcome: command.outcome.as_str(),
            pod_count: command.nodes.iter().map(|node| u64::from(node.pods)).sum(),
            hourly_savings: self.savings(decision).dollars(),
            disrupted_nodes: (command.nodes.iter())
                .map(|it| Node::new(&it.name, &it.claim, &it.pool, it.offering.as_ref(), it.price))
                .collect(),
            replacement_nodes: decision.replacements.iter().map(|id| replacement(&self.nodes[*id])).collect(),
            spared_nodes: command.spared.iter().map(|it| Spared { name: &it.name, reason: &it.reason }).collect(),
            late_pods: entry.late_pods.iter().map(|(node, pod)| LatePod { pod: pod.to_string(), node }).collect(),
            evicted_pods: decision.evicted.iter().map(|pod| &*self.pods[*pod].name).collect(),
            workloads: workloads
                .into_iter()
                .map(|(name, pods)| WorkloadPods { workload: name.to_string(), pods })
                .collect(),
            evidence: Evidence::new(
                command,
                entry.time,
                Prices { removed: removed.dollars(), replacements: launched.dollars() },
            ),
        }
    }
}
