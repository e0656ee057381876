//! The plan: pods onto the nodes that there are, then onto new ones.
//!
//! The packer and the other heuristics only propose. Every pod is placed by [`commit`], which checks every rule.

mod bound;
mod claim;
mod commit;
mod demand;
mod floors;
mod grow;
mod leeway;
pub mod menu;
mod node;
mod reasons;
mod relocate;
mod report;
mod retry;
mod spot_share;
mod terms;
mod tier;
mod wave;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tenon_model::{ClusterView, Host, Name, ObjectName, Plan, PlanRequest, Pod, Resources};

use self::node::NewNode;
pub use self::reasons::too_large;
pub use self::relocate::{Brief, Hint, Place, relocate};
use self::terms::Progress;
use crate::buffer;
use crate::class::{self, Class};
use crate::face::{Domain, Face};
use crate::market::{Ledger, Market, Reaches};
use crate::site::{Ground, Site};
use crate::topology::{Outlook, Sighting, Topology};
use crate::volumes::Volumes;

/// How often the packer is asked before the remaining pods are placed one by one.
const MOST_WAVES: usize = 8;
const MOST_ATTEMPTS: usize = 6;

/// What stays the same from one attempt at a plan to the next.
struct Inputs<'a> {
    ground: &'a Ground<'a>,
    pods: &'a [&'a Pod],
    /// Those of real pods, then one for each of `buffers`.
    classes: &'a [Class<'a>],
    buffers: &'a [&'a ObjectName],
    top_up: bool,
    brief: Option<&'a Brief>,
    market: OnceCell<Market<'a>>,
}

/// A node that pods may go to.
struct Target<'a> {
    site: Site<'a>,
    /// For a host, whether its site is more than its free resources. Reading its pods waits until one could fit.
    inspected: bool,
    /// Class, and which of its pods.
    placed: Vec<(usize, Range<u32>)>,
    new: Option<NewNode<'a>>,
}

struct Planner<'a> {
    inputs: &'a Inputs<'a>,
    view: &'a ClusterView,
    classes: &'a [Class<'a>],
    topology: Topology<'a>,
    /// By class.
    progress: Vec<Progress<'a>>,
    /// Hosts, then new nodes.
    targets: Vec<Target<'a>>,
    hosts: usize,
    placed: u64,
    ledger: Ledger,
    reaches: Reaches<'a>,
    /// By pool, its nodes in each zone.
    zone_loads: BTreeMap<&'a str, Vec<u32>>,
    /// Zones that a node goes to only if it must, since one there would upset a spread.
    shunned: &'a BTreeSet<Domain<'a>>,
    /// By pool, the instance types and zones that are at `maxSpotShare`.
    full_markets: BTreeMap<&'a str, BTreeSet<(&'a str, &'a str)>>,
    unmet_floors: Vec<(Name, Name)>,
}

/// Places the requested pods, holds pools at their minimums, and keeps room for buffers.
pub fn plan(view: &ClusterView, request: &PlanRequest) -> Plan {
    let plan = solve(view, &request.pods, request.top_up, None).unwrap_or_default();
    let plan = retry::plan_differently(view, request, &plan).unwrap_or(plan);
    let doubted_pools = if request.doubts_observations { retry::doubted_pools(view, &plan) } else { Vec::new() };
    Plan { doubted_pools, ..plan }
}

