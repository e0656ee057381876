//! Model objects as manifests again: the inverse of `reduce`, as far as the model goes.

mod capacity;
mod pod;
mod policy;
mod storage;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde_json::{Map, Value, json};
use tenon_model::{
    ConditionStatus, Conditions, Kind, LabelSelector, Meta, Name, NodeTerm, Object, ObjectName, Requirement, Resources,
    Timestamp, keys,
};

use crate::reduce::{KindInfo, reduce};

/// Marks an object whose UID the model does not keep as one that a server wrote, with its defaults set.
const UNKNOWN_UID: &str = "unknown";

/// Writes YAML documents that a [`Loader`](super::Loader) reads. Gives a warning for each object that is left out.
pub fn write(objects: impl IntoIterator<Item = Object>, out: &mut impl Write) -> io::Result<Vec<String>> {
    let (mut warnings, mut buffered) = (Vec::new(), BTreeSet::new());
    let mut objects: Vec<_> = objects.into_iter().collect();
    for object in &objects {
        if let Object::Buffer(buffer) = object {
            let name = |name: &Name| ObjectName::new(buffer.name.namespace.clone(), name.clone());
            buffered.extend(buffer.source.iter().map(|source| (source.kind, name(&source.name))));
        }
    }
    objects.retain_mut(|object| match object {
        Object::Claim(claim) => claim.exists(),
        // Its pods are written one by one, so a loader must not make more.
        Object::Workload(kind, workload) if !buffered.contains(&(*kind, workload.name.clone())) => {
            std::sync::Arc::make_mut(workload).replicas = 0;
            *kind != Kind::Deployment
        }
        _ => true,
    });
    rehash_claims(&mut objects);
    for object in objects {
        if let Some(fault) = fault_of(&object) {
            let (kind, name) = object.key();
            warnings.push(format!("{kind} {name} is left out, because Tenon could not read it: {fault}"));
            continue;
        }
        writeln!(out, "---")?;
        out.write_all(serde_saphyr::to_string(&manifest(&object)).map_err(io::Error::other)?.as_bytes())?;
    }
    Ok(warnings)
}

/// A pool is written without the annotations that the model does not keep, which changes its hash. Its claims must
/// not drift for that.
fn rehash_claims(objects: &mut [Object]) {
    let mut hashes = BTreeMap::new();
    for object in objects.iter() {
        if let Object::Pool(pool) = object
            && let Ok(Object::Pool(written)) = reduce(Kind::NodePool, &manifest(object))
        {
            hashes.insert(pool.template_hash.clone(), written.template_hash.clone());
        }
    }
    for object in objects {
        if let Object::Claim(claim) = object
            && let Some(hash) = claim.meta.annotation(keys::POOL_HASH).and_then(|hash| hashes.get(hash))
        {
            std::sync::Arc::make_mut(claim).meta.annotations.insert(keys::POOL_HASH.into(), hash.clone());
        }
    }
}

/// What could be read of such an object would pass for a sound one.
fn fault_of(object: &Object) -> Option<&Name> {
    match object {
        Object::Pod(pod) if pod.node.is_none() => pod.shape.unsupported.as_ref(),
        Object::Pool(it) => it.invalid.as_ref(),
        Object::NodeClass(it) => it.invalid.as_ref(),
        Object::Overlay(it) => it.invalid.as_ref(),
        Object::Buffer(it) => it.invalid.as_ref(),
        _ => None,
    }
}

fn manifest(object: &Object) -> Value {
    let (kind, name) = object.key();
    let namespace = Some(&name.namespace).filter(|namespace| !namespace.is_empty());
    let mut whole = json!({
        "apiVersion": KindInfo::of(kind).api_version(),
        "kind": kind.to_string(),
        "metadata": {"name": name.name, "namespace": namespace, "uid": UNKNOWN_UID},
    });
    let mut rest = match object {
        Object::Pod(it) => pod::pod(it),
        Object::DaemonSet(it) => pod::daemon_set(it),
        Object::Workload(kind, it) => pod::workload(*kind, it),
        Object::Pdb(it) => pod::pdb(it),
        Object::Node(it) => capacity::node(it),
        Object::Claim(it) => capacity::claim(it),
        Object::Pool(it) => capacity::pool(it),
        Object::NodeClass(it) => capacity::class(it),
        Object::Policy(it) => policy::policy(it),
        Object::Overlay(it) => policy::overlay(it),
        Object::Buffer(it) => policy::buffer(it),
        Object::VolumeClaim(it) => storage::claim(it),
        Object::Volume(it) => storage::volume(it),
        Object::StorageClass(it) => storage::class(it),
        Object::CsiNode(it) => storage::csi_node(it),
        Object::VolumeAttachment(it) => storage::attachment(it),
        Object::Namespace(it) => json!({"metadata": {"labels": it.labels}}),
        Object::Service(it) => json!({"spec": {"selector": it.selector}}),
    };
    drop_nulls(&mut rest);
    merge(&mut whole, rest);
    drop_nulls(&mut whole);
    whole
}

