//! 300 services and two DaemonSets, with pods as wordy as real ones, on nodes of four cores.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::cluster::*;
use crate::manifests::*;
use crate::support::wait_at_most;
use crate::tenon::Tenon;

const SERVICES: usize = 300;
const DEPLOYMENTS: &str = "/apis/apps/v1/deployments";
/// Longer than the rest between two searches of a fleet this size, and a validation.
const QUIET: Duration = Duration::from_secs(60);

fn app(index: usize) -> String {
    format!("service-{index}")
}

fn replicas(index: usize) -> usize {
    6 + index * 7 % 50
}

fn container(app: &str, cpu: usize) -> Value {
    let variable = |n| json!({"name": format!("UPSTREAM_{n}_URL"), "value": format!("http://service-{n}.default.svc")});
    let probe = |path| json!({"httpGet": {"path": path, "port": "http"}});
    let memory = format!("{}Mi", cpu * 3);
    json!({
        "name": "main",
        "image": format!("registry.test/shop/{app}:1.42.0"),
        "args": ["serve", "--log-format=json"],
        "env": (0..12).map(variable).collect::<Value>(),
        "ports": [{"name": "http", "containerPort": 8080}, {"name": "metrics", "containerPort": 9090}],
        "resources": {"requests": {"cpu": format!("{cpu}m"), "memory": memory}, "limits": {"memory": memory}},
        "readinessProbe": probe("/ready"),
        "livenessProbe": probe("/live"),
    })
}

/// Every third is spread over zones, and every other has a PodDisruptionBudget.
fn service(index: usize) -> Vec<Value> {
    let (app, replicas) = (app(index), replicas(index));
    let mut service = in_pool(deployment(&app, replicas, "1"), "general");
    let template = &mut service["spec"]["template"];
    template["metadata"]["labels"]["team"] = format!("team-{}", index % 20).into();
    template["metadata"]["labels"]["app.kubernetes.io/version"] = "1.42.0".into();
    template["metadata"]["annotations"] = json!({"prometheus.io/scrape": "true", "prometheus.io/port": "9090"});
    template["spec"]["containers"] = json!([container(&app, 100 + index * 13 % 23 * 10)]);
    if index.is_multiple_of(3) {
        template["spec"]["topologySpreadConstraints"] = json!([{
            "topologyKey": "topology.kubernetes.io/zone",
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": app}},
        }]);
    }
    [service].into_iter().chain(index.is_multiple_of(2).then(|| pdb(&app, replicas / 2))).collect()
}

/// The pool `probes` is for the pods that are timed.
pub fn install(cluster: &Cluster) {
    let four_cores = one_of("karpenter.k8s.aws/instance-cpu", &["4"]);
    let pools = [pool("general", &[four_cores]), pool("probes", &[])].map(|mut pool| {
        pool["spec"].as_object_mut().unwrap().remove("disruption");
        pool
    });
    cluster.put(&[&pools[..], &[class(), daemon_set("network", "50m"), daemon_set("logs", "100m")]].concat());
    cluster.put(&Vec::from_iter((0..SERVICES).flat_map(service)));
}

/// Leaves about a tenth of the fleet to be consolidated away.
pub async fn shrink(cluster: &Cluster) {
    for index in 0..SERVICES {
        cluster.scale(&app(index), replicas(index) * 9 / 10).await;
    }
    let done = |it: &Value| it["status"]["replicas"] == it["spec"]["replicas"];
    let all_done = async || cluster.list(DEPLOYMENTS).await.iter().all(done).then_some(());
    wait_at_most(Duration::from_secs(600), "the services have shrunk", all_done).await;
}

/// Waits until every pod runs, and Tenon has had nothing to log for a while.
pub async fn await_rest(cluster: &Cluster, tenon: &mut Tenon) {
    let (mut logged, mut since) = (0, Instant::now());
    wait_at_most(Duration::from_secs(3600), "the cluster is at rest", async || {
        tokio::time::sleep(Duration::from_secs(5)).await;
        assert_eq!(tenon.process.exit_status(), None);
        let length = tenon.process.log().len();
        if std::mem::replace(&mut logged, length) != length {
            since = Instant::now();
        }
        let ready = |it: &Value| it["status"]["readyReplicas"] == it["spec"]["replicas"];
        (since.elapsed() >= QUIET && cluster.list(DEPLOYMENTS).await.iter().all(ready)).then_some(())
    })
    .await;
}
