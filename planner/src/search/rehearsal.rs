//! Plays a drain as kube-scheduler would, in several orders, to see which pods are left without a node.

use tenon_model::Placement;

use super::shop::Purchase;
use super::stage::{Mover, Seat, Stage};

/// A move must strand no pod in any of this many orders. The first takes small pods first, which is the hardest.
pub const ORDERS: u64 = 5;

/// The pods of some nodes, while they are off them.
pub struct Cast {
    /// Smallest first.
    pub movers: Vec<usize>,
    pub berths: Vec<usize>,
}

pub struct Outcome {
    /// The pods that found no node.
    pub stranded: Vec<usize>,
    /// One that took room which is promised to another.
    pub trespasser: Option<usize>,
}

/// The finalizer of SplitMix64.
fn scramble(value: u64) -> u64 {
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

impl<'a> Stage<'a> {
    pub fn vacate(&mut self, cast: &Cast) {
        cast.berths.iter().for_each(|berth| self.gauges[*berth].closed += 1);
        cast.movers.iter().for_each(|mover| self.lift(*mover, -1));
    }

    pub fn restore(&mut self, cast: &Cast) {
        cast.berths.iter().for_each(|berth| self.gauges[*berth].closed -= 1);
        cast.movers.iter().for_each(|mover| self.lift(*mover, 1));
    }

    /// Pods come back workload by workload, or all mixed up. An order depends on nothing but the cast.
    fn queue(&self, cast: &Cast, order: u64) -> Vec<usize> {
        let mut run = 0;
        let mut turn = |position: usize| {
            let class = |position: usize| self.movers[cast.movers[position]].class;
            run += u64::from(order.is_multiple_of(2) || (position > 0 && class(position - 1) != class(position)));
            if order == 0 { 0 } else { scramble(order << 32 | run) }
        };
        let mut queue: Vec<_> =
            cast.movers.iter().enumerate().map(|(position, mover)| (turn(position), *mover)).collect();
        queue.sort_by_key(|(turn, _)| *turn);
        queue.into_iter().map(|(_, mover)| mover).collect()
    }

    /// Launches the fleet and seats the cast, until [`Self::strike`]. In the odd orders, its pods come before those
    /// that other moves and plans have promised room.
    ///
    /// kube-scheduler does not see a held node. A pod goes there only when no open node takes it.
    pub fn rehearse(&mut self, cast: &Cast, fleet: &[Purchase<'a>], order: u64) -> Outcome {
        let (mut fresh, mut held) = (Vec::new(), Vec::new());
        for purchase in fleet {
            let berth = self.launch(purchase.template, purchase.offer);
            match purchase.template.placement {
                Placement::Scheduler => fresh.push(berth),
                Placement::Bind => held.push((berth, purchase.lots.clone())),
            }
        }
        let (mut queue, mut sample) = (self.queue(cast, order), Vec::new());
        let (mut replanned, mut trespasser) = (false, None);
        loop {
            let waiting = queue.len();
            // Pods of one class fail alike until another pod is seated.
            let mut refused = None;
            queue.retain(|&mover| {
                let Mover { class, choosy, .. } = self.movers[mover];
                if refused == Some((class, choosy)) {
                    return true;
                }
                let berth = self.choose(mover, &fresh, order % 2 == 1, &mut sample);
                if berth.is_some_and(|berth| !self.gauges[berth].holds(&self.roles[class].need, false)) {
                    trespasser = Some(mover);
                    return false;
                }
                let berth = berth.or_else(|| self.bind(mover, &mut held, replanned));
                berth.into_iter().for_each(|berth| self.seat(Seat { berth, class, count: 1, mover: Some(mover) }));
                refused = berth.is_none().then_some((class, choosy));
                berth.is_none()
            });
            // Only a topology rule lets one pod make room for another.
            let may_follow = |mover: &usize| !self.roles[self.movers[*mover].class].checks.is_empty();
            if queue.len() < waiting && queue.iter().any(may_follow) {
                continue;
            }
            if queue.is_empty() || held.is_empty() || std::mem::replace(&mut replanned, true) {
                return Outcome { stranded: queue, trespasser };
            }
            queue.sort_by_key(|mover| self.movers[*mover].class);
        }
    }

    /// A held node that was planned for a pod of this class, or once the pod is `replanned` any with room.
    fn bind(&self, mover: usize, held: &mut [(usize, Vec<(usize, u32)>)], replanned: bool) -> Option<usize> {
        let Mover { pod, class, choosy, .. } = self.movers[mover];
        held.iter_mut().find_map(|(berth, lots)| {
            let planned = lots.iter_mut().find(|(own, count)| *own == class && *count > 0);
            let admitted = (replanned || planned.is_some()) && self.room(*berth, class, Some(pod), choosy) > 0;
            planned.into_iter().filter(|_| admitted).for_each(|(_, count)| *count -= 1);
            admitted.then_some(*berth)
        })
    }

    /// Undoes [`Self::rehearse`].
    pub fn strike(&mut self, fleet: &[Purchase<'a>]) {
        self.unseat_to(0);
        self.truncate(self.berths.len() - fleet.len());
    }

    /// The berths of the fleet that is being rehearsed.
    pub fn fresh(&self, fleet: &[Purchase<'a>]) -> Vec<usize> {
        (self.berths.len() - fleet.len()..self.berths.len()).collect()
    }
}