/// Only a brief can make it fail.
fn solve(view: &ClusterView, pods: &[ObjectName], top_up: bool, brief: Option<&Brief>) -> Result<Plan, String> {
    let pods = look_up(view, pods);
    let (mut classes, refused) = class::classify(view, &Volumes::new(view), &pods);
    let mut buffers = Vec::new();
    for (name, class) in buffer::classes(view) {
        buffers.push(name);
        classes.push(class);
    }

    // A new node can bring a topology domain that a pod placed earlier would have had to count. Then the plan starts
    // over: first avoiding that domain, and if it comes all the same, counting it from the start.
    let mut sighted = Vec::<(usize, Option<Name>)>::new();
    for attempt in 1.. {
        let (ground, pods, classes, buffers) = (&Ground::new(view), &pods[..], &classes[..], &buffers[..]);
        let inputs = Inputs { ground, pods, classes, buffers, top_up, brief, market: OnceCell::new() };
        let sightings = sighted.iter().map(|(scope, value)| (*scope, value.as_deref().map_or(FRESH, Domain::Value)));
        let shunned = sightings.clone().map(|(_, domain)| domain).collect();
        let run = |first: &[usize]| {
            let mut planner = Planner::new(&inputs, &shunned);
            sightings.clone().filter(|_| attempt > 2).for_each(|sighting| planner.topology.foresee(sighting));
            if attempt == MOST_ATTEMPTS {
                // With an empty domain in every scope, no new one can change a minimum.
                planner.topology.foresee_everywhere(FRESH);
            }
            planner.run(first);
            planner
        };
        let planner = run(&[]);
        if planner.topology.surprises.is_empty() || attempt == MOST_ATTEMPTS {
            // Pods that could have gone anywhere may have used up a limit that choosier ones needed.
            let retry = planner.crowded_out().map(|classes| run(&classes));
            let mut planner = retry.filter(|retry| retry.improves_on(&planner)).unwrap_or(planner);
            brief.map(|brief| planner.cap_prices(brief)).transpose()?;
            let plan = planner.report(refused);
            // The scheduler launches what fits and plans the rest again. A move is all or nothing.
            return brief.and_then(|_| planner.overdrawn_limit()).map_or(Ok(plan), Err);
        }
        let owned = |&(scope, domain): &Sighting| match domain {
            Domain::Value(value) => (scope, Some(Name::from(value))),
            _ => (scope, None),
        };
        let surprises: Vec<_> = planner.topology.surprises.iter().map(owned).collect();
        drop(planner);
        sighted.extend(surprises);
    }
    Ok(Plan::default())
}

/// The hostname of a node that has no pods yet.
const FRESH: Domain = Domain::Planned(usize::MAX);

/// Sorted, and each once. Names that the view lacks are passed over.
fn look_up<'a>(view: &'a ClusterView, names: &[ObjectName]) -> Vec<&'a Pod> {
    let mut names: Vec<_> = names.iter().collect();
    if !names.is_sorted_by(|a, b| a < b) {
        names.sort_unstable();
        names.dedup();
    }
    if names.len() < view.pods.len() / 16 {
        return names.into_iter().filter_map(|name| view.pods.get(name)).map(|pod| &**pod).collect();
    }
    let mut all = view.pods.iter().peekable();
    let find = |name: &ObjectName| {
        while all.next_if(|(other, _)| *other != name && *other < name).is_some() {}
        all.next_if(|(other, _)| *other == name).map(|(_, pod)| &**pod)
    };
    names.into_iter().filter_map(find).collect()
}

impl<'a> Planner<'a> {
    fn new(inputs: &'a Inputs<'a>, shunned: &'a BTreeSet<Domain<'a>>) -> Self {
        let (view, classes) = (inputs.ground.view, inputs.classes);
        let mut topology = Topology::new(inputs.ground, classes, Outlook::Plan);
        topology.take_census(inputs.pods);
        // Copying extended resources takes an allocation for each host, and few pods ask for any.
        let extended = classes.iter().any(|class| class.shape.requests.extended().next().is_some());
        let targets = open_hosts(view, inputs).into_iter().map(|host| {
            let Resources { cpu, memory, pods, ephemeral_storage, .. } = host.free;
            let core = Resources::new(cpu, memory, pods).with(Resources::EPHEMERAL_STORAGE, ephemeral_storage);
            let site = Site::empty(Face::Host(host), if extended { host.free.clone() } else { core }, Vec::new());
            Target { site, inspected: false, placed: Vec::new(), new: None }
        });
        let targets: Vec<_> = targets.collect();
        Self {
            inputs,
            view,
            classes,
            topology,
            progress: classes.iter().map(|class| Progress::new(view, class)).collect(),
            hosts: targets.len(),
            targets,
            placed: 0,
            ledger: Ledger::default(),
            reaches: Reaches::default(),
            zone_loads: BTreeMap::new(),
            shunned,
            full_markets: BTreeMap::new(),
            unmet_floors: Vec::new(),
        }
    }

    fn market(&self) -> &'a Market<'a> {
        self.inputs.market.get_or_init(|| Market::new(self.inputs.ground, self.classes))
    }

