//! A quick estimate of a move: which new nodes its pods need for kube-scheduler to strand none.

use std::collections::HashMap;

use tenon_model::{Money, Payback, Plan, keys};

use super::Search;
use super::accounts::{self, Candidate};
use super::hitch::Hitch;
use super::rehearsal::{Cast, ORDERS, Outcome};
use super::shop::{self, Lot, Purchase, Shop};
use super::stage::{Mover, Seat, Stage};
use crate::topology::Demand;

/// How often a fleet is enlarged before it is given up.
const MOST_ENLARGEMENTS: usize = 6;

/// A fleet that strands no pod.
#[derive(Clone)]
pub struct Sketch<'a> {
    pub fleet: Vec<Purchase<'a>>,
    pub payback: Payback,
}

/// Why a fleet does not survive.
pub enum Flaw {
    /// These pods need new nodes. The loads are what the fleet got, by class.
    Strands {
        hitch: Hitch,
        lots: Vec<Lot>,
        loads: Vec<Vec<(usize, u32)>>,
    },
    Hitch(Hitch),
}

impl<'a> Stage<'a> {
    /// Gives each pod a zone that its rules allow, as if it had a new node there. `zones` are preferred.
    ///
    /// The error is a pod that no new node would do for.
    fn lots(&mut self, shop: &Shop<'a>, movers: &[usize], zones: &[usize]) -> Result<Vec<Lot>, usize> {
        let (mut lots, mut counted) = (Vec::<Lot>::new(), Vec::new());
        let all = self.ground.view.catalog.zones.len();
        let outcome = movers.iter().try_for_each(|&mover| {
            let Mover { pod, class, origin, choosy, .. } = self.movers[mover];
            let (home, serial) = (self.gauges[origin].zone, usize::MAX - 1 - counted.len());
            self.refresh(class);
            let tied = self.checks(class, choosy).any(|check| !check.rule.is_local());
            let bought = lots.iter().filter(|lot| tied && lot.tied).map(|lot| lot.zone);
            let mut faces = bought.chain([home]).chain(zones.iter().copied()).chain(0..all);
            let found = faces.find_map(|zone| {
                let face = shop.sample(class, zone, serial)?;
                let mut zonal = self.checks(class, choosy).filter(|check| !check.rule.is_local());
                zonal.all(|check| self.topology.allowance(check, face, &[]) > 0).then_some((zone, face))
            });
            let (zone, face) = found.ok_or(mover)?;
            let tied = tied || self.preferences.minds_zone(pod);
            let local = self.checks(class, choosy).map(|check| check.rule).filter(|rule| rule.is_local() && rule.own);
            let most = local.map(|rule| match rule.demand {
                Demand::Spread { max_skew, .. } => max_skew.max(1),
                Demand::Apart => 1,
                Demand::Together { .. } => u32::MAX,
            });
            let most = most.chain(self.classes[class].shape.host_ports.first().map(|_| 1)).min().unwrap_or(u32::MAX);
            self.topology.shift(class, face, 1);
            counted.push((class, face));
            self.steps += 100;
            match lots.iter_mut().find(|lot| lot.class == class && lot.tied == tied && (!tied || lot.zone == zone)) {
                Some(lot) => (lot.count, lot.most) = (lot.count + 1, lot.most.min(most)),
                None => lots.push(Lot { class, zone, tied, most, count: 1 }),
            }
            Ok(())
        });
        counted.into_iter().for_each(|(class, face)| self.topology.shift(class, face, -1));
        outcome.map(|()| lots)
    }

