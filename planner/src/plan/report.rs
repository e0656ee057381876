//! Turns the planner's state into a [`Plan`].

use std::collections::BTreeMap;

use tenon_model::{BufferPlacement, Money, ObjectName, Plan, Unschedulable};

use super::Planner;
use crate::class;
use crate::face::Face;

impl Planner<'_> {
    /// `refused` holds the pods that never got a class, by reason.
    pub(super) fn report(&mut self, mut refused: BTreeMap<String, Vec<ObjectName>>) -> Plan {
        let (inputs, real) = (self.inputs, self.real_classes());
        let lower_bound = if inputs.brief.is_none() { self.lower_bound() } else { Money(0) };
        let mut plan = Plan { lower_bound, ..Plan::default() };
        for (id, class) in self.classes.iter().enumerate() {
            let reason =
                (self.remaining(id) > 0).then(|| class::refusal(class.shape).unwrap_or_else(|| self.reason(id)));
            if !real.contains(&id) {
                let buffer = inputs.buffers[id - real.end].clone();
                plan.buffers.push(BufferPlacement { buffer, unplaced: reason.map(Into::into), ..Default::default() });
            } else if let Some(reason) = reason {
                let left = class.pods[self.progress[id].placed as usize..].iter();
                refused.entry(reason).or_default().extend(left.map(|(_, pod)| pod.name.clone()));
            }
        }
        for (reason, mut pods) in refused {
            pods.sort_unstable();
            plan.unschedulable.push(Unschedulable { pods, reason: reason.into() });
        }

        for target in std::mem::take(&mut self.targets) {
            let mut positions = Vec::new();
            for (class, range) in &target.placed {
                if real.contains(class) {
                    let pods = &self.classes[*class].pods[range.start as usize..range.end as usize];
                    positions.extend(pods.iter().map(|(position, _)| *position));
                    continue;
                }
                let buffer = &mut plan.buffers[class - real.end];
                match target.site.face {
                    Face::Host(host) => buffer.hosts.push(host.id.clone()),
                    Face::New { .. } => buffer.new_nodes.push(plan.nodes.len() as u32),
                }
            }
            positions.sort_unstable();
            let pods: Vec<_> = positions.into_iter().map(|position| inputs.pods[position].name.clone()).collect();
            match (target.site.face, &target.new) {
                (Face::Host(host), _) if !pods.is_empty() => plan.existing.push((host.id.clone(), pods)),
                (_, Some(node)) => plan.nodes.push(self.write_claim(node, pods)),
                _ => {}
            }
        }
        for buffer in &mut plan.buffers {
            buffer.hosts.dedup();
            buffer.new_nodes.dedup();
        }
        plan.lower_bound = plan.lower_bound.min(plan.hourly_cost());
        plan.unmet_floors = std::mem::take(&mut self.unmet_floors);
        plan
    }

    /// A limit with no room for the largest options of the claims that were reported.
    pub(super) fn overdrawn_limit(&self) -> Option<String> {
        self.ledger.overdrawn(self.inputs.market.get()?)
    }
}
