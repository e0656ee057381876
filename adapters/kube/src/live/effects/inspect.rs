//! The last look at a node before it is removed.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::ListParams;
use serde_json::Value;
use tenon_actors::message::{Inspection, Target};
use tenon_model::{Kind, Object};

use crate::live::api::Api;
use crate::live::error::ApiError;
use crate::live::raw::{Resource, name_of};
use crate::reduce::reduce;

pub(super) async fn node(api: &Api, target: &Target) -> Result<Inspection, ApiError> {
    let name = &target.name.name;
    let mut pods = BTreeMap::new();
    // In this order, a pod that binds between the two reads is in at least one.
    for selector in [format!("spec.nodeName=,status.nominatedNodeName={name}"), format!("spec.nodeName={name}")] {
        for pod in api.list(Resource::Of(Kind::Pod), "", &ListParams::default().fields(&selector)).await? {
            if let Object::Pod(pod) = read(Kind::Pod, &pod)? {
                pods.insert(pod.name.clone(), pod);
            }
        }
    }

    let mut pdbs = Vec::new();
    for namespace in pods.keys().map(|pod| &pod.namespace).collect::<BTreeSet<_>>() {
        for pdb in api.list(Resource::Of(Kind::PodDisruptionBudget), namespace, &ListParams::default()).await? {
            if let Object::Pdb(pdb) = read(Kind::PodDisruptionBudget, &pdb)? {
                pdbs.push(pdb);
            }
        }
    }

    match read(Kind::Node, &api.get_exactly(Resource::Of(Kind::Node), &target.name, &target.uid).await?)? {
        Object::Node(node) => Ok(Inspection { node, pods: pods.into_values().collect(), pdbs }),
        _ => Err(ApiError::NotFound),
    }
}

/// Leaving out what cannot be read could make a node look empty, so it fails the whole inspection.
fn read(kind: Kind, object: &Value) -> Result<Object, ApiError> {
    reduce(kind, object).map_err(|error| ApiError::NoAnswer(format!("cannot read {kind} {}: {error}", name_of(object))))
}
