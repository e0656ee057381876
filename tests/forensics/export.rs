//! `journal export` of a range, anonymized, and of a damaged journal.

use std::fs;

use serde_json::{Value, json};
use tenon_actors::message::{Decision, Fact, Message};
use tenon_actors::{LOGIC_VERSION, identity};
use tenon_journal::Identity;
use tenon_model::{Change, Object};

use crate::journals::Desk;
use crate::simulation::{list, text};

const MARKS: [&str; 15] = [
    "quokka",
    "wombat",
    "numbat",
    "Numbat",
    "dingo",
    "gecko",
    "echidna",
    "platypus",
    "kookaburra",
    "bilby",
    "cassowary",
    "7654321",
    "210987654321",
    "10.73",
    "73.41",
];

#[track_caller]
fn assert_anonymous(desk: &Desk, file: &str) {
    let [original, anonymized] = ["journal", file].map(|name| text(&fs::read(desk.path(name)).unwrap()));
    let mut secrets: Vec<String> = MARKS.map(str::to_owned).into();
    for record in desk.records("journal") {
        match record.message {
            Message::Decision(Decision::Registered { node, .. }) => secrets.push(node[2..].to_owned()),
            Message::Fact(Fact::Observed(Change::Put(Object::Pool(pool)))) => {
                secrets.push(pool.template_hash.to_string())
            }
            Message::Decision(Decision::Launched { claim, .. }) => secrets.push(claim.to_string()),
            Message::Outcome(_, tenon_actors::message::Outcome::Launched { instance, .. }) => {
                secrets.push(instance.claim_uid[..13].to_owned());
            }
            _ => {}
        }
    }
    secrets.sort();
    secrets.dedup();
    for secret in secrets {
        assert!(original.contains(&secret) && !anonymized.contains(&secret), "{secret} in {file}");
    }
}

#[test]
fn an_anonymized_export_holds_no_name_and_gives_the_same_answers() {
    let desk = Desk::new();
    let exported = desk.json("journal export journal --anonymize --to bug", 0);
    assert_eq!((&exported["diverged_at"], &exported["kept_names"]), (&Value::Null, &json!([])));
    assert_anonymous(&desk, "bug");
    assert_eq!(desk.json("replay bug", 0), desk.json("replay journal", 0));
    assert_eq!(desk.json("audit bug --check", 0), desk.json("audit journal --check", 0));
    let savings = |journal| -> Vec<Value> {
        let audit = desk.json(&format!("audit {journal}"), 0);
        audit.as_array().unwrap().iter().map(|it| json!([it["position"], it["hourly_savings"]])).collect()
    };
    assert_eq!(savings("bug"), savings("journal"));
    let [was, is] = ["journal", "bug"].map(|it| desk.json(&format!("replay {it} --with"), 0));
    assert_eq!(was["recorded"]["billed_usd"], is["recorded"]["billed_usd"]);

    // Reasons stay readable, with the stand-ins in them.
    let waiting = desk.records("bug").into_iter().find_map(|record| match record.message {
        Message::Decision(Decision::PodsWaiting { pods, reason }) => Some((pods, reason)),
        _ => None,
    });
    let (pods, reason) = waiting.unwrap();
    assert!(&*pods[0].namespace != "nominated" && reason.contains("pool") && !reason.contains("hidden"), "{reason}");
}

#[test]
fn a_range_starts_where_it_is_told_and_replays_from_there() {
    let desk = Desk::new();
    let all = desk.records("journal");
    let command = all.iter().find(|it| matches!(it.message, Message::Decision(Decision::CommandStarted(_)))).unwrap();
    let (during, late) = (command.position + 3, all.len() as u64 - 5);
    for (since, flag) in [(2, ""), (command.position, ""), (during, " --anonymize"), (late, " --anonymize")] {
        let exported = desk.json(&format!("journal export journal --since {since} --to part{flag}"), 0);
        let first = exported["first_position"].as_u64().unwrap();
        assert!(
            first <= since
                && all[since as usize - 1].time - all[first as usize - 1].time < tenon_model::Duration::seconds(5)
        );
        assert_eq!(desk.json("replay part", 0)["records"], all.len() as u64 - first + 1);
        desk.run("journal verify part", 0);
        desk.run("audit part --check", 0);
        if flag.is_empty() {
            assert_eq!(desk.records("part"), all[first as usize - 1..]);
        } else {
            assert_anonymous(&desk, "part");
        }
    }

    let (since, until) = ("2026-01-01T00:20:00Z", "2026-01-01T00:55:00Z");
    desk.run(&format!("journal export journal --since {since} --until {until} --to part"), 0);
    let within = all.iter().filter(|it| (since.parse().unwrap()..=until.parse().unwrap()).contains(&it.time));
    assert!(desk.records("part").iter().eq(within));
    let cluster = |journal| desk.json(&format!("replay {journal} --until {until}"), 0)["cluster"].clone();
    assert!(cluster("part") == cluster("journal") && !list(&cluster("part"), "nodes").is_empty());
    desk.assert_fails("journal export journal --since 2027-01-01T00:00:00Z --to none", 2, "no record in that range");
    assert!(!desk.path("none").exists());
}

