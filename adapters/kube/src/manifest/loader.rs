//! Collects documents. Those whose defaults may come later in the input wait, in compact form, until the end.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use tenon_model::{Kind, Object, ObjectName, PodShape};

use super::admission::Admission;
use super::check::{self, checked};
use super::kind::{ManifestKind, classify, other_version};
use super::{Document, Location, ManifestError, Manifests, assemble, source, tree, unrendered, workload};
use crate::reduce;
use crate::reduce::meta::METADATA_FIELDS;

const MOST_REPEATS_NAMED: usize = 100;

pub(super) enum Entry {
    Ready(Object),
    Deferred(Box<Deferred>),
}

pub(super) struct Deferred {
    pub json: String,
    pub location: Location,
    /// A controller in a live cluster has made its pods already.
    pub live: bool,
}

/// What one load leaves for the manifests that are applied after it.
#[derive(Clone, Debug, Default)]
pub(super) struct Context {
    pub admission: Admission,
    /// The namespaces, classes and volumes so far.
    pub present: BTreeSet<(Kind, ObjectName)>,
    /// A live cluster is among the input, so nothing is absent only because a file leaves it out.
    pub live: bool,
}

/// Lets equal shapes share one allocation.
#[derive(Default)]
pub(super) struct Shapes(HashSet<Arc<PodShape>>);

impl Shapes {
    pub fn share(&mut self, shape: &mut Arc<PodShape>) {
        match self.0.get(shape) {
            Some(shared) => *shape = shared.clone(),
            None => drop(self.0.insert(shape.clone())),
        }
    }
}

/// Another project's kind may end in `List` too, and then its items need not be objects.
fn is_list(document: &Document) -> bool {
    let (kind, Some(items)) = (document.text("kind"), document.value.get("items")) else { return false };
    kind == "List" || (kind.ends_with("List") && items.as_array().into_iter().flatten().all(Value::is_object))
}

/// Of two objects with one name the later wins, as with `kubectl apply`.
#[derive(Default)]
pub struct Loader {
    pub(super) entries: BTreeMap<(ManifestKind, ObjectName), Entry>,
    pub(super) context: Context,
    pub(super) shapes: Shapes,
    pub(super) scenario: Option<Document>,
    pub(super) warnings: Vec<String>,
    objects_seen: usize,
}

impl Loader {
    /// For manifests that join a cluster known from elsewhere, so that nothing they leave out is assumed.
    pub fn beside_a_cluster() -> Self {
        Self { context: Context { live: true, ..Context::default() }, ..Self::default() }
    }

    /// Reads a file, the manifests in a directory, or standard input for `-`.
    pub fn read_path(&mut self, path: &Path) -> Result<(), ManifestError> {
        source::read_path(path, &mut |document| self.add(document))
    }

    pub fn read(&mut self, name: &str, text: impl Read) -> Result<(), ManifestError> {
        source::read(&name.into(), text, &mut |document| self.add(document))
    }

    /// Whether it has met no object at all, of any kind.
    pub fn is_empty(&self) -> bool {
        self.objects_seen == 0
    }

    pub fn finish(self) -> Manifests {
        assemble::assemble(self)
    }

    pub fn add(&mut self, mut document: Document) -> Result<(), ManifestError> {
        match &document.value {
            Value::Null => return Ok(()),
            // `helm template` says where it got a chart from a registry.
            Value::Object(map) if map.keys().all(|key| key == "Pulled" || key == "Digest") => return Ok(()),
            Value::Array(_) => return self.add_items(&document, ""),
            Value::Object(_) if is_list(&document) => return self.add_items(&document, "items"),
            Value::Object(_) => {}
            other => {
                let start: String = other.to_string().chars().take(40).collect();
                let start = start.replace('\u{a0}', "<no-break space>");
                return Err(document.error("", format!("is not a Kubernetes object but plain text, starting {start}")));
            }
        }
        self.objects_seen += 1;
        self.check_repeated_keys(&document)?;
        let Some(kind) = classify(&document)? else {
            if check::runs_pods(&document.value) {
                self.warnings
                    .push(document.error("", "Tenon does not know this kind, so it makes no pods for it").to_string());
            }
            return Ok(());
        };
        unrendered::refuse(&document)?;
        self.warnings.extend(other_version(kind, &document).map(|warning| warning.to_string()));
        if let Some(metadata) = document.value.get_mut("metadata").and_then(Value::as_object_mut)
            && let Some(prefix) = metadata.get("generateName").and_then(Value::as_str).map(str::to_owned)
        {
            metadata.entry("name").or_insert_with(|| format!("{prefix}{}", self.objects_seen).into());
        }
        self.add_object(kind, document, false)
    }

