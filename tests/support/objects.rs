//! The parts that the tests' manifests are made of.
#![allow(dead_code, reason = "each test file uses a part")]

use serde_json::{Value, json};

pub fn object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Sets the field at a dotted path.
pub fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path.split('.').fold(&mut object, |parent, key| &mut parent[key]) = value;
    object
}

pub fn one_of(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}

pub fn node_pool(name: &str, capacity_type: &str, requirements: &[Value]) -> Value {
    let requirements = [&[one_of("karpenter.sh/capacity-type", &[capacity_type])], requirements].concat();
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let template = json!({"spec": {"nodeClassRef": class, "requirements": requirements}});
    object("karpenter.sh/v1", "NodePool", name, json!({"template": template}))
}

pub fn node_policy(name: &str, spec: Value) -> Value {
    object("tenon.sh/v1alpha1", "NodePolicy", name, spec)
}

/// A Deployment, a DaemonSet or the like, whose pods have the label `app`.
pub fn controller(kind: &str, app: &str, pod_spec: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": app}}, "spec": pod_spec});
    object("apps/v1", kind, app, json!({"selector": {"matchLabels": {"app": app}}, "template": template}))
}

/// `rule` is `minAvailable` or `maxUnavailable`.
pub fn pod_budget(app: &str, rule: &str, pods: impl Into<Value>) -> Value {
    let spec = json!({rule: pods.into(), "selector": {"matchLabels": {"app": app}}});
    object("policy/v1", "PodDisruptionBudget", app, spec)
}

pub fn scenario(duration: &str, steps: Value) -> Value {
    object("tenon.sh/v1alpha1", "Scenario", "s", json!({"duration": duration, "steps": steps}))
}

pub fn documents(objects: &[Value]) -> String {
    objects.iter().map(|it| format!("---\n{it}\n")).collect()
}