    /// The preference that the seated pods leave worse off, and the pods that a new node in their zone would keep from it.
    fn worsened(&self) -> Option<(Hitch, Vec<Lot>)> {
        let seated = || self.seats.iter().filter_map(|seat| Some((self.movers[seat.mover?], seat.berth)));
        let landings = seated().map(|(it, berth)| (it.pod, self.berths[it.origin].face, self.berths[berth].face));
        let (key, blamed) = self.preferences.worsened(landings)?;
        let (movers, mut lots) = (seated().map(|(mover, _)| mover).collect::<Vec<_>>(), Vec::<Lot>::new());
        for &Mover { class, origin, .. } in blamed.iter().map(|&position| &movers[position]) {
            let (zone, most) = (self.gauges[origin].zone, if key == keys::HOSTNAME { 1 } else { u32::MAX });
            match lots.iter_mut().find(|lot| (lot.class, lot.zone) == (class, zone)) {
                Some(lot) => lot.count += 1,
                None => lots.push(Lot { class, zone, tied: true, most, count: 1 }),
            }
        }
        let pod = movers.get(blamed.first().copied().unwrap_or(0))?.pod.name.clone();
        Some((Hitch::Preference { pod, key: key.to_owned() }, lots))
    }

    fn loads(&self, fleet: &[Purchase<'a>]) -> Vec<Vec<(usize, u32)>> {
        let on = |berth: usize| self.seats.iter().filter(move |seat| seat.berth == berth);
        self.fresh(fleet)
            .into_iter()
            .map(|berth| on(berth).map(|Seat { class, count, .. }| (*class, *count)).collect())
            .collect()
    }
}

impl<'a> Search<'a> {
    pub(super) fn members(&self, group: &[usize]) -> Vec<&'a Candidate<'a>> {
        let candidates = self.candidates;
        group.iter().map(|&it| &candidates[it]).collect()
    }

    pub(super) fn cast(&self, group: &[usize]) -> Cast {
        let mut movers: Vec<_> = group.iter().flat_map(|&it| &self.slots[it].movers).copied().collect();
        let class = |mover: &usize| self.stage.movers[*mover].class;
        movers.sort_by(|a, b| {
            let by_worth = self.shop.worth(class(a)).total_cmp(&self.shop.worth(class(b)));
            by_worth.then((class(b), a).cmp(&(class(a), b)))
        });
        Cast { movers, berths: group.iter().map(|&it| self.slots[it].berth).collect() }
    }

