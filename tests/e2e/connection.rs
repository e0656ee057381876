//! How the controller reaches the API server, and what it tells it of itself.

use std::fs;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::cluster::*;
use crate::manifests::*;
use crate::support::{Options, Process, wait_until};
use crate::tenon::{self, Tenon};

/// A proxy that takes every tunnel to `server`, whatever host it asks for. Gives its URL, and each request's head.
async fn proxy(server: String) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://user:secret@{}", listener.local_addr().unwrap());
    let heads = Arc::new(Mutex::new(Vec::new()));
    let seen = heads.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (server, seen) = (server.clone(), seen.clone());
            tokio::spawn(async move {
                let (mut client, mut head) = (BufReader::new(client), String::new());
                while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
                seen.lock().unwrap().push(head);
                let mut server = TcpStream::connect(server).await?;
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    (url, heads)
}

#[tokio::test]
async fn a_kubeconfig_goes_through_a_proxy_where_kubectl_would() {
    let cluster = Cluster::start().await;
    let config: Value = serde_json::from_slice(&fs::read(&cluster.controller_kubeconfig).unwrap()).unwrap();
    let address = text(&config["clusters"][0]["cluster"]["server"]).trim_start_matches("https://").to_owned();
    let (url, heads) = proxy(address.clone()).await;
    // Syncs with these settings of the cluster, and gives the tunnels that it asked for.
    let sync = async |name: &str, settings: Value, no_proxy: &str| {
        let (mut config, path) = (config.clone(), cluster.dir().join(name));
        config["clusters"][0]["cluster"].as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        fs::write(&path, config.to_string()).unwrap();
        let mut run = tenon::command();
        run.args(["run", "--cloud=sim", "--dry-run", "--bind-address=127.0.0.1", "--metrics-port=0"]);
        run.args(["--health-probe-port=0", "--kubeconfig"])
            .arg(&path)
            .arg("--journal")
            .arg(path.with_extension("journal"));
        run.env("HTTPS_PROXY", &url).env("NO_PROXY", no_proxy);
        let mut tenon = Process::spawn(run, &path.with_extension("log"));
        wait_until("Tenon has synced", async || {
            assert_eq!(tenon.exit_status(), None, "{}", tenon.log());
            tenon.log().contains("cluster state synced")
        })
        .await;
        heads.lock().unwrap().clone()
    };

    assert_eq!(sync("loopback", json!({}), "").await, [""; 0]);
    // Only the proxy knows this name, and it is never looked up.
    let remote = json!({"server": "https://api.cluster.invalid", "tls-server-name": "127.0.0.1"});
    let tunnels = sync("remote", remote, ",example.com,").await;
    assert!(tunnels[0].starts_with("CONNECT api.cluster.invalid:443 "), "{tunnels:?}");
    assert!(tunnels[0].contains("Basic dXNlcjpzZWNyZXQ="), "{tunnels:?}");
    let tunnels = sync("explicit", json!({"proxy-url": url}), "*").await;
    assert!(tunnels.iter().any(|head| head.starts_with(&format!("CONNECT {address} "))), "{tunnels:?}");
}

#[tokio::test]
async fn it_streams_its_lists_names_itself_and_renews_its_lease_with_put() {
    // The watch cache streams no lists from an etcd as old as 3.4, so the other tests may all list by pages.
    let cluster = Cluster::start_with(Options { api_server_flags: "--watch-cache=false", ..Options::default() }).await;
    cluster.put(&[class(), small_pool("general")]);
    let mut tenon = Tenon::start(&cluster, &["--log-level", "debug"]).await;
    assert_eq!(tenon.logs("listing by pages"), [] as [Value; 0]);
    cluster.put(&[deployment("web", 1, "100m")]);
    let claim = cluster.await_claims(1).await.remove(0);
    tenon.stop().await;

    assert!(items(&claim["metadata"]["managedFields"]).iter().all(|it| it["manager"] == "tenon"), "{claim}");
    let writes = cluster.audit_events();
    for write in &writes {
        assert!(text(&write["userAgent"]).starts_with(concat!("tenon/", env!("CARGO_PKG_VERSION"), " (")), "{write}");
        assert!(write["verb"] == "delete" || text(&write["requestURI"]).contains("fieldManager=tenon"), "{write}");
    }
    let of_lease = writes.iter().filter(|it| it["objectRef"]["resource"] == "leases");
    let mut verbs: Vec<_> = of_lease.map(|it| text(&it["verb"])).collect();
    verbs.dedup();
    assert_eq!(verbs, ["create", "update"]);
}
