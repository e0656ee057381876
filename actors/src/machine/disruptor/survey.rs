//! Which nodes may be offered to a search, and how many each pool may lose.

use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Duration, Host, KeepCause, Name, Pool, keys};

use super::allowance::Allowances;
use super::obstacle::{Block, Examiner, Obstacle, doubt};
use super::searching::WRITE_LAG;
use super::{Disruptor, Key};
use crate::machine::Step;
use crate::message::Reason;

/// How long a pool waits for a replacement that has outlived its command, so as not to launch a second one.
const ORPHAN_WAIT: Duration = Duration::minutes(2);

/// One look at the nodes, for one reason.
pub(super) struct Survey<'a> {
    pub reason: Reason,
    examiner: Examiner<'a>,
    allowances: Allowances<'a>,
    /// By pool: how many nodes it may lose, or why none.
    pub left: BTreeMap<&'a Name, Result<u32, Block>>,
    /// Pools whose budget is only taken for the moment.
    busy: BTreeSet<&'a Name>,
    /// Pools that wait for a replacement with no command, or for the scheduler to fill the place of a node that went
    /// first, which the next replacement must not take.
    pub waiting: BTreeSet<&'a Name>,
    /// A block was met that the passing of time can lift.
    pub waits_for_time: bool,
}

impl Disruptor {
    pub(super) fn survey<'a>(&mut self, reason: Reason, step: &Step<'a>) -> Survey<'a> {
        let (view, now) = (step.view, step.now);
        let waiting = self.waiting_pools(step);
        let allowances = Allowances::new(view, now);
        let left = |pool: &Pool| {
            doubt(view, self.journal_failed).map_or(Ok(()), Err)?;
            let left = allowances.left(pool, reason)?.min(self.history.rate_left(view, pool, reason, 0, now)?);
            if reason == Reason::OverMax {
                return Ok(left.min(allowances.excess(pool)));
            }
            allowances.is_whole(pool)?;
            self.history.backoff(pool, now).map(|()| left)
        };
        let busy = view.pools.values().filter(|pool| allowances.has_nodes_leaving(pool));
        Survey {
            reason,
            examiner: Examiner::of_every_host(view, now),
            left: view.pools.values().map(|pool| (&pool.meta.name, left(pool))).collect(),
            busy: busy.map(|pool| &pool.meta.name).collect(),
            waiting,
            waits_for_time: false,
            allowances,
        }
    }

    fn waiting_pools<'a>(&mut self, step: &Step<'a>) -> BTreeSet<&'a Name> {
        let view = step.view;
        let mut pools = BTreeSet::new();
        for host in view.hosts.values().filter(|host| host.is_deleting() || !host.is_initialized()) {
            let Some((claim, pool)) = host.claim.as_ref().zip(host.pool().and_then(|pool| view.pools.get(pool))) else {
                continue;
            };
            let is_orphan = claim.meta.annotation(keys::REPLACES).is_some_and(|id| !self.commands.contains_key(id));
            let until = match claim.meta.deleted {
                Some(deleted) if view.opts_in(pool, |rules| rules.delete_first) => {
                    deleted + view.settings.batch_max + WRITE_LAG
                }
                None if is_orphan => claim.meta.created + ORPHAN_WAIT,
                _ => continue,
            };
            if step.now < until {
                self.desk.visit_at(Key::Search, until);
                pools.insert(&pool.meta.name);
            }
        }
        pools
    }

    /// Whether a node may be offered to the search. If it may not, this says why.
    pub(super) fn admits<'a>(&mut self, host: &'a Host, survey: &mut Survey<'a>, step: &mut Step) -> bool {
        if survey.reason == Reason::Underutilized && survey.allowances.over_limit().receiving.contains(host.id.name()) {
            return false;
        }
        let block = match survey.examiner.obstacle(host, survey.reason) {
            Some(Obstacle::Blocked(block)) => block,
            Some(_) => return false,
            None => match host.pool().and_then(|pool| survey.left.get(pool)) {
                Some(Err(block)) => block.clone(),
                left => return left.is_some(),
            },
        };
        use KeepCause::{Annotation, Backoff, Budget, Rate, Window};
        survey.waits_for_time |= matches!(block.cause, Annotation | Backoff | Budget | Rate | Window);
        // Otherwise each command would rewrite the reason of every other node in its pool, twice.
        let passing = survey.reason == Reason::Underutilized
            && block.cause == Budget
            && host.pool().is_some_and(|pool| survey.busy.contains(pool))
            && self.candidates.get(host.id.name()).is_some_and(|it| it.validation.is_none() && !it.kept.is_empty());
        if !passing {
            self.keep(host, survey.reason, &block, step);
        }
        false
    }
}