    /// Rehearses a vacated cast in these orders. Gives the most rent that any of them ran up.
    pub(super) fn try_fleet(
        &mut self,
        cast: &Cast,
        fleet: &[Purchase<'a>],
        orders: std::ops::Range<u64>,
    ) -> Result<Money, Flaw> {
        let mut rent = Money(0);
        for order in orders {
            let Outcome { stranded, trespasser } = self.stage.rehearse(cast, fleet, order);
            let flaw = stranded.last().map(|&last| match self.stage.lots(&self.shop, &stranded, &[]) {
                Ok(lots) => Flaw::Strands {
                    hitch: Hitch::Stranded(self.stage.movers[last].pod.name.clone()),
                    lots,
                    loads: self.stage.loads(fleet),
                },
                Err(mover) => Flaw::Hitch(self.homeless(mover)),
            });
            let flaw = flaw.or_else(|| {
                let (hitch, lots) = self.keeps_preferences.then(|| self.stage.worsened())??;
                Some(Flaw::Strands { hitch, lots, loads: self.stage.loads(fleet) })
            });
            let flaw = flaw.or_else(|| (order == 0).then(|| self.crowded_buffer(fleet)).flatten().map(Flaw::Hitch));
            // A rollout does not wait for other moves.
            let trespasser = trespasser.filter(|_| self.saves()).map(|it| self.stage.movers[it].pod.name.clone());
            let flaw = flaw.or(trespasser.map(|pod| Flaw::Hitch(Hitch::Trespass(pod))));
            rent = rent.max(self.stage.rent());
            self.stage.strike(fleet);
            flaw.map_or(Ok(()), Err)?;
        }
        Ok(rent)
    }

    /// The preference that would be worse off if the vacated cast went where the plan puts it.
    pub(super) fn plan_worsens(&mut self, cast: &Cast, plan: &Plan, fleet: &[Purchase<'a>]) -> Option<Hitch> {
        let hosts = plan.existing.iter().filter_map(|(id, pods)| Some((self.after.hosts.get(id)?, pods)));
        let mut places: Vec<_> = hosts.map(|(host, pods)| (self.stage.berth_of(host), pods)).collect();
        places.extend(
            fleet.iter().zip(&plan.nodes).map(|(it, node)| (self.stage.launch(it.template, it.offer), &node.pods)),
        );
        let berths: HashMap<_, _> =
            places.iter().flat_map(|(berth, pods)| pods.iter().map(move |pod| (pod, *berth))).collect();
        for &mover in &cast.movers {
            let Mover { pod, class, .. } = self.stage.movers[mover];
            if let Some(&berth) = berths.get(&pod.name) {
                self.stage.seat(Seat { berth, class, count: 1, mover: Some(mover) });
            }
        }
        let worsened = self.stage.worsened().filter(|_| self.keeps_preferences);
        self.stage.strike(fleet);
        worsened.map(|(hitch, _)| hitch)
    }

    /// The planner is asked for the reason only if it is to be told.
    fn homeless(&self, mover: usize) -> Hitch {
        Hitch::Homeless { pod: self.stage.movers[mover].pod.name.clone(), why: String::new() }
    }

    fn crowded_buffer(&mut self, fleet: &[Purchase<'a>]) -> Option<Hitch> {
        let fresh = self.stage.fresh(fleet);
        let mut buffers = self.buffers.iter();
        let crowded = buffers.find(|(_, class, seated)| self.stage.fill(*class, &fresh) < *seated);
        crowded.map(|(name, ..)| Hitch::Buffer((*name).clone()))
    }

    /// The cheapest fleet that strands no pod and leaves a surplus above `bar`.
    pub(super) fn sketch(&mut self, group: &[usize], bar: i64) -> Result<Sketch<'a>, Hitch> {
        if let Some(hitch) = group.iter().find_map(|&it| self.slots[it].refusal.clone()) {
            return Err(hitch);
        }
        self.shop_for(&self.members(group));
        let cast = self.cast(group);
        self.stage.vacate(&cast);
        let sketch = self.sketch_vacated(&self.members(group), &cast, bar);
        self.stage.restore(&cast);
        sketch
    }

    fn sketch_vacated(&mut self, group: &[&Candidate<'a>], cast: &Cast, bar: i64) -> Result<Sketch<'a>, Hitch> {
        let snug = self.grow_fleet(group, cast, Vec::new(), bar);
        // kube-scheduler fills a new node with the pods that come first, so one for the leftovers alone often fails.
        let was_enlarged = match &snug {
            Ok(sketch) => !sketch.fleet.is_empty(),
            Err(hitch) => matches!(hitch, Hitch::Tight(..) | Hitch::Stranded(_) | Hitch::Preference { .. }),
        };
        let zones: Vec<_> = cast.berths.iter().map(|berth| self.stage.gauges[*berth].zone).collect();
        let lots = was_enlarged.then(|| self.stage.lots(&self.shop, &cast.movers, &zones).ok()).flatten();
        let Some(fleet) = lots.and_then(|lots| self.shop.pack(&lots, &mut self.stage.steps)) else { return snug };
        let bar = snug.as_ref().map_or(bar, |sketch| accounts::surplus(&sketch.payback));
        let roomy = self.grow_fleet(group, cast, fleet, bar).ok();
        roomy.filter(|it| snug.is_err() || accounts::surplus(&it.payback) > bar).map_or(snug, Ok)
    }

    /// Enlarges the fleet for the pods that it strands, while it still clears the bar.
    fn grow_fleet(
        &mut self,
        group: &[&Candidate<'a>],
        cast: &Cast,
        mut fleet: Vec<Purchase<'a>>,
        bar: i64,
    ) -> Result<Sketch<'a>, Hitch> {
        let mut last = Hitch::Stranded(Default::default());
        for round in 0..MOST_ENLARGEMENTS {
            if !fleet.is_empty() || round > 0 {
                self.weigh(group, &fleet, Money(0), bar).map_err(|hitch| match (hitch, &last) {
                    (Hitch::Poor(payback), Hitch::Stranded(pod)) if round > 1 => Hitch::Tight(pod.clone(), payback),
                    (Hitch::Poor(_), Hitch::Preference { .. }) => last.clone(),
                    (hitch, _) => hitch,
                })?;
            }
            // Where even a plain deletion falls short, one order is enough to say by how much.
            let hopeless = fleet.is_empty() && self.weigh(group, &fleet, Money(0), bar).is_err();
            match self.try_fleet(cast, &fleet, 0..if hopeless { 1 } else { ORDERS }) {
                Ok(rent) => return self.weigh(group, &fleet, rent, bar).map(|payback| Sketch { fleet, payback }),
                Err(Flaw::Hitch(hitch)) => return Err(hitch),
                Err(Flaw::Strands { hitch, lots, loads }) => {
                    fleet = self.enlarged(&fleet, &lots, loads).ok_or_else(|| hitch.clone())?;
                    last = hitch;
                }
            }
        }
        Err(last)
    }

    /// The cheaper of larger nodes and more nodes.
    fn enlarged(
        &mut self,
        fleet: &[Purchase<'a>],
        lots: &[Lot],
        mut loads: Vec<Vec<(usize, u32)>>,
    ) -> Option<Vec<Purchase<'a>>> {
        let (mut larger, mut rest) = (fleet.to_vec(), Vec::new());
        for lot in lots {
            let price = |node: &Purchase| node.template.offer(node.offer).price.0;
            let choices = larger.iter().zip(&loads).enumerate();
            let choices = choices.filter_map(|(at, (node, load))| Some((at, self.shop.enlarge(node, load, lot)?)));
            match choices.min_by_key(|(at, node)| price(node) - price(&larger[*at])) {
                Some((at, node)) => {
                    larger[at] = node;
                    loads[at].push((lot.class, lot.count));
                }
                None => rest.push(*lot),
            }
        }
        let mut with =
            |fleet: &[Purchase<'a>], lots| Some([fleet, &self.shop.pack(lots, &mut self.stage.steps)?].concat());
        let choices = [(rest.len() < lots.len()).then(|| with(&larger, &rest)).flatten(), with(fleet, lots)];
        choices.into_iter().flatten().filter(|fleet| self.shop.affords(fleet)).min_by_key(|fleet| shop::cost_of(fleet))
    }

    /// The accounts of a move, with the nodes that pools' minimums add to its fleet.
    pub(super) fn weigh(
        &self,
        group: &[&Candidate<'a>],
        fleet: &[Purchase<'a>],
        rent: Money,
        bar: i64,
    ) -> Result<Payback, Hitch> {
        let mut cost = shop::cost_of(fleet);
        let mut payback = accounts::payback(group, cost, rent);
        if !self.saves() {
            return Ok(payback);
        }
        if accounts::surplus(&payback) <= bar {
            return Err(Hitch::Poor(payback));
        }
        for (pool, wanted) in self.accounts.floors(group) {
            let bought = fleet.iter().filter(|it| it.template.pool.meta.name == pool.meta.name).count();
            let missing = i64::from(wanted).saturating_sub(bought as i64).max(0);
            let minimum = |why: &str| Hitch::Minimum { pool: pool.meta.name.clone(), why: why.to_owned() };
            if missing > 0 {
                let each = self.shop.cheapest(pool).ok_or_else(|| minimum("it can launch no other in its place"))?;
                cost = cost + Money(each.0.saturating_mul(missing));
                payback = accounts::payback(group, cost, rent);
                if accounts::surplus(&payback) <= bar {
                    return Err(minimum("a smaller node in its place would not pay"));
                }
            }
        }
        if self.is_spot_to_spot(group, fleet) && !self.stage.ground.view.settings.gates.spot_to_spot {
            return Err(Hitch::SpotGate);
        }
        self.accounts.balance(group, payback.hourly_savings).map(|()| payback)
    }

    pub(super) fn is_spot_to_spot(&self, group: &[&Candidate], fleet: &[Purchase]) -> bool {
        let is_spot = |it: &Purchase| it.template.offer(it.offer).capacity_type() == tenon_model::CapacityType::Spot;
        // An on-demand node that is only swapped for another must not carry a spot node past the gate.
        let (old, new) = (group.iter().filter(|it| !it.spot).count(), fleet.iter().filter(|it| !is_spot(it)).count());
        old <= new && old < group.len() && new < fleet.len()
    }
}
