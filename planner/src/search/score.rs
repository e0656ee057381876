//! Which node kube-scheduler would pick: least allocated, best balanced, and away from the pod's fellow replicas.
//!
//! Floats are used only through `+ - * /` and comparisons, which give the same bits on every machine.

use tenon_model::Resources;

use super::stage::{Mover, Stage};

/// kube-scheduler scores at least this many of the nodes that fit, and in a large cluster not many more.
const SAMPLE: usize = 100;

/// What a scan over all nodes reads, kept small.
pub struct Gauge {
    /// CPU, memory and pods.
    free: [i64; 3],
    /// The share of the node that one unit of CPU is, and one of memory.
    unit: [f64; 2],
    /// The position among the catalogue's zones, or the one after the last.
    pub zone: usize,
    /// How many things keep pods off it.
    pub closed: u32,
}

impl Gauge {
    pub fn new(free: &Resources, size: &Resources, zone: usize) -> Self {
        let unit = [size.cpu, size.memory].map(|amount| 1.0 / amount.max(1) as f64);
        Self { free: [free.cpu, free.memory, free.pods], unit, zone, closed: 0 }
    }

    pub fn read(&mut self, free: &Resources) {
        self.free = [free.cpu, free.memory, free.pods];
    }

    pub fn holds(&self, need: &Resources) -> bool {
        let fits = |need: i64, free: i64| need <= free.max(0);
        (self.closed == 0)
            & fits(need.cpu, self.free[0])
            & fits(need.memory, self.free[1])
            & fits(need.pods, self.free[2])
    }

    /// `LeastAllocated` plus `BalancedAllocation`, each from 0 to 100.
    fn score(&self, need: &Resources) -> f64 {
        let cpu = (self.free[0] as f64 - need.cpu as f64) * self.unit[0];
        let memory = (self.free[1] as f64 - need.memory as f64) * self.unit[1];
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
    pub fn choose(&mut self, mover: usize, fresh: &[usize], sample: &mut Vec<usize>) -> Option<usize> {
        let (mover, hosts) = (self.movers[mover], self.open.len());
        let need = &self.classes[mover.class].shape.requests;
        self.refresh(mover.class);
        // Each pod's search starts where the last one's ended.
        let (before, after) = self.open.split_at(if hosts > SAMPLE { self.seats.len() * SAMPLE % hosts } else { 0 });
        let mut rest = after.iter().chain(before).copied();
        let (mut fresh, mut steps) = (fresh, 0);
        let chosen = loop {
            sample.clear();
            let roomy = |berth: &usize| self.gauges[*berth].holds(need);
            sample.extend(rest.by_ref().inspect(|_| steps += 1).filter(roomy).take(SAMPLE));
            let is_last = sample.len() < SAMPLE;
            sample.extend(std::mem::take(&mut fresh).iter().copied().filter(roomy));
            let best = self.best(&mover, sample, &mut steps);
            if best.is_some() || is_last {
                break best;
            }
        };
        self.steps += steps;
        chosen
    }

    /// Only a node that would beat the best so far is put through the filters.
    fn best(&self, mover: &Mover, sample: &[usize], steps: &mut u64) -> Option<usize> {
        let need = &self.classes[mover.class].shape.requests;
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
        let mut best = (f64::MIN, None);
        for &berth in sample {
            let score = self.gauges[berth].score(need) - crowding(berth) * per_crowding;
            *steps += 3;
            if score > best.0 {
                *steps += 30;
                if self.room(berth, mover.class, Some(mover.pod), mover.choosy) > 0 {
                    best = (score, Some(berth));
                }
            }
        }
        best.1
    }
}
