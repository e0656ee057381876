//! Turns a sketch into a move: the planner places every pod and writes the claims, and the result is rehearsed again.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tenon_model::{
    CapacityType, Claim, ClusterView, Goal, HostId, Meta, Money, Move, Name, Object, ObjectName, Plan, PlannedNode,
    Pod, keys,
};

use super::Search;
use super::accounts::{self, Candidate};
use super::hitch::Hitch;
use super::rehearsal::{Cast, ORDERS};
use super::shop::{self, Purchase};
use super::sketch::Flaw;
use crate::plan::{self, Brief, Hint, Place};

/// A plan takes about as long as this many steps, and as many again for each thousand hosts.
const PLAN_STEPS: u64 = 500_000;

/// A move that keeps every rule.
pub struct Proposal<'a> {
    pub movement: Move,
    pub fleet: Vec<Purchase<'a>>,
    /// Whether the model of kube-scheduler strands none of its pods.
    pub survives: bool,
}

/// How the nodes of a move count against limits and maximums.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OldNodes {
    Counted,
    /// Those of static pools still count.
    Uncounted,
    /// Their claims have gone before anything is launched.
    Gone,
}

pub fn place_of(Purchase { template, offer, .. }: &Purchase) -> Place {
    let (labels, offer) = (template.stock.labels.clone(), template.offer(*offer));
    Place::New { labels, offering: offer.key(), reservation: offer.reservation_id().cloned() }
}

