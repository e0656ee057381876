//! Tells what happened, in words for people.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_model::words::count;
use tenon_model::{Catalog, HostId, Money, Timestamp};
use tenon_records::{Command, CommandOutcome, Decision, DisruptionReason, NewClaim, Provision};

use crate::report::TimelineEntry;

/// Longer lists are only counted.
const MAX_LISTED_TYPES: usize = 3;
/// Nobody reads more, and a long run must not fill the memory with them.
const MAX_ENTRIES: usize = 2000;

pub(super) struct RunTimeline {
    start: Timestamp,
    catalog: Arc<Catalog>,
    entries: Vec<TimelineEntry>,
}

impl RunTimeline {
    pub fn new(start: Timestamp, catalog: Arc<Catalog>) -> Self {
        Self { start, catalog, entries: Vec::new() }
    }

    pub fn into_entries(self) -> Vec<TimelineEntry> {
        self.entries
    }

    pub fn add(&mut self, now: Timestamp, what: String) {
        let what = match self.entries.len() {
            ..MAX_ENTRIES => what,
            MAX_ENTRIES => "The rest is left out here. `tenon audit` lists the decisions of a journal".to_owned(),
            _ => return,
        };
        self.entries.push(TimelineEntry { at_seconds: (now - self.start).0 / 1000, what });
    }

    pub fn add_decision(&mut self, now: Timestamp, decision: &Decision) {
        let what = match decision {
            Decision::Provisioned(provision) if !provision.claims.is_empty() => {
                describe_launch(provision, &self.catalog)
            }
            Decision::GaveUp { claim, reason } => format!("Tenon gives up on NodeClaim {claim}: {reason}"),
            Decision::LeakFound { provider_id } => format!("Tenon finds instance {provider_id} without a NodeClaim"),
            Decision::NodeSpared(spared) | Decision::NodeRolledBack { spared, .. } => {
                format!("Tenon spares node {}: {}", spared.name, spared.reason)
            }
            Decision::CommandEnded(command) if command.outcome == CommandOutcome::Succeeded => {
                describe_removal(command)
            }
            _ => return,
        };
        self.add(now, what);
    }
}

fn describe_new_nodes(provision: &Provision) -> String {
    let mut types = BTreeMap::<_, usize>::new();
    provision.claims.iter().for_each(|new| *types.entry(&new.offering.instance_type).or_default() += 1);
    let types: Vec<_> = types.iter().map(|(name, nodes)| format!("{nodes} {name}")).collect();
    if types.len() > MAX_LISTED_TYPES { count(provision.claims.len(), "node") } else { types.join(", ") }
}

fn describe_launch(provision: &Provision, catalog: &Catalog) -> String {
    let is_new = |host: &HostId| provision.claims.iter().any(|new| new.claim.meta.name == *host.name());
    let pods: usize = provision.nominations.iter().filter(|(host, _)| is_new(host)).map(|(_, pods)| pods.len()).sum();
    let nodes = describe_new_nodes(provision);
    let purpose = if pods == 0 { "to keep in reserve".to_owned() } else { format!("for {}", count(pods, "pod")) };
    let listed: Money = provision.claims.iter().filter_map(|new| Some(catalog.offering(&new.offering)?.price)).sum();
    let net: Money = provision.claims.iter().map(NewClaim::added_cost).sum();
    let net =
        if net == listed { String::new() } else { format!(" at list price, which adds ${:.2} net", net.dollars()) };
    format!("Tenon launches {nodes} {purpose}, at ${:.2} an hour{net}", listed.dollars())
}

fn describe_removal(command: &Command) -> String {
    let reason = command.reason.as_str();
    let nodes = match &command.nodes[..] {
        [node] => format!("{reason} node {}", node.name),
        nodes => format!("{} {reason} nodes", nodes.len()),
    };
    let (saving, net) = (command.net_savings().dollars(), if command.involves_commitments() { " net" } else { "" });
    let act = match &command.provision.claims[..] {
        [] if command.reason == DisruptionReason::Empty => format!("removes {nodes}"),
        [] => format!("drains {nodes}"),
        _ => format!("replaces {nodes} with {}", describe_new_nodes(&command.provision)),
    };
    match command.reason {
        DisruptionReason::Underutilized if saving < 0.0 => {
            format!("Tenon {act}, which adds ${:.2} an hour{net} for now", -saving)
        }
        DisruptionReason::Empty | DisruptionReason::Underutilized => {
            format!("Tenon {act}, which saves ${saving:.2} an hour{net}")
        }
        _ => format!("Tenon {act}"),
    }
}
