//! Fits the built-in catalogue to the zones that manifests name.

use std::collections::BTreeSet;

use tenon_kube::manifest::Manifests;
use tenon_model::{Catalog, Labels, Name, NodeTerm, Object, Operator, PodShape, Requirement, keys};
use tenon_sim::catalog;

use super::warn;

/// Moves the table to the region of the first zone named, looking at pools and nodes before pods and volumes.
/// A pod that asks for a zone outside of the cluster's region stays unschedulable.
pub fn builtin_catalog(manifests: &Manifests) -> Catalog {
    let builtin = catalog::builtin();
    let of_cluster: Vec<_> = manifests.objects.iter().flat_map(cluster_zones).collect();
    let of_templates = manifests.workloads.iter().flat_map(|workload| pod_zones(&workload.template.shape));
    let of_demand: Vec<_> = manifests.objects.iter().flat_map(demand_zones).chain(of_templates).collect();
    let deciding = if of_cluster.iter().any(|zone| region_of(zone).is_some()) { &of_cluster } else { &of_demand };
    let regions: Vec<_> = deciding.iter().filter_map(|zone| region_of(zone)).collect();
    let Some(region) = regions.first().filter(|_| !regions.contains(&&*builtin.region)) else { return builtin };
    let named = of_cluster.iter().chain(&of_demand).filter(|zone| region_of(zone) == Some(region));
    let zones: Vec<&str> = named.map(|zone| &***zone).collect::<BTreeSet<_>>().into_iter().collect();
    warn(&format!(
        "the input names {}, so these zones get the types and prices of {}; pass --catalog for their own",
        zones.join(", "),
        builtin.region
    ));
    catalog::on_zones(builtin, zones)
}

/// `eu-west-1` for `eu-west-1a`, and `None` for what is not the name of an AWS zone.
fn region_of(zone: &str) -> Option<&str> {
    let region = zone.strip_suffix(|c: char| c.is_ascii_lowercase())?;
    (region.ends_with(|c: char| c.is_ascii_digit()) && region.split('-').count() >= 3).then_some(region)
}

fn cluster_zones(object: &Object) -> Vec<&Name> {
    match object {
        Object::Pool(pool) => required(&pool.template.requirements).chain(labelled(&pool.template_labels)).collect(),
        Object::NodeClass(class) => class.zones.iter().collect(),
        Object::Node(node) => labelled(&node.meta.labels).collect(),
        Object::Claim(claim) => labelled(&claim.meta.labels).collect(),
        _ => Vec::new(),
    }
}

fn demand_zones(object: &Object) -> Vec<&Name> {
    match object {
        Object::Pod(pod) => pod_zones(&pod.shape).collect(),
        Object::Volume(volume) => in_terms(&volume.node_affinity).collect(),
        Object::StorageClass(class) => in_terms(&class.allowed_topologies).collect(),
        _ => Vec::new(),
    }
}

fn pod_zones(shape: &PodShape) -> impl Iterator<Item = &Name> {
    labelled(&shape.node_selector).chain(in_terms(&shape.node_affinity))
}

fn in_terms(terms: &[NodeTerm]) -> impl Iterator<Item = &Name> {
    terms.iter().flat_map(|term| required(&term.labels))
}

fn required(requirements: &[Requirement]) -> impl Iterator<Item = &Name> {
    let on_zone =
        requirements.iter().filter(|it| it.operator == Operator::In && keys::canonical(&it.key) == keys::ZONE);
    on_zone.flat_map(|requirement| &requirement.values)
}

fn labelled(labels: &Labels) -> impl Iterator<Item = &Name> {
    labels.iter().filter(|(key, _)| keys::canonical(key) == keys::ZONE).map(|(_, zone)| zone)
}
