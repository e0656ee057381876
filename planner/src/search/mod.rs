//! The search for nodes to remove or replace. `docs/consolidation.md` describes the method.
//!
//! Sketches on a model of kube-scheduler only propose. Every move is written by the planner, which checks every rule.

mod accounts;
mod berth;
mod devise;
mod hitch;
mod limits;
mod merge;
mod rehearsal;
mod replace;
mod save;
mod score;
mod shop;
mod sieve;
mod sketch;
mod stage;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use tenon_model::{
    ClusterView, Goal, Host, Kept, Move, Name, Object, ObjectName, Pod, Pool, SearchRequest, SearchResult,
};

use self::accounts::{Accounts, Candidate};
use self::hitch::Hitch;
use self::limits::Shops;
use self::shop::Shop;
use self::stage::Stage;
use self::window::Window;
use crate::class::{self, Class};
use crate::market::{Ledger, Market};
use crate::site::Ground;
use crate::{Lookup, buffer};

/// The planner is asked this often at most why a pod has no place.
const MOST_EXPLANATIONS: usize = 32;

/// What the search knows of one candidate.
#[derive(Default)]
struct Slot {
    berth: usize,
    movers: Vec<usize>,
    /// One of its pods is one that no node would do for.
    refusal: Option<Hitch>,
    /// Why it could not move alone when that was last tried.
    hitch: Option<Hitch>,
    moved: bool,
    /// By PDB: how many of its pods stop together with this node, since they tolerate the taint.
    tolerating: BTreeMap<ObjectName, i32>,
}

struct Search<'a> {
    request: &'a SearchRequest,
    candidates: &'a [Candidate<'a>],
    /// By candidate.
    slots: Vec<Slot>,
    accounts: Accounts<'a>,
    market: &'a Market<'a>,
    stage: Stage<'a>,
    shop: Shop<'a>,
    shops: Shops<'a>,
    /// By class: the pending pods that no host has room for.
    pending: Vec<(usize, Vec<&'a Pod>)>,
    /// No move may leave a preferred spread or anti-affinity worse off.
    keeps_preferences: bool,
    /// By PDB: how many pods that tolerate the taint are on leaving nodes, and on those of the moves so far.
    tolerating: BTreeMap<ObjectName, i32>,
    /// Each with its class, and how many of its pods have room before any move.
    buffers: Vec<(&'a ObjectName, usize, u32)>,
    /// The view with the moves so far.
    after: ClusterView,
    allowances: BTreeMap<&'a Name, u32>,
    /// The berths that are to get pods.
    receiving: BTreeSet<usize>,
    moves: Vec<Move>,
}

/// The pods on the stage, in classes.
struct Company<'a> {
    /// Those of the candidates' pods, then those of pods that wait for a node, then one for each of `buffers`.
    classes: Vec<Class<'a>>,
    waiting: Range<usize>,
    buffers: Vec<&'a ObjectName>,
    refused: BTreeMap<String, Vec<ObjectName>>,
}

/// Finds moves that reach the request's goal, and says why the other nodes that it looked at stay.
pub fn search(view: &ClusterView, request: &SearchRequest) -> SearchResult {
    let view = &if request.goal == Goal::Shrink { without_growth(view, &request.candidates) } else { view.clone() };
    let accounts = Accounts::new(view, request);
    let window = Window::new(view, request, &accounts);
    let kept = |(claim, hitch): &(Name, Hitch)| Kept {
        claim: claim.clone(),
        cause: hitch.cause(),
        reason: hitch.reason().into(),
    };
    let mut result = SearchResult {
        moves: Vec::new(),
        kept: window.refused.iter().map(kept).collect(),
        cursor: window.next.clone(),
    };
    if window.candidates.is_empty() {
        return result;
    }
    let ground = Ground::new(view);
    let company = Company::new(&ground, &window.candidates);
    let market = Market::new(&ground, &company.classes);
    let mut search = Search::new(request, &window.candidates, accounts, &ground, &company, &market);

    let unreached = if search.saves() {
        search.replan(&window.groups);
        let rest = search.explore(&(window.turn.start..window.candidates.len()).collect::<Vec<_>>());
        rest.into_iter().find(|candidate| window.turn.contains(candidate))
    } else {
        search.replace()
    };
    result.cursor = unreached.map(|it| window.candidates[it].claim().clone()).or(result.cursor);
    result.kept.extend(search.kept(unreached.map_or(0..0, |first| first..window.turn.end)).iter().map(kept));
    result.moves = search.moves;
    result
}

