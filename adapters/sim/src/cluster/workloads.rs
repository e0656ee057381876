//! The controllers of Deployments, ReplicaSets, StatefulSets and Jobs. A Job's pods run until it is scaled or deleted.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::fmt::Display;
use std::sync::Arc;

use tenon_model::{
    Kind, Name, Object, ObjectName, Owner, OwnerKind, Pod, PodPhase, PodVolume, VolumeClaim, Workload, keys,
};

use super::Cluster;
use crate::scenario::Controller;

/// How many workloads kube-controller-manager creates pods for at a time.
const WORKERS: usize = 5;

struct Running {
    spec: Arc<Controller>,
    /// Each with the revision of the template that it came from.
    pods: BTreeMap<ObjectName, u32>,
    revision: u32,
    next_ordinal: u32,
    deleted: bool,
}

#[derive(Default)]
pub(super) struct Workloads {
    /// In the order they were applied.
    all: Vec<Running>,
    ids: BTreeMap<(ObjectName, OwnerKind), usize>,
    stale: BTreeSet<usize>,
}

impl Workloads {
    pub fn has_work(&self) -> bool {
        !self.stale.is_empty()
    }

    pub fn id(&self, spec: &Controller) -> Option<usize> {
        self.ids.get(&(spec.name.clone(), spec.kind)).copied()
    }

    pub fn spec(&self, id: usize) -> &Arc<Controller> {
        &self.all[id].spec
    }

    /// Gives the revision that the pod had.
    pub fn disown(&mut self, id: usize, pod: &ObjectName) -> u32 {
        self.stale.insert(id);
        self.all[id].pods.remove(pod).unwrap_or_default()
    }

    pub fn adopt(&mut self, id: usize, pod: &ObjectName, revision: u32) {
        self.stale.insert(id);
        self.all[id].pods.insert(pod.clone(), revision);
    }

    pub fn pod_changed(&mut self, controller: Option<usize>, old: Option<&Pod>, new: Option<&Pod>) {
        let Some(id) = controller else { return };
        let running = &mut self.all[id];
        match (old, new) {
            (None, Some(pod)) => drop(running.pods.insert(pod.name.clone(), running.revision)),
            (Some(pod), None) => drop(running.pods.remove(&pod.name)),
            _ => {}
        }
        // Readiness matters only to those that go step by step.
        let stepwise = running.spec.kind == OwnerKind::StatefulSet || running.revision > 0;
        let state = |pod: &Pod| (pod.is_active(), stepwise && pod.ready);
        if old.map(state) != new.map(state) {
            self.stale.insert(id);
        }
    }
}

impl Cluster {
    /// A new one adopts its pods.
    pub(super) fn apply_controller(&mut self, spec: &Controller) {
        let is_new = self.workloads.id(spec).is_none();
        let id = self.put_controller(spec);
        let orphans = is_new.then(|| self.pods.iter_mut().filter(|(_, state)| state.controller.is_none()));
        for (name, state) in orphans.into_iter().flatten().filter(|(_, state)| adopts(spec, &state.pod)) {
            state.controller = Some(id);
            self.workloads.adopt(id, name, 0);
        }
    }

    pub(super) fn put_controller(&mut self, spec: &Controller) -> usize {
        let workloads = &mut self.workloads;
        let spec = Arc::new(spec.clone());
        let id = *workloads.ids.entry((spec.name.clone(), spec.kind)).or_insert(workloads.all.len());
        if let Some(running) = workloads.all.get_mut(id) {
            running.revision += u32::from(running.spec.template != spec.template);
            running.spec = spec;
        } else {
            workloads.all.push(Running { spec, pods: BTreeMap::new(), revision: 0, next_ordinal: 0, deleted: false });
        }
        self.controller_changed(id);
        id
    }

    /// A controller, a DaemonSet or a bare pod.
    pub fn has_workload(&self, name: &ObjectName) -> bool {
        self.workloads.ids.keys().any(|(own, _)| own == name)
            || self.other(Kind::DaemonSet, name).is_some()
            || self.pods.get(name).is_some_and(|state| state.pod.owner.is_none())
    }

    /// False if there is no such workload.
    pub fn scale(&mut self, name: &ObjectName, replicas: u32) -> bool {
        let first = self.workloads.ids.range((name.clone(), OwnerKind::DaemonSet)..).next();
        let Some((_, &id)) = first.filter(|((own, _), _)| own == name) else { return false };
        Arc::make_mut(&mut self.workloads.all[id].spec).replicas = replicas;
        self.controller_changed(id);
        true
    }

    pub(super) fn delete_controller(&mut self, kind: OwnerKind, name: &ObjectName) -> bool {
        let Some(id) = self.workloads.ids.remove(&(name.clone(), kind)) else { return false };
        self.workloads.all[id].deleted = true;
        self.collect_released(id);
        self.controller_changed(id);
        true
    }

