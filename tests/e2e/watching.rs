//! Reading a running controller through its admin port.

use serde_json::{Value, json};

use crate::cluster::*;
use crate::manifests::*;
use crate::support::{Process, wait_for, wait_until};
use crate::tenon::{self, Tenon};

#[tokio::test]
async fn the_admin_port_answers_only_to_loopback_names_and_the_web_view_follows_it() {
    let cluster = Cluster::start().await;
    let mut tenon = Tenon::start(&cluster, &[]).await;
    let admin = tenon.address("admin");
    let status = |address: &str, host: &str, path: &str| tenon::get(address, host, path)[9..12].to_owned();
    for path in ["/journal", "/journal/index"] {
        assert_eq!([&admin, "localhost"].map(|host| status(&admin, host, path)), ["200"; 2]);
        assert_eq!(["other.test", "localhost.other.test"].map(|host| status(&admin, host, path)), ["403"; 2]);
    }
    // Probes and scrapers name the pod.
    assert_eq!(status(&tenon.address("health-probe"), "pod.test", "/healthz"), "200");
    assert_eq!(status(&tenon.address("metrics"), "pod.test", "/metrics"), "200");

    let mut command = tenon::command();
    command.args(["ui", &tenon.admin_url(), "--listen=127.0.0.1:0"]);
    let ui = Process::spawn(command, &cluster.dir().join("ui.log"));
    let address = wait_for("the view listens", async || {
        ui.log().lines().find_map(|line| Some(line.strip_prefix("http://")?.strip_suffix('/')?.to_owned()))
    })
    .await;
    let ask = |path: &str| -> Value {
        let response = tenon::get(&address, "localhost", &format!("/api/{path}"));
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    };
    let fleet = || {
        let fleet = ask(&format!("fleet?at={}", ask("overview")["end"]));
        Vec::from_iter(items(&fleet["nodes"]).iter().map(|node| (node["name"].clone(), node["pods"].clone())))
    };
    assert_eq!((&ask("overview")["live"], fleet()), (&json!(true), Vec::new()));

    cluster.put(&[class(), small_pool("general"), deployment("web", 2, "500m")]);
    let node = node_of(&cluster.await_running("web", 2).await[0]).to_owned();
    wait_until("the view shows the node", async || fleet() == [(json!(node), json!(2))]).await;

    // It keeps what it has while the controller is away, and goes on with the next one's span.
    tenon.process.kill();
    wait_until("the view says that it is out of date", async || ask("overview")["warnings"] != json!([])).await;
    assert_eq!(fleet().len(), 1);
    cluster.scale("web", 0).await;
    let mut tenon = Tenon::start(&cluster, &["--admin-port", admin.rsplit(':').next().unwrap()]).await;
    wait_until("the view shows that the node has gone", async || fleet().is_empty()).await;
    assert_eq!(ask("overview")["warnings"], json!([]));
    assert!(ask(&format!("story?subject=node/{node}")).to_string().contains("empty"));
    tenon.stop_and_replay().await;
}
