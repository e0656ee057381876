//! What a node was launched for, and which types lost to it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use tenon_model::{Requirement, keys};
use tenon_planner::{Loss, Rival};

use super::{Line, LostType, Teller};
use crate::life::{NodeLife, Origin};
use crate::words::{amount, hourly, percent, size, some};

/// Of the types that lost in one way, those nearest in price are shown.
const SHOWN: usize = 2;

impl Teller<'_> {
    /// Completes "launched".
    pub(super) fn purpose(&self, origin: &Origin) -> String {
        let pods = if origin.pods.is_empty() { String::new() } else { format!("for {}", self.pods(&origin.pods)) };
        match origin.decision {
            Some(id) => {
                let old = self.some(&self.history.decisions[id].nodes, 3, Self::node);
                format!("by {} to replace {old}{}{pods}", self.decision(id), if pods.is_empty() { "" } else { ", " })
            }
            None if pods.is_empty() => "for no pod, to hold a pool's minimum or the room of a buffer".to_owned(),
            None => pods,
        }
    }

    pub(super) fn plan_line(&self, node: &NodeLife, origin: &Origin) -> (Line, Vec<LostType>) {
        let (plan, requests) = (&origin.plan, &origin.plan.claim.requests);
        let room = &plan.machine.allocatable;
        let mut details = vec![format!(
            "With DaemonSets it had to hold {}: {}% and {}% of this type.",
            size(requests.cpu, requests.memory),
            percent(requests.cpu, room.cpu),
            percent(requests.memory, room.memory),
        )];
        let (lost, tally) = self.lost_types(node, origin);
        details.extend(
            lost.iter().map(|it| format!("{} (${:.4}/h) lost: {}.", it.instance_type, it.hourly_price, it.reason)),
        );
        details.extend(tally);
        let text = format!("Planned as {} at {}, {}.", plan.offering, hourly(plan.price), self.purpose(origin));
        (self.line(node.first, "planned", text).with(details), lost)
    }

    /// The nearest rivals, and a sentence on all the cheaper ones.
    fn lost_types(&self, node: &NodeLife, origin: &Origin) -> (Vec<LostType>, Option<String>) {
        let plan = &origin.plan;
        let needs: BTreeSet<&Requirement> =
            origin.pods.iter().flat_map(|pod| self.history.pods[*pod].needs.iter()).collect();
        let needs: Vec<_> = needs.into_iter().cloned().collect();
        let rivals = tenon_planner::rivals(&self.history.rules_at(node.first), &plan.claim, &plan.offering, &needs);
        let mut ways = BTreeMap::<_, Vec<&Rival>>::new();
        for rival in rivals.iter().filter(|rival| rival.price < plan.price || rival.loss == Loss::Dearer) {
            ways.entry(way(&rival.loss)).or_default().push(rival);
        }
        let cheaper = ways.iter().filter(|(way, _)| **way != "dearer").map(|(way, all)| format!("{} {way}", all.len()));
        let cheaper = some(cheaper, usize::MAX);
        let tally = match () {
            () if rivals.is_empty() => None,
            () if cheaper.is_empty() => Some("No type that the pool allows was cheaper.".to_owned()),
            () => Some(format!("Of all cheaper types on the same terms: {cheaper}.")),
        };
        let mut shown = Vec::new();
        for (way, mut all) in ways {
            if way == "too small" {
                all.sort_by_key(|rival| Reverse(rival.price));
            }
            let mut reasons = BTreeSet::new();
            // One type is enough to show what a rule costs.
            all.retain(|rival| !matches!(&rival.loss, Loss::Excluded(rule) if !reasons.insert(rule)));
            shown.extend(all.into_iter().take(if way == "dearer" { 1 } else { SHOWN }));
        }
        shown.sort_by_key(|rival| rival.price);
        let lost = shown.into_iter().map(|rival| LostType {
            instance_type: rival.offering.instance_type.to_string(),
            hourly_price: rival.price.dollars(),
            reason: self.loss(origin, rival),
        });
        (lost.collect(), tally)
    }

    fn loss(&self, origin: &Origin, rival: &Rival) -> String {
        let plan = &origin.plan;
        let mut options = plan.claim.spec.requirements.iter().filter(|it| *it.key == *keys::INSTANCE_TYPE);
        match &rival.loss {
            Loss::TooSmall { resource, allocatable } => {
                let needed = amount(resource, plan.claim.requests.get(resource));
                format!("too small, with {} where {needed} was needed", amount(resource, *allocatable))
            }
            Loss::Excluded(rule) => format!("large enough, but ruled out by {rule}"),
            Loss::Unsuitable(requirement) => {
                let needy = origin.pods.iter().find(|pod| self.history.pods[**pod].needs.contains(requirement));
                format!("{} needs {requirement}", needy.map_or("a pod".to_owned(), |pod| self.pod(*pod)))
            }
            Loss::OutOfCapacity => "EC2 had just run out of it".to_owned(),
            Loss::PassedOver if options.any(|it| it.values.contains(&rival.offering.instance_type)) => {
                "it was a fallback, since the plan as a whole was expected to cost less without it".to_owned()
            }
            Loss::PassedOver => {
                "it was large enough, but a limit, a pod's other rules or room for kube-scheduler's choices left it out"
                    .to_owned()
            }
            Loss::Dearer if rival.price == plan.price => "it cost the same".to_owned(),
            Loss::Dearer if rival.price.0.saturating_sub(plan.price.0) < plan.price.0 / 100 => {
                "it cost under 1% more".to_owned()
            }
            Loss::Dearer => {
                format!("it cost {}% more", percent(rival.price.0.saturating_sub(plan.price.0), plan.price.0))
            }
        }
    }
}

fn way(loss: &Loss) -> &'static str {
    match loss {
        Loss::TooSmall { .. } => "too small",
        Loss::Excluded(_) => "not allowed",
        Loss::Unsuitable(_) => "unsuitable for a pod",
        Loss::OutOfCapacity => "out of capacity",
        Loss::PassedOver => "passed over",
        Loss::Dearer => "dearer",
    }
}
