//! Runs `tenon simulate` on small manifests, for the tests that follow a whole scenario.
#![allow(dead_code, reason = "each test file uses a part")]

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Every epoch journals the catalogue, so a small one keeps the tests quick.
pub const CATALOG: &str = "region: us-east-1
zones: us-east-1a us-east-1b us-east-1c
columns: type on-demand spot zones arch cpu memory pods category generation
m5.large 0.096 synthetic a,b,c amd64 2 8192 29 m 5
m5.xlarge 0.192 synthetic a,b,c amd64 4 16384 58 m 5";

pub fn tenon(directory: &Path, args: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
    command.args(args).current_dir(directory).env_clear().env("TMPDIR", directory).output().unwrap()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub struct Run {
    pub directory: TempDir,
    pub output: Output,
}

impl Run {
    pub fn of_text(input: &str, flags: &[&str]) -> Self {
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("in.yaml"), input).unwrap();
        fs::write(directory.path().join("types"), CATALOG).unwrap();
        let args = ["simulate", "-f", "in.yaml", "--catalog", "types", "--journal", "journal", "-o", "json"];
        let args = [&args, flags].concat();
        Self { output: tenon(directory.path(), &args), directory }
    }

    pub fn of(manifests: &[Value], steps: Value, flags: &[&str]) -> Self {
        let spec = json!({"steps": steps});
        let scenario =
            json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "Scenario", "metadata": {"name": "s"}, "spec": spec});
        Self::of_text(&manifests.iter().chain([&scenario]).map(|it| format!("---\n{it}\n")).collect::<String>(), flags)
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        let output = tenon(self.directory.path(), &[args, &["-o", "json"]].concat());
        assert!(output.status.success(), "{args:?}: {}{}", text(&output.stdout), text(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Of a run that broke no invariant, came to rest, and replays.
    #[track_caller]
    pub fn report(&self) -> Value {
        let report: Value =
            serde_json::from_slice(&self.output.stdout).unwrap_or_else(|_| panic!("{}", text(&self.output.stderr)));
        assert_eq!(report["violations"], json!([]), "seed {}", report["seed"]);
        assert!(self.output.status.success() && report["convergence_checked"] == true);
        assert_eq!(self.json(&["replay", "journal"])["diverged_at"], Value::Null);
        report
    }

    pub fn audit(&self) -> Vec<Value> {
        self.json(&["audit", "journal"]).as_array().unwrap().clone()
    }
}

pub fn pool(capacity_type: &str) -> Value {
    let requirements = json!([
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": [capacity_type]},
        {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large", "m5.xlarge"]},
    ]);
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let spec = json!({"template": {"spec": {"nodeClassRef": class, "requirements": requirements}}});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "general"}, "spec": spec})
}

pub fn pod_spec(cpu: &str) -> Value {
    json!({"containers": [{"name": "app", "image": "app", "resources": {"requests": {"cpu": cpu, "memory": "64Mi"}}}]})
}

pub fn workload(kind: &str, name: &str, cpu: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec(cpu)});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn deployment(name: &str, replicas: u32, cpu: &str) -> Value {
    let mut deployment = workload("Deployment", name, cpu);
    deployment["spec"]["replicas"] = replicas.into();
    deployment
}

pub fn pdb(app: &str, max_unavailable: u32) -> Value {
    let spec = json!({"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": app}}});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec})
}

pub fn bounds(fewest: u32, most: u32) -> Value {
    let spec = json!({"autoscaling": {"minReplicas": fewest, "maxReplicas": most}});
    json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "NodePolicy", "metadata": {"name": "bounds"}, "spec": spec})
}

pub fn list<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().unwrap()
}

pub fn running_pods(report: &Value) -> usize {
    list(report, "nodes").iter().map(|node| list(node, "pods").len()).sum()
}

/// Sets the field at a dotted path.
pub fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path.split('.').fold(&mut object, |parent, key| &mut parent[key]) = value;
    object
}

pub fn policy(spec: Value) -> Value {
    json!({"apiVersion": "tenon.sh/v1alpha1", "kind": "NodePolicy", "metadata": {"name": "rules"}, "spec": spec})
}
