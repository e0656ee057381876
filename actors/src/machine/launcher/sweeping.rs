//! Compares the cloud's instances with the claims.

use std::collections::BTreeMap;

use tenon_model::{Duration, Name};

use super::{Key, Launcher, should_be_listed};
use crate::machine::Step;
use crate::machine::patches::managed_claim;
use crate::message::{CloudEffect, ClusterEffect, Decision, Effect, Outcome};

const SWEEP_INTERVAL: Duration = Duration::minutes(2);
/// A younger instance may belong to a claim that the watch has not shown yet.
const LEAK_AGE: Duration = Duration::seconds(30);

impl Launcher {
    pub(super) fn sweep(&mut self, outcome: &Outcome, step: &mut Step) {
        let (view, is_first) = (step.view, !self.listing.exists());
        let instances = self.listing.expand(outcome);
        self.next_sweep = step.now + SWEEP_INTERVAL;
        if is_first {
            self.visit_every_claim(step);
        }

        let by_uid: BTreeMap<_, _> =
            view.claims.values().filter(|it| it.exists()).map(|it| (&it.meta.uid, it)).collect();
        let unclaimed =
            instances.iter().filter(|it| !it.shutting_down && view.claim_with_provider(&it.provider_id).is_none());
        for instance in unclaimed {
            if let Some(claim) = by_uid.get(&instance.claim_uid).filter(|claim| !claim.is_launched()) {
                self.adopt(claim, instance, step);
                if self.progress(claim).instance.as_ref().is_some_and(|own| own.provider_id == instance.provider_id) {
                    continue;
                }
            }
            if step.now >= instance.launched + LEAK_AGE {
                self.found_leak(instance.provider_id.clone(), step);
            } else {
                self.next_sweep = self.next_sweep.min(instance.launched + LEAK_AGE);
            }
        }
        self.desk.visit_at(Key::Sweep, self.next_sweep);

        let listed: BTreeMap<_, _> = instances.iter().map(|instance| (&instance.provider_id, instance)).collect();
        for host in view.hosts.values().filter(|host| !host.is_deleting()) {
            let Some(claim) = managed_claim(host) else { continue };
            let Some(provider_id) = &claim.status.provider_id else { continue };
            // One list may merely have missed it.
            let was_unlisted = std::mem::replace(&mut self.progress(claim).unlisted, !listed.contains_key(provider_id));
            if let Some(instance) = listed.get(provider_id) {
                self.note_listing(claim, instance, step);
                continue;
            }
            let ready = host.node.as_ref().is_some_and(|node| node.ready);
            if was_unlisted && !ready && should_be_listed(claim, step.now) {
                self.give_up(claim, "its instance no longer exists", step);
            }
        }
    }

    pub(super) fn found_leak(&mut self, provider_id: Name, step: &mut Step) {
        if self.leaks.insert(provider_id.clone()) {
            step.decide(Decision::LeakFound { provider_id: provider_id.clone() });
            self.desk.visit(Key::Leak(provider_id));
        }
    }

    pub(super) fn remove_leak(&mut self, provider_id: Name, step: &mut Step) {
        let view = step.view;
        let node = view.nodes_with_provider(&provider_id).next().and_then(|name| view.nodes.get(name));
        let terminator_has_it = node.is_some_and(|node| node.meta.finalizer && node.meta.deleted.is_some());
        if terminator_has_it || view.claim_with_provider(&provider_id).is_some() {
            self.leaks.remove(&provider_id);
        }
        if !self.leaks.contains(&provider_id) {
            return;
        }
        let effect: Effect = match node {
            // It may run pods, so it goes through the terminator's drain.
            Some(node) if node.meta.finalizer => ClusterEffect::DeleteNode((&node.meta).into()).into(),
            _ => CloudEffect::Terminate { provider_id: provider_id.clone() }.into(),
        };
        self.desk.call(Key::Leak(provider_id), effect, step);
    }

    pub(super) fn conclude_leak(&mut self, provider_id: &Name, effect: &Effect, outcome: &Outcome, step: &mut Step) {
        if !matches!((effect, outcome), (Effect::Cloud(_), Outcome::Gone)) {
            return;
        }
        self.leaks.remove(provider_id);
        let view = step.view;
        if let Some(node) = view.nodes_with_provider(provider_id).next().and_then(|name| view.nodes.get(name)) {
            self.desk.call(Key::Leak(provider_id.clone()), ClusterEffect::DeleteNode((&node.meta).into()), step);
        }
    }
}
