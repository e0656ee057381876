//! `kill -9` on the real binary under load, round after round on one journal. See docs/testing.md.

mod grounds;
mod load;
mod witness;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use tenon_actors::message::{Message, Record};
use tenon_model::Timestamp;
use tokio::time::sleep;

use crate::cluster::*;
use crate::support::{PATIENCE, now, setting};
use crate::tenon::{self, Tenon};
use grounds::Grounds;
use witness::{Act, Sighting, Witness};

/// Short waits, so that a controller that lives for seconds still carries commands through.
const FLAGS: [&str; 6] = [
    "--sim-no-kubelet",
    "--sim-boot-time=500ms",
    "--batch-idle-duration=100ms",
    "--batch-max-duration=500ms",
    "--validation-period=200ms",
    "--taint-settle=200ms",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Moment {
    /// While it recovers the journal, begins a span or lists the cluster.
    Starting,
    /// Within two seconds of its lists.
    Running,
    /// As soon as the API server logs such a write.
    Upon(Act),
}

/// Every twelve rounds have each of these.
const MOMENTS: [Moment; 12] = [
    Moment::Running,
    Moment::Running,
    Moment::Starting,
    Moment::Starting,
    Moment::Upon(Act::CreateClaim),
    Moment::Upon(Act::Launch),
    Moment::Upon(Act::Register),
    Moment::Upon(Act::Taint),
    Moment::Upon(Act::DeleteClaim),
    Moment::Upon(Act::Evict),
    Moment::Upon(Act::Terminate),
    Moment::Upon(Act::Release),
];

struct Rounds<'a> {
    cluster: &'a Cluster,
    witness: Witness,
    dice: ChaCha8Rng,
    /// When each controller was started.
    starts: Vec<Timestamp>,
    /// How long the last timed start took.
    start_up: Duration,
}

impl Rounds<'_> {
    fn spawn(&mut self) -> Tenon {
        self.witness.catch_up();
        self.starts.push(now());
        let cloud = format!("--sim-kubeconfig={}", self.witness.cloud_kubeconfig.display());
        Tenon::spawn(self.cluster, "journal", &[&FLAGS[..], &[&cloud]].concat())
    }

    async fn crash(&mut self, moment: Moment) {
        let (mut tenon, began) = (self.spawn(), Instant::now());
        let share: f64 = self.dice.random();
        match moment {
            Moment::Starting => sleep(self.start_up.mul_f64(share)).await,
            Moment::Running => {
                tenon.await_log("cluster state synced").await;
                self.start_up = began.elapsed().min(Duration::from_secs(10));
                sleep(Duration::from_secs(2).mul_f64(share)).await;
            }
            Moment::Upon(act) => {
                while !self.witness.catch_up().contains(&act) && tenon.process.exit_status().is_none() {
                    assert!(began.elapsed() < PATIENCE, "no {act:?} came");
                    sleep(Duration::from_millis(1)).await;
                }
            }
        }
        tenon.process.kill();
        let round = self.starts.len();
        assert_eq!(tenon.process.exit_status().unwrap().signal(), Some(9), "it ended by itself in round {round}");
        // What it had sent is in the API server's hands before the next round begins.
        self.cluster.version(POOLS).await;
        let report = tenon::json(&["journal", "verify", tenon.journal.to_str().unwrap()]);
        assert_eq!((&report["intact"], &report["gaps"]), (&json!(true), &json!([])), "round {round}");
    }
}

#[tokio::test]
async fn the_journal_opens_after_every_kill_and_holds_the_decision_behind_every_effect() {
    let (count, seed) = (setting("TENON_CRASH_ROUNDS", MOMENTS.len()), setting("TENON_CRASH_SEED", 1));
    let cluster = Cluster::start().await;
    let _kubelets = tenon::sim_kubelet(&cluster);
    let (witness, dice) = (Witness::of(&cluster), ChaCha8Rng::seed_from_u64(seed));
    let mut rounds = Rounds { cluster: &cluster, witness, dice, starts: Vec::new(), start_up: Duration::ZERO };
    let mut moments = Vec::from_iter(MOMENTS.into_iter().cycle().take(count.max(MOMENTS.len())));
    // The first round creates the journal, and times a start.
    moments[1..].shuffle(&mut rounds.dice);

    load::install(&cluster);
    let crashes = async {
        for moment in &moments {
            rounds.crash(*moment).await;
        }
    };
    tokio::select! {
        () = crashes => {}
        () = load::keep_up(&cluster, seed) => {}
    }
    // The last controller clears up whatever the others left half done.
    let mut tenon = rounds.spawn();
    load::remove(&cluster).await;
    cluster.await_no_capacity().await;
    tenon.stop_and_replay().await;

    rounds.witness.catch_up();
    let (seen, records) = (&rounds.witness.seen, tenon.records());
    let unexplained = |keep: fn(&Record) -> bool| -> Vec<&Sighting> {
        let grounds = Grounds::of(records.iter().filter(|record| keep(record)), &rounds.starts);
        seen.iter().filter(|sighting| !grounds.explain(sighting)).collect()
    };
    let missing = unexplained(|_| true);
    assert!(missing.is_empty(), "the journal lacks {} of {} effects: {missing:#?}", missing.len(), seen.len());
    assert_eq!(rounds.witness.claims_with_two_instances(), [] as [&str; 0]);

    // The check can fail: without the decisions, and with any round's records ending just short of the fatal effect.
    let undecided = unexplained(|record| !matches!(record.message, Message::Decision(_)));
    let undecided: BTreeSet<_> = undecided.iter().map(|sighting| sighting.deed.act).collect();
    assert!(undecided.is_superset(&[Act::CreateClaim, Act::Launch, Act::Taint, Act::Evict, Act::Terminate].into()));
    for (round, moment) in moments.iter().enumerate() {
        let Moment::Upon(act) = *moment else { continue };
        let in_round = |time| grounds::round_at(&rounds.starts, time) == round;
        // The kill may have come before the API server had read the request.
        let Some(seen) = seen.iter().find(|it| it.deed.act == act && in_round(it.received)) else { continue };
        let cut = records.iter().find(|it| in_round(it.time) && grounds::deeds(it).contains(&seen.deed)).unwrap();
        let kept = records.iter().filter(|it| it.position < cut.position || !in_round(it.time));
        assert!(!Grounds::of(kept, &rounds.starts).explain(seen), "{seen:?} needs no record");
    }

    let acts = tally(seen.iter().filter(|it| it.deed.detail.is_empty()).map(|it| it.deed.act));
    println!("{}", json!({"kills": tally(moments.into_iter()), "records": records.len(), "writes_seen": acts}));
}

fn tally(things: impl Iterator<Item = impl std::fmt::Debug>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    things.for_each(|thing| *counts.entry(format!("{thing:?}")).or_default() += 1);
    counts
}