/// The view in which the pools of these claims can launch nothing.
fn without_growth(view: &ClusterView, claims: &[Name]) -> ClusterView {
    let pools: BTreeSet<_> = claims.iter().filter_map(|claim| view.host_of_claim(claim)?.pool()).collect();
    let mut capped = view.clone();
    for mut pool in pools.into_iter().filter_map(|name| view.pools.get(name)).map(|pool| Pool::clone(pool)) {
        pool.limits.insert(Pool::NODES.into(), 0);
        capped.put(Object::Pool(Arc::new(pool)));
    }
    capped
}

impl<'a> Company<'a> {
    fn new(ground: &Ground<'a>, candidates: &[Candidate<'a>]) -> Self {
        let view = ground.view;
        let pods: Vec<_> = candidates.iter().flat_map(|candidate| candidate.pods.iter().copied()).collect();
        let (mut classes, refused) = class::classify(view, &ground.volumes, &pods);
        let first = classes.len();
        classes.extend(class::classify(view, &ground.volumes, &waiting_pods(view)).0);
        let (waiting, mut buffers) = (first..classes.len(), Vec::new());
        for (name, class) in buffer::classes(view) {
            buffers.push(name);
            classes.push(class);
        }
        Self { classes, waiting, buffers, refused }
    }
}

/// The pods that will take room and have none kept for them: unbound ones, and those of nodes that are leaving.
fn waiting_pods(view: &ClusterView) -> Vec<&Pod> {
    let leaving = view.hosts.values().filter(|host| host.is_leaving()).flat_map(|host| host.bound.pods.values());
    let pods = view
        .unbound_pods()
        .chain(leaving)
        .filter(|pod| pod.is_reschedulable() && !view.nominations.contains_key(&pod.name));
    pods.map(|pod| &**pod).collect()
}

fn tolerating_pods<'a>(view: &'a ClusterView, hosts: impl Iterator<Item = &'a Host>) -> BTreeMap<ObjectName, i32> {
    view.tolerating_pods(hosts).into_iter().map(|(pdb, pods)| (pdb.clone(), pods)).collect()
}

/// The claims that take no pods, because they are unsettled or about to go themselves.
fn closed_claims<'a>(request: &'a SearchRequest, candidates: &'a [Candidate]) -> BTreeSet<&'a Name> {
    let mut left: BTreeMap<_, _> = request.allowances.iter().map(|(pool, nodes)| (pool, *nodes)).collect();
    let goes =
        |it: &&Candidate| left.get_mut(&it.pool.meta.name).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
    match request.goal {
        Goal::Save => request.unsettled.iter().collect(),
        Goal::Replace => request.candidates.iter().collect(),
        Goal::Shrink => candidates.iter().filter(goes).map(Candidate::claim).collect(),
    }
}

