//! Topology spread, pod affinity and anti-affinity, as kube-scheduler's filters judge them.

mod atlas;
mod build;
mod census;
mod preferences;
mod select;

use std::collections::{BTreeSet, HashMap};

use tenon_model::{AffinityTerm, ClusterView, Labels, NodeTerm, Toleration, keys};

pub use census::Outlook;
pub use preferences::Preferences;
use select::{PodSelector, SelectorIndex};

use crate::Lookup;
use crate::face::{self, Domain, Face};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Tracks {
    /// The selected pods on the nodes of a scope.
    Spread(usize),
    Affinity,
    AntiAffinity,
    /// The pods that have an anti-affinity term, as opposed to those that it selects.
    Holders,
}

/// The number of some pods in each domain of one key.
struct Counter<'a> {
    tracks: Tracks,
    key: &'a str,
    /// A pod must match all of them.
    selectors: Vec<PodSelector<'a>>,
    /// Holds no zeros.
    counts: Lookup<Domain<'a>, u32>,
    /// A required rule reads it.
    required: bool,
    /// A pod was placed on the strength of every domain having some.
    relied_on: bool,
}

/// The nodes that a spread constraint looks at.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Filter<'a> {
    key: &'a str,
    /// A node must have the keys of all of the pod's required constraints.
    all_keys: Vec<&'a str>,
    affinity: Option<(&'a Labels, &'a [NodeTerm])>,
    tolerations: Option<&'a [Toleration]>,
}

impl Filter<'_> {
    fn admits(&self, face: Face) -> bool {
        self.all_keys.iter().all(|key| *key == self.key || face.label(key).is_some())
            && self.affinity.is_none_or(|(selector, terms)| face.selected_by(selector, terms))
            && self.tolerations.is_none_or(|it| face::untolerated(&face.taints(), it, false).is_none())
    }
}

struct Scope<'a> {
    filter: Filter<'a>,
    counters: Vec<usize>,
    domains: BTreeSet<Domain<'a>>,
    /// The hosts' domains are among `domains`. Reading them visits every host, so it waits until it is needed.
    surveyed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Demand {
    Spread {
        max_skew: u32,
        min_domains: u32,
    },
    /// The counters of the pod's terms, which stand or fall together, run from `first` up to `end`.
    Together {
        first: usize,
        end: usize,
    },
    Apart,
}

#[derive(Clone, Copy)]
pub struct Rule<'a> {
    pub demand: Demand,
    pub counter: usize,
    pub key: &'a str,
    /// The pod adds to the counter itself.
    pub own: bool,
    /// For a preference, how many of the pod's preferences are given up before it.
    pub rank: Option<usize>,
}

impl Rule<'_> {
    /// Whether it is about single nodes, as opposed to groups of them.
    pub fn is_local(&self) -> bool {
        self.key == keys::HOSTNAME
    }

    pub fn is_spread(&self) -> bool {
        matches!(self.demand, Demand::Spread { .. })
    }

    /// Whether it only keeps pods of its own kind apart, by node or by zone.
    pub fn is_plain(&self) -> bool {
        self.own && !matches!(self.demand, Demand::Together { .. }) && (self.is_local() || self.key == keys::ZONE)
    }
}

/// A rule in force for one class.
#[derive(Clone)]
pub struct Check<'a> {
    pub rule: Rule<'a>,
    /// The domains where a node could be launched for the pod, which a spread counts though they have no node.
    pub offered: Vec<Domain<'a>>,
    /// The fewest pods in any domain, as of the last [`Topology::refresh`].
    pub floor: u32,
}

impl<'a> Check<'a> {
    pub fn new(rule: Rule<'a>) -> Self {
        Self { rule, offered: Vec::new(), floor: 0 }
    }
}

/// A domain of a scope.
pub type Sighting<'a> = (usize, Domain<'a>);

pub struct Topology<'a> {
    view: &'a ClusterView,
    outlook: Outlook,
    counters: Vec<Counter<'a>>,
    scopes: Vec<Scope<'a>>,
    index: SelectorIndex<'a>,
    holders: HashMap<&'a AffinityTerm, usize>,
    /// By class.
    pub rules: Vec<Vec<Rule<'a>>>,
    /// By class, the counters that its pods add to.
    pub counted_in: Vec<Vec<usize>>,
    /// The same by daemon.
    daemons_counted_in: Vec<Vec<usize>>,
    /// Domains that appeared after a pod had been placed on the strength of there being no empty one.
    pub surprises: Vec<Sighting<'a>>,
}

