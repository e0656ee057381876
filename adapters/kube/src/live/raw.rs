//! Objects as plain JSON. Typed structs would drop unknown fields, and one odd object would fail a whole list.

use std::borrow::Cow;

use kube::core::{DynamicResourceScope, ObjectMeta};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tenon_model::{Kind, ObjectName};

use crate::reduce::KindInfo;

/// A kind of object in the API server.
#[derive(Clone, Copy, Debug)]
pub(super) enum Resource {
    Of(Kind),
    ConfigMap,
    Event,
    Lease,
    CustomResourceDefinition,
    SelfSubjectAccessReview,
    SubjectAccessReview,
}

impl Resource {
    pub fn kind(self) -> String {
        match self {
            Self::Of(kind) => kind.to_string(),
            other => format!("{other:?}"),
        }
    }

    fn group_version_plural(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Of(kind) => {
                let info = KindInfo::of(kind);
                (info.group, info.version, info.plural)
            }
            Self::ConfigMap => ("", "v1", "configmaps"),
            Self::Event => ("", "v1", "events"),
            Self::Lease => ("coordination.k8s.io", "v1", "leases"),
            Self::CustomResourceDefinition => ("apiextensions.k8s.io", "v1", "customresourcedefinitions"),
            Self::SelfSubjectAccessReview => ("authorization.k8s.io", "v1", "selfsubjectaccessreviews"),
            Self::SubjectAccessReview => ("authorization.k8s.io", "v1", "subjectaccessreviews"),
        }
    }

    pub fn api_version(self) -> String {
        <Raw as kube::Resource>::api_version(&self).into_owned()
    }

    /// An empty namespace stands for all of them, or for none.
    pub fn path(self, namespace: &str) -> String {
        <Raw as kube::Resource>::url_path(&self, Some(namespace).filter(|it| !it.is_empty()))
    }
}

/// What kube's watcher yields.
#[derive(Clone, Debug)]
pub(super) struct Raw {
    pub json: Value,
    meta: ObjectMeta,
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = Value::deserialize(deserializer)?;
        // It is half of a typical object, and a list holds a whole page of objects at once.
        json.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("managedFields"));
        let field = |name| json["metadata"][name].as_str().map(str::to_owned);
        let meta = ObjectMeta { name: field("name"), resource_version: field("resourceVersion"), ..Default::default() };
        Ok(Self { json, meta })
    }
}

impl kube::Resource for Raw {
    type DynamicType = Resource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &Resource) -> Cow<'_, str> {
        resource.kind().into()
    }

    fn group(resource: &Resource) -> Cow<'_, str> {
        resource.group_version_plural().0.into()
    }

    fn version(resource: &Resource) -> Cow<'_, str> {
        resource.group_version_plural().1.into()
    }

    fn plural(resource: &Resource) -> Cow<'_, str> {
        resource.group_version_plural().2.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

/// Empty for anything but a string.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty for anything but an array.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn name_of(object: &Value) -> ObjectName {
    ObjectName::new(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

pub(super) fn uid_of(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}