    pub(super) fn delete_controllers_in(&mut self, namespace: &Name) {
        let inside = self.workloads.ids.keys().filter(|(name, _)| name.namespace == *namespace);
        for (name, kind) in inside.cloned().collect::<Vec<_>>() {
            self.delete_controller(kind, &name);
        }
    }

    fn controller_changed(&mut self, id: usize) {
        self.workloads.stale.insert(id);
        self.budgets.mark_stale_in(&self.workloads.spec(id).name.namespace);
        self.request_reconcile();
        self.report_workload(id);
    }

    fn report_workload(&mut self, id: usize) {
        let Running { spec, deleted, pods, revision, .. } = &self.workloads.all[id];
        let kind = match spec.kind {
            OwnerKind::Deployment => Kind::Deployment,
            OwnerKind::ReplicaSet => Kind::ReplicaSet,
            OwnerKind::StatefulSet => Kind::StatefulSet,
            OwnerKind::ReplicationController => Kind::ReplicationController,
            _ => return,
        };
        let (name, selector, shape) = (spec.name.clone(), spec.selector.clone(), spec.template.shape.clone());
        if *deleted {
            self.remove_other(kind, &name);
        } else {
            // The strategy is as its manifest had it.
            let mut surge =
                if let Some(Object::Workload(_, it)) = self.other(kind, &name) { it.surge.clone() } else { None };
            if let Some(surge) = &mut surge {
                surge.rolling_out = pods.iter().any(|(pod, own)| own != revision && self.pods[pod].pod.is_active());
            }
            let workload = Workload { name, replicas: spec.replicas, selector, shape, surge };
            self.put_other(Object::Workload(kind, Arc::new(workload)));
        }
    }

    pub(super) fn reconcile_workloads(&mut self) {
        let stale = std::mem::take(&mut self.workloads.stale);
        let mut backlog: VecDeque<_> = stale.into_iter().map(|id| (id, self.reconcile_workload(id))).collect();
        let mut working = VecDeque::new();
        loop {
            while working.len() < WORKERS
                && let Some((id, names)) = backlog.pop_front()
            {
                working.push_back((id, names.into_iter(), 1));
            }
            // A controller starts slowly and doubles each batch, so a workload's pods queue up in long runs.
            let Some((id, mut names, batch)) = working.pop_front() else { return };
            names.by_ref().take(batch).for_each(|name| self.create_replica(id, name));
            if names.len() > 0 {
                working.push_back((id, names, batch * 2));
            }
        }
    }

    /// Deletes the pods that are too many, and names those to create.
    fn reconcile_workload(&mut self, id: usize) -> Vec<ObjectName> {
        let running = &self.workloads.all[id];
        let (spec, revision, deleted) = (running.spec.clone(), running.revision, running.deleted);
        let members = running.pods.iter().map(|(name, own)| (self.pods[name].pod.clone(), *own != revision));
        let members: Vec<(Arc<Pod>, bool)> = members.collect();
        let failed = members.iter().filter(|(pod, _)| deleted || pod.phase == PodPhase::Finished);
        failed.for_each(|(pod, _)| self.delete_pod(&pod.name, None));
        if deleted {
            Vec::new()
        } else if spec.kind == OwnerKind::StatefulSet {
            self.reconcile_ordinals(&spec, &members)
        } else {
            let (old, current): (Vec<_>, Vec<_>) =
                members.into_iter().filter(|(pod, _)| pod.is_active()).partition(|(_, outdated)| *outdated);
            let pods = |members: Vec<(Arc<Pod>, bool)>| members.into_iter().map(|(pod, _)| pod).collect();
            let missing = self.reconcile_count(id, pods(old), pods(current));
            if revision > 0 {
                self.report_workload(id);
            }
            missing
        }
    }

    /// A changed template rolls out with the default `maxSurge` and `maxUnavailable` of a quarter each.
    fn reconcile_count(&mut self, id: usize, old: Vec<Arc<Pod>>, current: Vec<Arc<Pod>>) -> Vec<ObjectName> {
        let spec = self.workloads.spec(id).clone();
        let replicas = spec.replicas as usize;
        let available = current.iter().filter(|pod| pod.ready).count();
        let old_needed = (replicas - replicas / 4).saturating_sub(available).min(old.len());
        let missing = replicas.min((replicas + replicas.div_ceil(4)).saturating_sub(old_needed));
        let missing = missing.saturating_sub(current.len());
        self.scale_down(old, old_needed);
        self.scale_down(current, replicas);

        // A StatefulSet's pods can have no other names.
        let has_namesake = self.workloads.ids.contains_key(&(spec.name.clone(), OwnerKind::StatefulSet));
        let (running, infix) = (&mut self.workloads.all[id], if has_namesake { "r" } else { "" });
        let names = std::iter::repeat_with(|| {
            running.next_ordinal += 1;
            replica_name(&spec, format_args!("{infix}{}", running.next_ordinal - 1))
        });
        names.filter(|name| !self.pods.contains_key(name)).take(missing).collect()
    }

