//! Cost, nodes and pending pods over time.

use serde::Serialize;
use tenon_model::{Money, Timestamp};

use crate::History;

#[derive(Clone, Copy, Default)]
struct Level {
    cost: i64,
    nodes: i64,
    pending: i64,
}

/// The level after each change, in order of time. Only nodes with a claim count.
pub struct Timeline(Vec<(Timestamp, Level)>);

#[derive(Default, Serialize)]
pub struct Series {
    /// Milliseconds since 1970.
    pub(crate) times: Vec<i64>,
    pub(crate) hourly_cost: Vec<f64>,
    pub(crate) nodes: Vec<i64>,
    /// The most since the point before, so that no short wait is missed.
    pub(crate) pending_pods: Vec<i64>,
    /// Instance prices over the whole range.
    pub(crate) billed_usd: f64,
}

impl History {
    pub fn timeline(&self) -> Timeline {
        let mut changes = Vec::new();
        for node in self.nodes.iter().filter(|node| node.claim.is_some()) {
            let Some(launched) = node.launched else { continue };
            let Money(cost) = node.price.unwrap_or_default();
            changes.push((launched, Level { cost, nodes: 1, pending: 0 }));
            changes.extend(node.gone.map(|gone| (gone, Level { cost: cost.saturating_neg(), nodes: -1, pending: 0 })));
        }
        for pod in self.pods.iter().filter(|pod| !pod.belongs_to_node) {
            let Some(since) = pod.unschedulable else { continue };
            changes.push((since, Level { pending: 1, ..Level::default() }));
            changes.extend(pod.settled().map(|end| (end.max(since), Level { pending: -1, ..Level::default() })));
        }
        changes.sort_by_key(|(tick, _)| *tick);
        let (mut time, mut level) = (Timestamp(i64::MIN), Level::default());
        let levels = changes.into_iter().map(|(tick, change)| {
            time = time.max(self.time(tick));
            level.cost = level.cost.saturating_add(change.cost);
            (level.nodes, level.pending) = (level.nodes + change.nodes, level.pending + change.pending);
            (time, level)
        });
        Timeline(levels.collect())
    }
}

impl Timeline {
    /// At evenly spaced times, the first and the last included.
    pub fn sample(&self, from: Timestamp, to: Timestamp, points: u32) -> Series {
        let length = i128::from((to - from).0.max(0));
        let steps = i128::from(points.max(2) - 1).min(length.max(1));
        let (before, after) = self.0.split_at(self.0.partition_point(|(time, _)| *time < from));
        let (mut since, mut level) = (from, before.last().map(|(_, level)| *level).unwrap_or_default());
        let mut changes = after.iter().peekable();
        let mut series = Series::default();
        let mut bill = |level: Level, until: Timestamp| {
            Money(level.cost).dollars() * (until - std::mem::replace(&mut since, until)).0 as f64 / 3_600_000.0
        };
        for step in 0..=steps {
            let time = Timestamp(from.0.saturating_add((length * step / steps) as i64));
            let mut pending = level.pending;
            while let Some((at, next)) = changes.next_if(|(at, _)| *at <= time) {
                series.billed_usd += bill(level, *at);
                (level, pending) = (*next, pending.max(next.pending));
            }
            series.billed_usd += bill(level, time);
            series.times.push(time.0);
            series.hourly_cost.push(Money(level.cost).dollars());
            series.nodes.push(level.nodes);
            series.pending_pods.push(pending);
        }
        series
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_wait_shows_and_the_bill_does_not_depend_on_the_points() {
        let level = |cost, pending| Level { cost, nodes: 1, pending };
        let hour = 3_600_000;
        let changes =
            [(0, level(1_000_000, 0)), (10, level(1_000_000, 7)), (20, level(1_000_000, 0)), (hour, level(0, 0))];
        let timeline = Timeline(changes.map(|(time, level)| (Timestamp(time), level)).to_vec());
        let series = timeline.sample(Timestamp(0), Timestamp(4 * hour), 3);
        assert_eq!((series.pending_pods, series.hourly_cost), (vec![0, 7, 0], vec![1.0, 0.0, 0.0]));
        assert!((series.billed_usd - 1.0).abs() < 1e-9);
    }
}
