//! Numbers for Nodes and their domains. In a census each Node comes up once for every shape on it, and reading its
//! labels each time would take longer than the rest of a search.

use tenon_model::{ClusterView, Host, Name};

use super::{Counter, Scope, Tracks};
use crate::Lookup;
use crate::face::{Domain, Face};

/// The domains of one key, within one scope or none.
#[derive(Default)]
struct Chart<'a> {
    /// By host, once it has come up: the number of its domain, if it has one.
    of_host: Vec<Option<Option<usize>>>,
    numbers: Lookup<Domain<'a>, usize>,
    /// Each with the pods found there by the count under way.
    domains: Vec<(Domain<'a>, u32)>,
}

pub(super) struct Atlas<'a> {
    view: &'a ClusterView,
    numbers: Lookup<&'a str, Option<usize>>,
    hosts: Vec<&'a Host>,
    charts: Lookup<(&'a str, Option<usize>), Chart<'a>>,
}

impl<'a> Atlas<'a> {
    pub fn new(view: &'a ClusterView) -> Self {
        Self { view, numbers: Lookup::default(), hosts: Vec::new(), charts: Lookup::default() }
    }

    /// Pods by the number of their host, from pods by the name of their Node.
    pub fn residents(&mut self, nodes: impl IntoIterator<Item = (&'a Name, &'a u32)>) -> Vec<(usize, u32)> {
        let mut number = |node: &'a str| {
            *self.numbers.entry(node).or_insert_with(|| {
                let host = self.view.host_of_node(node)?;
                self.hosts.push(host);
                Some(self.hosts.len() - 1)
            })
        };
        nodes.into_iter().filter_map(|(node, pods)| Some((number(node)?, *pods))).collect()
    }

    pub fn count(&mut self, residents: &[(usize, u32)], counter: &mut Counter<'a>, scopes: &[Scope<'a>]) {
        let scope = if let Tracks::Spread(scope) = counter.tracks { Some(scope) } else { None };
        let Chart { of_host, numbers, domains } = self.charts.entry((counter.key, scope)).or_default();
        of_host.resize(self.hosts.len(), None);
        let mut found = Vec::new();
        for &(host, pods) in residents {
            let number = *of_host[host].get_or_insert_with(|| {
                let face = Face::Host(self.hosts[host]);
                let domain =
                    face.domain(counter.key).filter(|_| scope.is_none_or(|it| scopes[it].filter.admits(face)))?;
                Some(*numbers.entry(domain).or_insert_with(|| {
                    domains.push((domain, 0));
                    domains.len() - 1
                }))
            });
            if let Some(number) = number {
                found.extend((domains[number].1 == 0).then_some(number));
                domains[number].1 += pods;
            }
        }
        counter.counts.reserve(found.len());
        for number in found {
            let (domain, pods) = &mut domains[number];
            *counter.counts.entry(*domain).or_default() += std::mem::take(pods);
        }
    }
}