    fn real_classes(&self) -> Range<usize> {
        0..self.classes.len() - self.inputs.buffers.len()
    }

    fn remaining(&self, class: usize) -> u32 {
        self.classes[class].count - self.progress[class].placed
    }

    fn priority(&self, class: usize) -> i32 {
        self.classes[class].shape.priority
    }

    /// The classes that should have come first, if pods are left over and others got new nodes under a limit.
    fn crowded_out(&self) -> Option<Vec<usize>> {
        let limited = self.targets.iter().flat_map(|target| &target.new).any(|node| !node.template.limits.is_empty());
        let left: Vec<_> = self.real_classes().filter(|&class| self.remaining(class) > 0).collect();
        let starved = left.iter().map(|&class| self.priority(class)).max().filter(|_| limited)?;
        let (urgent, lesser): (Vec<_>, Vec<_>) = self.real_classes().partition(|&it| self.priority(it) >= starved);
        if lesser.iter().any(|&class| self.progress[class].placed > 0) {
            return Some(urgent);
        }
        (left.len() < self.real_classes().len()).then_some(left)
    }

    /// Whether it places more pods, and no fewer of any class, at the highest priority where the two differ.
    fn improves_on(&self, other: &Self) -> bool {
        let differing = self.real_classes().filter(|&class| self.remaining(class) != other.remaining(class));
        let decisive = differing.max_by_key(|&it| (self.priority(it), self.remaining(it) > other.remaining(it)));
        self.topology.surprises.is_empty() && decisive.is_some_and(|it| self.remaining(it) < other.remaining(it))
    }

    /// The classes of `first` are placed before the others.
    fn run(&mut self, first: &[usize]) {
        self.hold_floors(true);
        if let Some(brief) = self.inputs.brief {
            self.follow_hints(brief);
        }
        self.place_all(first.to_vec());
        self.place_all(self.real_classes().collect());
        // Before buffers, whose room the nodes of a minimum can hold.
        self.hold_floors(false);
        let buffers = self.real_classes().end..self.classes.len();
        self.place_all(buffers.filter(|&class| class::refusal(self.classes[class].shape).is_none()).collect());
        self.trim_nodes();
        self.share_out_spot();
    }

    fn place_all(&mut self, mut pending: Vec<usize>) {
        let mut waves = 0;
        loop {
            let before = self.placed;
            pending.iter().for_each(|&class| self.fill(class));
            pending.retain(|&class| self.remaining(class) > 0);
            if pending.is_empty() {
                return;
            }
            pending.iter().for_each(|&class| self.drop_hopeless_preferences(class));
            if waves < MOST_WAVES {
                waves += 1;
                if self.wave(&pending) {
                    continue;
                }
            }
            pending.iter().for_each(|&class| self.place_one_by_one(class));
            if self.placed == before {
                if !self.relax(&pending) {
                    return;
                }
                waves = 0;
            }
        }
    }
}

/// The hosts that could take one of the pods, those that are up first.
fn open_hosts<'a>(view: &'a ClusterView, inputs: &Inputs<'a>) -> Vec<&'a Host> {
    let requests = inputs.classes.iter().map(|class| &class.shape.requests);
    let least = |of: fn(&Resources) -> i64| requests.clone().map(of).min().unwrap_or(i64::MAX);
    let smallest = Resources::new(least(|it| it.cpu), least(|it| it.memory), least(|it| it.pods));
    let vacated: BTreeSet<_> = inputs.pods.iter().filter_map(|pod| pod.node.as_ref()).collect();
    let closed = |host: &Host| {
        host.is_out_of_service() || host.is_leaving() || (!vacated.is_empty() && vacated.contains(host.name()))
    };
    if let Some(brief) = inputs.brief {
        let hinted = brief.hints.iter().filter_map(|hint| match &hint.place {
            Place::Host(id) => view.hosts.get(id).map(|host| &**host),
            Place::New { .. } => None,
        });
        return hinted.filter(|host| !closed(host)).collect();
    }
    let hosts = view.hosts.values().map(|host| &**host);
    let (mut up, coming): (Vec<_>, Vec<_>) =
        hosts.filter(|host| smallest.fits_in(&host.free) && !closed(host)).partition(|host| host.is_initialized());
    up.extend(coming);
    up
}
