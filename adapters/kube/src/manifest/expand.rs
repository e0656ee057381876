//! The cluster a moment after the manifests were applied: controllers have made their pods, and none is placed yet.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{ClusterView, Name, Object, Owner, OwnerKind, Pod, PodPhase};

use super::workload::TEMPLATE_HASH;
use super::{ManifestError, Manifests, WorkloadSpec};

/// Several times what Kubernetes supports, and few enough to fit in memory.
const MOST_PODS: usize = 1_000_000;

/// A controller, by namespace.
type Controller = (Name, Owner);

fn controller(workload: &WorkloadSpec) -> Controller {
    (workload.name.namespace.clone(), Owner { kind: workload.kind, name: workload.name.name.clone() })
}

impl Manifests {
    /// Puts every object in the view, and the pods that the workloads still lack. Returns the warnings that arise.
    pub fn expand_into(self, view: &mut ClusterView) -> Result<Vec<String>, ManifestError> {
        let mut workloads: Vec<_> = self.top_workloads().into_iter().cloned().collect();
        let covered = self.covered();
        let has_nodes = self.context.live || self.objects.iter().any(|object| matches!(object, Object::Node(_)));
        let mut unbound = 0;
        for mut object in self.objects {
            if let Object::Pod(pod) = &mut object {
                let pod = Arc::make_mut(pod);
                if !has_nodes && !pod.uid.is_empty() && pod.is_active() && !pod.belongs_to_node() {
                    unbound += usize::from(pod.node.take().is_some());
                }
                mark_pending(pod);
            }
            view.put(object);
        }
        // Only a StatefulSet's pods must have the very names that it gives them.
        workloads.sort_by_key(|workload| workload.kind != OwnerKind::StatefulSet);
        for workload in &workloads {
            add_pods(workload, covered.get(&controller(workload)).copied().unwrap_or(0), view)?;
        }
        let warning = format!("the input has no Node, so its {unbound} running pods are planned afresh");
        Ok((unbound > 0).then_some(warning).into_iter().collect())
    }

    /// The workloads that are not counted through another: a Deployment stands for its ReplicaSets, and Jobs that
    /// are running for their CronJob.
    pub fn top_workloads(&self) -> Vec<&WorkloadSpec> {
        let all: BTreeSet<_> = self.workloads.iter().map(controller).collect();
        let parent = |it: &WorkloadSpec| Some((it.name.namespace.clone(), it.owner.clone()?));
        let running: BTreeSet<_> = self.workloads.iter().filter(|it| it.replicas > 0).filter_map(parent).collect();
        let is_top = |it: &&WorkloadSpec| match it.kind {
            OwnerKind::ReplicaSet => parent(it).is_none_or(|parent| !all.contains(&parent)),
            OwnerKind::CronJob => !running.contains(&controller(it)),
            _ => true,
        };
        self.workloads.iter().filter(is_top).collect()
    }

    /// How many active pods of the input each controller has.
    fn covered(&self) -> BTreeMap<Controller, u32> {
        let parents: BTreeMap<_, _> =
            self.workloads.iter().filter_map(|it| Some((controller(it), it.owner.as_ref()?))).collect();
        let mut counts = BTreeMap::new();
        for object in &self.objects {
            let Object::Pod(pod) = object else { continue };
            let Some(owner) = pod.owner.as_ref().filter(|_| pod.is_active()) else { continue };
            let namespace = &pod.name.namespace;
            let parent = parents.get(&(namespace.clone(), owner.clone())).map(|parent| (*parent).clone());
            for owner in [Some(owner.clone()), parent.or_else(|| parent_by_name(pod, owner))].into_iter().flatten() {
                *counts.entry((namespace.clone(), owner)).or_default() += 1;
            }
        }
        counts
    }
}

/// A ReplicaSet is named after its Deployment and a Job after its CronJob, which helps when the input lacks them.
fn parent_by_name(pod: &Pod, owner: &Owner) -> Option<Owner> {
    let (name, suffix) = owner.name.rsplit_once('-')?;
    let kind = match owner.kind {
        OwnerKind::ReplicaSet if pod.shape.labels.get(TEMPLATE_HASH).is_none_or(|it| &**it == suffix) => {
            OwnerKind::Deployment
        }
        OwnerKind::Job if suffix.len() >= 8 && suffix.parse::<u64>().is_ok() => OwnerKind::CronJob,
        _ => return None,
    };
    Some(Owner { kind, name: name.into() })
}

/// kube-scheduler has not judged the pod, so the planner does.
fn mark_pending(pod: &mut Pod) {
    if pod.node.is_none() && pod.phase != PodPhase::Finished {
        (pod.unschedulable, pod.phase, pod.ready) = (true, PodPhase::Pending, false);
    }
}

fn add_pods(workload: &WorkloadSpec, covered: u32, view: &mut ClusterView) -> Result<(), ManifestError> {
    let is_stateful = workload.kind == OwnerKind::StatefulSet;
    let mut missing = workload.replicas.saturating_sub(if is_stateful { 0 } else { covered });
    if view.pods.len() + missing as usize > MOST_PODS {
        return Err(ManifestError {
            location: workload.location.clone(),
            object: format!("{:?} {}", workload.kind, workload.name),
            field: "spec.replicas".into(),
            message: format!("{missing} more pods are too many; a plan takes at most {MOST_PODS}"),
        });
    }
    for ordinal in workload.first_ordinal..u32::MAX {
        if missing == 0 {
            break;
        }
        let (mut pod, claims) = workload.pod(ordinal);
        if let Some(existing) = view.pods.get(&pod.name) {
            // Other workloads move on to a free name. A StatefulSet has this pod, or replaces it if it has ended.
            if !is_stateful || existing.is_active() {
                missing -= u32::from(is_stateful);
                continue;
            }
        }
        for claim in claims {
            if !view.volume_claims.contains_key(&claim.name) {
                view.put(Object::VolumeClaim(Arc::new(claim)));
            }
        }
        mark_pending(&mut pod);
        view.put(Object::Pod(Arc::new(pod)));
        missing -= 1;
    }
    Ok(())
}
