//! The moves that a search has accepted, and what they leave for later ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::keys;
use tenon_model::{ClusterView, HostId, Meta, Move, Name, NodeClaim, ObjectName, SearchGoal, SearchRequest, Timestamp};

use super::candidate_table::CandidateTable;

/// A move in steps takes at most this many times a pool's allowance.
const MAX_MOVE_STEPS: usize = 8;

pub struct AcceptedMoves<'a> {
    request: &'a SearchRequest,
    moves: Vec<Move>,
    /// The cluster with these moves under way, and with room kept for the waiting pods.
    view: ClusterView,
    /// The candidates that are in a move.
    moved: BTreeSet<usize>,
    /// The simulated nodes that are to get pods.
    receiving: BTreeSet<usize>,
    /// By pool: how many more nodes its budgets let go.
    allowances: BTreeMap<&'a Name, u32>,
    /// By PDB: how many pods that tolerate the disruption taint are on leaving nodes, those of these moves included.
    tolerating: BTreeMap<&'a ObjectName, i32>,
    /// The groups that are being tried are to go in steps.
    pub in_steps: bool,
}

impl<'a> AcceptedMoves<'a> {
    pub fn new(view: &'a ClusterView, request: &'a SearchRequest) -> Self {
        let leaving = view.hosts.values().map(|host| &**host).filter(|host| host.is_leaving());
        let tolerating = view.tolerating_pods(leaving);
        let mut view = view.clone();
        // A move launches no node for a buffer.
        view.buffers.clear();
        Self {
            request,
            moves: Vec::new(),
            view,
            moved: BTreeSet::new(),
            receiving: BTreeSet::new(),
            allowances: request.allowances.iter().map(|(pool, nodes)| (pool, *nodes)).collect(),
            tolerating,
            in_steps: false,
        }
    }

    pub fn view(&self) -> &ClusterView {
        &self.view
    }

    pub fn is_empty(&self) -> bool {
        self.moves.is_empty()
    }

    pub fn into_moves(self) -> Vec<Move> {
        self.moves
    }

    pub fn is_moved(&self, candidate: usize) -> bool {
        self.moved.contains(&candidate)
    }

    pub fn receives_pods(&self, node: usize) -> bool {
        self.receiving.contains(&node)
    }

    pub fn allowance(&self, pool: &Name) -> usize {
        self.allowances.get(pool).copied().unwrap_or(0) as usize
    }

    pub fn may_move_in_steps(&self, pool: &Name) -> bool {
        self.request.in_steps.contains(pool)
    }

    /// Whether the group is within the budgets and the PDBs, and free of earlier moves.
    pub fn allows(&self, candidates: &CandidateTable, group: &[usize]) -> bool {
        group.iter().all(|&member| {
            let (entry, pool) = (&candidates[member], candidates[member].pool_name());
            let is_taken =
                self.is_moved(member) || (self.request.goal == SearchGoal::Save && self.receives_pods(entry.node));
            let removed = group.iter().filter(|&&other| candidates[other].pool_name() == pool).count();
            // Whether a PDB allows one node alone to go is for the caller to say.
            let violates = |(pdb, own): (&&ObjectName, &i32)| {
                let counts = group.iter().map(|&it| &candidates[it].tolerating).chain([&self.tolerating]);
                let all: i32 = counts.filter_map(|it| it.get(pdb)).sum();
                all > *own && self.view.pdbs.get(*pdb).is_some_and(|pdb| all > pdb.disruptions_allowed)
            };
            let is_within_budget = if self.in_steps {
                self.may_move_in_steps(pool)
                    && removed == group.len()
                    && removed <= self.allowance(pool).saturating_mul(MAX_MOVE_STEPS)
            } else {
                removed <= self.allowance(pool)
            };
            !is_taken && is_within_budget && !entry.tolerating.iter().any(violates)
        })
    }

    /// Keeps room for waiting pods on a simulated node, which is `host`.
    pub fn keep_room<'b>(&mut self, node: usize, host: &HostId, pods: impl Iterator<Item = &'b ObjectName>) {
        self.receiving.insert(node);
        self.view.nominate(host, pods, self.request.now);
    }

    /// `receiving` are the simulated nodes that get the group's pods.
    pub fn add(&mut self, candidates: &CandidateTable<'a>, group: &[usize], movement: Move, receiving: Vec<usize>) {
        self.receiving.extend(receiving);
        for &member in group {
            self.moved.insert(member);
            for (pdb, pods) in &candidates[member].tolerating {
                *self.tolerating.entry(pdb).or_default() += pods;
            }
            self.allowances.entry(candidates[member].pool_name()).and_modify(|left| *left = left.saturating_sub(1));
        }
        apply(&mut self.view, &movement, self.request.now);
        self.moves.push(movement);
    }
}

/// Makes the view show what it will once the move is a command.
fn apply(view: &mut ClusterView, movement: &Move, now: Timestamp) {
    movement.claims.iter().for_each(|claim| view.set_disrupting(claim, true));
    movement.existing.iter().for_each(|(host, pods)| view.nominate(host, pods, now));
    for node in &movement.nodes {
        // No real claim has a slash in its name.
        let name = Name::from(format!("planned/{}", view.claims.len()));
        let annotations = [(keys::IN_PLACE_OF.into(), movement.claims.join(",").into())].into();
        let meta = Meta { labels: node.labels.clone(), annotations, ..Meta::named(name.clone()) };
        view.add_planned_claim(Arc::new(NodeClaim { meta, ..NodeClaim::default() }), Arc::new(node.machine.clone()));
        view.nominate(&HostId::Claim(name), &node.pods, now);
    }
}
