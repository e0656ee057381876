//! Asks for a plan, and turns what still holds of it into claims and nominations.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{ClusterView, Duration, HostId, Kind, Name, ObjectName, Plan, PlanRequest, Pod, Timestamp};

use super::backoff::{self, Delayed};
use super::{Key, PlanInFlight, RETRY, Scheduler};
use crate::limits::Headroom;
use crate::machine::Step;
use crate::machine::claims::{claim_name, new_claim};
use crate::machine::terminator::is_doomed;
use crate::message::{Decision, Event, Message, Provision};

/// A new epoch waits this long at most for inherited claims to launch, since their size is unknown until then.
const INHERITANCE_WAIT: Duration = Duration::seconds(15);
/// How long pods fit nowhere before observations are doubted, and how long after those were forgotten.
const DOUBT_AFTER: Duration = Duration::minutes(30);
const DOUBT_AGAIN_AFTER: Duration = Duration::minutes(6 * 60);
const EVENT_REPEAT: Duration = Duration::minutes(5);
/// Events per plan, so that a burst of pods does not become a burst of writes.
const MOST_WAITING_EVENTS: usize = 500;
const MOST_NOMINATION_EVENTS: usize = 10;

/// Whether a drain would leave a pod where it is, so that a node launched for it would stand idle.
fn is_immovable(view: &ClusterView, pod: &Pod, now: Timestamp) -> bool {
    let host = pod.node.as_ref().and_then(|node| view.host_of_node(node));
    let guarded = || view.pdbs_of(pod).enumerate().any(|(index, pdb)| index > 0 || pdb.never_allows);
    host.is_some_and(|host| !is_doomed(host)) && (pod.refuses_disruption(now) || guarded())
}

fn needs_room(view: &ClusterView, name: &ObjectName, now: Timestamp) -> bool {
    !view.nominations.contains_key(name)
        && view.lacks_a_node(name)
        && view.pods.get(name).is_some_and(|pod| !is_immovable(view, pod, now))
}

fn demand(view: &ClusterView, now: Timestamp) -> Vec<ObjectName> {
    let evacuating = view.hosts.values().filter(|host| host.is_deleting()).flat_map(|host| host.bound.pods.keys());
    let candidates = view.provisionable.iter().chain(evacuating);
    let mut pods: Vec<_> = candidates.filter(|pod| needs_room(view, pod, now)).cloned().collect();
    pods.sort();
    pods
}

fn has_pool_below_floor(view: &ClusterView) -> bool {
    let mut floors =
        view.pools.values().map(|pool| (pool, view.node_bounds(pool).0)).filter(|(_, n)| *n > 0).peekable();
    if floors.peek().is_none() {
        return false;
    }
    let usage = view.pool_usage();
    floors.any(|(pool, floor)| usage.get(&pool.meta.name).map_or(0, |usage| usage.nodes) < floor)
}

impl Scheduler {
    pub(super) fn request_plan(&mut self, step: &mut Step) {
        if let Some(plan) = &mut self.plan {
            plan.again = true;
            return;
        }
        let view = step.view;
        let unsized_claim = || {
            let mut hosts = view.hosts.values().filter(|host| host.expected.is_none() && !host.is_deleting());
            hosts.any(|host| host.claim.as_ref().is_some_and(|claim| !claim.is_launched()))
        };
        if step.now < self.started + INHERITANCE_WAIT && unsized_claim() {
            return self.desk.visit_at(Key::Plan, step.now + Duration::seconds(1));
        }
        let mut pods = demand(view, step.now);
        self.backoffs.hold_back(&mut pods, step.now).inspect(|next| self.desk.visit_at(Key::Plan, *next));
        // They are planned by themselves, so that no other pod has to avoid what failed them.
        let (retries, failed_offerings) = self.backoffs.take_retries(&pods);
        if !retries.is_empty() {
            self.plan = Some(PlanInFlight { again: true, ..PlanInFlight::default() });
            let request = PlanRequest { pods: retries, top_up: true, failed_offerings, ..PlanRequest::default() };
            return step.out.push(Message::PlanRequested(Arc::new(request)));
        }
        let top_up = pods.iter().any(|pod| self.stranded.contains(pod));
        self.stranded.clear();
        if pods.is_empty() && view.buffers.is_empty() && view.buffer_hosts.is_empty() && !has_pool_below_floor(view) {
            self.waiting.clear();
            self.unmet_floors.clear();
            return;
        }
        let doubts_observations =
            self.next_doubt.take_if(|time| *time <= step.now).is_some() && !self.waiting.is_empty();
        self.plan = Some(PlanInFlight::default());
        step.out.push(Message::PlanRequested(Arc::new(PlanRequest {
            pods,
            top_up,
            doubts_observations,
            ..PlanRequest::default()
        })));
    }