fn merge(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(into), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (into, more) => *into = more,
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Null, and so left out, when there is no item.
fn list<T, V: serde::Serialize>(items: impl IntoIterator<Item = T>, render: impl FnMut(T) -> V) -> Value {
    let items: Vec<_> = items.into_iter().map(render).collect();
    if items.is_empty() { Value::Null } else { json!(items) }
}

fn map<K: ToString, V: Into<Value>>(entries: impl IntoIterator<Item = (K, V)>) -> Value {
    let map: Map<_, _> = entries.into_iter().map(|(key, value)| (key.to_string(), value.into())).collect();
    if map.is_empty() { Value::Null } else { map.into() }
}

fn labels(labels: &BTreeMap<Name, Name>) -> Value {
    map(labels.iter().map(|(key, value)| (key, &**value)))
}

fn amounts<'a>(amounts: impl IntoIterator<Item = (&'a str, i64)>) -> Value {
    map(amounts.into_iter().map(|(name, amount)| (name, Resources::format_amount(name, amount))))
}

fn limits(limits: &BTreeMap<Name, i64>) -> Value {
    amounts(limits.iter().map(|(name, amount)| (&**name, *amount)))
}

fn text(value: Option<impl ToString>) -> Value {
    value.map(|value| value.to_string()).into()
}

fn time(time: Timestamp) -> Value {
    text(Some(time).filter(|time| *time != Timestamp::default()))
}

/// The name of an enum's variant, where Kubernetes spells it the same.
fn variant(value: impl std::fmt::Debug) -> String {
    format!("{value:?}")
}

/// A decimal number without trailing zeros.
fn decimal(amount: u64, places: usize) -> String {
    let digits = format!("{amount:0width$}", width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    format!("{whole}.{}", fraction.trim_end_matches('0')).trim_end_matches('.').to_owned()
}

fn metadata(meta: &Meta) -> Value {
    json!({
        "uid": Some(&meta.uid).filter(|uid| !uid.is_empty()),
        "generation": Some(meta.generation).filter(|generation| *generation > 0),
        "creationTimestamp": time(meta.created),
        "deletionTimestamp": text(meta.deleted),
        "labels": labels(&meta.labels),
        "annotations": labels(&meta.annotations),
        "finalizers": meta.finalizer.then_some([keys::FINALIZER]),
    })
}

fn conditions(conditions: &Conditions) -> Value {
    list(&conditions.0, |(kind, it)| {
        let (status, since) = (variant(it.status), time(it.since));
        json!({"type": kind, "status": status, "reason": it.reason, "message": it.message, "lastTransitionTime": since})
    })
}

fn condition(kind: &str, holds: bool) -> Value {
    json!({"type": kind, "status": variant(if holds { ConditionStatus::True } else { ConditionStatus::False })})
}

fn requirement(it: &Requirement) -> Value {
    let values = list(&it.values, |value| value);
    json!({"key": it.key, "operator": variant(it.operator), "values": values, "minValues": it.min_values})
}

fn selector(selector: Option<&LabelSelector>) -> Value {
    selector.map(|selector| json!({"matchExpressions": list(&selector.0, requirement)})).into()
}

fn node_term(term: &NodeTerm) -> Value {
    json!({"matchExpressions": list(&term.labels, requirement), "matchFields": list(&term.names, requirement)})
}

fn node_selector(terms: &[NodeTerm]) -> Value {
    (!terms.is_empty()).then(|| json!({"nodeSelectorTerms": list(terms, node_term)})).into()
}
