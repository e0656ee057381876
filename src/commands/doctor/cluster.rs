//! The API server, the CRDs, and the pools, classes and policies.

use serde_json::Value;
use tenon_kube::live::{Api, ApiError};
use tenon_kube::reduce::{KindInfo, reduce_strictly};
use tenon_model::{Kind, Object};

use super::Finding;

const INSTALL: &str = "tenon crds | kubectl apply --server-side -f -";

pub(super) async fn version(api: &Api) -> Finding {
    match api.version().await {
        Ok(version) => Finding::ok("Kubernetes", format!("the API server answers, at version {version}")),
        Err(error) => Finding::failed("Kubernetes", error, "check --kubeconfig, and that its credentials are current"),
    }
}

pub(super) async fn definitions(api: &Api) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut at_risk = Vec::new();
    for kind in [Kind::NodePool, Kind::NodeClaim, Kind::EC2NodeClass, Kind::NodePolicy] {
        let (check, version) = (&format!("CRD of {kind}"), KindInfo::of(kind).version);
        findings.push(match api.definition(kind).await {
            Ok(definition) if serves(&definition, version) => {
                at_risk.extend(owning_release(&definition).map(|release| (name(&definition).to_owned(), release)));
                Finding::ok(check, format!("serves {version}"))
            }
            Ok(_) => {
                Finding::failed(check, format!("does not serve {version}"), "upgrade Karpenter to 1.0 or later first")
            }
            Err(ApiError::NotFound) if kind == Kind::NodePolicy => Finding::warning(
                check,
                "is not installed, so there can be no policies",
                INSTALL.replace("crds", "crds --own-only"),
            ),
            Err(ApiError::NotFound) => Finding::failed(check, "is not installed", INSTALL),
            Err(error) => {
                let detail =
                    format!("{error}. Mind that uninstalling the chart karpenter-crd deletes every NodeClaim and node");
                return vec![Finding::warning(
                    "CRDs",
                    detail,
                    "run this as a user who may get CustomResourceDefinitions",
                )];
            }
        });
    }
    if let Some((_, release)) = at_risk.first() {
        let names = at_risk.iter().map(|(name, _)| &**name).collect::<Vec<_>>().join(" ");
        findings.push(Finding::warning(
            "CRD ownership",
            format!("the Helm release {release} owns the CRDs: uninstalling it deletes every NodeClaim, and with them every node"),
            format!("leave {release} installed. Before ever removing it, upgrade it so that its manifests of {names} carry helm.sh/resource-policy=keep; kubectl annotate is not enough"),
        ));
    }
    findings
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn serves(definition: &Value, version: &str) -> bool {
    definition["spec"]["versions"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|it| it["name"] == version && it["served"] == true)
}

/// A `keep` annotation proves nothing: Helm goes by the release's own manifests, and not by the live object.
fn owning_release(definition: &Value) -> Option<String> {
    definition["metadata"]["annotations"]["meta.helm.sh/release-name"].as_str().map(str::to_owned)
}

pub(super) async fn objects(api: &Api) -> Vec<Finding> {
    let (mut findings, mut classes) = (Vec::new(), Vec::new());
    for kind in [Kind::EC2NodeClass, Kind::NodePool, Kind::NodePolicy] {
        let objects = match api.objects(kind).await {
            Ok(objects) => objects,
            // A missing CRD has been reported.
            Err(ApiError::NotServed) => continue,
            Err(error) => {
                findings.push(Finding::failed(&kind.to_string(), error, "run this as a user who may list them"));
                continue;
            }
        };
        if objects.is_empty() && kind != Kind::NodePolicy {
            findings.push(Finding::warning(
                &kind.to_string(),
                "there is none, so no node can be launched",
                "create one",
            ));
        }
        for object in &objects {
            let check = &format!("{kind} {}", name(object));
            if kind == Kind::EC2NodeClass {
                classes.push(name(object).to_owned());
            }
            findings.push(match reduce_strictly(kind, object) {
                Err(error) => Finding::failed(check, error, "correct that field"),
                Ok(Object::Pool(pool)) if !pool.template.node_class.is_supported() => {
                    Finding::ok(check, "is another controller's, by its node class")
                }
                Ok(Object::Pool(pool)) if !classes.iter().any(|class| **class == *pool.template.node_class.name) => {
                    let detail = format!("its EC2NodeClass {} does not exist", pool.template.node_class.name);
                    Finding::failed(check, detail, "create it, or correct spec.template.spec.nodeClassRef")
                }
                Ok(_) => Finding::ok(check, "is valid"),
            });
        }
    }
    findings
}
