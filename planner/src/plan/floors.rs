//! Nodes without pods, which hold a pool at its minimum or a static pool at its replicas.

use tenon_model::Pool;

use super::Planner;

/// The most that one plan adds to a pool: Kubernetes' own limit for a cluster.
const MOST_NODES: u32 = 5000;

impl<'a> Planner<'a> {
    pub(super) fn hold_floors(&mut self, of_static_pools: bool) {
        let view = self.view;
        for (name, pool) in view.pools.iter().filter(|(_, pool)| pool.replicas.is_some() == of_static_pools) {
            let briefed = self.inputs.brief.map(|brief| brief.floors.get(name).copied().unwrap_or(0));
            let floor = briefed.unwrap_or_else(|| view.node_bounds(pool).0);
            if floor == 0 || !pool.template.node_class.is_supported() || pool.meta.deleted.is_some() {
                continue;
            }
            let running = view.hosts.values().filter(|host| host.pool() == Some(name) && !host.is_deleting());
            let running = if briefed.is_some() { 0 } else { running.count() };
            let planned = self.targets.iter().filter_map(|target| target.new.as_ref());
            let planned = planned.filter(|node| node.template.pool.meta.name == *name).count();
            let missing = floor.saturating_sub(u32::try_from(running + planned).unwrap_or(u32::MAX));
            if let Err(reason) = (0..missing.min(MOST_NODES)).try_for_each(|_| self.add_empty_node(pool)) {
                self.unmet_floors.push((name.clone(), reason.into()));
            } else if missing > MOST_NODES {
                let reason = format!("it lacks {missing} nodes, and one plan adds at most {MOST_NODES}");
                self.unmet_floors.push((name.clone(), reason.into()));
            }
        }
    }

    /// The cheapest offer in the zone where the pool has the fewest nodes.
    fn add_empty_node(&mut self, pool: &'a Pool) -> Result<(), String> {
        self.view.launchable(pool)?;
        let market = self.market();
        let mut templates = market.templates.iter().enumerate();
        let (id, template) =
            templates.find(|(_, it)| it.pool.meta.name == pool.meta.name).ok_or("it has no template")?;
        let loads = self.zone_loads(template).clone();
        let mut zones: Vec<_> = template.zones.ones().collect();
        zones.sort_by_key(|zone| loads[*zone]);
        let cheapest = |zone: &usize| {
            let mut offers = template.usable.ones();
            offers.find(|&offer| template.offer(offer).zone == *zone && self.ledger.affords(market, template, offer))
        };
        let mut ties = zones.chunk_by(|a, b| loads[*a] == loads[*b]);
        let offer = ties.find_map(|zones| zones.iter().filter_map(cheapest).min());
        let offer = offer.ok_or_else(|| self.why_no_node(template, template.stock.everything()))?;

        let mut node = self.draft(id, offer);
        node.relax_minimums(self.view.settings.min_values_policy);
        if let Some(shortfall) = node.shortfall() {
            return Err(shortfall.to_string());
        }
        let target = self.propose(id, offer);
        self.targets[target].new = Some(node);
        self.open(target);
        Ok(())
    }
}
