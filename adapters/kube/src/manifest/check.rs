//! What is wrong with one document, found while its lines are at hand.

use serde_json::Value;
use tenon_model::{Kind, ObjectName};

use super::kind::ManifestKind;
use super::{Document, ManifestError, workload};
use crate::reduce::field::{Field, Reader, Stray};
use crate::reduce::{FieldError, meta, read, shape};

/// Fields that change a plan, so that one in the wrong place cannot be let through.
const DECISIVE: &str = "spec template metadata labels annotations namespace replicas parallelism selector matchLabels \
    matchExpressions containers initContainers resources requests limits cpu memory nodeSelector nodeSelectorTerms \
    nodeName affinity nodeAffinity podAffinity podAntiAffinity labelSelector topologyKey tolerations \
    topologySpreadConstraints priorityClassName runtimeClassName volumes volumeClaimTemplates requirements minValues \
    taints startupTaints nodeClassRef expireAfter terminationGracePeriod disruption consolidateAfter \
    consolidationPolicy budgets weight kubelet maxPods blockList globalBlockList minReplicas maxReplicas autoscaling \
    allocatable capacity windows rateBudgets";

/// Reads a document in full, and gives its name and what `read` makes of it. Unknown fields go to `warnings`.
pub fn checked<T>(
    document: &Document,
    warnings: &mut Vec<String>,
    read: impl FnOnce(Field<'_>) -> Result<T, FieldError>,
) -> Result<T, ManifestError> {
    let value = &document.value;
    // People edit the pools and policies that they got from a cluster, and leave the UID in.
    let is_edited = !document.is_from_server() || matches!(document.text("kind"), "NodePool" | "NodePolicy");
    let reader = if is_edited { Reader::noting_strays(value) } else { Reader::new(value) };
    let result = read(reader.root());
    // A misspelt field explains more than the missing one that it leads to.
    for Stray { path, key, meant, nearest } in reader.strays() {
        let decisive = DECISIVE.split_ascii_whitespace().any(|name| name == key);
        match meant {
            Some(meant) => return Err(document.error(&path, format!("unknown field; did you mean {meant}?"))),
            None if decisive => return Err(document.error(&path, "does not belong here; check its indentation")),
            None => {
                let message = format!("unknown field, ignored; the nearest known one is {nearest}");
                warnings.push(document.error(&path, message).to_string());
            }
        }
    }
    warnings.extend(reader.doubts().iter().map(|doubt| document.error(&doubt.path, &doubt.message).to_string()));
    let result = result.and_then(|read| reader.fault().map_or(Ok(read), Err));
    result.map_err(|fault| document.error(&fault.path, fault.message))
}

/// Reads an object that has to wait for the admission defaults, only to find its faults and its name.
pub fn deferred(kind: ManifestKind, object: Field<'_>) -> Result<ObjectName, FieldError> {
    let name = meta::object_name(object, true)?;
    match kind {
        ManifestKind::Model(kind) => drop(read(kind, object)?),
        _ => drop(shape::shape(&name.namespace, workload::template_of(kind, object))),
    }
    match kind {
        ManifestKind::Model(Kind::PersistentVolumeClaim | Kind::PodDisruptionBudget) => {}
        _ => workload::check(kind, &name, object),
    }
    Ok(name)
}

/// Whether a kind that Tenon does not know seems to run pods, as an Argo Rollout does.
pub fn runs_pods(value: &Value) -> bool {
    value["spec"]["template"]["spec"]["containers"].is_array()
}
