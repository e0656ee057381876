//! Manifests from files, as the cluster that they would make.
//!
//! A [`Loader`] reads what `kubectl apply` reads, and gives [`Manifests`]: model objects with the defaults of the API
//! server and its admission plugins, and templates for the pods that controllers would create.

mod admission;
mod assemble;
mod check;
mod document;
mod error;
mod expand;
#[cfg(test)]
mod fuzz;
mod json;
mod kind;
mod live;
mod loader;
mod scheduler_config;
mod source;
#[cfg(test)]
mod tests;
mod tree;
mod unrendered;
mod workload;
mod write;
mod yaml;

use tenon_model::Object;

pub use document::Document;
pub use error::{Location, ManifestError};
pub use loader::Loader;
pub use scheduler_config::default_spreads;
pub use source::{read_text, source_name};
pub use workload::WorkloadSpec;
pub use write::write;

#[derive(Clone, Debug, Default)]
pub struct Manifests {
    /// Every object of a kind that the model has, with bare pods but not the pods of `workloads`. Objects that were
    /// not written by a server have no UID. Namespaces, classes and claims that the input implies are included.
    pub objects: Vec<Object>,
    /// See [`Self::top_workloads`] for those to make pods from.
    pub workloads: Vec<WorkloadSpec>,
    pub scenario: Option<Document>,
    pub warnings: Vec<String>,
    context: loader::Context,
}

impl Manifests {
    /// Loads one more manifest, such as a [part](Document::part) of a Scenario, under the defaults of those so far.
    pub fn apply(&mut self, document: Document) -> Result<Self, ManifestError> {
        let mut loader = Loader::default();
        loader.context = self.context.clone();
        loader.add(document)?;
        let applied = loader.finish();
        self.context = applied.context.clone();
        Ok(applied)
    }
}
