//! What is written on a launched claim to inform: what drift compares, and its verdict.

use tenon_model::keys::{self, condition};
use tenon_model::{CapacityType, Claim, ClusterView, ConditionStatus, Name};

use super::{Key, Launcher};
use crate::machine::Step;
use crate::machine::patches::{ClaimEdit, managed_claim};
use crate::message::{ClusterEffect, Instance, MetaPatch, NodePatch, Site};

impl Launcher {
    /// Keeps what a listing says of a claim's instance until the claim shows it.
    pub(super) fn note_listing(&mut self, claim: &Claim, instance: &Instance, step: &Step) {
        let lapsed = has_lapsed(claim, instance);
        if lapsed || note_site(&mut ClaimEdit::new(claim, step.now), &instance.site).effect().is_some() {
            self.progress(claim).listing = Some(instance.clone());
            self.desk.visit(Key::Remarks(claim.meta.name.clone()));
        }
    }

    pub(super) fn write_remarks(&mut self, name: Name, step: &mut Step) {
        let Some(host) = step.view.host_of_claim(&name).filter(|host| !host.is_deleting()) else { return };
        let Some(claim) = managed_claim(host).filter(|claim| claim.is_launched()) else { return };
        let mut edit = ClaimEdit::new(claim, step.now);
        if let Some(instance) = self.progress(claim).listing.clone() {
            note_site(&mut edit, &instance.site);
            if has_lapsed(claim, &instance) {
                // The Node goes first, because the claim's label is what says that there is work to do.
                let reserved = |labels: &tenon_model::Labels| labels.contains_key(keys::RESERVATION_ID);
                if let Some(node) = host.node.as_ref().filter(|node| reserved(&node.meta.labels)) {
                    let mut patch = NodePatch::default();
                    relabel_on_demand(&mut patch.meta);
                    self.desk.call(Key::Remarks(name), ClusterEffect::PatchNode((&node.meta).into(), patch), step);
                    return;
                }
                relabel_on_demand(&mut edit.patch.meta);
            }
            if edit.patch.meta == MetaPatch::default() {
                self.progress(claim).listing = None;
            }
        }

        // A claim that another controller or another version launched is taken to match its class as it is now.
        let drift = tenon_planner::drift(step.view, claim).or_else(|| self.daemons.drift_of(&name));
        if claim.meta.annotation(keys::CLASS_HASH_VERSION) != Some(keys::OWN_HASH_VERSION)
            && !tenon_planner::had_class_drift(claim)
            && let Some(class) = step.view.node_classes.get(&claim.spec.node_class.name)
        {
            class.stamp().for_each(|(key, value)| _ = edit.annotation(&key, Some(&value)));
        }
        for (key, value) in missing_stamps(step.view, claim) {
            edit.annotation(key, Some(value));
        }
        let verdict = drift.as_ref().map(|(reason, message)| (ConditionStatus::True, *reason, message.as_str()));
        if let Some(effect) = edit.condition(condition::DRIFTED, verdict).effect() {
            self.desk.call(Key::Remarks(name), effect, step);
        }
    }
}

/// The annotations that let a claim of another controller or version drift from now on. It is taken to match its
/// pool and its cluster as they are, unless it was already found to differ.
fn missing_stamps<'v>(view: &'v ClusterView, claim: &Claim) -> Vec<(&'static str, &'v str)> {
    let mut stamps = Vec::new();
    if claim.meta.annotation(keys::CLUSTER_CA_HASH).is_none() {
        stamps.extend(
            view.catalog.cluster_ca_hash(&claim.spec.node_class.name).map(|hash| (keys::CLUSTER_CA_HASH, hash)),
        );
    }
    let pool = claim.pool().and_then(|pool| view.pools.get(pool));
    if let Some(pool) = pool.filter(|pool| pool.invalid.is_none() && !pool.template_hash.is_empty())
        && claim.has_older_pool_hash()
    {
        stamps.push((keys::POOL_HASH_VERSION, keys::HASH_VERSION));
        if !claim.is_drifted_for(Claim::POOL_DRIFT) {
            stamps.push((keys::POOL_HASH, &*pool.template_hash));
        }
    }
    stamps
}

/// What the cloud does not say stays as it was.
pub(super) fn note_site<'e, 'c>(edit: &'e mut ClaimEdit<'c>, site: &Site) -> &'e mut ClaimEdit<'c> {
    for (key, value) in [(keys::SUBNET, &site.subnet), (keys::SECURITY_GROUPS, &site.security_groups)] {
        if !value.is_empty() {
            edit.annotation(key, Some(value));
        }
    }
    site.annotations.iter().for_each(|(key, value)| _ = edit.annotation(key, Some(value)));
    edit
}

/// When a reservation ends, its instances run on as on-demand ones.
fn has_lapsed(claim: &Claim, instance: &Instance) -> bool {
    claim.is_initialized()
        && claim.meta.label(keys::CAPACITY_TYPE) == Some(CapacityType::Reserved.as_str())
        && instance.offering.capacity_type == CapacityType::OnDemand
}

fn relabel_on_demand(meta: &mut MetaPatch) {
    meta.labels.insert(keys::CAPACITY_TYPE.into(), CapacityType::OnDemand.as_str().into());
    meta.dropped_labels = keys::OF_RESERVATION.map(Name::from).into();
}
