//! What selectors and tolerations see of a node, whether it exists, is on its way or is only planned.

use std::borrow::Cow;

use tenon_model::{Host, Labels, NodeTerm, PodShape, Requirement, Taint, TaintEffect, Toleration, keys};

use crate::market::Template;
use crate::stock::UNNAMED;

#[derive(Clone, Copy)]
pub enum Face<'a> {
    Host(&'a Host),
    /// `serial` tells planned nodes apart.
    New {
        template: &'a Template<'a>,
        offer: usize,
        serial: usize,
    },
}

/// One value of a topology key. A node with no hostname yet is a domain of its own for that key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Domain<'a> {
    Value(&'a str),
    Claim(&'a str),
    Planned(usize),
}

impl<'a> Face<'a> {
    /// The label as it will be once the node is initialized.
    pub fn label(self, key: &str) -> Option<&'a str> {
        match self {
            Self::New { template, offer, .. } => template.stock.label(&template.stock.offers[offer], key),
            Self::Host(host) => host.label(key).or_else(|| match key {
                // The EBS driver labels a node only once its own pod runs there.
                keys::EBS_ZONE if host.is_settling() => host.label(keys::ZONE),
                _ if host.is_initialized() => None,
                keys::HOSTNAME => Some(UNNAMED),
                keys::REGISTERED | keys::INITIALIZED => Some("true"),
                _ => host.label(keys::canonical(key)),
            }),
        }
    }

    pub fn name(self) -> &'a str {
        match self {
            Self::Host(Host { node: Some(node), .. }) => &node.meta.name,
            _ => UNNAMED,
        }
    }

    pub fn domain(self, key: &str) -> Option<Domain<'a>> {
        match self {
            Self::New { serial, .. } if key == keys::HOSTNAME => Some(Domain::Planned(serial)),
            // The claim's name, unlike the hostname, stays the same while the node boots.
            Self::Host(host) if key == keys::HOSTNAME && !host.is_initialized() => Some(Domain::Claim(host.id.name())),
            _ => self.label(key).map(Domain::Value),
        }
    }

    /// Without Tenon's own hold, and without the taints that a booting or uncordoned node loses by itself.
    pub fn taints(self) -> Cow<'a, [Taint]> {
        match self {
            Self::New { template, .. } => Cow::Borrowed(&template.pool.template.taints),
            Self::Host(host @ Host { node: Some(node), .. })
                if host.is_initialized()
                    && !host.is_held()
                    && (node.unschedulable
                        || node.taints.iter().all(|taint| &*taint.key != keys::UNSCHEDULABLE_TAINT)) =>
            {
                Cow::Borrowed(&node.taints)
            }
            Self::Host(host) => Cow::Owned(host.taints()),
        }
    }

    pub fn is_cordoned(self) -> bool {
        matches!(self, Self::Host(host @ Host { node: Some(node), .. }) if node.unschedulable && !host.is_held())
    }

    pub fn matches_term(self, term: &NodeTerm) -> bool {
        matches_term(term, self.name(), |key| self.label(key))
    }

    /// Whether any of the alternatives matches, or there are none.
    pub fn matches_any(self, terms: &[NodeTerm]) -> bool {
        terms.is_empty() || terms.iter().any(|term| self.matches_term(term))
    }

    pub fn selected_by(self, selector: &Labels, affinity: &[NodeTerm]) -> bool {
        selector.iter().all(|(key, value)| self.label(key) == Some(value)) && self.matches_any(affinity)
    }
}

fn matches_term<'l>(term: &NodeTerm, name: &str, label: impl Fn(&str) -> Option<&'l str>) -> bool {
    !(term.labels.is_empty() && term.names.is_empty())
        && term.labels.iter().all(|requirement| requirement.admits(label(&requirement.key)))
        && term.names.iter().all(|requirement| requirement.admits(Some(name)))
}

/// Whether the pod's selector and required affinity match a node of this name and these labels.
pub fn selects<'l>(shape: &PodShape, name: &str, label: impl Fn(&str) -> Option<&'l str>) -> bool {
    shape.node_selector.iter().all(|(key, value)| label(key) == Some(value))
        && (shape.node_affinity.is_empty() || shape.node_affinity.iter().any(|term| matches_term(term, name, &label)))
}

pub fn cordon() -> Taint {
    Taint::new(keys::UNSCHEDULABLE_TAINT, TaintEffect::NoSchedule)
}

/// The first taint that keeps a pod off. `PreferNoSchedule` does so only when `shy`.
pub fn untolerated<'t>(taints: &'t [Taint], tolerations: &[Toleration], shy: bool) -> Option<&'t Taint> {
    let mut binding = taints.iter().filter(|taint| shy || taint.effect != TaintEffect::PreferNoSchedule);
    binding.find(|taint| !tolerations.iter().any(|toleration| toleration.tolerates(taint)))
}

pub fn selector_requirements(selector: &Labels) -> impl Iterator<Item = Requirement> {
    selector.iter().map(|(key, value)| Requirement::equals(key.clone(), value.clone()))
}

pub fn describe_terms(terms: &[NodeTerm]) -> String {
    let describe = |term: &NodeTerm| {
        let parts: Vec<_> = term.labels.iter().chain(&term.names).map(ToString::to_string).collect();
        if parts.is_empty() { "an empty term".to_owned() } else { parts.join(" and ") }
    };
    terms.iter().map(describe).collect::<Vec<_>>().join(", or ")
}