impl<'a> Search<'a> {
    fn new(
        request: &'a SearchRequest,
        candidates: &'a [Candidate<'a>],
        accounts: Accounts<'a>,
        ground: &'a Ground<'a>,
        company: &'a Company<'a>,
        market: &'a Market<'a>,
    ) -> Self {
        let closed = closed_claims(request, candidates);
        let rent = |host: &Host| {
            let takes_pods = host.is_initialized() && !host.is_leaving() && !host.is_out_of_service();
            let spared = (host.is_drifted() && request.goal == Goal::Replace)
                || (host.claim.is_some() && closed.contains(host.id.name()));
            (takes_pods && !spared).then(|| accounts.rent(host))
        };
        let mut stage = Stage::new(ground, &company.classes, rent);
        let shop = Shop::new(&stage, market, Some(Ledger::default()));
        shop.offer_domains(&mut stage);

        let classes = company.classes[..company.waiting.start].iter().enumerate();
        let class_of: Lookup<_, _> = classes
            .flat_map(|(id, class)| class.pods.iter().map(move |(_, pod)| (std::ptr::from_ref(*pod), id)))
            .collect();
        let refusal = |pod: &Pod| {
            let (why, _) = company.refused.iter().find(|(_, pods)| pods.contains(&pod.name))?;
            Some(Hitch::Homeless { pod: pod.name.clone(), why: why.clone() })
        };
        let mut slots = Vec::new();
        for candidate in candidates {
            let tolerating = tolerating_pods(ground.view, [candidate.host].into_iter());
            let mut slot = Slot { berth: stage.berth_of(candidate.host), tolerating, ..Slot::default() };
            for &pod in &candidate.pods {
                match class_of.get(&std::ptr::from_ref(pod)) {
                    Some(&class) => slot.movers.push(stage.enlist(pod, class, slot.berth)),
                    None => slot.refusal = slot.refusal.or_else(|| refusal(pod)),
                }
            }
            slots.push(slot);
        }

        let leaving = ground.view.hosts.values().map(|host| &**host).filter(|host| host.is_leaving());
        let mut search = Self {
            request,
            candidates,
            slots,
            accounts,
            market,
            stage,
            shop,
            shops: Shops::new(market),
            pending: Vec::new(),
            keeps_preferences: request.goal != Goal::Shrink,
            tolerating: tolerating_pods(ground.view, leaving),
            buffers: Vec::new(),
            after: ground.view.clone(),
            allowances: request.allowances.iter().map(|(pool, nodes)| (pool, *nodes)).collect(),
            receiving: BTreeSet::new(),
            moves: Vec::new(),
        };
        search.keep_room(company);
        search.find_overpriced();
        search
    }

    fn find_overpriced(&mut self) {
        let (candidates, spot_to_spot) = (self.candidates, self.after.settings.gates.spot_to_spot);
        for (index, candidate) in candidates.iter().enumerate().filter(|(_, it)| !it.spot || spot_to_spot) {
            self.shop_for(&[candidate]);
            let slot = &self.slots[index];
            let mut room = candidate.host.free.clone();
            candidate.pods.iter().for_each(|pod| room.add(&pod.shape.requests));
            let classes: Vec<_> = slot.movers.iter().map(|&it| self.stage.movers[it].class).collect();
            if self.shop.undercuts(&classes, &room, self.stage.gauges[slot.berth].zone, candidate.cost) {
                candidate.mark_overpriced();
            }
        }
        self.stage.steps = 0;
    }

    /// Seats the waiting pods for good, and counts what room the buffers have.
    fn keep_room(&mut self, company: &Company<'a>) {
        for class in company.waiting.clone() {
            let left = company.classes[class].pods.iter().skip(self.stage.fill(class, &[]) as usize);
            let left: Vec<_> = left.map(|(_, pod)| *pod).filter(|pod| pod.is_provisionable()).collect();
            self.pending.extend((!left.is_empty()).then_some((class, left)));
            let mut pods = company.classes[class].pods.iter().map(|(_, pod)| &pod.name);
            for seat in self.stage.settle() {
                self.receiving.insert(seat.berth);
                if let Some(host) = self.stage.host_at(seat.berth) {
                    self.after.nominate(host, pods.by_ref().take(seat.count as usize), self.request.now);
                }
            }
        }
        if self.saves() {
            let buffers = company.buffers.iter().zip(company.waiting.end..);
            self.buffers = buffers.map(|(name, class)| (*name, class, self.stage.fill(class, &[]))).collect();
            self.stage.unseat_to(0);
        }
        self.after.buffers.clear();
    }

    fn saves(&self) -> bool {
        self.request.goal == Goal::Save
    }

    /// Whether the group is within the allowances and the PDBs, and free of earlier moves.
    fn may_move(&self, group: &[usize]) -> bool {
        let pool = |it: usize| &self.candidates[it].pool.meta.name;
        group.iter().all(|&member| {
            let going = group.iter().filter(|&&other| pool(other) == pool(member)).count();
            let is_taken =
                self.slots[member].moved || (self.saves() && self.receiving.contains(&self.slots[member].berth));
            // Whether a PDB allows one node alone to go is for the caller to say.
            let overspends = |(pdb, own): (&ObjectName, &i32)| {
                let counts = group.iter().map(|&it| &self.slots[it].tolerating).chain([&self.tolerating]);
                let all: i32 = counts.filter_map(|it| it.get(pdb)).sum();
                all > *own && self.after.pdbs.get(pdb).is_some_and(|pdb| all > pdb.disruptions_allowed)
            };
            !is_taken
                && going <= self.allowances.get(pool(member)).copied().unwrap_or(0) as usize
                && !self.slots[member].tolerating.iter().any(overspends)
        })
    }

    /// Why each candidate stays, but for those that the search did not reach.
    fn kept(&mut self, unreached: Range<usize>) -> Vec<(Name, Hitch)> {
        let (mut unlimited, mut kept) = (None, Vec::new());
        let mut explained = BTreeMap::<_, String>::new();
        for (index, candidate) in self.candidates.iter().enumerate() {
            if self.slots[index].moved || unreached.contains(&index) {
                continue;
            }
            let mut hitch = match self.request.goal {
                Goal::Save => self.why_kept(index, &mut unlimited),
                _ => self.slots[index].hitch.take().unwrap_or_else(|| Hitch::Budget(candidate.pool.meta.name.clone())),
            };
            if let Hitch::Homeless { pod, why } = &mut hitch
                && why.is_empty()
            {
                let movers = self.slots[index].movers.iter().map(|&it| &self.stage.movers[it]);
                let class = movers.into_iter().find(|it| it.pod.name == *pod).map(|it| it.class);
                *why = if explained.len() < MOST_EXPLANATIONS || explained.contains_key(&class) {
                    explained.entry(class).or_insert_with(|| self.why_homeless(pod)).clone()
                } else {
                    "no pool could launch one for it".to_owned()
                };
            }
            kept.push((candidate.claim().clone(), hitch));
        }
        kept
    }
}
