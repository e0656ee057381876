//! Hands loaded manifests to the simulated cluster.

use tenon_kube::manifest::{ManifestError, Manifests, WorkloadSpec};
use tenon_sim::scenario::{Controller, Manifest};

/// Several times what Kubernetes supports, and few enough to fit in memory.
pub const MOST_PODS: u32 = 1_000_000;

pub fn convert(loaded: &Manifests) -> Result<Vec<Manifest>, ManifestError> {
    let mut manifests: Vec<_> = loaded.objects.iter().cloned().map(Manifest::Object).collect();

    // kubectl applies them in the order of the files, and kube-scheduler takes their pods in that order.
    let mut workloads = loaded.top_workloads();
    workloads.sort_by_key(|workload| (&workload.location.file, workload.location.line));
    let mut pods = 0_u32;
    for workload in workloads {
        pods = pods.saturating_add(workload.replicas);
        if pods > MOST_PODS {
            return Err(ManifestError {
                location: workload.location.clone(),
                object: format!("{:?} {}", workload.kind, workload.name),
                field: "spec.replicas".into(),
                message: format!("a simulation takes at most {MOST_PODS} pods"),
            });
        }
        manifests.push(controller(workload));
    }
    Ok(manifests)
}

fn controller(workload: &WorkloadSpec) -> Manifest {
    Manifest::Controller(Box::new(Controller {
        kind: workload.kind,
        name: workload.name.clone(),
        replicas: workload.replicas,
        first_ordinal: workload.first_ordinal,
        selector: workload.selector.clone(),
        template: workload.template.clone(),
        claim_templates: workload.claim_templates.clone(),
        ephemeral_claims: workload.ephemeral_claims.clone(),
        ordered: workload.ordered,
    }))
}
