//! Finishes a load: admits what waited, and adds what a real cluster would have besides.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;
use tenon_model::keys::{self, condition};
use tenon_model::{
    BindingMode, Claim, ClaimSpec, ClaimStatus, Condition, ConditionStatus, Conditions, Kind, Labels, Meta, Name, Node,
    NodeClass, Object, ObjectName, OwnerKind, Pod, PodPhase, Pool, Requirement, StorageClass, VolumeClaim, Workload,
};

use super::admission::map_at;
use super::kind::ManifestKind;
use super::loader::{Deferred, Entry, Loader, Shapes};
use super::{Document, Manifests, WorkloadSpec, workload};
use crate::reduce::field::{Field, Reader};
use crate::reduce::{self, storage};

/// The storage class of claims that name none, when the input has no class at all.
const ASSUMED_STORAGE: &str = "assumed-default";

pub fn assemble(loader: Loader) -> Manifests {
    let Loader { entries, mut context, mut shapes, scenario, warnings, .. } = loader;
    for (kind, name) in entries.keys() {
        use Kind::{EC2NodeClass, Namespace, PersistentVolume, PersistentVolumeClaim, StorageClass};
        if let ManifestKind::Model(
            kind @ (Namespace | EC2NodeClass | StorageClass | PersistentVolume | PersistentVolumeClaim),
        ) = kind
        {
            context.present.insert((*kind, name.clone()));
        }
    }
    let mut loaded = Manifests { scenario, warnings, context, ..Manifests::default() };
    for ((kind, name), entry) in entries {
        match entry {
            Entry::Ready(object) => loaded.objects.push(object),
            Entry::Deferred(deferred) => loaded.admit(kind, name, *deferred, &mut shapes),
        }
    }
    loaded.add_namespaces();
    loaded.add_classes();
    loaded.add_claims();
    let mut said = BTreeSet::new();
    loaded.warnings.retain(|warning| said.insert(warning.clone()));
    loaded
}

/// Gives a hand-written Node what its kubelet would.
pub fn complete_node(node: &mut Node, document: &Document) {
    if document.is_from_server() {
        return;
    }
    let status = &document.value["status"];
    node.ready |= status["conditions"].as_array().is_none_or(Vec::is_empty);
    node.meta.labels.entry(keys::HOSTNAME.into()).or_insert_with(|| node.meta.name.clone());
    if status["allocatable"]["pods"].is_null() {
        let pods = if status["capacity"]["pods"].is_null() { 110 } else { node.capacity.pods };
        (node.capacity.pods, node.allocatable.pods) = (pods, pods);
    }
}

