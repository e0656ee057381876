//! Tells what happened, in words for people.

use std::collections::BTreeMap;

use tenon_actors::message::{Command, CommandOutcome, Decision, Provision, Reason};
use tenon_model::{HostId, Money};

use super::Driver;
use crate::report::Moment;

/// Longer lists are only counted.
const LONGEST_LIST: usize = 3;
/// Nobody reads more, and a long run must not fill the memory with them.
const MOST_MOMENTS: usize = 2000;

impl Driver<'_> {
    pub(super) fn note(&mut self, what: String) {
        let what = match self.timeline.len() {
            ..MOST_MOMENTS => what,
            MOST_MOMENTS => "The rest is left out here. `tenon audit` lists the decisions of a journal".to_owned(),
            _ => return,
        };
        self.timeline.push(Moment { at_seconds: (self.cluster.now - self.cluster.start).0 / 1000, what });
    }

    pub(super) fn note_decision(&mut self, decision: &Decision) {
        let what = match decision {
            Decision::Provisioned(provision) if !provision.claims.is_empty() => launch(provision),
            Decision::GaveUp { claim, reason } => format!("Tenon gives up on claim {claim}: {reason}"),
            Decision::LeakFound { provider_id } => format!("Tenon finds instance {provider_id} without a claim"),
            Decision::NodeSpared(spared) | Decision::NodeRolledBack { spared, .. } => {
                format!("Tenon spares node {}: {}", spared.name, spared.reason)
            }
            Decision::CommandEnded(command) if command.outcome == CommandOutcome::Succeeded => removal(command),
            _ => return,
        };
        self.note(what);
    }
}

fn new_nodes(provision: &Provision) -> String {
    let mut types = BTreeMap::<_, usize>::new();
    provision.claims.iter().for_each(|new| *types.entry(&new.offering.instance_type).or_default() += 1);
    let types: Vec<_> = types.iter().map(|(name, nodes)| format!("{nodes} {name}")).collect();
    if types.len() > LONGEST_LIST { count(provision.claims.len(), "node") } else { types.join(", ") }
}

fn launch(provision: &Provision) -> String {
    let is_new = |host: &HostId| provision.claims.iter().any(|new| new.claim.meta.name == *host.name());
    let pods: usize = provision.nominations.iter().filter(|(host, _)| is_new(host)).map(|(_, pods)| pods.len()).sum();
    let nodes = new_nodes(provision);
    let purpose = if pods == 0 { "to keep in reserve".to_owned() } else { format!("for {}", count(pods, "pod")) };
    let price = provision.claims.iter().map(|new| new.price).sum::<Money>();
    format!("Tenon launches {nodes} {purpose}, at ${:.2} an hour", price.dollars())
}

fn removal(command: &Command) -> String {
    let reason = command.reason.as_str();
    let nodes = match &command.nodes[..] {
        [node] => format!("{reason} node {}", node.name),
        nodes => format!("{} {reason} nodes", nodes.len()),
    };
    let old = command.nodes.iter().map(|node| node.price).sum::<Money>();
    let saving = old.dollars() - command.provision.claims.iter().map(|new| new.price).sum::<Money>().dollars();
    let act = match &command.provision.claims[..] {
        [] if command.reason == Reason::Empty => format!("removes {nodes}"),
        [] => format!("drains {nodes}"),
        _ => format!("replaces {nodes} with {}", new_nodes(&command.provision)),
    };
    match command.reason {
        Reason::Empty | Reason::Underutilized => format!("Tenon {act}, which saves ${saving:.2} an hour"),
        _ => format!("Tenon {act}"),
    }
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