#[test]
fn a_journal_cut_short_yields_what_comes_before_and_is_left_alone() {
    let desk = Desk::new();
    let whole = fs::read(desk.path("journal")).unwrap();
    let cut = &whole[..whole.len() * 9 / 10];
    fs::write(desk.path("cut"), cut).unwrap();
    let damaged_at = desk.json("journal verify cut", 1)["damaged_at"].as_u64().unwrap();
    let at = format!("damaged at position {damaged_at}");
    for command in ["replay cut", "replay cut --with", "audit cut --check", "journal export cut --to saved --anonymize"]
    {
        desk.assert_fails(command, 1, &at);
    }
    assert_eq!(desk.json("replay cut", 1)["records"], damaged_at - 1);
    assert!(desk.json("replay cut --with", 1)["what_if"]["billed_usd"].as_f64() > Some(0.0));
    assert!(desk.json("audit cut --check", 1)["commands"].as_u64() > Some(0));
    desk.assert_fails("journal export cut --to saved", 1, &at);
    assert_eq!(desk.records("saved"), desk.records("journal")[..damaged_at as usize - 1]);
    for command in
        ["journal export cut --to cut", "journal export cut --to ./cut --anonymize", "replay cut --manifests cut"]
    {
        desk.assert_fails(command, 2, "it is the journal");
    }
    assert_eq!(fs::read(desk.path("cut")).unwrap(), cut);
}

#[test]
fn spans_of_other_logic_are_cut_and_anonymized() {
    let desk = Desk::new();
    desk.rewrite("journal", "other", LOGIC_VERSION + 1, |_| {});
    desk.run("journal export other --until 500 --to part", 0);
    assert_eq!(desk.records("part"), desk.records("journal")[..500]);

    let late = desk.records("journal").len() - 5;
    let cluster = |journal| desk.json(&format!("replay {journal} --until {late}"), 0)["cluster"].clone();
    for range in [String::new(), format!(" --since {late}")] {
        let [own, other] =
            ["journal", "other"].map(|it| desk.json(&format!("journal export {it} --to part{range}"), 0));
        assert_eq!((&own["first_position"], cluster("journal")), (&other["first_position"], cluster("part")));
        let said = desk.stdout(&format!("journal export other --anonymize --to bug{range}"), 0);
        assert!(said.contains("only previews") && !said.contains("it replays"), "{said}");
        assert_anonymous(&desk, "bug");
        assert_eq!(desk.json("audit bug --check", 0), desk.json("audit part --check", 0));
        let ids = |journal| -> Vec<Value> {
            let audit = desk.json(&format!("audit {journal}"), 0);
            // The id of a forced removal is its claim's UID.
            let id = |it: &Value| {
                (it["reason"] == "empty" || it["reason"] == "underutilized").then(|| it["command_id"].clone())
            };
            audit.as_array().unwrap().iter().map(|it| json!([id(it), it["hourly_savings"]])).collect()
        };
        assert_eq!(ids("bug"), ids("part"));
    }
}

#[test]
fn a_span_of_this_logic_and_another_schema_is_previewed_and_so_is_its_export() {
    let desk = Desk::new();
    desk.rewrite_as("journal", "other", &Identity { schema: identity().schema + " ", ..identity() }, |_| {});
    assert_eq!(desk.records("other"), desk.records("journal"));
    assert_eq!(desk.json("replay other", 0)["previewed_spans"], 2);
    desk.run("journal export other --until 500 --to part", 0);
    desk.run("journal verify part", 0);
    assert_eq!(desk.json("replay part", 0)["previewed_spans"], 1);
}

#[test]
fn shadow_and_a_catalogue_come_from_before_the_damage() {
    let desk = Desk::new();
    let whole = fs::read(desk.path("journal")).unwrap();
    fs::write(desk.path("cut"), &whole[..whole.len() * 9 / 10]).unwrap();
    desk.run("journal export cut --to saved", 1);
    let at = format!("damaged at position {}", desk.records("saved").len() + 1);
    desk.assert_fails("shadow cut", 1, &at);
    assert_eq!(desk.json("shadow cut", 1), desk.json("shadow saved", 0));
    desk.run("replay saved --until 2026-01-01T00:00:00Z --manifests cluster.yaml", 0);
    desk.assert_fails("plan -f cluster.yaml --catalog cut", 1, &at);
    let nodes = |journal| desk.json(&format!("plan -f cluster.yaml --catalog {journal}"), 1)["nodes"].clone();
    assert!(nodes("cut") == nodes("journal") && nodes("cut")[0].is_object());
}

#[test]
fn an_output_that_is_a_hard_link_into_the_journal_is_refused() {
    let desk = Desk::new();
    desk.run("simulate --catalog journal --journal directory", 0);
    for (journal, file) in [("journal", "journal"), ("directory", "directory/span-00000001/db")] {
        let before = fs::read(desk.path(file)).unwrap();
        fs::hard_link(desk.path(file), desk.path("link")).unwrap();
        desk.assert_fails(&format!("replay {journal} --manifests link"), 2, "it is the journal");
        desk.assert_fails(&format!("journal export {journal} --to link"), 2, "it is the journal");
        assert!(fs::read(desk.path(file)).unwrap() == before);
        fs::remove_file(desk.path("link")).unwrap();
    }
}
