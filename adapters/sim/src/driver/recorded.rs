//! The steps that come from a journal.

use rand::seq::IndexedRandom;
use tenon_model::{CapacityType, Name};

use super::Driver;
use crate::recording::Recorded;

impl Driver<'_> {
    pub(super) fn repeat(&mut self, event: &Recorded) {
        match event {
            Recorded::Interruption(kind, capacity_type, pool) => {
                if let Some((provider_id, node)) = self.pick_exposed(*capacity_type, pool.as_ref()) {
                    self.interrupt(&provider_id, &node, *kind);
                }
            }
            Recorded::Put(_) | Recorded::Remove(..) => self.judge.note_edit(self.cluster.now),
            _ => {}
        }
        self.disturb_until(self.cluster.now);
        self.cluster.repeat(event);
    }

    /// A provider id and its Node's name.
    fn pick_exposed(&mut self, capacity_type: CapacityType, pool: Option<&Name>) -> Option<(Name, Name)> {
        let running = self.cluster.claims.values().filter_map(|claim| {
            let instance = self.cluster.ec2.instance(claim.status.provider_id.as_ref()?)?;
            let is_exposed = instance.terminated.is_none() && instance.offering.capacity_type == capacity_type;
            is_exposed.then(|| (claim.pool() == pool, (instance.provider_id.clone(), instance.id().clone())))
        });
        let (own, others): (Vec<_>, Vec<_>) = running.partition(|(in_pool, _)| *in_pool);
        let exposed = if own.is_empty() { others } else { own };
        exposed.choose(&mut self.rng).map(|(_, picked)| picked.clone())
    }
}
