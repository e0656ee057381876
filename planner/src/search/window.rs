//! Which candidates one search looks at.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use tenon_model::{ClusterView, ConsolidationPolicy, Goal, Host, Name, Pool, SearchRequest};

use super::accounts::{Accounts, Candidate};
use super::hitch::Hitch;

const MOST_NODES: usize = 300;
const MOST_PODS: usize = 9000;
/// So many of the idlest nodes join every window, so that the best savings do not wait for their turn.
const IDLEST: usize = 24;

#[derive(Default)]
pub struct Window<'a> {
    pub candidates: Vec<Candidate<'a>>,
    /// The request's groups, as indices into `candidates`.
    pub groups: Vec<Vec<usize>>,
    /// The indices of those whose turn it is, in the request's order. The idlest come after them.
    pub turn: std::ops::Range<usize>,
    /// Those that no search could move.
    pub refused: Vec<(Name, Hitch)>,
    /// The first candidate beyond it.
    pub next: Option<Name>,
    seen: BTreeSet<&'a Name>,
}

fn look_up<'a>(view: &'a ClusterView, claim: &Name) -> Option<(&'a Host, &'a Pool)> {
    let host = view.host_of_claim(claim).filter(|host| !host.is_leaving())?;
    Some((host, view.pools.get(host.pool()?)?))
}

/// Why a node is none to consolidate.
fn objection(accounts: &Accounts, host: &Host, pool: &Pool) -> Option<Hitch> {
    let name = &pool.meta.name;
    let words = if pool.replicas.is_some() {
        format!("NodePool {name} is static")
    } else if pool.consolidation_policy == ConsolidationPolicy::WhenEmpty {
        format!("NodePool {name} consolidates only WhenEmpty")
    } else if accounts.cost(host).is_none() {
        "the catalogue has no price for its instance type, zone and capacity type".to_owned()
    } else {
        return (!host.nominated.pods.is_empty() || !host.preempting.pods.is_empty()).then_some(Hitch::Receiving);
    };
    Some(Hitch::Setting(words))
}

/// What the room that a node leaves unused costs, for each pod that would have to move.
fn idleness(accounts: &Accounts, host: &Host) -> i128 {
    let (free, used) = (&host.free, &host.bound.requests);
    let share = |free: i64, used: i64| i128::from(free) * 1000 / (i128::from(free) + i128::from(used)).max(1);
    let idle = share(free.cpu, used.cpu).min(share(free.memory, used.memory));
    i128::from(accounts.cost(host).unwrap_or_default().0) * idle / (host.bound.pods.len() as i128 + 1)
}

impl<'a> Window<'a> {
    pub fn new(view: &'a ClusterView, request: &'a SearchRequest, accounts: &Accounts<'a>) -> Self {
        let mut window = Self::default();
        let saves = request.goal == Goal::Save;
        let add = |window: &mut Self, claim: &'a Name| {
            let (host, pool) = look_up(view, claim).filter(|_| window.seen.insert(claim))?;
            if let Some(hitch) = saves.then(|| objection(accounts, host, pool)).flatten() {
                window.refused.push((claim.clone(), hitch));
                return None;
            }
            window.candidates.push(accounts.candidate(host, pool));
            Some(window.candidates.len() - 1)
        };
        for group in request.groups.iter().filter(|_| saves) {
            let group = group.iter().filter_map(|claim| add(&mut window, claim)).collect();
            window.groups.push(group);
        }

        let is_due =
            |claim: &Name| request.cursor.as_ref().is_none_or(|it| if saves { claim >= it } else { claim == it });
        let start = request.candidates.iter().position(is_due).unwrap_or(if saves { usize::MAX } else { 0 });
        let (first, mut pods) = (window.candidates.len(), 0);
        for claim in request.candidates.iter().skip(start) {
            let (most_nodes, most_pods) = if saves { (MOST_NODES, MOST_PODS) } else { (4 * MOST_NODES, 4 * MOST_PODS) };
            if window.candidates.len() - first >= most_nodes || pods >= most_pods {
                window.next = Some(claim.clone());
                break;
            }
            pods += add(&mut window, claim).map_or(0, |it| window.candidates[it].pods.len());
        }
        window.turn = first..window.candidates.len();

        let others = request.candidates.iter().filter(|claim| saves && !window.seen.contains(claim));
        let others = others.filter_map(|claim| Some((claim, look_up(view, claim)?)));
        let others = others.filter(|(_, (host, pool))| objection(accounts, host, pool).is_none());
        let mut others: Vec<_> = others.map(|(claim, (host, _))| (Reverse(idleness(accounts, host)), claim)).collect();
        others.sort_unstable();
        for (_, claim) in others.into_iter().take(IDLEST) {
            add(&mut window, claim);
        }
        window
    }
}