impl Manifests {
    fn admit(&mut self, kind: ManifestKind, name: ObjectName, deferred: Deferred, shapes: &mut Shapes) {
        let mut value: Value = serde_json::from_str(&deferred.json).unwrap_or_default();
        let owner = workload::owner_kind(kind);
        if let Some(path) = workload::template_path(kind)
            && let Some(template) = path.iter().try_fold(&mut value, |value, key| value.get_mut(key))
        {
            owner.inspect(|owner| workload::label_template(*owner, &name.name, template));
            let missing = map_at(template, &["spec"]).map(|spec| self.context.admission.admit(&name.namespace, spec));
            let missing = missing.into_iter().flatten();
            self.warnings
                .extend(missing.map(|class| format!("{class} is not in the input, so its settings are left out")));
        }
        let reader = Reader::new(&value);
        let object = reader.root();
        let class = self.default_storage_class();
        let default_class = |claim: Field<'_>| class.clone().filter(|_| !storage::stated_class(claim).is_set());
        match kind {
            ManifestKind::Model(Kind::Pod) => {
                let templates = workload::ephemeral_claims(&name, object, &default_class);
                let claims = workload::ephemeral_claims_of(&name.name, &templates);
                // A dump holds the claim itself, which knows its volume.
                let is_absent =
                    |it: &VolumeClaim| !self.context.present.contains(&(Kind::PersistentVolumeClaim, it.name.clone()));
                self.objects.extend(claims.filter(is_absent).map(|claim| Object::VolumeClaim(Arc::new(claim))));
                let mut pod = started_if_bound(reduce::pod::pod(name, object), object.get("status").is_set());
                shapes.share(&mut pod.shape);
                self.objects.push(Object::Pod(Arc::new(pod)));
            }
            ManifestKind::Model(Kind::PersistentVolumeClaim) => {
                let claim = workload::volume_claim(name, object, &default_class);
                // The volume's controller would complete the binding.
                let volume = claim.volume.clone().map(|volume| (Kind::PersistentVolume, ObjectName::cluster(volume)));
                let bound = claim.bound || volume.is_some_and(|volume| self.context.present.contains(&volume));
                self.objects.push(Object::VolumeClaim(Arc::new(VolumeClaim { bound, ..claim })));
            }
            ManifestKind::Model(Kind::PodDisruptionBudget) => {
                self.objects.push(Object::Pdb(Arc::new(reduce::workload::pdb(name, object))));
            }
            _ => {
                if let ManifestKind::Model(kind) = kind {
                    self.objects.extend(reduce::read(kind, object).ok());
                }
                if let Some(owner) = owner.filter(|_| !deferred.live) {
                    let fields = (object, workload::template_of(kind, object));
                    let mut spec = workload::workload_spec(owner, name, fields, deferred.location, &default_class);
                    spec.template = started_if_bound(spec.template, false);
                    shapes.share(&mut spec.template.shape);
                    self.objects.extend(replica_set(&spec));
                    self.workloads.push(spec);
                }
            }
        }
    }

    fn default_storage_class(&self) -> Option<Name> {
        let mut classes = self.context.present.iter().filter(|(kind, _)| *kind == Kind::StorageClass);
        let assumed = !self.context.live && classes.all(|(_, class)| &*class.name == ASSUMED_STORAGE);
        let assumed = assumed.then(|| ASSUMED_STORAGE.into());
        self.context.admission.default_storage_class().cloned().or(assumed)
    }

    /// Says whether the object was absent so far, and counts it as present from now on.
    fn introduce(&mut self, kind: Kind, name: &Name) -> bool {
        self.context.present.insert((kind, ObjectName::cluster(name.clone())))
    }

    fn add_namespaces(&mut self) {
        let of_objects = self.objects.iter().map(|object| object.key().1.namespace);
        let names: BTreeSet<_> = of_objects.chain(self.workloads.iter().map(|it| it.name.namespace.clone())).collect();
        for name in names {
            if !name.is_empty() && self.introduce(Kind::Namespace, &name) {
                self.objects.push(Object::Namespace(Arc::new(reduce::workload::namespace(name, Labels::new()))));
            }
        }
    }

    fn pools(&self) -> Vec<Arc<Pool>> {
        self.objects
            .iter()
            .filter_map(|it| if let Object::Pool(pool) = it { Some(pool.clone()) } else { None })
            .collect()
    }

    fn add_classes(&mut self) {
        // In a live cluster a class that is missing is missing.
        for pool in self.pools().iter().filter(|pool| pool.template.node_class.is_supported() && !self.context.live) {
            let name = &pool.template.node_class.name;
            if self.context.present.insert((Kind::EC2NodeClass, ObjectName::cluster(name.clone()))) {
                let class = NodeClass { meta: Meta::named(name.clone()), ..NodeClass::default() };
                self.objects.push(Object::NodeClass(Arc::new(class)));
                self.warnings
                    .push(format!("EC2NodeClass {name} is not in the input, so AL2023 with its defaults is assumed"));
            }
        }
        let written =
            self.objects.iter().filter_map(|it| if let Object::VolumeClaim(it) = it { Some(&**it) } else { None });
        let templates = self.workloads.iter().flat_map(|it| it.claim_templates.iter().chain(&it.ephemeral_claims));
        let needed = written.chain(templates).any(|it| it.class.as_deref() == Some(ASSUMED_STORAGE) && !it.bound);
        if needed && self.introduce(Kind::StorageClass, &ASSUMED_STORAGE.into()) {
            self.objects.push(Object::StorageClass(Arc::new(StorageClass {
                name: ASSUMED_STORAGE.into(),
                provisioner: "ebs.csi.aws.com".into(),
                binding_mode: BindingMode::WaitForFirstConsumer,
                allowed_topologies: Vec::new(),
            })));
            self.warnings
                .push("the input has no StorageClass, so claims that name none get EBS volumes in any zone".into());
        }
    }

