//! Why a claim was planned on one instance type and not on the others. No decision uses this.

use std::collections::BTreeSet;

use tenon_model::{Claim, ClusterView, Money, Name, OfferingKey, Requirement, Resources, keys};

use crate::labels::{is_provided, pool_labels};
use crate::stock::{Offer, Stock};
use crate::{blocks, overlay};

/// A type that lost, at its best offering.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rival {
    pub offering: OfferingKey,
    pub price: Money,
    pub loss: Loss,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Loss {
    /// It has less of this resource to give than the claim requests.
    TooSmall {
        resource: Name,
        allocatable: i64,
    },
    /// By this requirement of the pool or rule of a block list.
    Excluded(String),
    /// One of the pods requires otherwise.
    Unsuitable(Requirement),
    OutOfCapacity,
    /// It would have held the pods for less, and was passed over for the sake of the plan as a whole.
    PassedOver,
    /// It would have done, at the same price or more.
    Dearer,
}

/// Every other type in the winner's zone and capacity type, cheapest first. Of the types that the pool does not allow,
/// only those that would have done for less are given. `needs` are the pods' own requirements.
pub fn rivals(view: &ClusterView, claim: &Claim, winner: &OfferingKey, needs: &[Requirement]) -> Vec<Rival> {
    let Some(pool) = claim.pool().and_then(|pool| view.pools.get(pool)) else { return Vec::new() };
    let Some(class) = view.node_classes.get(&pool.template.node_class.name) else { return Vec::new() };
    let mut stock = Stock::new(view, class, None, &[], pool_labels(pool));
    overlay::apply(&mut stock, &overlay::in_force(view));
    let is_comparable =
        |offer: &&Offer| offer.offering.zone == winner.zone && offer.capacity_type() == winner.capacity_type;
    let is_winner = |offer: &&Offer| offer.instance_type.name == winner.instance_type;
    let Some(price) = stock.offers.iter().filter(is_comparable).find(is_winner).map(|offer| offer.price) else {
        return Vec::new();
    };

    let mut seen = BTreeSet::new();
    let mut rivals = Vec::new();
    let shelved = stock.offers.iter().filter(is_comparable).map(|it| (it, stock.sizes[it.size].allocatable.clone()));
    let blocked = stock.blocked.iter().filter(is_comparable).map(|it| (it, it.instance_type.size(class).1));
    for (offer, allocatable) in shelved.chain(blocked).filter(|(offer, _)| !is_winner(offer)) {
        let label = |key: &str| stock.label(offer, key);
        // Any other label is the pool's to give, whatever the type.
        let fails = |it: &&Requirement| is_provided(view, &it.key) && !it.admits(label(&it.key));
        let unsuitable = needs.iter().filter(|it| *it.key != *keys::HOSTNAME).find(fails).cloned();
        let refusal = shortfall(&claim.requests, &allocatable).or(unsuitable.map(Loss::Unsuitable));
        let required = pool.template.requirements.iter().find(fails).map(|it| format!("the pool's requirement {it}"));
        let blocked = || blocks::rules(view, Some(pool)).find(|rule| rule.blocks(label)).map(|rule| rule.to_string());
        let loss = match (required.or_else(blocked), refusal) {
            (Some(rule), None) if offer.price < price => Loss::Excluded(rule),
            (Some(_), _) => continue,
            (None, Some(refusal)) => refusal,
            (None, None) if offer.price >= price => Loss::Dearer,
            (None, None) if !offer.available => Loss::OutOfCapacity,
            (None, None) => Loss::PassedOver,
        };
        if seen.insert(&offer.instance_type.name) {
            rivals.push(Rival { offering: offer.key(), price: offer.price, loss });
        }
    }
    rivals.sort_by_key(|rival| rival.price);
    rivals
}

/// The resource that it is shortest of.
fn shortfall(requests: &Resources, allocatable: &Resources) -> Option<Loss> {
    let short = requests.iter().filter(|(name, need)| *need > allocatable.get(name).max(0));
    let (name, _) =
        short.min_by_key(|(name, need)| i128::from(allocatable.get(name)) * 1_000_000 / i128::from(*need))?;
    Some(Loss::TooSmall { resource: name.into(), allocatable: allocatable.get(name) })
}