    pub(super) fn finish_plan(&mut self) {
        if self.plan.take().is_some_and(|plan| plan.again || plan.outdated) {
            self.desk.visit(Key::Plan);
        }
    }

    pub(super) fn adopt(&mut self, plan: &Plan, step: &mut Step) {
        if self.plan.as_ref().is_none_or(|in_flight| in_flight.outdated) {
            return self.finish_plan();
        }
        let delayed = self.backoffs.screen(plan);
        if !delayed.is_empty() {
            self.report_backoffs(delayed, step);
            self.desk.visit(Key::Plan);
            return self.finish_plan();
        }
        if !plan.doubted_pools.is_empty() {
            self.next_doubt = Some(step.now + DOUBT_AGAIN_AFTER);
            step.decide(Decision::ObservationsForgotten { pools: plan.doubted_pools.clone() });
        } else if !plan.unschedulable.is_empty() {
            self.desk.visit_at(Key::Plan, *self.next_doubt.get_or_insert(step.now + DOUBT_AFTER));
        }
        self.report_unplaced(plan, step);
        self.note_buffers(plan, step);
        let (provision, whole) = self.recheck(plan, step);
        if let Some(in_flight) = &mut self.plan {
            in_flight.again |= !whole;
        }
        let same_buffers = provision.buffer_hosts.iter().eq(&step.view.buffer_hosts);
        if provision.claims.is_empty() && provision.nominations.is_empty() && same_buffers {
            self.finish_plan();
        } else {
            step.decide(Decision::Provisioned(Arc::new(provision)));
        }
    }

    /// What is left of a plan now that the cluster has moved on, and whether that is every node of it.
    fn recheck(&mut self, plan: &Plan, step: &Step) -> (Provision, bool) {
        let view = step.view;
        let still_waiting = |pods: &[ObjectName]| -> Vec<ObjectName> {
            pods.iter().filter(|pod| needs_room(view, pod, step.now)).cloned().collect()
        };
        let usable = |id: &HostId| view.hosts.get(id).is_some_and(|host| !host.is_leaving());
        let mut provision = Provision::default();
        let mut whole = true;
        let mut names = BTreeSet::new();
        let mut new_hosts = Vec::new();
        let mut headroom = Headroom::new(view);

        for node in &plan.nodes {
            if node.pods.is_empty() && self.backoffs.holds_empty_nodes(&node.pool, step.now) {
                new_hosts.push(None);
                continue;
            }
            let pods = still_waiting(&node.pods);
            let pool = view.pools.get(&node.pool).filter(|_| node.pods.is_empty() || !pods.is_empty());
            whole &= pool.is_some();
            let new =
                pool.map(|pool| new_claim(claim_name(pool, view, &mut self.seed, &mut names), pool, node, step.now));
            // The larger options that `minValues` needs may have room only once the other claims have launched.
            let new = new.filter(|new| {
                headroom.take(new).inspect_err(|_| self.desk.visit_at(Key::Plan, step.now + RETRY)).is_ok()
            });
            new_hosts.push(new.map(|new| {
                let name = new.claim.meta.name.clone();
                provision.claims.push(new);
                provision.nominations.push((HostId::Claim(name.clone()), pods));
                HostId::Claim(name)
            }));
        }
        for (id, pods) in &plan.existing {
            whole &= usable(id);
            provision.nominations.extend(usable(id).then(|| (id.clone(), still_waiting(pods))));
        }
        provision.nominations.retain(|(_, pods)| !pods.is_empty());

        let mut buffer_hosts = BTreeSet::new();
        for buffer in &plan.buffers {
            buffer_hosts.extend(buffer.hosts.iter().filter(|id| usable(id)).cloned());
            buffer_hosts.extend(buffer.new_nodes.iter().filter_map(|index| new_hosts.get(*index as usize)?.clone()));
        }
        provision.buffer_hosts = buffer_hosts.into_iter().collect();
        (provision, whole)
    }

