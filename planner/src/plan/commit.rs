//! Places pods on given nodes, checking every rule. Nothing else places a pod.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use tenon_model::Pod;

use super::terms::Terms;
use super::{Planner, Target};
use crate::face::Face;
use crate::site::{self, Site};

/// A node, and how many pods to try there.
pub type Slot = (usize, u32);

/// Slots for one class, in lanes that share every domain but the hostname.
pub struct Batch<'a> {
    terms: Terms<'a>,
    lanes: Vec<VecDeque<Slot>>,
}

impl<'a> Planner<'a> {
    pub(super) fn next_pod(&self, class: usize) -> Option<&'a Pod> {
        self.classes[class].pods.get(self.progress[class].placed as usize).map(|(_, pod)| *pod)
    }

    /// The least that the checks on single nodes, or else those on groups of nodes, allow.
    pub(super) fn allowance(&self, terms: &Terms<'a>, site: &Site<'a>, local: bool) -> u32 {
        let checks = terms.checks.iter().filter(|check| check.rule.is_local() == local);
        checks.map(|check| self.topology.allowance(check, site.face, &site.daemons)).min().unwrap_or(u32::MAX)
    }

    /// How many pods the node could take if its domains allowed. The checks must be fresh.
    pub(super) fn local_room(&mut self, terms: &Terms<'a>, target: usize) -> u32 {
        let (ground, class) = (self.inputs.ground, &self.classes[terms.class]);
        if !class.shape.requests.fits_in(&self.targets[target].site.free) {
            return 0;
        }
        let admitted = match (self.targets[target].site.face, &self.targets[target].new) {
            (face @ Face::Host(_), _) => site::admits(face, class).is_ok() && terms.prefers(class, face),
            (_, &Some(super::NewNode { id, offer, .. })) => self.reach(terms.class).sets[id].contains(offer),
            (_, None) => false,
        };
        if !admitted {
            return 0;
        }
        if let Face::Host(host) = self.targets[target].site.face
            && !std::mem::replace(&mut self.targets[target].inspected, true)
        {
            let pods = [&host.bound, &host.nominated, &host.preempting].into_iter().flat_map(|it| it.notable.values());
            let pods = pods.filter(|pod| !host.terminating.pods.contains_key(&pod.name));
            let mut site = Site::on_host(host, host.free.clone(), pods.map(|pod| &**pod));
            site.await_daemons(ground, host);
            self.targets[target].site = site;
        }
        let next = self.next_pod(terms.class);
        // A group does not start in a planned node's leftover room, where the rest could not follow.
        let Target { site, new, .. } = &self.targets[target];
        let leftover = new.as_ref().is_some_and(|node| node.open && node.template.pool.replicas.is_none());
        match self.allowance(terms, site, true) {
            0 => 0,
            _ if leftover
                && site::copies(&class.shape.requests, &site.free) < self.party(terms)
                && self.may_launch(terms.class) =>
            {
                0
            }
            allowed => self.targets[target].site.room(ground, class, next).unwrap_or(0).min(allowed),
        }
    }

    fn may_launch(&self, class: usize) -> bool {
        let mut templates = self.market().dynamic();
        self.progress[class]
            .reach
            .as_ref()
            .is_some_and(|it| templates.any(|(id, _)| self.launchable(class, it, id).next().is_some()))
    }

    /// Places up to `most` pods. `None` when the node's domain takes no more for now, as opposed to the node itself.
    pub(super) fn try_place(&mut self, terms: &mut Terms<'a>, target: usize, most: u32) -> Option<u32> {
        self.topology.refresh(&mut terms.checks);
        let allowed = Some(self.allowance(terms, &self.targets[target].site, false)).filter(|allowed| *allowed > 0)?;
        let count = self.local_room(terms, target).min(allowed).min(most).min(self.remaining(terms.class));
        let count = self.within_minimums(target, terms, count);
        if count == 0 {
            return Some(0);
        }
        let (id, class) = (terms.class, &self.classes[terms.class]);
        let (next, first) = (self.next_pod(id), self.progress[id].placed);
        self.open(target);
        if self.targets[target].new.is_some() {
            let reach = self.reach(id);
            let node = self.targets[target].new.iter_mut();
            node.for_each(|node| node.add(&class.shape.requests, count, &reach, &terms.pins));
        }
        let target = &mut self.targets[target];
        target.site.take(self.inputs.ground, class, next, count);
        if let Some(node) = target.new.as_mut().filter(|_| class.mounts.ebs > 0) {
            node.ebs_volumes = target.site.ebs_volumes();
        }
        target.placed.push((id, first..first + count));
        self.topology.place(id, &terms.checks, target.site.face, count);
        self.progress[id].placed += count;
        self.placed += u64::from(count);
        Some(count)
    }

    pub(super) fn batch(&self, terms: Terms<'a>, slots: Vec<Slot>) -> Batch<'a> {
        let keys: Vec<_> = terms.checks.iter().filter(|it| !it.rule.is_local()).map(|it| it.rule.key).collect();
        let mut lanes = BTreeMap::<Vec<_>, VecDeque<_>>::new();
        for slot in slots {
            let face = self.targets[slot.0].site.face;
            lanes.entry(keys.iter().map(|key| face.domain(key)).collect()).or_default().push_back(slot);
        }
        Batch { terms, lanes: lanes.into_values().collect() }
    }

    /// Works through the batches until none can place another pod.
    pub(super) fn commit(&mut self, mut batches: Vec<Batch<'a>>) {
        loop {
            let before = self.placed;
            batches.iter_mut().for_each(|batch| while self.advance(batch) {});
            batches.retain(|batch| !batch.lanes.is_empty());
            if self.placed == before {
                return;
            }
        }
    }

    fn advance(&mut self, batch: &mut Batch<'a>) -> bool {
        let before = self.placed;
        for lane in &mut batch.lanes {
            while let Some((target, wanted)) = lane.front_mut()
                && self.remaining(batch.terms.class) > 0
                && let Some(count) = self.try_place(&mut batch.terms, *target, *wanted)
            {
                *wanted -= count;
                if count == 0 || *wanted == 0 {
                    lane.pop_front();
                }
            }
        }
        let done = self.remaining(batch.terms.class) == 0;
        batch.lanes.retain(|lane| !done && !lane.is_empty());
        self.placed > before
    }

    /// The targets in this range with the resources for one pod of the class.
    pub(super) fn roomy(&self, class: usize, targets: Range<usize>) -> impl Iterator<Item = usize> {
        let requests = &self.classes[class].shape.requests;
        targets.filter(|&target| requests.fits_in(&self.targets[target].site.free))
    }

    /// Uses the room on hosts and on the nodes planned so far.
    pub(super) fn fill(&mut self, class: usize) {
        if self.remaining(class) == 0 || self.roomy(class, 0..self.targets.len()).next().is_none() {
            return;
        }
        let terms = self.terms(class);
        let has_preferences = terms.has_preferences();
        self.fill_range(terms, 0..self.hosts);
        // kube-scheduler will not keep a pod waiting for a preference, so a node launched for one would go unused.
        if has_preferences {
            let terms = self.terms(class).without_preferences();
            self.fill_range(terms, 0..self.hosts);
        }
        if self.remaining(class) > 0 && self.targets.len() > self.hosts {
            let terms = self.terms(class);
            self.fill_range(terms, self.hosts..self.targets.len());
        }
    }

    fn fill_range(&mut self, mut terms: Terms<'a>, mut targets: Range<usize>) {
        let class = terms.class;
        let mut waiting = Vec::new();
        while self.remaining(class) > 0 {
            let Some(target) = self.roomy(class, targets.clone()).next() else {
                return self.commit(vec![self.batch(terms, waiting)]);
            };
            match self.try_place(&mut terms, target, u32::MAX) {
                Some(0) => targets.start = target + 1,
                Some(_) => targets.start = target,
                None => {
                    waiting.push((target, u32::MAX));
                    targets.start = target + 1;
                }
            }
        }
    }
}
