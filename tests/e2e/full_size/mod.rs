//! Measures the controller on a real control plane with 500 nodes and 10,000 pods. See docs/results.md.

mod fleet;
mod latency;
mod rest;

use std::time::Instant;

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::support::setting;
use crate::tenon::{self, Tenon};

/// The kubelets have a process of their own, which is not measured.
fn start(cluster: &Cluster) -> Tenon {
    Tenon::spawn_unhurried(cluster, "journal", &["--sim-no-kubelet"])
}

fn report(what: &str, figures: Value) {
    println!("{}", json!({ what: figures }));
}

#[tokio::test]
#[ignore = "a measurement, which takes about 40 minutes"]
async fn full_size() {
    let (minutes, samples) = (setting("TENON_REST_MINUTES", 6), setting("TENON_LATENCY_SAMPLES", 200));
    let cluster = Cluster::start().await;
    let _kubelets = tenon::sim_kubelet(&cluster);
    let (mut tenon, began) = (start(&cluster), Instant::now());
    tenon.await_log("cluster state synced").await;
    fleet::install(&cluster);
    fleet::await_rest(&cluster, &mut tenon).await;
    report("grown", json!({"seconds": began.elapsed().as_secs()}));
    let grower = rest::measure(&cluster, &tenon, minutes).await;
    report("rest after growing", grower.figures.clone());
    let after_growing = latency::sample(&cluster, "grown", samples).await;

    tenon.stop().await;
    let (mut tenon, began) = (start(&cluster), Instant::now());
    tenon.await_log("cluster state synced").await;
    report("restarted", json!({"seconds_until_synced": began.elapsed().as_secs_f64()}));
    fleet::await_rest(&cluster, &mut tenon).await;
    let successor = rest::measure(&cluster, &tenon, minutes).await;
    report("rest after a restart", successor.figures.clone());
    let after_restart = latency::sample(&cluster, "restarted", samples).await;

    fleet::shrink(&cluster).await;
    report("shrunk", json!({}));
    let consolidating = latency::sample(&cluster, "consolidating", samples).await;

    tenon.stop_and_replay().await;
    let records = tenon.records();
    report("records at rest after growing", grower.journaled(&records));
    report("records at rest after a restart", successor.journaled(&records));
    let all = [&after_growing, &after_restart, &consolidating].map(Vec::as_slice).concat();
    report("latency during a search", latency::during_searches(&all, &records));
    report("latency of all", latency::percentiles(&all));
}
