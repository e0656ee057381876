//! The manifests and the catalogue that `plan`, `bench` and `simulate` work on.

mod zones;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use clap::Args;
use tenon_kube::manifest::{Loader, Manifests, read_text, source_name};
use tenon_model::Catalog;
use tenon_sim::catalog;

use crate::commands::{printable, progress};
use crate::journal_source;

/// The built-in table takes 0.2 MiB.
const MOST_CATALOG_BYTES: u64 = 64 << 20;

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
            None => zones::builtin_catalog(&manifests),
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
        Ok(journal) => {
            let (catalog, damage) = tenon_actors::recorded_catalog(&journal)?;
            damage.inspect(|damage| warn(&format!("the prices are those from before the damage: {damage}")));
            Ok(Arc::unwrap_or_clone(catalog))
        }
        Err(error) if !source.is_dir() && matches!(error.downcast_ref(), Some(Foreign { .. } | Missing { .. })) => {
            let text = read_text(source, MOST_CATALOG_BYTES);
            let text = text.with_context(|| format!("{}: cannot be read", source.display()))?;
            catalog::parse(&text).map_err(|error| anyhow!("{}: {}", source.display(), printable(&error.to_string())))
        }
        Err(error) => Err(error),
    }
}
