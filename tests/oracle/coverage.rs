//! Keeps the comparison from passing for want of hard cases.
//!
//! A rule is decisive where the planner, having agreed with kube-scheduler, answers otherwise once the rule is taken
//! out of the objects. Each such case would have caught a planner that ignores the rule.

use serde_json::Value;
use tenon_model::Object;

use crate::judges::{Question, Reduced, reduce};
use crate::oracle::Verdict;
use crate::rules::{self, PROBE, Power, Rule};

const ENOUGH: u32 = 8;

/// Counts of refusals, then of admissions.
#[derive(Default)]
struct Tally {
    with_rule: [u32; 2],
    because_of_rule: [u32; 2],
}

impl Tally {
    /// A rule that can only refuse must also have been met, and one that can only admit must also have fallen short.
    fn suffices(&self, power: Power) -> bool {
        let [refused, admitted] = self.because_of_rule;
        let counts = match power {
            Power::Refuses => [refused, self.with_rule[1]],
            Power::Admits => [self.with_rule[0], admitted],
            Power::Both => [refused, admitted],
        };
        counts.iter().all(|count| *count >= ENOUGH)
    }
}

pub struct Coverage(Vec<(Rule, Tally)>);

impl Coverage {
    pub fn new() -> Self {
        Self(rules::all().into_iter().map(|rule| (rule, Tally::default())).collect())
    }

    /// Counting is costly, so it stops for a rule that has enough.
    pub fn count(&mut self, objects: &[(&Value, Object)], unedited: &Reduced, agreed: &[&Verdict]) {
        for (rule, tally) in self.0.iter_mut().filter(|(rule, tally)| !tally.suffices(rule.power)) {
            let edit = |subject: &str, object: &Value| {
                let mut edited = (subject == rule.subject).then(|| object.clone())?;
                (rule.take_out)(&mut edited);
                (edited != *object).then_some(edited)
            };
            let edits: Vec<_> = objects.iter().map(|(json, _)| edit(json["kind"].as_str().unwrap(), json)).collect();
            let cluster: Option<Reduced> = edits.iter().any(Option::is_some).then(|| {
                (objects.iter().zip(&edits))
                    .map(|((_, object), edited)| edited.as_ref().and_then(reduce).unwrap_or_else(|| object.clone()))
                    .collect()
            });
            for verdict in agreed {
                let pod = edit(PROBE, &verdict.pod);
                let beside_the_point = rule.is_about_storage() && verdict.pod["spec"].get("volumes").is_none();
                if beside_the_point || (pod.is_none() && cluster.is_none()) {
                    continue;
                }
                let without = Question::new(cluster.as_ref().unwrap_or(unedited), pod.as_ref().unwrap_or(&verdict.pod));
                for (node, fits) in &verdict.fits {
                    tally.with_rule[usize::from(*fits)] += 1;
                    tally.because_of_rule[usize::from(*fits)] += u32::from(without.planner(node).is_ok() != *fits);
                }
            }
        }
    }

    pub fn shortfalls(&self) -> Vec<String> {
        let short = self.0.iter().filter(|(rule, tally)| !tally.suffices(rule.power));
        short
            .map(|(rule, Tally { with_rule, because_of_rule })| {
                format!(
                    "{}: [refused, admitted] {because_of_rule:?} times because of it, {with_rule:?} with it",
                    rule.name
                )
            })
            .collect()
    }
}
