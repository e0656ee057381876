//! Reads a Scenario.

use tenon_actors::message::Interruption;
use tenon_kube::manifest::{Document, ManifestError, Manifests};
use tenon_kube::reduce::field::{Field, Reader};
use tenon_kube::reduce::selector::taint;
use tenon_model::keys::condition::READY;
use tenon_model::{Ailment, CapacityType, Duration, ObjectName, Resources};
use tenon_sim::scenario::{Action, Mishap, NewNodes, Pick, PodTimes, Quirk, Scenario, Step};

use super::manifests::{MOST_PODS, convert};
use crate::input::warn;

const LONGEST_RUN: Duration = Duration::minutes(366 * 24 * 60);
const LONGEST_BOOT: Duration = Duration::minutes(60);
const STEP_FIELDS: &str = "at scale apply delete deleteNodes interrupt unhealthy outOfCapacity missingMemory podTimes crash \
    extraRequests newNodes taintNodes attachLimits lateVolumeDriver topologyLabels refusePatches";
const INTERRUPTIONS: [(&str, Interruption); 7] = [
    ("Spot", Interruption::Spot),
    ("Rebalance", Interruption::Rebalance),
    ("Stopping", Interruption::Stopping),
    ("Terminating", Interruption::Terminating),
    ("ReservationEnding", Interruption::ReservationEnding),
    ("ScheduledChange", Interruption::ScheduledChange),
    ("StatusCheckFailed", Interruption::StatusCheckFailed),
];

/// `loaded` gives its defaults to the manifests that steps apply.
pub fn read(document: &Document, loaded: &mut Manifests) -> Result<Scenario, ManifestError> {
    let reader = Reader::new(&document.value);
    let spec = reader.root().only("apiVersion kind metadata spec").get("spec").only("duration bootTime steps");
    let mut scenario = Scenario::default();
    scenario.duration = duration(spec.get("duration"), LONGEST_RUN).unwrap_or(scenario.duration);
    scenario.boot_time = duration(spec.get("bootTime"), LONGEST_BOOT).unwrap_or(scenario.boot_time);
    spec.get("duration").check(scenario.duration > Duration::ZERO, "must be longer than 0s");

    for step in spec.get("steps").items() {
        step.only(STEP_FIELDS);
        let at = step.get("at").required().duration().unwrap_or_default();
        step.get("at").check(at <= scenario.duration, format_args!("is after the end, at {}", scenario.duration));
        let given: Vec<_> = step.entries().filter(|(key, _)| *key != "at").collect();
        let action = match given[..] {
            [("apply", field)] if reader.fault().is_none() => Some(apply(document, field, loaded)?),
            [("scale", field)] => Some(scale(field)),
            [("delete", field)] => Some(delete(field)),
            [("interrupt", field)] => Some(interrupt(field)),
            [("deleteNodes", field)] => {
                Some(Action::Befall(pick(field.only("nodePool running count")), Mishap::Deletion))
            }
            [("unhealthy", field)] => Some(unhealthy(field)),
            [("podTimes", field)] => Some(pod_times(field)),
            [("missingMemory", field)] => Some(missing_memory(field)),
            [("outOfCapacity", field)] => Some(out_of_capacity(field)),
            [("taintNodes", field)] => {
                let taint = taint(field.only("nodePool running count taint").get("taint").required());
                Some(Action::Befall(pick(field), Mishap::Taint(taint)))
            }
            [("refusePatches", field)] => {
                Some(Action::RefusePatches(duration(field.only("for").get("for"), LONGEST_RUN).unwrap_or(LONGEST_RUN)))
            }
            [("crash", field)] => {
                Some(Action::Crash { lose_journal: field.only("loseJournal").get("loseJournal").flag() })
            }
            [(name, field)] => quirk(name, field).map(Action::Quirk),
            _ => None,
        };
        let actions: Vec<_> = STEP_FIELDS.split(' ').skip(1).collect();
        step.check(action.is_some(), format_args!("needs exactly one of {}", actions.join(", ")));
        scenario.steps.extend(action.map(|action| Step { at, action }));
    }
    reader.fault().map_or(Ok(scenario), |fault| Err(document.error(&fault.path, fault.message)))
}

fn duration(field: Field<'_>, longest: Duration) -> Option<Duration> {
    field.duration().inspect(|duration| field.check(*duration <= longest, format_args!("must be at most {longest}")))
}

fn namespaced(text: &str) -> ObjectName {
    let (namespace, name) = text.split_once('/').unwrap_or(("default", text));
    ObjectName::new(namespace, name)
}

