//! One round of packing: proposes nodes for many classes at once, best pools first, and commits their pods.

use tenon_model::CapacityType;

use super::Planner;
use super::demand::Demand;
use super::menu::Shelf;

impl<'a> Planner<'a> {
    /// Whether it placed any pod.
    pub(super) fn wave(&mut self, classes: &[usize]) -> bool {
        let (market, before, first) = (self.market(), self.placed, self.targets.len());
        let mut demands = self.demands(classes);
        let templates: Vec<_> = market.dynamic().collect();
        for peers in templates.chunk_by(|a, b| a.1.pool.weight == b.1.pool.weight) {
            for capacity_type in CapacityType::ALL {
                let shelves = peers.iter().map(|&(id, template)| Shelf { id, offers: template.shelf(capacity_type) });
                let shelves: Vec<_> = shelves.filter(|shelf| !shelf.offers.is_empty()).collect();
                if !shelves.is_empty() && demands.iter().any(|demand| demand.count > 0) {
                    self.buy(&shelves, &mut demands);
                    demands.iter_mut().for_each(|demand| self.hold_back(&shelves, demand));
                }
            }
        }

        let mut proposed = vec![0; self.targets.len() - first];
        for demand in &demands {
            let requests = &self.classes[demand.terms.class].shape.requests;
            for &(target, count) in &demand.slots {
                match target.checked_sub(first) {
                    Some(new) => proposed[new] += count,
                    // The commit takes the earmarked room for good.
                    None => self.targets[target].site.free.add_times(requests, count.into()),
                }
            }
        }
        // Pods with rules go first, since the others could only get in their way, or else are what they wait for.
        demands.retain(|demand| !demand.slots.is_empty());
        demands.sort_by_key(|demand| demand.terms.checks.is_empty());
        self.commit(demands.into_iter().map(|demand| self.batch(demand.terms, demand.slots)).collect());
        for (target, proposed) in self.targets[first..].iter_mut().zip(proposed) {
            let placed: u32 = target.placed.iter().map(|(_, pods)| pods.end - pods.start).sum();
            target.new.iter_mut().for_each(|node| node.oversized |= placed < proposed);
        }
        self.withdraw_unopened(first);
        self.placed > before
    }

    /// Keeps pods from a worse pool or capacity type while these shelves could still take them one by one.
    fn hold_back(&self, shelves: &[Shelf], demand: &mut Demand<'a>) {
        let market = self.market();
        let wanted = |zone: usize| demand.quota.as_ref().is_none_or(|quota| quota[zone].1 > 0);
        let could_serve = |shelf: &Shelf| {
            let template = &market.templates[shelf.id];
            let offers = self.launchable(demand.terms.class, &demand.reach, shelf.id);
            let offers = offers.skip_while(|offer| *offer < shelf.offers.start);
            let mut offers = offers.take_while(|offer| *offer < shelf.offers.end);
            offers.any(|offer| wanted(template.offer(offer).zone))
        };
        if demand.count > 0 && shelves.iter().filter(|shelf| !demand.barred.contains(&shelf.id)).any(could_serve) {
            demand.count = 0;
        }
    }
}
