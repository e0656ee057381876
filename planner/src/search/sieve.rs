//! The hosts that may have room for a class, so that a pod's search passes over the many that are full.

use super::score::{Amounts, Gauge};

/// How many hosts are put through all sieves together, which bounds their time and their memory.
const MOST_SIEVED: usize = 2_000_000;

pub struct Sieves {
    /// By berth: the most room that a pod can ever see there. A move never frees room on a host that stays open.
    ceilings: Vec<Amounts>,
    /// By class.
    passed: Vec<Option<Vec<u32>>>,
    everything: Vec<u32>,
    sieved: usize,
}

impl Sieves {
    /// The gauges are those of the hosts, before any pod is seated.
    pub fn new(gauges: &[Gauge], classes: usize) -> Self {
        let ceilings = gauges.iter().map(|gauge| std::array::from_fn(|it| gauge.seen(it, true).max(0))).collect();
        Self { ceilings, passed: vec![None; classes], everything: (0..).take(gauges.len()).collect(), sieved: 0 }
    }

    pub fn prepare(&mut self, class: usize, need: &Amounts, hosts: &[usize]) {
        if self.passed[class].is_none() && self.sieved < MOST_SIEVED {
            self.sieved += hosts.len();
            let may_hold = |berth: usize| need.iter().zip(&self.ceilings[berth]).all(|(need, most)| need <= most);
            let passed = (0..).zip(hosts).filter(|(_, berth)| may_hold(**berth)).map(|(place, _)| place);
            self.passed[class] = Some(passed.collect());
        }
    }

    /// Places among the class's hosts, from `start` round to just before it. No other host has room for its pods.
    pub fn round(&self, class: usize, hosts: usize, start: usize) -> impl Iterator<Item = usize> {
        let places = self.passed[class].as_deref().unwrap_or(&self.everything[..hosts]);
        let (before, after) = places.split_at(places.partition_point(|place| (*place as usize) < start));
        after.iter().chain(before).map(|place| *place as usize)
    }
}
