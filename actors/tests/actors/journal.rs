use std::path::Path;

use tenon_actors::index::{Chapters, Note};
use tenon_actors::message::*;
use tenon_actors::{Audit, AuditEntry, FORMAT_VERSION, Replay};
use tenon_journal::Reader;
use tenon_model::*;

use crate::world::{World, pod, pod_on, pool};

fn reader(journal: &Path) -> Reader {
    Reader::open(journal, FORMAT_VERSION).unwrap()
}

fn audit(journal: &Path) -> Vec<AuditEntry> {
    let Chapters { chapters, verdict } = Chapters::read(&reader(journal), 0);
    verdict.unwrap();
    let mut audit = Audit::default();
    for chapter in chapters {
        for (stamp, note) in chapter.notes().iter() {
            if let Note::Message(message) = note {
                audit.read(stamp.position, stamp.time, message);
            }
        }
    }
    audit.finish()
}

pub fn records(journal: &Path) -> Vec<Record> {
    reader(journal).spans().flat_map(|span| span.unwrap().records()).map(Result::unwrap).collect()
}

pub fn replay(journal: &Path) -> Replay {
    tenon_actors::replay(&reader(journal), None, |_| {}).unwrap()
}

fn journaled_world(journal: &Path) -> World {
    World::with(pool(), Settings::default(), Some(journal))
}

#[test]
fn a_journal_replays_across_snapshots_taken_in_the_middle_of_everything() {
    let journal = tempfile::tempdir().unwrap();
    let mut world = journaled_world(journal.path());
    for second in 0..50 {
        match second {
            0 => ["p0", "p1"].into_iter().for_each(|name| world.put_pod(pod(name))),
            4 => world.boot().iter().zip(["p0", "p1"]).for_each(|(node, name)| world.put_pod(pod_on(name, node))),
            10 => world.remove_pod("p0"),
            _ => {}
        }
        if second % 3 == 0 {
            let now = world.now;
            world.engine().snapshot(now);
        }
        world.pass(1);
    }
    assert_eq!(world.truth.nodes.len(), 1);
    let decided = world.decisions.len() as u64;
    world.close();
    let replay = replay(journal.path());
    assert_eq!((replay.divergence, replay.previewed_spans), (None, 0));
    assert!(replay.decisions > decided);
}

#[test]
fn nominations_outlive_a_crash_and_a_command_does_not() {
    let journal = tempfile::tempdir().unwrap();
    let mut world = journaled_world(journal.path());
    let [_] = world.busy_nodes();
    world.put_pod(pod("web"));
    world.pass(2);
    world.remove_pod("p0");
    world.pass(16);
    let nominations = world.engine().view().nominations.clone();
    assert_eq!(nominations.len(), 1);
    world.restart();
    assert_eq!(world.engine().view().nominations, nominations);
    world.pass(60);
    world.close();

    assert_eq!(replay(journal.path()).divergence, None);
    let audit = audit(journal.path());
    let outcomes: Vec<_> = audit.iter().map(|entry| entry.command.outcome).collect();
    assert_eq!(outcomes, [CommandOutcome::Abandoned, CommandOutcome::Succeeded]);
}

#[test]
fn the_audit_names_a_pod_that_bound_after_the_last_look() {
    let journal = tempfile::tempdir().unwrap();
    let mut world = journaled_world(journal.path());
    let [node] = world.busy_nodes();
    world.intercept = Box::new(|effect| matches!(effect, Effect::Cloud(_)).then(|| Outcome::Failed("slow".into())));
    world.remove_pod("p0");
    world.pass(21);
    world.put_pod(pod_on("late", &node));
    world.pass(1);
    assert!(world.truth.pods[&pod("late").name].deleted.is_some());
    world.close();
    let audit = audit(journal.path());
    assert_eq!(audit[0].late_pods, [(node, pod("late").name)]);
}

#[test]
fn without_its_journal_the_controller_launches_but_does_not_disrupt_and_then_resumes() {
    let parent = tempfile::tempdir().unwrap();
    let (journal, aside) = (parent.path().join("journal"), parent.path().join("aside"));
    let mut world = journaled_world(&journal);
    let [empty] = world.busy_nodes();
    let now = world.now;
    world.engine().snapshot(now);
    std::fs::rename(&journal, &aside).unwrap();
    std::fs::write(&journal, "in the way").unwrap();
    world.engine().snapshot(now);

    world.put_pod(pod("web"));
    world.pass(2);
    world.remove_pod("p0");
    world.pass(120);
    assert_eq!((world.instances.len(), world.truth.nodes.contains_key(&empty)), (2, true));

    std::fs::remove_file(&journal).unwrap();
    std::fs::rename(&aside, &journal).unwrap();
    world.pass(180);
    assert!(!world.truth.nodes.contains_key(&empty));
    world.close();
    assert!(records(&journal).iter().any(|it| matches!(it.message, Message::EpochOpened { after_gap: true, .. })));
    assert_eq!(replay(&journal).divergence, None);
}
