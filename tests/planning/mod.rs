//! Runs the built binary on manifests, with no cluster.

// Each test binary uses its own part of this.
#![allow(dead_code)]

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

pub const POOL: &str = "apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
";

pub const WEB: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: app
        resources:
          requests: {cpu: 500m, memory: 1Gi}
";

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON in {:?}: {}", self.stdout, self.stderr))
    }

    pub fn nodes(&self) -> Vec<Value> {
        self.json()["nodes"].as_array().unwrap().clone()
    }

    /// The pods on new nodes, sorted.
    pub fn placed(&self) -> Vec<String> {
        let mut pods: Vec<_> = self.nodes().iter().flat_map(|node| texts(&node["pods"])).collect();
        pods.sort();
        pods
    }

    /// Why the first unschedulable pod is so.
    pub fn reason(&self) -> String {
        assert_eq!(self.status, 1, "{}{}", self.stdout, self.stderr);
        self.json()["unschedulable"][0]["reason"].as_str().unwrap().to_owned()
    }
}

pub fn texts(list: &Value) -> Vec<String> {
    list.as_array().unwrap().iter().map(|text| text.as_str().unwrap().to_owned()).collect()
}

pub fn run(command: &mut Command, input: &[u8]) -> Run {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command that refuses its arguments reads nothing.
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

pub fn tenon(arguments: &[&str], input: impl AsRef<[u8]>) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
    run(command.env_clear().current_dir(env!("CARGO_MANIFEST_DIR")).args(arguments), input.as_ref())
}

pub fn plan(documents: &[&str], flags: &[&str]) -> Run {
    tenon(&[&["plan", "-o", "json", "-f", "-"], flags].concat(), format!("---\n{}", documents.join("\n---\n")))
}

pub fn example(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("examples/{name}.yaml"))).unwrap()
}

/// A path in the shared folder beside the repository. Says so when it is absent, past the test harness's capture.
pub fn shared(path: &str) -> Option<String> {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(path);
    if !file.exists() {
        let _ = writeln!(std::io::stderr(), "skipped: ../shared/{path} is absent");
    }
    file.exists().then(|| file.display().to_string())
}
