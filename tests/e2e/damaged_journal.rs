//! Nothing that happens to its journal keeps the controller from running.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::cluster::*;
use crate::manifests::*;
use crate::support::wait_for;
use crate::tenon::{self, Tenon};

const FLAGS: [&str; 1] = ["--disable-leader-election"];

/// By their paths within it.
fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != "lease-holder") {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            found.extend(files(&entry.path()).into_iter().map(|(path, bytes)| (name.join(path), bytes)));
        } else {
            found.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    found
}

async fn await_metric(tenon: &Tenon, name: &str, holds: impl Fn(f64) -> bool) {
    wait_for(name, async || {
        let page = tenon.http("metrics", "/metrics");
        page.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).filter(|value| holds(*value))
    })
    .await;
}

#[tokio::test]
async fn a_truncated_journal_is_set_aside_and_nodes_come_and_go_as_before() {
    let cluster = Cluster::start().await;
    let mut tenon = Tenon::start(&cluster, &FLAGS).await;
    cluster.put(&[class(), small_pool("general"), deployment("web", 1, "1500m")]);
    cluster.await_running("web", 1).await;
    tenon.process.kill();
    let log = fs::File::options().write(true).open(tenon.journal.join("span-00000001/db")).unwrap();
    log.set_len(4096).unwrap();
    let damaged = files(&tenon.journal);

    let mut tenon = Tenon::start(&cluster, &FLAGS).await;
    let line = tenon.await_log("set the journal aside").await;
    assert!(line["level"] == "ERROR" && text(&line["error"]).contains("damaged"), "{line}");
    await_metric(&tenon, "tenon_journal_set_aside_timestamp_seconds", |time| time > 0.).await;
    await_metric(&tenon, "tenon_journal_writable", |writable| writable == 1.).await;
    cluster.scale("web", 2).await;
    cluster.await_running("web", 2).await;
    cluster.scale("web", 0).await;
    cluster.await_no_capacity().await;
    tenon.stop_and_replay().await;

    assert!(files(Path::new(text(&line["path"]))) == damaged);
    assert_eq!(tenon::output(&["journal", "verify", text(&line["path"])]).status.code(), Some(1));
    let audit = tenon::json(&["audit", tenon.journal.to_str().unwrap()]);
    assert!(items(&audit).iter().any(|entry| entry["reason"] == "empty"), "{audit}");
}

#[tokio::test]
async fn pods_get_nodes_while_no_journal_can_be_created() {
    let cluster = Cluster::start().await;
    // Permissions would not stop a test that runs as root.
    fs::write(cluster.dir().join("volume"), "in the way").unwrap();
    let mut tenon = Tenon::spawn(&cluster, "volume/journal", &FLAGS);
    tenon.await_log("cluster state synced").await;
    await_metric(&tenon, "tenon_journal_writable", |writable| writable == 0.).await;
    cluster.put(&[class(), small_pool("general"), deployment("web", 1, "1500m")]);
    cluster.await_running("web", 1).await;
    assert!(tenon.http("admin", "/journal").contains("cannot open its journal"));
    assert_eq!(tenon.logs("set the journal aside"), [] as [Value; 0]);
    tenon.stop().await;
}