fn scale(field: Field<'_>) -> Action {
    let replicas = |field: Field<'_>| field.required().integer(0, MOST_PODS.into()).unwrap_or(0);
    Action::Scale(field.required().entries().map(|(name, field)| (namespaced(name), replicas(field))).collect())
}

fn apply(document: &Document, field: Field<'_>, loaded: &mut Manifests) -> Result<Action, ManifestError> {
    let path = field.path();
    let part = document.part(&path).filter(|_| field.is_set()).ok_or_else(|| document.error(&path, "is empty"))?;
    let applied = loaded.apply(part)?;
    applied.warnings.iter().for_each(|warning| warn(warning));
    let manifests = convert(&applied)?;
    if applied.scenario.is_some() {
        return Err(document.error(&path, "cannot be a Scenario"));
    }
    Ok(Action::Apply(manifests))
}

fn delete(field: Field<'_>) -> Action {
    field.only("apiVersion kind name namespace");
    let mut name = namespaced(&field.get("name").required().name_or_empty());
    name.namespace = field.get("namespace").name().unwrap_or(name.namespace);
    Action::Delete { kind: field.get("kind").required().name_or_empty(), name }
}

fn pick(field: Field<'_>) -> Pick {
    Pick {
        pool: field.get("nodePool").name(),
        running: field.get("running").text().map(namespaced),
        count: field.get("count").count().unwrap_or(1),
    }
}

fn interrupt(field: Field<'_>) -> Action {
    let kind = field.only("nodePool running count kind").get("kind").one_of(&INTERRUPTIONS);
    Action::Befall(pick(field), Mishap::Interruption(kind.unwrap_or(Interruption::Spot)))
}

fn unhealthy(field: Field<'_>) -> Action {
    field.only("nodePool running count condition for");
    let condition = field.get("condition").one_of(&Ailment::CONDITIONS.map(|(name, _)| (name, name)));
    let (condition, lasts) = (condition.unwrap_or(READY).into(), duration(field.get("for"), LONGEST_RUN));
    Action::Befall(pick(field), Mishap::Illness { condition, lasts })
}

fn pod_times(field: Field<'_>) -> Action {
    let usual = PodTimes::default();
    let read = |times: Field<'_>| PodTimes {
        start: duration(times.only("start stop").get("start"), LONGEST_RUN).unwrap_or(usual.start),
        stop: duration(times.get("stop"), LONGEST_RUN).unwrap_or(usual.stop),
    };
    Action::PodTimes(field.required().entries().map(|(name, times)| (namespaced(name), read(times))).collect())
}

fn missing_memory(field: Field<'_>) -> Action {
    let bytes = |amount: Field<'_>| amount.required().amount(Resources::MEMORY).unwrap_or(0);
    Action::MissingMemory(field.required().entries().map(|(name, amount)| (name.into(), bytes(amount))).collect())
}

fn out_of_capacity(field: Field<'_>) -> Action {
    field.only("zones instanceTypes capacityType for");
    Action::OutOfCapacity {
        zones: field.get("zones").names(),
        instance_types: field.get("instanceTypes").names(),
        capacity_type: field.get("capacityType").one_of(&CapacityType::ALL.map(|kind| (kind.as_str(), kind))),
        lasts: duration(field.get("for"), LONGEST_RUN).unwrap_or(LONGEST_RUN),
    }
}

fn quirk(name: &str, field: Field<'_>) -> Option<Quirk> {
    let entries = || field.required().entries();
    Some(match name {
        "extraRequests" => {
            let add =
                |sum: Resources, (name, it): (&str, Field<'_>)| sum.with(name, it.required().amount(name).unwrap_or(0));
            let extra = |amounts: Field<'_>| amounts.required().entries().fold(Resources::default(), add);
            Quirk::ExtraRequests(entries().map(|(name, amounts)| (namespaced(name), extra(amounts))).collect())
        }
        "newNodes" => Quirk::NewNodes(NewNodes {
            pool: field.only("nodePool labels taints after for").get("nodePool").name(),
            labels: field.get("labels").entries().map(|(key, value)| (key.into(), value.name_or_empty())).collect(),
            taints: field.get("taints").items().map(taint).collect(),
            after: duration(field.get("after"), LONGEST_RUN),
            lasts: duration(field.get("for"), LONGEST_RUN).unwrap_or(LONGEST_RUN),
        }),
        "attachLimits" => {
            Quirk::AttachLimits(entries().map(|(name, it)| (name.into(), it.required().count().unwrap_or(0))).collect())
        }
        "lateVolumeDriver" => Quirk::LateVolumeDriver(duration(field.required(), LONGEST_RUN).unwrap_or_default()),
        "topologyLabels" => Quirk::TopologyLabels(field.required().flag()),
        _ => return None,
    })
}