    /// In the ReplicaSet controller's order.
    fn scale_down(&mut self, mut pods: Vec<Arc<Pod>>, keep: usize) {
        let Some(surplus) = pods.len().checked_sub(keep).filter(|surplus| *surplus > 0) else { return };
        let mut on_node = HashMap::<Option<Name>, usize>::new();
        pods.iter().for_each(|pod| *on_node.entry(pod.node.clone()).or_default() += 1);
        pods.sort_by_cached_key(|pod| {
            let newest = Reverse((self.pods[&pod.name].created, pod.name.name.len(), pod.name.name.clone()));
            (pod.node.is_some(), pod.ready, pod.deletion_cost, Reverse(on_node[&pod.node]), newest)
        });
        pods[..surplus].iter().for_each(|pod| self.delete_pod(&pod.name, None));
    }

    fn reconcile_ordinals(&mut self, spec: &Controller, members: &[(Arc<Pod>, bool)]) -> Vec<ObjectName> {
        let ordinal = |pod: &Pod| pod.name.name.rsplit_once('-').and_then(|(_, digits)| digits.parse::<u32>().ok());
        let wanted = spec.first_ordinal..spec.first_ordinal.saturating_add(spec.replicas);
        let is_wanted = |pod: &Pod| ordinal(pod).is_some_and(|ordinal| wanted.contains(&ordinal));
        let is_well = |pod: &Pod| pod.ready && pod.is_active();
        let mut missing = Vec::new();
        let mut all_well = true;
        for name in wanted.clone().map(|ordinal| replica_name(spec, ordinal)) {
            let pod = self.pods.get(&name).map(|state| &state.pod);
            all_well &= pod.is_some_and(|pod| is_well(pod));
            missing.extend(pod.is_none().then_some(name));
            if spec.ordered && !all_well {
                return missing;
            }
        }

        let mut highest_first: Vec<_> = members.iter().collect();
        highest_first.sort_by_key(|(pod, _)| Reverse(ordinal(pod)));
        let surplus = highest_first.iter().filter(|(pod, _)| !is_wanted(pod));
        let outdated = highest_first.iter().find(|(pod, outdated)| all_well && *outdated && is_wanted(pod));
        for (pod, _) in surplus.chain(outdated).take(if spec.ordered { 1 } else { usize::MAX }) {
            self.delete_pod(&pod.name, None);
        }
        missing
    }

    fn create_replica(&mut self, id: usize, name: ObjectName) {
        if self.pods.contains_key(&name) {
            // Another workload of the same name took it just now.
            self.workloads.stale.insert(id);
            return self.request_reconcile();
        }
        let spec = self.workloads.spec(id).clone();
        let mut pod = Pod { name, ..spec.template.clone() };
        let lasting = spec.claim_templates.iter().map(|it| (it, format!("{}-{}", it.name.name, pod.name.name)));
        let ephemeral = spec.ephemeral_claims.iter().map(|it| (it, format!("{}-{}", pod.name.name, it.name.name)));
        for (index, (template, claim)) in lasting.chain(ephemeral).enumerate() {
            let name = ObjectName::new(pod.name.namespace.clone(), claim);
            pod.volumes.push(PodVolume { claim: name.name.clone(), ephemeral: index >= spec.claim_templates.len() });
            if self.other(Kind::PersistentVolumeClaim, &name).is_none() {
                self.create_volume_claim(VolumeClaim { name, ..template.clone() });
            }
        }
        self.create_pod(pod, Some(id), None);
    }
}

fn replica_name(spec: &Controller, ordinal: impl Display) -> ObjectName {
    ObjectName::new(spec.name.namespace.clone(), format!("{}-{ordinal}", spec.name.name))
}

fn adopts(spec: &Controller, pod: &Pod) -> bool {
    let selected = spec.selector.as_ref().is_some_and(|selector| selector.matches(&pod.shape.labels));
    let owned = |owner: &Owner| match (spec.kind, owner.kind) {
        (OwnerKind::Deployment, OwnerKind::ReplicaSet) => {
            // One Deployment's selector may match another's pods.
            selected && (!pod.shape.labels.contains_key(keys::POD_TEMPLATE_HASH) || pod.workload() == spec.name)
        }
        (OwnerKind::CronJob, OwnerKind::Job) => owner.name.rsplit_once('-').is_some_and(|it| *it.0 == *spec.name.name),
        (own, its) => own == its && owner.name == spec.name.name,
    };
    pod.name.namespace == spec.name.namespace && pod.owner.as_ref().is_some_and(owned)
}