    /// A Node counts toward its pool's limits and bounds only through a claim.
    fn add_claims(&mut self) {
        let pools = self.pools();
        let claims =
            self.objects.iter().filter_map(|it| if let Object::Claim(claim) = it { Some(claim) } else { None });
        let taken: BTreeSet<Name> = claims
            .flat_map(|it| [Some(&it.meta.name), it.status.provider_id.as_ref(), it.status.node_name.as_ref()])
            .flatten()
            .cloned()
            .collect();
        let mut added = Vec::new();
        for object in self.objects.iter_mut().filter(|_| !self.context.live) {
            let Object::Node(node) = object else { continue };
            let claimed =
                [Some(&node.meta.name), node.provider_id.as_ref()].into_iter().flatten().any(|it| taken.contains(it));
            if let Some(pool) = node.meta.label(keys::NODE_POOL).filter(|_| !claimed) {
                let pool = pools.iter().find(|it| &*it.meta.name == pool);
                added.push(Object::Claim(Arc::new(claim_for(Arc::make_mut(node), pool.map(|pool| &**pool)))));
            }
        }
        self.objects.extend(added);
    }
}

/// A hand-written pod that names its node is taken to run there.
fn started_if_bound(pod: Pod, has_status: bool) -> Pod {
    if pod.node.is_some() && !has_status { Pod { phase: PodPhase::Running, ready: true, ..pod } } else { pod }
}

/// The ReplicaSet that a Deployment would make, from which default spread constraints take their selector.
fn replica_set(spec: &WorkloadSpec) -> Option<Object> {
    let shape = spec.template.shape.clone();
    let hash = shape.labels.get(workload::TEMPLATE_HASH).filter(|_| spec.kind == OwnerKind::Deployment)?;
    let mut selector = spec.selector.clone().unwrap_or_default();
    selector.0.push(Requirement::equals(workload::TEMPLATE_HASH, hash.clone()));
    let name = ObjectName::new(spec.name.namespace.clone(), spec.template.owner.as_ref()?.name.clone());
    let set = Workload { name, replicas: spec.replicas, selector: Some(selector), shape, surge: None };
    Some(Object::Workload(Kind::ReplicaSet, Arc::new(set)))
}

fn claim_for(node: &mut Node, pool: Option<&Pool>) -> Claim {
    let name = node.meta.name.clone();
    let zone = node.meta.label(keys::ZONE).unwrap_or_default().to_owned();
    let provider_id = node.provider_id.get_or_insert_with(|| format!("aws:///{zone}/{name}").into()).clone();
    let labels = node.meta.labels.clone();
    node.meta.labels.extend([keys::REGISTERED, keys::INITIALIZED].map(|key| (key.into(), "true".into())));
    let stages = [condition::LAUNCHED, condition::REGISTERED, condition::INITIALIZED, condition::READY];
    let reached = |stage: &str| (stage.into(), Condition::new(ConditionStatus::True, stage, "", node.meta.created));
    // Its age is not known, so it does not expire.
    let spec = ClaimSpec { expire_after: None, ..pool.map(|pool| pool.template.clone()).unwrap_or_default() };
    Claim {
        meta: Meta {
            uid: format!("claim-of-{name}").into(),
            labels,
            annotations: Labels::new(),
            finalizer: true,
            ..node.meta.clone()
        },
        spec,
        requests: Default::default(),
        status: ClaimStatus {
            provider_id: Some(provider_id),
            node_name: Some(name),
            capacity: node.capacity.clone(),
            allocatable: node.allocatable.clone(),
            conditions: Conditions(stages.map(reached).into()),
            ..ClaimStatus::default()
        },
    }
}
