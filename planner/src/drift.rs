//! Whether a claim is still what its pool would launch.

use tenon_model::keys::{self, condition};
use tenon_model::{CapacityType, Claim, ClusterView, ConditionStatus, NodeClass, Pool, Requirement};

use crate::blocks;

const CLASS_DRIFT: &str = "NodeClassDrift";

/// The reason and the message of the claim's `Drifted` condition, if it should have one.
pub fn drift(view: &ClusterView, claim: &Claim) -> Option<(&'static str, String)> {
    let pool = claim.pool().and_then(|pool| view.pools.get(pool)).map(|pool| &**pool);
    // An invalid pool may have been read only in part, which must not condemn its nodes.
    let sound = pool.filter(|pool| pool.invalid.is_none());
    if let Some(pool) = sound.filter(|pool| template_changed(pool, claim)) {
        return Some((Claim::POOL_DRIFT, format!("the template of NodePool {} has changed", pool.meta.name)));
    }
    // Before its launch a claim lacks the labels that the rest looks at.
    let instance_type = claim.meta.label(keys::INSTANCE_TYPE).filter(|_| claim.is_launched())?;
    let listed = view.catalog.instance_type(instance_type);
    let label = |key: &str| {
        let key = keys::canonical(key);
        claim.meta.label(key).or_else(|| listed?.labels.get(key).map(|value| &**value))
    };
    // A node that says nothing of its tenancy has the default one.
    let implied =
        |it: &Requirement| &*it.key == keys::TENANCY && label(&it.key).is_none() && it.admits(Some("default"));
    if let Some(pool) = sound
        && let Some(unmet) = pool.template.requirements.iter().find(|it| !it.admits(label(&it.key)) && !implied(it))
    {
        let (pool, value) = (&pool.meta.name, label(&unmet.key).unwrap_or("no such label"));
        return Some(("RequirementsDrifted", format!("NodePool {pool} requires {unmet}, and the node has {value}")));
    }
    if let Some(rule) = blocks::rules(view, pool).find(|rule| rule.blocks(label)) {
        return Some(("InstanceTypeBlocked", format!("{rule} blocks {instance_type}")));
    }
    if view.catalog.lacks(instance_type) {
        return Some(("InstanceTypeNotFound", format!("the cloud no longer has the type {instance_type}")));
    }
    let class = view.node_classes.get(&claim.spec.node_class.name).filter(|class| class.invalid.is_none())?;
    if spec_changed(class, claim) {
        return Some((CLASS_DRIFT, format!("the spec of EC2NodeClass {} has changed", class.meta.name)));
    }
    let authority = view.catalog.cluster_ca_hash(&class.meta.name);
    if authority.zip(claim.meta.annotation(keys::CLUSTER_CA_HASH)).is_some_and(|(now, then)| now != then) {
        return Some((CLASS_DRIFT, "the cluster's certificate authority has changed".to_owned()));
    }
    let (reason, what) = left_behind(view, class, claim)?;
    Some((reason, format!("EC2NodeClass {} no longer selects {what}", class.meta.name)))
}

/// Whether a claim was found to differ from its class by a hash of Tenon's that can no longer be compared.
pub fn had_class_drift(claim: &Claim) -> bool {
    claim.meta.annotation(keys::CLASS_HASH_VERSION).is_some_and(|version| version != keys::OWN_HASH_VERSION)
        && claim.is_drifted_for(CLASS_DRIFT)
}

/// Each hash is compared only with one of its own maker and version. Karpenter's, which it left on the class and on
/// its claims, let a rollout that it began go on.
fn spec_changed(class: &NodeClass, claim: &Claim) -> bool {
    let own = claim.meta.annotation(keys::CLASS_HASH_VERSION) == Some(keys::OWN_HASH_VERSION)
        && !class.hash.is_empty()
        && claim.meta.annotation(keys::CLASS_HASH).is_some_and(|hash| hash != &*class.hash);
    let both = |key| class.meta.annotation(key).zip(claim.meta.annotation(key));
    let karpenters = both(keys::KARPENTER_CLASS_HASH_VERSION).is_some_and(|(of_class, of_claim)| of_class == of_claim)
        && both(keys::KARPENTER_CLASS_HASH).is_some_and(|(of_class, of_claim)| of_class != of_claim);
    own || karpenters || had_class_drift(claim)
}

/// What the node has that the class's selectors no longer find. Whatever is unknown on either side drifts nothing.
fn left_behind(view: &ClusterView, class: &NodeClass, claim: &Claim) -> Option<(&'static str, String)> {
    if class.conditions.get(condition::READY).is_some_and(|ready| ready.status != ConditionStatus::True) {
        return None;
    }
    let (status, meta) = (&class.status, &claim.meta);
    let listed = meta.label(keys::INSTANCE_TYPE).and_then(|name| view.catalog.instance_type(name));
    if let Some((image, listed)) = claim.status.image_id.as_ref().filter(|id| !id.is_empty()).zip(listed)
        && !status.images.is_empty()
        && class.image_for(&listed.labels) != Some(image)
    {
        return Some(("AMIDrift", format!("the image {image} for {}", listed.name)));
    }
    if let Some(groups) = meta.annotation(keys::SECURITY_GROUPS)
        && !status.security_groups.is_empty()
        && groups != &*status.security_groups
    {
        return Some(("SecurityGroupDrift", format!("exactly the security groups {groups}")));
    }
    if let Some(subnet) = meta.annotation(keys::SUBNET)
        && !status.subnets.is_empty()
        && !status.subnets.contains_key(subnet)
    {
        return Some(("SubnetDrift", format!("the subnet {subnet}")));
    }
    if let Some(id) = meta.labels.get(keys::RESERVATION_ID)
        && meta.label(keys::CAPACITY_TYPE) == Some(CapacityType::Reserved.as_str())
        && (!class.uses_reservations || !status.reservations.is_empty() && !status.reservations.contains(id))
    {
        return Some(("CapacityReservationDrift", format!("the reservation {id}")));
    }
    let group = meta.label(keys::PLACEMENT_GROUP)?;
    let selected = view.catalog.notes_on(&class.meta.name)?.placement_group.as_deref();
    (selected != Some(group)).then(|| ("PlacementGroupDrift", format!("the placement group {group}")))
}

/// Hashes of different versions say nothing about each other, so what was found by an older one stands.
fn template_changed(pool: &Pool, claim: &Claim) -> bool {
    if claim.has_older_pool_hash() {
        return claim.is_drifted_for(Claim::POOL_DRIFT);
    }
    claim.meta.annotation(keys::POOL_HASH_VERSION) == Some(keys::HASH_VERSION)
        && !pool.template_hash.is_empty()
        && claim.meta.annotation(keys::POOL_HASH).is_some_and(|hash| hash != &*pool.template_hash)
}
