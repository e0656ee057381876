//! How long a saving is expected to last, which is the time in which its move must pay for itself.
//!
//! A saving has two parts. Unused room is saved until demand needs it again. A lower price for the room that stays,
//! which is a lower *premium* of the nodes, is saved whatever demand does.

use tenon_model::{ClusterView, Duration, Money, NodePool, PaybackBasis, Resources, Timestamp};

use crate::demand_forecast::DemandForecast;

/// For unused room, while nothing is known of the demand.
const DEFAULT: Duration = Duration::minutes(90);
/// For unused room once there is a forecast. It is not longer where demand keeps falling, since a node that waits
/// has fewer pods to evict.
const MAX_WITH_FORECAST: Duration = Duration::minutes(60);
/// Only this much of the forecast time counts, since a node that waits may empty by itself.
const FORECAST_PERCENT: i64 = 80;
const FOR_PREMIUM: Duration = Duration::minutes(8 * 60);
/// Room that is needed again sooner is bought in small nodes again, so its premium comes back with it.
const SHORT_SWING: Duration = Duration::minutes(30);
/// How long steady demand is expected to stay.
const AT_REST: Duration = Duration::minutes(12 * 60);
/// A node that would pay in this time is tried, because its group or its replacement may have a longer time than it.
const ALWAYS_TRIED: Duration = Duration::minutes(120);
const FORECAST_PERIOD: Duration = Duration::minutes(4 * 60);
/// The forecast is asked about room for this share of the pool's demand, and about each double of it up to a half.
const MIN_SHARE: f64 = 0.002;
const SHARES: usize = 9;

/// What some nodes cost an hour, and how much of that is premium.
#[derive(Clone, Copy, Default)]
pub struct NodePrice {
    pub cost: Money,
    pub premium: Money,
}

/// The payback times of one pool.
pub enum PaybackTimes {
    /// The same for every move.
    Fixed(Duration, PaybackBasis),
    ByMove {
        /// The part of the pool's bill that pods have requested.
        used: Money,
        /// How long room stays unused, for each of [`SHARES`]. `None` while the history is too short.
        unused_for: Option<[Duration; SHARES]>,
    },
}

impl PaybackTimes {
    pub fn of(view: &ClusterView, pool: &NodePool, used: Money, now: Timestamp) -> Self {
        let (demand, name) = (&view.demand, &pool.meta.name);
        if let Some(time) = view.payback_time(pool) {
            Self::Fixed(time, PaybackBasis::Policy)
        } else if demand.is_steady(name, now) {
            Self::Fixed(AT_REST, PaybackBasis::DemandAtRest)
        } else if let Some(time) = demand.time_between_rises(name, now).filter(|time| *time < DEFAULT) {
            Self::Fixed(time, PaybackBasis::DemandReturns)
        } else {
            let forecast = DemandForecast::of(demand, name, now, &Resources::default());
            let unused_for = forecast.map(|forecast| {
                let time = |index| forecast.time_unused(MIN_SHARE * f64::from(1 << index), FORECAST_PERIOD);
                std::array::from_fn(|index: usize| Duration(time(index).0 * FORECAST_PERCENT / 100))
            });
            Self::ByMove { used, unused_for }
        }
    }

    /// The longest time of any move that removes this node, near enough to rule moves out.
    pub fn longest(&self, node: NodePrice) -> Duration {
        match self {
            Self::Fixed(time, _) => *time,
            Self::ByMove { .. } => self.for_move(node, NodePrice::default()).0.max(ALWAYS_TRIED),
        }
    }

    pub fn for_move(&self, old: NodePrice, new: NodePrice) -> (Duration, PaybackBasis) {
        let savings = old.cost - new.cost;
        let (used, unused_for) = match self {
            Self::Fixed(time, basis) => return (*time, *basis),
            Self::ByMove { .. } if savings.0 <= 0 => return (DEFAULT, PaybackBasis::Default),
            Self::ByMove { used, unused_for } => (used, unused_for),
        };
        let premium = (old.premium - new.premium).clamp(Money(0), savings);
        let room = (savings - premium).0 as f64;
        let usual = if unused_for.is_some() { MAX_WITH_FORECAST } else { DEFAULT };
        let for_room = unused_for.map_or(usual, |times| interpolate(&times, room / used.0.max(1) as f64).min(usual));
        let removed = (room / (old.cost - old.premium).0.max(1) as f64).min(1.0);
        let for_premium =
            FOR_PREMIUM.0 as f64 * (1.0 - removed + removed * (for_room.0 as f64 / SHORT_SWING.0 as f64).min(1.0));
        let gain = (for_premium - for_room.0 as f64) * premium.0 as f64 / savings.0 as f64;
        let time = Duration::minutes(((for_room.0 + gain as i64) / Duration::minutes(1).0).max(1));
        let basis = match time.cmp(&usual) {
            std::cmp::Ordering::Less => PaybackBasis::DemandSwings,
            std::cmp::Ordering::Equal => PaybackBasis::Default,
            std::cmp::Ordering::Greater => PaybackBasis::CheaperRoom,
        };
        (time, basis)
    }
}

fn interpolate(times: &[Duration; SHARES], share: f64) -> Duration {
    let multiple = share / MIN_SHARE;
    let index = ((multiple as u64).max(1).ilog2() as usize).min(SHARES - 2);
    let weight = (multiple / f64::from(1 << index) - 1.0).clamp(0.0, 1.0);
    Duration(times[index].0 + ((times[index + 1].0 - times[index].0) as f64 * weight) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lower_premium_lasts_longer_than_room_that_demand_may_need() {
        let cents = |cents: i64| Money(cents * 10_000);
        let unused_for = Some([10, 15, 20, 30, 50, 80, 120, 180, 220].map(Duration::minutes));
        let times = PaybackTimes::ByMove { used: cents(1000), unused_for };
        let price = |(cost, premium)| NodePrice { cost: cents(cost), premium: cents(premium) };
        let minutes = |old, new| {
            let (time, basis) = times.for_move(price(old), price(new));
            (time.0 / Duration::minutes(1).0, basis)
        };
        assert_eq!(minutes((12, 0), (0, 0)), (25, PaybackBasis::DemandSwings));
        assert_eq!(minutes((16, 4), (0, 0)), (118, PaybackBasis::CheaperRoom));
        assert_eq!(minutes((5, 1), (0, 0)), (60, PaybackBasis::Default));
        assert_eq!(minutes((900, 0), (0, 0)), (60, PaybackBasis::Default));
        assert_eq!(minutes((900, 0), (100, 50)), (60, PaybackBasis::Default));
        assert_eq!(minutes((900, 450), (0, 0)), (270, PaybackBasis::CheaperRoom));
        assert_eq!(minutes((100, 40), (88, 0)), (480, PaybackBasis::CheaperRoom));
    }
}
