//! Turns what a search found into validations and commands.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_model::keys::{self, condition};
use tenon_model::{Claim, Host, HostId, KeepCause, Move, Name, SearchResult};

use super::allowance::Allowances;
use super::expiry::Expiry;
use super::obstacle::{Block, Examiner};
use super::{Disruptor, Key};
use crate::machine::Step;
use crate::machine::claims::{claim_name, new_claim};
use crate::message::{Command, CommandOutcome, Provision, Reason};

impl Disruptor {
    pub(super) fn adopt(&mut self, result: &SearchResult, step: &mut Step) {
        let Some(search) = self.searches.in_flight.take() else { return };
        self.desk.visit(Key::Search);
        self.desk.visit(Key::Select);
        // A command that is still with the writer has not been charged to its rate yet.
        if search.outdated || self.proposing > 0 {
            return self.note_change(step);
        }
        let (view, reason) = (step.view, search.reason);
        if search.regrouping.is_empty() {
            let fruitful = !result.moves.is_empty() && !view.settings.dry_run;
            self.searches.end(reason, result.cursor.clone(), fruitful, step);
        }
        for kept in &result.kept {
            if let Some(host) = view.host_of_claim(&kept.claim).filter(|host| !host.is_leaving()) {
                self.keep(host, reason, &Block::new(kept.cause, &kept.reason), step);
            }
        }
        let mut allowances = Allowances::new(view, step.now);
        let mut names = BTreeSet::new();
        let mut moved = BTreeSet::new();
        for found in result.moves.iter().filter(|found| !found.claims.is_empty()) {
            let claims = || found.claims.iter().chain(&found.later);
            moved.extend(&found.claims);
            if view.settings.dry_run {
                let types: Vec<_> = found.nodes.iter().map(|node| &*node.offering.instance_type).collect();
                self.rehearse(claims(), reason, &types, step);
            } else if reason == Reason::Underutilized && !claims().all(|it| search.regrouping.contains(it)) {
                moved.extend(&found.later);
                claims().for_each(|claim| self.desk.visit(Key::Claim(claim.clone())));
                self.searches.group(claims().cloned().collect());
            } else if let Some(command) = self.command_for(found, reason, &mut allowances, &mut names, step) {
                self.propose(command, step);
            } else {
                self.drop_move(found.claims.iter(), reason, step);
            }
        }
        for claim in search.regrouping.iter().filter(|claim| !moved.contains(claim)) {
            self.searches.leave_group(claim);
            self.desk.visit(Key::Claim(claim.clone()));
        }
    }

    /// The cluster has overtaken a move, so its nodes are searched again after a rest.
    pub(super) fn drop_move<'a>(&mut self, claims: impl Iterator<Item = &'a Name>, reason: Reason, step: &Step) {
        for claim in claims {
            self.searches.leave_group(claim);
            self.desk.visit(Key::Claim(claim.clone()));
        }
        self.searches.end(reason, None, false, step);
        self.note_change(step);
    }

    /// `None` if the cluster has moved on since the search.
    fn command_for(
        &mut self,
        found: &Move,
        reason: Reason,
        allowances: &mut Allowances,
        names: &mut BTreeSet<Name>,
        step: &mut Step,
    ) -> Option<Command> {
        let (view, now) = (step.view, step.now);
        let mut examiner = Examiner::new(view, now);
        let mut nodes = Vec::new();
        for claim in &found.claims {
            let host = view.host_of_claim(claim).filter(|host| examiner.obstacle(host, reason).is_none())?;
            let pool = view.pools.get(host.pool()?)?;
            if let Err(block) = if found.delete_first { allowances.allows_a_gap(pool, reason) } else { Ok(()) } {
                self.keep(host, reason, &block, step);
                return None;
            }
            let mut node = self.take(host, reason, allowances, step).ok()?;
            node.detail = self.detail(host, reason, found, step);
            nodes.push(node);
        }
        let id = self.seed.uuid();
        let mut provision = Provision { nominations: found.existing.clone(), ..Provision::default() };
        let old = found.claims.iter().chain(&found.later).map(|claim| &**claim).collect::<Vec<_>>().join(",");
        for node in &found.nodes {
            let pool = view.pools.get(&node.pool)?;
            let name = claim_name(pool, view, &mut self.seed, names);
            let mut new = new_claim(name.clone(), pool, node, now);
            let annotations = &mut Arc::make_mut(&mut new.claim).meta.annotations;
            annotations.insert(keys::REPLACES.into(), id.clone());
            annotations.extend(view.is_limited(pool).then(|| (Claim::IN_PLACE_OF.into(), old.as_str().into())));
            provision.claims.push(new);
            provision.nominations.push((HostId::Claim(name), node.pods.clone()));
        }
        provision.nominations.retain(|(_, pods)| !pods.is_empty());
        Some(Command {
            provision: Arc::new(provision),
            payback: found.payback,
            pods_may_wait: found.delete_first || reason == Reason::OverMax,
            ..Command::new(id, reason, CommandOutcome::InProgress, nodes)
        })
    }

    fn detail(&self, host: &Host, reason: Reason, found: &Move, step: &Step) -> Name {
        let detail = host.claim.as_ref().and_then(|claim| match reason {
            Reason::Drifted => claim.status.conditions.get(condition::DRIFTED).map(|it| it.message.to_string()),
            Reason::Expired => {
                let is_early = Expiry::of(step.view, host)?.deadline.is_some();
                let words = if is_early { "it is close to its expireAfter of" } else { "it is older than" };
                Some(format!("{words} {}", claim.spec.expire_after?))
            }
            Reason::Underutilized if found.payback.is_none() => {
                Some("a larger node makes room for pending pods within the limits".to_owned())
            }
            Reason::OverMax if self.over_limit.contains(&claim.meta.name) => {
                Some("a move has left its pool over a limit".to_owned())
            }
            _ => None,
        });
        detail.unwrap_or_default().into()
    }

    /// In a dry run, each node says what would have become of it.
    pub(super) fn rehearse<'a>(
        &mut self,
        claims: impl Iterator<Item = &'a Name>,
        wanted: Reason,
        replacements: &[&str],
        step: &mut Step,
    ) {
        let fate = match replacements {
            [] => "removed".to_owned(),
            types => format!("replaced by {}", types.join(", ")),
        };
        let reason = format!("it is {} and would be {fate}, but this is a dry run", wanted.as_str());
        let view = step.view;
        for host in claims.filter_map(|claim| view.host_of_claim(claim)) {
            self.keep(host, wanted, &Block::new(KeepCause::Setting, &reason), step);
        }
    }
}
