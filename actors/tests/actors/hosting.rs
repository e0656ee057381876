//! The live controller with no world around it: its health, and the disk that its journal takes.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use tenon_actors::message::{ActorId, Author, CloudEffect, ClusterEffect, Fact, Outcome, Record};
use tenon_actors::ports::{Cloud, Cluster, Observer};
use tenon_actors::{Controller, FORMAT_VERSION, Retention, Setup, replay};
use tenon_model::{Change, Namespace, Object};

struct Nowhere;

impl Cluster for Nowhere {
    fn perform<'a>(&'a self, _: &'a ClusterEffect) -> BoxFuture<'a, Outcome> {
        Box::pin(async { Outcome::Done })
    }
}

impl Cloud for Nowhere {
    fn perform<'a>(&'a self, _: &'a CloudEffect) -> BoxFuture<'a, Outcome> {
        Box::pin(async { Outcome::Instances(Vec::new()) })
    }
}

/// Runs within each of the disruptor's steps.
struct Meddler<F>(F);

impl<F: Fn() + Send + Sync> Observer for Meddler<F> {
    fn stepped(&self, author: Author, _: &Record, _: Duration, _: Duration) {
        if author == Author::Actor(ActorId::Disruptor) {
            self.0();
        }
    }
}

async fn start(journal: Option<&Path>, retention: Retention, meddle: impl Fn() + Send + Sync + 'static) -> Controller {
    let journal = journal.map(Into::into);
    let setup = Setup { settings: Default::default(), catalog: Arc::default(), seed: 1, journal };
    let (nowhere, observer) = (Arc::new(Nowhere), Arc::new(Meddler(meddle)));
    let controller = Controller::start(setup, retention, nowhere.clone(), nowhere, observer).unwrap();
    assert!(controller.handle().view().await.is_none());
    controller.facts().send(Fact::Synced).await.unwrap();
    controller
}

async fn until(holds: impl Fn() -> bool) {
    let poll = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(150), poll).await.unwrap();
}

#[tokio::test]
async fn a_stuck_actor_is_a_fault_until_it_goes_on() {
    let (release, gate) = std::sync::mpsc::channel::<()>();
    let gate = Mutex::new(gate);
    let controller = start(None, Retention::default(), move || _ = gate.lock().unwrap().recv()).await;
    let (handle, patience) = (controller.handle(), Duration::from_millis(50));
    until(|| handle.fault(patience).is_some_and(|fault| fault.contains("the disruptor has been stuck"))).await;
    assert!(handle.mailboxes().iter().any(|mailbox| mailbox.owner == "disruptor" && mailbox.depth > 0));
    assert_eq!(handle.fault(Duration::MAX), None);
    drop(release);
    until(|| handle.fault(patience).is_none() && handle.mailboxes().iter().all(|mailbox| mailbox.depth == 0)).await;
    controller.shutdown().await;
}

#[tokio::test]
async fn a_dead_actor_is_a_fault_at_once() {
    let controller = start(None, Retention::default(), || panic!("on purpose")).await;
    until(|| controller.handle().fault(Duration::MAX).is_some()).await;
}

/// Files come and go meanwhile.
fn size(path: &Path) -> u64 {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    entries.map(|entry| size(&entry.path())).sum::<u64>() + path.metadata().map_or(0, |it| it.len())
}

#[tokio::test]
async fn the_journal_stays_within_its_size_and_what_is_left_replays() {
    const MAX_BYTES: u64 = 16 << 20;
    let dir = tempfile::tempdir().unwrap();
    let controller = start(Some(dir.path()), Retention { max_bytes: MAX_BYTES, ..Retention::default() }, || {}).await;
    let (mut peak, filler) = (0, "x".repeat(16 << 10));
    for serial in 0..2 * MAX_BYTES / filler.len() as u64 {
        let labels = [(serial.to_string().into(), filler.as_str().into())].into();
        let namespace = Object::Namespace(Arc::new(Namespace { name: "busy".into(), labels }));
        controller.facts().send(Fact::Observed(Change::Put(namespace))).await.unwrap();
        if serial % 16 == 0 {
            peak = peak.max(size(dir.path()));
        }
    }
    while controller.facts().capacity() < controller.facts().max_capacity() {
        peak = peak.max(size(dir.path()));
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    controller.shutdown().await;
    eprintln!("at most {peak} of {MAX_BYTES} bytes, and {} at the end", size(dir.path()));
    assert!((MAX_BYTES / 2..=MAX_BYTES).contains(&peak), "{peak}");
    assert!(!dir.path().join("span-00000001").exists());
    let reader = tenon_journal::Reader::open(dir.path(), FORMAT_VERSION).unwrap();
    assert_eq!(replay(&reader, None, |_| {}).unwrap().divergence, None);
}
