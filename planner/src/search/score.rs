//! Which node kube-scheduler would pick: least allocated, best balanced, and away from the pod's fellow replicas.
//!
//! Floats are used only through `+ - * /` and comparisons, which give the same bits on every machine.

use tenon_model::Resources;

use super::stage::{Mover, Role, Stage};

/// kube-scheduler scores at least this many of the nodes that fit, and in a large cluster not many more.
const SAMPLE: usize = 100;

/// CPU, memory, pods and the one extended resource that most of the pods ask for.
pub type Amounts = [i64; 4];

pub fn amounts(resources: &Resources, extended: Option<&str>) -> Amounts {
    [resources.cpu, resources.memory, resources.pods, extended.map_or(0, |name| resources.get(name))]
}

/// What a scan over all nodes reads, kept small.
pub struct Gauge {
    pub free: Amounts,
    /// The room that is kept for pods which are not there yet. kube-scheduler takes it for free.
    pub promised: Amounts,
    /// The share of the node that one unit of CPU is, and one of memory.
    unit: [f64; 2],
    /// The position among the catalogue's zones, or the one after the last.
    pub zone: usize,
    /// How many things keep pods off it.
    pub closed: u32,
}

impl Gauge {
    pub fn new(free: Amounts, size: &Resources, zone: usize) -> Self {
        let unit = [size.cpu, size.memory].map(|amount| 1.0 / amount.max(1) as f64);
        Self { free, promised: [0; 4], unit, zone, closed: 0 }
    }

    /// If `early`, as it looks before the pods that were promised room have come.
    #[inline]
    pub fn seen(&self, resource: usize, early: bool) -> i64 {
        self.free[resource].saturating_add(if early { self.promised[resource] } else { 0 })
    }

    #[inline]
    pub fn holds(&self, need: &Amounts, early: bool) -> bool {
        self.closed == 0 && (0..need.len()).all(|resource| need[resource] <= self.seen(resource, early).max(0))
    }

    /// `LeastAllocated` plus `BalancedAllocation`, each from 0 to 100.
    fn score(&self, need: &Amounts, early: bool) -> f64 {
        let [cpu, memory] = [0, 1].map(|it| (self.seen(it, early) as f64 - need[it] as f64) * self.unit[it]);
        50.0 * (cpu + memory) + 100.0 - 50.0 * (cpu - memory).abs()
    }
}

/// Where the pods of one shape are.
pub struct Kin {
    on_berth: Vec<i16>,
    in_zone: Vec<i32>,
}

impl Kin {
    pub fn new(zones: usize) -> Self {
        Self { on_berth: Vec::new(), in_zone: vec![0; zones + 1] }
    }

    pub fn add(&mut self, berth: usize, zone: usize, change: i32) {
        if self.on_berth.len() <= berth {
            self.on_berth.resize(berth + 1, 0);
        }
        self.on_berth[berth] = self.on_berth[berth].wrapping_add(change as i16);
        self.in_zone[zone] += change;
    }
}

/// Close to the natural logarithm of `domains + 2`, which weighs one pod in a domain.
fn domain_weight(domains: usize) -> f64 {
    f64::from((domains as u64 + 2).saturating_pow(4).ilog2()) * 0.175
}

impl Stage<'_> {
    /// The best of the open hosts and the `fresh` nodes that pass the filters.
    ///
    /// If the pod is `early`, that may be one whose room is promised to others.
    pub fn choose(&mut self, mover: usize, fresh: &[usize], early: bool, sample: &mut Vec<usize>) -> Option<usize> {
        let mover = self.movers[mover];
        self.refresh(mover.class);
        let Role { need, hosts: open, .. } = &self.roles[mover.class];
        let hosts = open.len();
        self.sieves.prepare(mover.class, need, open);
        // Each pod's search starts where the last one's ended.
        let start = if hosts > SAMPLE { self.seats.len() * SAMPLE % hosts } else { 0 };
        let roomy = |berth: usize| self.gauges[berth].holds(need, early);
        let mut rest = self.sieves.round(mover.class, hosts, start);
        let (mut fresh, mut steps) = (fresh, 0);
        let (chosen, passed) = loop {
            sample.clear();
            let filled_at = rest.find(|&place| {
                if roomy(open[place]) {
                    sample.push(open[place]);
                }
                sample.len() == SAMPLE
            });
            sample.extend(std::mem::take(&mut fresh).iter().filter(|berth| roomy(**berth)));
            match (self.best(&mover, sample, early, &mut steps), filled_at) {
                (best, None) => break (best, hosts),
                (Some(best), Some(place)) => break (Some(best), (place + hosts - start) % hosts + 1),
                (None, Some(_)) => {}
            }
        };
        drop(rest);
        // Hosts count whether the sieve spared them or not, so that it has no say in how far a search gets.
        self.steps += steps + passed as u64;
        chosen
    }

    /// Only a node that would beat the best so far is put through the filters.
    fn best(&self, mover: &Mover, sample: &[usize], early: bool, steps: &mut u64) -> Option<usize> {
        let need = &self.roles[mover.class].need;
        let kin = mover.kin.map(|kin| &self.kins[kin]);
        let weights = (domain_weight(sample.len()), domain_weight(self.ground.view.catalog.zones.len().min(3)));
        // The default constraints have a maxSkew of 3 by host and 5 by zone, and each adds one less than that.
        let crowding = |berth: usize| {
            kin.map_or(1.0, |kin| {
                let on_berth = f64::from(kin.on_berth.get(berth).copied().unwrap_or(0));
                (on_berth * weights.0 + f64::from(kin.in_zone[self.gauges[berth].zone]) * weights.1 + 6.0).max(1.0)
            })
        };
        let per_crowding = 200.0 / sample.iter().map(|berth| crowding(*berth)).fold(1.0, f64::max);
        let faces = sample.iter().map(|berth| self.berths[*berth].face);
        let preferred = self.preferences.scores(mover.pod, faces, domain_weight);
        *steps += 10 * preferred.len() as u64;
        let mut best = (f64::MIN, None);
        for (position, &berth) in sample.iter().enumerate() {
            let score = self.gauges[berth].score(need, early) - crowding(berth) * per_crowding;
            let score = score + preferred.get(position).copied().unwrap_or(0.0);
            *steps += 3;
            if score > best.0 {
                *steps += 30;
                let Mover { class, pod, choosy, .. } = *mover;
                let room = if self.gauges[berth].holds(need, false) {
                    self.room(berth, class, Some(pod), choosy)
                } else {
                    self.room_by_rules(berth, class, Some(pod), choosy)
                };
                if room > 0 {
                    best = (score, Some(berth));
                }
            }
        }
        best.1
    }
}
