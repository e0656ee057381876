//! The manifests and the catalogue that `plan`, `bench` and `simulate` work on.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use clap::Args;
use tenon_kube::manifest::{Loader, Manifests, source_name};
use tenon_model::{Catalog, Labels, Name, NodeTerm, Object, Operator, PodShape, Requirement, keys};
use tenon_sim::catalog;

use crate::commands::{printable, progress};
use crate::journal_source;

#[derive(Args, Clone, Default)]
pub struct InputArgs {
    /// Manifests: a file, a directory, or - for standard input; may repeat
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    pub files: Vec<PathBuf>,

    /// Instance types and prices, from a file or a journal [default: the built-in us-east-1 table]
    #[arg(long, value_name = "FILE|JOURNAL")]
    pub catalog: Option<PathBuf>,
}

pub struct Input {
    pub manifests: Manifests,
    pub catalog: Catalog,
}

impl InputArgs {
    /// Reads the files and the catalogue, and prints the warnings.
    pub fn load(&self) -> anyhow::Result<Input> {
        self.load_onto(Loader::default())
    }

    /// The same, on top of what a loader holds already, such as a live cluster or a built-in example.
    pub fn load_onto(&self, mut loader: Loader) -> anyhow::Result<Input> {
        let reading = progress("Reading manifests", None);
        self.files.iter().try_for_each(|path| loader.read_path(path))?;
        if loader.is_empty() {
            let names: Vec<_> = self.files.iter().map(|path| source_name(path)).collect();
            bail!("{}: no Kubernetes object found", names.join(", "));
        }
        let manifests = loader.finish();
        drop(reading);
        manifests.warnings.iter().for_each(|warning| warn(warning));
        let catalog = match &self.catalog {
            Some(source) => read_catalog(source)?,
            None => builtin_catalog(&manifests),
        };
        Ok(Input { manifests, catalog })
    }
}

pub fn warn(warning: &str) {
    eprintln!("warning: {}", printable(warning));
}

pub fn read_catalog(source: impl AsRef<Path>) -> anyhow::Result<Catalog> {
    use tenon_journal::Error::{Foreign, Missing};
    let source = source.as_ref();
    match journal_source::open(source) {
        Ok(journal) => Ok(Arc::unwrap_or_clone(tenon_actors::recorded_catalog(&journal)?)),
        Err(error) if !source.is_dir() && matches!(error.downcast_ref(), Some(Foreign { .. } | Missing { .. })) => {
            let text = fs::read_to_string(source).with_context(|| format!("{}: cannot be read", source.display()))?;
            catalog::parse(&text).with_context(|| source.display().to_string())
        }
        Err(error) => Err(error),
    }
}

/// Moves the table to the region of the first zone named, looking at pools and nodes before pods and volumes.
/// A pod that asks for a zone outside of the cluster's region stays unschedulable.
fn builtin_catalog(manifests: &Manifests) -> Catalog {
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