    /// One odd object in a cluster does not stop the rest from being read.
    pub(super) fn add_live(&mut self, kind: ManifestKind, document: Document) {
        self.objects_seen += 1;
        let fallback =
            if let ManifestKind::Model(kind) = kind { reduce::reduce(kind, &document.value).ok() } else { None };
        if let Err(error) = self.add_object(kind, document, true) {
            self.warnings.push(error.to_string());
            self.entries.extend(fallback.map(|object| ((kind, object.key().1), Entry::Ready(object))));
        }
    }

    fn add_items(&mut self, list: &Document, path: &str) -> Result<(), ManifestError> {
        let items = if path.is_empty() { &list.value } else { &list.value[path] };
        for index in 0..items.as_array().map_or(0, Vec::len) {
            let Some(mut item) = list.part(&format!("{path}[{index}]")) else { continue };
            tree::name_item(&mut item.value, &list.value);
            self.add(item)?;
        }
        Ok(())
    }

    fn check_repeated_keys(&mut self, document: &Document) -> Result<(), ManifestError> {
        for (key, line) in document.repeated_keys.iter().take(MOST_REPEATS_NAMED) {
            let at =
                |message| ManifestError { field: key.clone(), ..ManifestError::at(&document.file, *line, message) };
            // Two objects run together have their own metadata each, at the same depth.
            if (key == "kind" || key == "metadata") && document.error(key, "").location.line == *line {
                return Err(at("is given twice; is a --- missing between two objects?"));
            }
            self.warnings.push(
                ManifestError { object: document.describe(), ..at("is given twice; the last counts") }.to_string(),
            );
        }
        Ok(())
    }

    fn add_object(&mut self, kind: ManifestKind, document: Document, live: bool) -> Result<(), ManifestError> {
        let from_server = document.is_from_server();
        let (warnings, admission) = (&mut self.warnings, &mut self.context.admission);
        let waits = match kind {
            ManifestKind::Model(Kind::Pod | Kind::PersistentVolumeClaim) => !from_server,
            _ => kind == ManifestKind::Model(Kind::PodDisruptionBudget) || workload::template_path(kind).is_some(),
        };
        let (name, entry) = match kind {
            ManifestKind::Scenario => return self.add_scenario(document),
            _ if waits => {
                let name = checked(&document, warnings, |object| check::deferred(kind, object))?;
                let deferred = Deferred { json: document.value.to_string(), location: document.location(), live };
                (name, Entry::Deferred(Box::new(deferred)))
            }
            ManifestKind::Model(model) => {
                let mut object = checked(&document, warnings, |object| {
                    if model == Kind::StorageClass {
                        admission.learn(kind, object)?;
                    }
                    reduce::read(model, object)
                })?;
                match &mut object {
                    Object::Pod(pod) => self.shapes.share(&mut Arc::make_mut(pod).shape),
                    Object::Node(node) => assemble::complete_node(Arc::make_mut(node), &document),
                    _ => {}
                }
                (object.key().1, Entry::Ready(object))
            }
            _ => return checked(&document, warnings, |object| admission.learn(kind, object)),
        };
        self.replace((kind, name), entry);
        Ok(())
    }

    /// Applying a file does not undo what the cluster has decided about the object.
    fn replace(&mut self, key: (ManifestKind, ObjectName), mut entry: Entry) {
        match (self.entries.get(&key), &mut entry) {
            (Some(Entry::Ready(Object::Pod(_) | Object::VolumeClaim(_))), Entry::Deferred(_)) => return,
            (Some(Entry::Ready(Object::NodeClass(old))), Entry::Ready(Object::NodeClass(new)))
                if new.zones.is_empty() =>
            {
                Arc::make_mut(new).zones.clone_from(&old.zones);
            }
            _ => {}
        }
        self.entries.insert(key, entry);
    }

    fn add_scenario(&mut self, document: Document) -> Result<(), ManifestError> {
        if let Some(first) = self.scenario.as_ref().filter(|first| first.describe() != document.describe()) {
            return Err(document.error("", format!("there can be only one Scenario, and {} has one", first.location())));
        }
        checked(&document, &mut self.warnings, |object| {
            object.get("metadata").known(METADATA_FIELDS);
            Ok(())
        })?;
        self.scenario = Some(document);
        Ok(())
    }
}
