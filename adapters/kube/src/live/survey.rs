//! Questions about how a cluster is set up. None of them changes it.

use kube::api::ListParams;
use serde_json::{Value, json};
use tenon_model::{Kind, ObjectName};

use super::api::Api;
use super::error::ApiError;
use super::raw::Resource;
use crate::reduce::KindInfo;

/// One verb on one resource, as RBAC names them.
#[derive(Clone, Debug)]
pub struct Permission {
    pub verb: &'static str,
    pub group: &'static str,
    /// Such as `pods` or `pods/eviction`.
    pub resource: &'static str,
    /// Both parts may be empty, for all.
    pub object: ObjectName,
}

impl Api {
    pub async fn objects(&self, kind: Kind) -> Result<Vec<Value>, ApiError> {
        self.list(Resource::Of(kind), "", &ListParams::default()).await
    }

    /// The CustomResourceDefinition of a kind.
    pub async fn definition(&self, kind: Kind) -> Result<Value, ApiError> {
        let KindInfo { plural, group, .. } = KindInfo::of(kind);
        self.get(Resource::CustomResourceDefinition, &ObjectName::cluster(format!("{plural}.{group}"))).await
    }

    /// Whether a service account, or else the caller, has this permission.
    pub async fn allows(&self, account: Option<&ObjectName>, permission: &Permission) -> Result<bool, ApiError> {
        let Permission { verb, group, resource, object } = permission;
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let mut spec = json!({"resourceAttributes": {
            "verb": verb,
            "group": group,
            "resource": resource,
            "subresource": subresource,
            "namespace": object.namespace,
            "name": object.name,
        }});
        let mut review = Resource::SelfSubjectAccessReview;
        if let Some(ObjectName { namespace, name }) = account {
            review = Resource::SubjectAccessReview;
            spec["user"] = format!("system:serviceaccount:{namespace}:{name}").into();
            spec["groups"] = json!([
                "system:authenticated",
                "system:serviceaccounts",
                format!("system:serviceaccounts:{namespace}")
            ]);
        }
        Ok(self.create(review, json!({"spec": spec})).await?["status"]["allowed"] == true)
    }
}
