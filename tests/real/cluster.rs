//! The cluster that `harness/cluster` has started around this process.

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use axum::http::Request;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::Value;

use crate::objects::documents;
pub use crate::support::fields::{items, name, text};
use crate::support::tools::output_of;
use crate::support::wait_for;

pub const HARNESS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real/harness/cluster");
pub const API_SERVER: &str = "https://10.96.0.1";
/// Where nodes and pods reach this process.
pub const OWN_ADDRESS: &str = "10.200.0.1";
pub const ZONE: &str = "topology.kubernetes.io/zone";

#[derive(Clone)]
pub struct Cluster {
    pub dir: PathBuf,
    client: Client,
}

impl Cluster {
    pub async fn connect() -> Self {
        let dir = PathBuf::from(env::var_os("CLUSTER_DIR").expect("this runs under `cluster run`"));
        let file = Kubeconfig::read_from(dir.join("admin.kubeconfig")).unwrap();
        let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
        Self { dir, client: Client::try_from(config).unwrap() }
    }

    /// Makes a folder that every node sees, and gives its path.
    pub fn folder(&self, name: &str) -> String {
        fs::create_dir_all(self.dir.join(name)).unwrap();
        self.dir.join(name).to_str().unwrap().to_owned()
    }

    /// Runs a program in the cluster's folder, and gives its stdout, or on failure all that it printed.
    pub fn try_run(&self, program: &str, args: &[&str]) -> Result<String, String> {
        output_of(Command::new(program).args(args).current_dir(&self.dir))
    }

    pub fn run(&self, program: &str, args: &[&str]) -> String {
        self.try_run(program, args).unwrap_or_else(|error| panic!("{program} {args:?}: {error}"))
    }

    pub fn apply(&self, objects: &[Value]) {
        let mut input = tempfile::tempfile().unwrap();
        input.write_all(documents(objects).as_bytes()).and_then(|()| input.rewind()).unwrap();
        output_of(Command::new("kubectl").args(["apply", "--server-side", "-f", "-"]).stdin(input)).unwrap();
    }

    /// Reads a path such as `/api/v1/nodes/a`.
    pub async fn get(&self, path: &str) -> Option<Value> {
        match self.client.request(Request::get(path).body(Vec::new()).unwrap()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            reply => Some(reply.unwrap_or_else(|error| panic!("GET {path}: {error}"))),
        }
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        items(&self.get(path).await.unwrap_or_else(|| panic!("{path} is not served"))["items"]).to_vec()
    }

    /// Waits until a path lists exactly this many objects, all of them Ready, and gives them.
    pub async fn await_ready(&self, path: &str, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} of {path} are ready"), async || {
            Some(self.list(path).await).filter(|all| all.len() == count && all.iter().all(is_ready))
        })
        .await
    }
}

pub fn has_condition(object: &Value, kind: &str, status: &str) -> bool {
    items(&object["status"]["conditions"]).iter().any(|it| it["type"] == kind && it["status"] == status)
}

pub fn is_ready(object: &Value) -> bool {
    has_condition(object, "Ready", "True") && object["metadata"]["deletionTimestamp"].is_null()
}