impl<'a> Search<'a> {
    /// The best of the sketched fleet, the packer's for the leftovers, and the packer's for all of the pods.
    pub(super) fn devise(&mut self, group: &[usize], sketched: Option<&[Purchase<'a>]>) -> Result<Proposal<'a>, Hitch> {
        let members = self.members(group);
        self.shop_for(&members);
        let cast = self.cast(group);
        self.stage.vacate(&cast);
        let mut outcomes = Vec::new();
        if let Some(fleet) = sketched {
            let hints = self.hints(&cast, fleet);
            outcomes.push(self.propose(&members, &cast, hints));
        }
        if !outcomes.iter().flatten().any(|it| it.survives && it.fleet.is_empty()) {
            let hints = self.hints(&cast, &[]);
            let uses_hosts = !hints.is_empty();
            outcomes.push(self.propose(&members, &cast, hints));
            outcomes.extend(uses_hosts.then(|| self.propose(&members, &cast, Vec::new())));
        }
        self.stage.restore(&cast);
        let rank = |outcome: &Result<Proposal, Hitch>| {
            let Ok(Proposal { movement, fleet, survives }) = outcome else { return (2, 0, 0) };
            let placed = movement.nodes.iter().map(|it| &it.pods).chain(movement.existing.iter().map(|it| &it.1));
            let cost = movement.payback.as_ref().map_or(shop::cost_of(fleet).0, |it| -accounts::surplus(it));
            (i32::from(!survives), -(placed.flatten().count() as i64), cost)
        };
        outcomes.into_iter().min_by_key(rank).unwrap_or(Err(Hitch::Receiving))
    }

    /// Where the pods land with this fleet, in the order that makes most use of it.
    fn hints(&mut self, cast: &Cast, fleet: &[Purchase<'a>]) -> Vec<Hint> {
        let first = self.stage.berths.len();
        let mut landing = |order| {
            self.stage.rehearse(cast, fleet, order);
            let mut pods = BTreeMap::<usize, Vec<ObjectName>>::new();
            for seat in &self.stage.seats {
                pods.entry(seat.berth).or_default().extend(seat.mover.map(|it| self.stage.movers[it].pod.name.clone()));
            }
            self.stage.strike(fleet);
            pods
        };
        let landings = (0..if fleet.is_empty() { 1 } else { ORDERS }).rev().map(&mut landing);
        let merit =
            |pods: &BTreeMap<usize, Vec<ObjectName>>| (pods.values().flatten().count(), pods.range(first..).count());
        let landing = landings.max_by_key(merit).unwrap_or_default();
        let place = |berth: usize| match berth.checked_sub(first).map(|new| &fleet[new]) {
            Some(purchase) => Some(place_of(purchase)),
            None => self.stage.host_at(berth).cloned().map(Place::Host),
        };
        landing.into_iter().filter_map(|(berth, pods)| Some(Hint { place: place(berth)?, pods })).collect()
    }

    /// The planner's answer for the group's pods and for `pending` ones, which no price caps.
    pub(super) fn plan(
        &mut self,
        group: &[&Candidate<'a>],
        hints: &[Hint],
        old: OldNodes,
        pending: &[&'a Pod],
    ) -> Result<Plan, String> {
        let mut view = self.after.clone();
        for candidate in group {
            view.set_disrupting(candidate.claim(), true);
            let counts = old == OldNodes::Counted || (old == OldNodes::Uncounted && candidate.pool.replicas.is_some());
            if let Some(claim) = candidate.host.claim.as_deref().filter(|_| !counts) {
                let mut meta = Meta { deleted: Some(self.request.now), ..claim.meta.clone() };
                meta.labels.remove(keys::NODE_POOL);
                view.put(Object::Claim(Arc::new(Claim { meta, ..claim.clone() })));
            }
        }
        let floors = self.accounts.floors(group).into_iter().filter(|_| self.request.goal != Goal::Shrink);
        let brief = Brief {
            hints: hints.to_vec(),
            floors: floors.map(|(pool, nodes)| (pool.meta.name.clone(), nodes)).collect(),
            below: (self.saves() && pending.is_empty()).then(|| group.iter().map(|it| it.cost).sum()),
            spot_nodes: if group.iter().all(|it| it.spot) { group.len() } else { 0 },
        };
        self.stage.steps += PLAN_STEPS + PLAN_STEPS * view.hosts.len() as u64 / 1000;
        let pods: Vec<_> = group.iter().flat_map(|it| &it.pods).chain(pending).map(|pod| pod.name.clone()).collect();
        plan::relocate(&view, &pods, &brief)
    }

    /// A plan that keeps the limits without the group, and the maximums with it.
    fn plan_within_limits(&mut self, group: &[&Candidate<'a>], hints: &[Hint]) -> Result<Plan, Hitch> {
        if !self.market.limits.is_empty() && self.request.goal != Goal::Shrink {
            let plan = self.plan(group, hints, OldNodes::Uncounted, &[]).map_err(Hitch::Inflexible)?;
            match self.passed_maximum(&plan) {
                None => return Ok(plan),
                Some(hitch) if self.saves() => return Err(hitch),
                // A node that must go may have its replacement in another pool.
                Some(_) => {}
            }
        }
        self.plan(group, hints, OldNodes::Counted, &[]).map_err(Hitch::Inflexible)
    }

    fn propose(&mut self, group: &[&Candidate<'a>], cast: &Cast, hints: Vec<Hint>) -> Result<Proposal<'a>, Hitch> {
        let plan = self.plan_within_limits(group, &hints)?;
        self.fault(&plan).map_or(Ok(()), Err)?;
        let classes = self.classes_of(cast);
        let fleet: Option<Vec<_>> = plan.nodes.iter().map(|node| self.purchase(node, &classes)).collect();
        let rehearsed = match &fleet {
            Some(fleet) => self.try_fleet(cast, fleet, 0..ORDERS).and_then(|rent| {
                let hitch = self.saves().then(|| self.lost_to_pending_pods(fleet)).flatten();
                hitch.or_else(|| self.plan_worsens(cast, &plan, fleet)).map_or(Ok(rent), |it| Err(Flaw::Hitch(it)))
            }),
            None => Err(Flaw::Hitch(Hitch::Setting("its replacement's labels could not be rehearsed".to_owned()))),
        };
        let claims = group.iter().map(|it| it.claim().clone()).collect();
        let mut movement = Move { claims, nodes: plan.nodes, existing: plan.existing, ..Move::default() };
        let (fleet, survives) = (fleet.unwrap_or_default(), rehearsed.is_ok());
        if self.saves() {
            // The first test gives the better reason.
            self.weigh(group, &fleet, Money(0), 0)?;
            let rent = rehearsed.map_err(|(Flaw::Strands { hitch, .. } | Flaw::Hitch(hitch))| hitch)?;
            let planned = movement.existing.iter().filter_map(|(id, _)| self.after.hosts.get(id));
            let rent = rent.max(planned.map(|host| self.stage.berths[self.stage.berth_of(host)].rent).sum());
            movement.payback = Some(self.weigh(group, &fleet, rent, 0)?);
        }
        Ok(Proposal { movement, fleet, survives })
    }

    /// What a plan leaves undone that the goal does not allow.
    pub(super) fn fault(&self, plan: &Plan) -> Option<Hitch> {
        let minimum = |(pool, why): &(Name, Name)| Hitch::Minimum { pool: pool.clone(), why: why.to_string() };
        let left = plan.unschedulable.first().filter(|_| self.request.goal != Goal::Shrink);
        let homeless =
            left.and_then(|it| Some(Hitch::Homeless { pod: it.pods.first()?.clone(), why: it.reason.to_string() }));
        // A minimum that cannot be met is also why its pods have no home.
        plan.unmet_floors.first().map(minimum).or(homeless)
    }

    /// The move that would be possible if the node were gone before its replacement launched.
    pub(super) fn after_deletion(&mut self, candidate: usize) -> Option<Proposal<'a>> {
        let (members, cast) = (self.members(&[candidate]), self.cast(&[candidate]));
        self.stage.vacate(&cast);
        let hints = self.hints(&cast, &[]);
        self.stage.restore(&cast);
        let plan = self.plan(&members, &hints, OldNodes::Gone, &[]).ok().filter(|plan| self.fault(plan).is_none())?;
        let claims = members.iter().map(|it| it.claim().clone()).collect();
        let movement = Move { claims, existing: plan.existing, delete_first: true, ..Move::default() };
        Some(Proposal { movement, fleet: Vec::new(), survives: false })
    }

    /// Why no pool would launch a node for this pod.
    pub(super) fn why_homeless(&mut self, pod: &ObjectName) -> String {
        self.stage.steps += PLAN_STEPS;
        let plan = plan::relocate(&self.after, std::slice::from_ref(pod), &Brief::default()).unwrap_or_default();
        let reason = plan.unschedulable.first().map(|it| it.reason.to_string());
        reason.unwrap_or_else(|| "its topology rules or its preferences leave it no place beside the other pods".into())
    }

    pub(super) fn classes_of(&self, cast: &Cast) -> HashMap<&'a ObjectName, usize> {
        cast.movers.iter().map(|&it| self.stage.movers[it]).map(|it| (&it.pod.name, it.class)).collect()
    }

    pub(super) fn purchase(&self, node: &PlannedNode, classes: &HashMap<&ObjectName, usize>) -> Option<Purchase<'a>> {
        let reservation = node
            .machine
            .labels
            .get(keys::RESERVATION_ID)
            .filter(|_| node.offering.capacity_type == CapacityType::Reserved);
        let (template, offer) = self.market.find(&node.labels, &node.offering, reservation)?;
        let lots = node.pods.iter().filter_map(|pod| Some((*classes.get(pod)?, 1))).collect();
        Some(Purchase { template: &self.market.templates[template], offer, lots })
    }

    /// Adds the move to the result, and plays it out so that later ones count with it.
    pub(super) fn accept(&mut self, group: &[usize], Proposal { movement, fleet, .. }: Proposal<'a>) {
        let cast = self.cast(group);
        self.stage.vacate(&cast);
        self.stage.rehearse(&cast, &fleet, 0);
        let landed = self.stage.settle().into_iter().map(|seat| seat.berth);
        let planned = movement.existing.iter().filter_map(|(id, _)| self.after.hosts.get(id));
        self.receiving.extend(landed.chain(planned.map(|host| self.stage.berth_of(host))));
        self.charge(&self.members(&group[..movement.claims.len()]), &fleet);
        for &member in group {
            let pool = &self.candidates[member].pool.meta.name;
            self.slots[member].moved = true;
            for (pdb, pods) in &self.slots[member].tolerating {
                *self.tolerating.entry(pdb.clone()).or_default() += pods;
            }
            self.accounts.resize(pool, -1);
            self.allowances.entry(pool).and_modify(|left| *left = left.saturating_sub(1));
        }
        movement.nodes.iter().for_each(|node| self.accounts.resize(&node.pool, 1));
        apply(&mut self.after, &movement, self.request.now);
        self.moves.push(movement);
    }
}

/// What the view will show once the move is a command.
fn apply(view: &mut ClusterView, movement: &Move, now: tenon_model::Timestamp) {
    movement.claims.iter().for_each(|claim| view.set_disrupting(claim, true));
    movement.existing.iter().for_each(|(host, pods)| view.nominate(host, pods, now));
    for node in &movement.nodes {
        // No claim has a slash in its name.
        let name = Name::from(format!("planned/{}", view.claims.len()));
        let annotations = [(Claim::IN_PLACE_OF.into(), movement.claims.join(",").into())].into();
        let meta = Meta { labels: node.labels.clone(), annotations, ..Meta::named(name.clone()) };
        view.expect(Arc::new(Claim { meta, ..Claim::default() }), Arc::new(node.machine.clone()));
        view.nominate(&HostId::Claim(name), &node.pods, now);
    }
}
