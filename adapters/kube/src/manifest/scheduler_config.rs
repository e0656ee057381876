//! Karpenter's `SCHEDULER_CONFIG`, which repeats kube-scheduler's default spread constraints.

use tenon_model::{Labels, Spread};

use super::{ManifestError, source};
use crate::reduce::field::{Field, Reader};
use crate::reduce::shape;

/// Reads YAML or JSON text, and refuses any field that it does not know.
pub fn default_spreads(text: &str) -> Result<Vec<Spread>, ManifestError> {
    let mut spreads = Vec::new();
    source::read(&"scheduler config".into(), text.as_bytes(), &mut |document| {
        let reader = Reader::new(&document.value);
        let plugin = reader.root().only("podTopologySpread").get("podTopologySpread").only("defaultConstraints");
        let read = |field: Field<'_>| {
            field.only("maxSkew topologyKey whenUnsatisfiable minDomains nodeAffinityPolicy nodeTaintsPolicy");
            shape::spread(field, &Labels::new())
        };
        spreads.extend(plugin.get("defaultConstraints").items().map(read));
        reader.fault().map_or(Ok(()), |fault| Err(document.error(&fault.path, fault.message)))
    })?;
    Ok(spreads)
}
