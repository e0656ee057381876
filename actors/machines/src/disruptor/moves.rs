//! Turns a move that a search found into a command.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::keys::{self, condition};
use tenon_model::{ClusterView, Host, HostId, Move, Name};
use tenon_records::reasons::DisruptionDetail;
use tenon_records::{Command, CommandOutcome, DisruptedNode, DisruptionReason, Provision};

use super::excess::ExcessNodes;
use super::expiry::Expiry;
use super::keep_rules::CandidateChecker;
use super::kept::KeptNodes;
use super::key::Queue;
use super::picker::NodePicker;
use crate::node_claims::{generate_claim_name, new_claim};
use crate::seed::Seed;
use crate::step::Step;

/// `None` if the cluster has changed since the search, so that one of them can no longer go.
pub(super) fn pick_nodes_of_move(
    found: &Move,
    reason: DisruptionReason,
    excess: &ExcessNodes,
    picker: &mut NodePicker,
    kept: &mut KeptNodes,
    queue: &mut Queue,
    step: &mut Step,
) -> Option<Vec<DisruptedNode>> {
    let view = step.view;
    let mut checker = CandidateChecker::new(view, step.now);
    let mut nodes = Vec::new();
    for claim in &found.claims {
        let host = view.host_of_claim(claim).filter(|host| checker.is_eligible(host, reason))?;
        let pool = view.pools.get(host.pool()?)?;
        if found.delete_first
            && let Err(keep) = picker.budgets().check_delete_first(pool, reason)
        {
            kept.report(host, reason, &keep, queue, step);
            return None;
        }
        let node = picker.pick(host, reason).ok()?;
        let detail = detail(view, host, reason, found, excess).unwrap_or_default();
        nodes.push(DisruptedNode { detail, ..node });
    }
    Some(nodes)
}

/// Why the node is disrupted, where the command's reason does not say all.
fn detail(
    view: &ClusterView,
    host: &Host,
    reason: DisruptionReason,
    found: &Move,
    excess: &ExcessNodes,
) -> Option<DisruptionDetail> {
    let claim = host.claim.as_ref()?;
    match reason {
        DisruptionReason::Drifted => claim
            .status
            .conditions
            .get(condition::DRIFTED)
            .map(|it| DisruptionDetail::Drifted { message: it.message.clone() }),
        DisruptionReason::Expired => {
            let is_early = Expiry::of(view, host)?.deadline.is_some();
            let expire_after = claim.spec.expire_after?;
            Some(if is_early {
                DisruptionDetail::Expiring { expire_after }
            } else {
                DisruptionDetail::Expired { expire_after }
            })
        }
        DisruptionReason::Unhealthy => {
            host.unhealthy_condition().map(|condition| DisruptionDetail::Unhealthy { condition: condition.clone() })
        }
        DisruptionReason::Underutilized if found.payback.is_none() => Some(DisruptionDetail::RoomForPendingPods),
        DisruptionReason::Underutilized if !found.later.is_empty() => {
            Some(DisruptionDetail::FirstStep { later: u32::try_from(found.later.len()).unwrap_or(u32::MAX) })
        }
        DisruptionReason::OverMax if excess.is_over_limit(&claim.meta.name) => Some(DisruptionDetail::OverLimit),
        _ => None,
    }
}

/// `None` if the pool of a replacement is gone. `new_names` has the NodeClaims that the view does not show yet.
pub(super) fn command_for_move(
    found: &Move,
    reason: DisruptionReason,
    nodes: Vec<DisruptedNode>,
    seed: &mut Seed,
    new_names: &mut BTreeSet<Name>,
    step: &Step,
) -> Option<Command> {
    let (view, id) = (step.view, seed.uuid());
    let mut provision = Provision { nominations: found.existing.clone(), ..Provision::default() };
    let replaced = found.claims.iter().chain(&found.later).map(|claim| &**claim).collect::<Vec<_>>().join(",");
    for node in &found.nodes {
        let pool = view.pools.get(&node.pool)?;
        let name = generate_claim_name(pool, view, seed, new_names);
        let mut new = new_claim(name.clone(), pool, node, step.now);
        let annotations = &mut Arc::make_mut(&mut new.claim).meta.annotations;
        annotations.insert(keys::REPLACES.into(), id.clone());
        annotations.extend(view.is_limited(pool).then(|| (keys::IN_PLACE_OF.into(), replaced.as_str().into())));
        provision.claims.push(new);
        provision.nominations.push((HostId::Claim(name), node.pods.clone()));
    }
    provision.nominations.retain(|(_, pods)| !pods.is_empty());
    Some(Command {
        provision: Arc::new(provision),
        payback: found.payback,
        pods_may_wait: found.delete_first || reason == DisruptionReason::OverMax,
        ..Command::new(id, reason, CommandOutcome::InProgress, nodes)
    })
}
