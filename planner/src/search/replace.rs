//! Nodes that must go, whatever it costs: drifted and expired ones, and those over a maximum.

use tenon_model::Goal;

use super::Search;
use super::hitch::Hitch;

/// A few nodes together pack better than each alone, and a failed launch rolls back no more than these.
const MOST_NODES: usize = 3;
const MOST_PODS: usize = 120;
const MOST_STEPS: u64 = 400_000_000;

impl Search<'_> {
    /// Takes the candidates in their order. Gives the first that the work did not reach.
    pub(super) fn replace(&mut self) -> Option<usize> {
        for first in 0..self.candidates.len() {
            if !self.may_move(&[first]) {
                continue;
            }
            if self.stage.steps > MOST_STEPS {
                return Some(first);
            }
            let group = self.companions(first);
            if group.len() == 1 || self.replace_group(&group).is_err() {
                self.slots[first].hitch =
                    self.replace_group(&[first]).or_else(|hitch| self.make_room(first, hitch)).err();
            }
        }
        None
    }

    /// The node, and others of its pool and zone whose turn has come as well.
    fn companions(&self, first: usize) -> Vec<usize> {
        let (pool, zone) = (self.candidates[first].pool, |it: usize| self.stage.gauges[self.slots[it].berth].zone);
        let allowed = self.allowances.get(&pool.meta.name).copied().unwrap_or(0) as usize;
        let due = (first..self.candidates.len()).filter(|&it| !self.slots[it].moved);
        let due = due.filter(|&it| self.candidates[it].pool.meta.name == pool.meta.name).take(allowed).skip(1);
        let (mut group, mut pods) = (vec![first], self.slots[first].movers.len());
        for other in due.filter(|&it| pool.replicas.is_none() && zone(it) == zone(first)).take(MOST_NODES - 1) {
            pods += self.slots[other].movers.len();
            group.extend((pods <= MOST_PODS).then_some(other));
        }
        group
    }

    fn replace_group(&mut self, group: &[usize]) -> Result<(), Hitch> {
        let is_static = self.members(group).iter().any(|it| it.pool.replicas.is_some());
        let attempt = |search: &mut Self| {
            let sketch = (!is_static).then(|| search.sketch(group, i64::MIN).ok()).flatten();
            search.devise(group, sketch.as_ref().map(|sketch| &sketch.fleet[..]))
        };
        let mut proposal = attempt(self);
        // Preferences are kept where they can be, but they hold no node that must go.
        if self.keeps_preferences
            && !self.stage.preferences.is_empty()
            && !proposal.as_ref().is_ok_and(|it| it.survives)
        {
            self.keeps_preferences = false;
            proposal = attempt(self);
            self.keeps_preferences = true;
        }
        self.accept(group, proposal?);
        Ok(())
    }

    /// Where only the node's own share of a limit is in the way, it goes first if its policy allows.
    fn make_room(&mut self, candidate: usize, hitch: Hitch) -> Result<(), Hitch> {
        let limited = self.request.goal == Goal::Replace && !self.market.limits.is_empty();
        let Some(proposal) = limited.then(|| self.after_deletion(candidate)).flatten() else { return Err(hitch) };
        if !self.after.opts_in(self.candidates[candidate].pool, |rules| rules.delete_first) {
            let (Hitch::Homeless { why, .. } | Hitch::Minimum { why, .. }) = hitch else { return Err(hitch) };
            return Err(Hitch::Limit(format!(
                "{why}. A NodePolicy with replaceWhenFull: DeleteFirst lets it go first"
            )));
        }
        self.accept(&[candidate], proposal);
        Ok(())
    }
}