    fn report_unplaced(&mut self, plan: &Plan, step: &mut Step) {
        let known = std::mem::take(&mut self.waiting);
        let mut events = 0;
        for group in &plan.unschedulable {
            let mut news = Vec::new();
            for pod in group.pods.iter().filter_map(|name| step.view.pods.get(name)) {
                let told = known.get(&pod.name).filter(|(reason, _)| *reason == group.reason).map(|(_, time)| *time);
                if told.is_none() {
                    news.push(pod.name.clone());
                }
                let mut told = told.unwrap_or_default();
                if step.now >= told + EVENT_REPEAT && events < MOST_WAITING_EVENTS {
                    (events, told) = (events + 1, step.now);
                    self.desk
                        .publish(Event::warning(Kind::Pod, &**pod, "FailedScheduling", group.reason.clone()), step);
                }
                self.waiting.insert(pod.name.clone(), (group.reason.clone(), told));
            }
            if !news.is_empty() {
                step.decide(Decision::PodsWaiting { pods: news, reason: group.reason.clone() });
            }
        }

        let floors: BTreeMap<Name, Name> = plan.unmet_floors.iter().cloned().collect();
        for (pool, reason) in floors.iter().filter(|(pool, reason)| self.unmet_floors.get(*pool) != Some(reason)) {
            step.decide(Decision::FloorUnmet { pool: pool.clone(), reason: reason.clone() });
            if let Some(pool) = step.view.pools.get(pool) {
                self.desk.publish(Event::warning(Kind::NodePool, &pool.meta, "MinimumNotMet", reason.clone()), step);
            }
        }
        self.unmet_floors = floors;
    }

    fn report_backoffs(&mut self, delayed: Vec<Delayed>, step: &mut Step) {
        let view = step.view;
        let told = delayed.iter().flat_map(|group| group.pods.iter().map(move |pod| (pod, &group.reason)));
        for (pod, reason) in told.filter_map(|(pod, it)| Some((view.pods.get(pod)?, it))).take(MOST_WAITING_EVENTS) {
            self.desk.publish(Event::warning(Kind::Pod, &**pod, "FailedScheduling", reason.clone()), step);
        }
        let by_pool: BTreeMap<_, _> = delayed.iter().map(|group| (&group.pool, &group.reason)).collect();
        by_pool.into_iter().for_each(|(pool, reason)| self.announce_backoff(pool, reason, step));
        delayed
            .into_iter()
            .for_each(|Delayed { pods, reason, .. }| step.decide(Decision::PodsWaiting { pods, reason }));
    }

    pub(super) fn announce_backoff(&mut self, pool: &Name, reason: &Name, step: &mut Step) {
        if let Some(pool) = step.view.pools.get(pool) {
            self.desk.publish(Event::warning(Kind::NodePool, &pool.meta, backoff::REASON, reason.clone()), step);
        }
        self.desk.visit(Key::Statuses);
    }

    pub(super) fn announce_nominations(&mut self, provision: &Provision, step: &mut Step) {
        let view = step.view;
        let nominations = provision.nominations.iter().flat_map(|(host, pods)| pods.iter().map(move |pod| (host, pod)));
        // Renominating a pod to a running node is routine, and not worth an event each time.
        let to_new_nodes = nominations.filter(|(id, _)| view.hosts.get(*id).is_some_and(|host| !host.is_initialized()));
        for (host, pod) in to_new_nodes.take(MOST_NOMINATION_EVENTS) {
            if let Some(pod) = view.pods.get(pod) {
                self.desk.publish(Event::normal(Kind::Pod, &**pod, "Nominated", format!("planned for {host}")), step);
            }
        }
    }
}