impl<'a> Topology<'a> {
    pub fn count(&self, counter: usize, domain: Domain<'a>) -> u32 {
        self.counters[counter].counts.get(&domain).copied().unwrap_or(0)
    }

    pub fn is_empty(&self, counter: usize) -> bool {
        self.counters[counter].counts.is_empty()
    }

    pub fn counts_daemons(&self) -> bool {
        self.daemons_counted_in.iter().any(|counters| !counters.is_empty())
    }

    pub fn tracks_holders(&self, counter: usize) -> bool {
        self.counters[counter].tracks == Tracks::Holders
    }

    /// The keys whose values a node must keep once it has a pod of this class.
    pub fn pins(&self, class: usize, checks: &[Check<'a>]) -> Vec<&'a str> {
        let counters = self.counted_in[class].iter().map(|&counter| &self.counters[counter]);
        let keys = counters.filter(|it| it.required).map(|it| it.key).chain(checks.iter().map(|it| it.rule.key));
        let mut keys: Vec<_> = keys.filter(|key| *key != keys::HOSTNAME).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// The domains that have a node which this spread counter looks at.
    pub fn domains(&mut self, counter: usize) -> &BTreeSet<Domain<'a>> {
        static NONE: BTreeSet<Domain> = BTreeSet::new();
        let Tracks::Spread(scope) = self.counters[counter].tracks else { return &NONE };
        let scope = &mut self.scopes[scope];
        let Filter { key, all_keys, affinity, tolerations } = &scope.filter;
        let every_zone = *key == keys::ZONE && all_keys.len() < 2 && affinity.is_none() && tolerations.is_none();
        if std::mem::replace(&mut scope.surveyed, true) {
            return &scope.domains;
        }
        if every_zone && self.outlook != Outlook::Present {
            scope.domains.extend(self.view.zone_hosts.keys().map(|(_, zone)| Domain::Value(zone)));
        } else {
            let hosts = self.view.hosts.values().filter(|host| self.outlook.sees(host));
            for face in hosts.map(|host| Face::Host(host)) {
                if let Some(domain) = face.domain(scope.filter.key)
                    && !scope.domains.contains(&domain)
                    && scope.filter.admits(face)
                {
                    scope.domains.insert(domain);
                }
            }
        }
        &scope.domains
    }

    pub fn refresh(&mut self, checks: &mut [Check<'a>]) {
        for check in checks {
            let Demand::Spread { min_domains, .. } = check.rule.demand else { continue };
            let counter = check.rule.counter;
            let offered = check.offered.iter().map(|domain| self.count(counter, *domain)).min();
            check.floor = 0;
            if offered == Some(0) || self.domains(counter).len() > self.counters[counter].counts.len() {
                continue;
            }
            let Tracks::Spread(scope) = self.counters[counter].tracks else { continue };
            // An offered domain with pods in it is among these, unless all of its nodes are leaving.
            let domains = &self.scopes[scope].domains;
            if domains.len() + check.offered.iter().filter(|it| !domains.contains(it)).count() >= min_domains as usize {
                let counts = domains.iter().map(|domain| self.count(counter, *domain));
                check.floor = counts.chain(offered).min().unwrap_or(0);
            }
        }
    }

    /// How many more pods the check lets onto the node. `daemons` are those still to come there.
    pub fn allowance(&self, check: &Check<'a>, face: Face<'a>, daemons: &[usize]) -> u32 {
        let rule = check.rule;
        let Some(domain) = face.domain(rule.key) else {
            return if rule.demand == Demand::Apart { u32::MAX } else { 0 };
        };
        let coming = daemons.iter().filter(|daemon| self.daemons_counted_in[**daemon].contains(&rule.counter)).count();
        let count = self.count(rule.counter, domain).saturating_add(coming as u32);
        rule.allowance(count, check.floor, |counter| self.is_empty(counter))
    }

    /// Counts pods of a class that were placed under these checks.
    pub fn place(&mut self, class: usize, checks: &[Check<'a>], face: Face<'a>, count: u32) {
        for check in checks.iter().filter(|check| check.floor > 0) {
            self.counters[check.rule.counter].relied_on = true;
        }
        self.shift(class, face, count.into());
    }

    /// Counts more pods of a class on a node, or fewer.
    pub fn shift(&mut self, class: usize, face: Face<'a>, change: i64) {
        for position in 0..self.counted_in[class].len() {
            self.adjust(self.counted_in[class][position], face, change);
        }
    }

    fn adjust(&mut self, counter: usize, face: Face<'a>, change: i64) {
        let counter = &mut self.counters[counter];
        let in_scope = !matches!(counter.tracks, Tracks::Spread(scope) if !self.scopes[scope].filter.admits(face));
        if let Some(domain) = face.domain(counter.key).filter(|_| in_scope) {
            let count = counter.counts.entry(domain).or_default();
            *count = u32::try_from(i64::from(*count) + change).unwrap_or(0);
            if *count == 0 {
                counter.counts.remove(&domain);
            }
        }
    }

    /// Adds a planned node's domains.
    pub fn open(&mut self, face: Face<'a>) {
        for (id, scope) in self.scopes.iter_mut().enumerate() {
            if let Some(domain) = face.domain(scope.filter.key).filter(|_| scope.filter.admits(face))
                && scope.domains.insert(domain)
                && scope.counters.iter().any(|&counter| self.counters[counter].relied_on)
            {
                self.surprises.push((id, domain));
            }
        }
    }

    /// Counts a domain from the start that only a later node brings.
    pub fn foresee(&mut self, (scope, domain): Sighting<'a>) {
        self.scopes[scope].domains.insert(domain);
    }

    pub fn foresee_everywhere(&mut self, domain: Domain<'a>) {
        (0..self.scopes.len()).for_each(|scope| self.foresee((scope, domain)));
    }

    /// Whether every spread looks at both nodes or at neither.
    pub fn scopes_agree(&self, a: Face<'a>, b: Face<'a>) -> bool {
        self.scopes.iter().all(|scope| scope.filter.admits(a) == scope.filter.admits(b))
    }

    /// Why the check keeps the pod off this node.
    pub fn explain(&self, check: &Check<'a>, face: Face<'a>) -> String {
        let (rule, key) = (check.rule, check.rule.key);
        let counter = &self.counters[rule.counter];
        let pods = counter.selectors.iter().map(PodSelector::describe).collect::<Vec<_>>().join(" and ");
        let Some(domain) = face.domain(key) else {
            return format!("its topology rules need the label {key}, which the node lacks");
        };
        let place = match domain {
            Domain::Value(value) => format!("{key}={value}"),
            _ => "the node".to_owned(),
        };
        match rule.demand {
            Demand::Spread { max_skew, min_domains } => {
                let (count, floor) = (self.count(rule.counter, domain), check.floor);
                let domains = if min_domains > 1 { format!(" and minDomains {min_domains}") } else { String::new() };
                format!(
                    "its topology spread over {key} with maxSkew {max_skew}{domains} is at its limit: \
                     {place} has {count} {pods} against a minimum of {floor}"
                )
            }
            Demand::Together { .. } => format!("its pod affinity finds no {pods} in {place}"),
            Demand::Apart if counter.tracks == Tracks::Holders => {
                format!("a pod in {place} has anti-affinity to {pods}")
            }
            Demand::Apart => format!("its pod anti-affinity finds {pods} in {place}"),
        }
    }
}

impl Rule<'_> {
    /// How many more pods may join a domain that has `count`.
    pub fn allowance(&self, count: u32, floor: u32, is_empty: impl Fn(usize) -> bool) -> u32 {
        let all_if = |allowed: bool| if allowed { u32::MAX } else { 0 };
        match self.demand {
            Demand::Spread { max_skew, .. } if self.own => floor.saturating_add(max_skew).saturating_sub(count),
            Demand::Spread { max_skew, .. } => all_if(count <= floor.saturating_add(max_skew)),
            // The first of a group that wants only its own company may start anywhere.
            Demand::Together { first, end } => all_if(count > 0 || (self.own && (first..end).all(is_empty))),
            Demand::Apart if self.own => u32::from(count == 0),
            Demand::Apart => all_if(count == 0),
        }
    }
}
