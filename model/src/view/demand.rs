//! How each pool's demand has changed lately. It suggests what will arrive, and how long a saving will last.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::state::ClusterView;
use crate::{Duration, Name, Resources, Timestamp};

const SAMPLE_INTERVAL: Duration = Duration::seconds(20);
/// Demand that has grown in two periods in a row, of any of these lengths, is expected to grow for a third.
/// Longer periods raise the bill on real traces, where growth often ends before the node has filled.
const GROWTH_PERIODS: [Duration; 3] = [Duration::minutes(1), Duration::minutes(3), Duration::minutes(10)];
const SAMPLES_KEPT_FOR: Duration = Duration::minutes(4 * 60);
/// Demand is at rest until its changes add up to this many millionths.
const REST_TOLERANCE: i64 = 5_000;
/// Demand that has been at rest for this long is expected to stay.
const MIN_STEADY_REST: Duration = Duration::HOUR;
/// A drain shifts requests about, so demand is compared before and after it, or after this long.
const MAX_DRAIN_WAIT: Duration = Duration::minutes(10);
/// A rise by this many millionths of a pool's demand within [`LARGE_RISE_TIME`] undoes what consolidation saved.
const LARGE_RISE: i64 = 250_000;
const LARGE_RISE_TIME: Duration = Duration::minutes(1);
/// How many large rises it takes to tell how often they come.
const RISES_KEPT: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DemandHistory {
    sampled: Option<Timestamp>,
    /// The first of the latest run of samples in which pods were being drained.
    draining_since: Option<Timestamp>,
    pools: Arc<BTreeMap<Name, PoolDemand>>,
}

/// The requests of the pods that run on a pool's nodes or are planned for them, DaemonSets' pods aside.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct PoolDemand {
    /// Each lasts until the next. Oldest first, and never empty.
    samples: Vec<(Timestamp, Resources)>,
    at_rest_since: Timestamp,
    /// The increases and decreases since then, in millionths.
    changed: i64,
    large_rises: Vec<Timestamp>,
}

/// The larger of the increases in CPU and memory, in millionths of what they led to.
fn increase(from: &Resources, to: &Resources) -> i64 {
    let share = |from: i64, to: i64| (i128::from(to) - i128::from(from)).max(0) * 1_000_000 / i128::from(to.max(1));
    i64::try_from(share(from.cpu, to.cpu).max(share(from.memory, to.memory))).unwrap_or(i64::MAX)
}

impl PoolDemand {
    fn new(time: Timestamp, requests: Resources) -> Self {
        Self { samples: vec![(time, requests)], at_rest_since: time, changed: 0, large_rises: Vec::new() }
    }

    fn record(&mut self, time: Timestamp, requests: Resources) {
        let Some((_, last)) = self.samples.last().filter(|(_, last)| *last != requests) else { return };
        let earlier = time - LARGE_RISE_TIME;
        let is_counted = self.large_rises.last().is_some_and(|rise| *rise >= earlier);
        let level = self.at(earlier).unwrap_or(last);
        if !is_counted && increase(level, &requests) >= LARGE_RISE {
            // Demand that has not fallen back since its last jump is still on the same rise.
            let before_last_rise = self.large_rises.last().and_then(|rise| self.at(*rise - LARGE_RISE_TIME));
            if before_last_rise.is_some_and(|before| increase(before, level) >= LARGE_RISE) {
                self.large_rises.pop();
            }
            self.large_rises.push(time);
            self.large_rises.drain(..self.large_rises.len().saturating_sub(RISES_KEPT));
        }
        self.samples.push((time, requests));
        let too_old = self.samples.partition_point(|(since, _)| *since + SAMPLES_KEPT_FOR <= time);
        self.samples.drain(..too_old.saturating_sub(1));
    }

    /// How far the latest demand is from what it was just before this time, in millionths.
    fn change_since(&self, time: Timestamp) -> i64 {
        let before = self.at(time - Duration(1)).zip(self.samples.last());
        before.map_or(0, |(before, (_, latest))| increase(before, latest).max(increase(latest, before)))
    }

    fn count_change(&mut self, since: Timestamp, now: Timestamp) {
        self.changed = self.changed.saturating_add(self.change_since(since));
        if self.changed > REST_TOLERANCE {
            (self.at_rest_since, self.changed) = (now, 0);
        }
    }

    fn at(&self, time: Timestamp) -> Option<&Resources> {
        self.samples[..self.samples.partition_point(|(since, _)| *since <= time)].last().map(|(_, requests)| requests)
    }

    /// The smaller of the increases in the last two periods, if it is more pods than have left in them.
    /// Demand that goes up and down frees room for its next pods by itself.
    fn sustained_growth(&self, now: Timestamp, period: Duration) -> Option<Resources> {
        let (first, middle, last) = (self.at(now - period - period)?, self.at(now - period)?, self.at(now)?);
        let least =
            |of: fn(&Resources) -> i64| of(middle).saturating_sub(of(first)).min(of(last).saturating_sub(of(middle)));
        let growth = Resources::new(least(|it| it.cpu), least(|it| it.memory), least(|it| it.pods));
        let changes = self.samples.windows(2).filter(|pair| pair[1].0 > now - period - period);
        let left: i64 = changes.map(|pair| pair[0].1.pods.saturating_sub(pair[1].1.pods).max(0)).sum();
        (growth.cpu >= 0 && growth.memory >= 0 && growth.pods > left).then_some(growth)
    }
}

impl DemandHistory {
    pub fn is_due(&self, now: Timestamp) -> bool {
        self.sampled.is_none_or(|sampled| now >= sampled + SAMPLE_INTERVAL)
    }

    /// The CPU, memory and pods that are likely to come to the pool in the next minutes.
    pub fn expected_growth(&self, pool: &str) -> Option<Resources> {
        let (demand, now) = self.pools.get(pool).zip(self.sampled)?;
        let growths = GROWTH_PERIODS.into_iter().filter_map(|period| demand.sustained_growth(now, period));
        growths.max_by_key(|growth| (growth.cpu, growth.memory))
    }

    /// When the latest sample was taken.
    pub fn sampled(&self) -> Option<Timestamp> {
        self.sampled
    }

    /// The pool's demand at each `step` up to `now`, oldest first. It starts when the pool first had pods.
    pub fn series(&self, pool: &str, now: Timestamp, step: Duration) -> Vec<Resources> {
        let Some(demand) = self.pools.get(pool) else { return Vec::new() };
        let all = (0..=SAMPLES_KEPT_FOR.0 / step.0).rev().filter_map(|back| demand.at(now - Duration(back * step.0)));
        all.skip_while(|requests| requests.pods == 0).cloned().collect()
    }

    /// The most that any pool's demand is below its peak since this time, in millionths.
    pub fn fall_since(&self, time: Timestamp) -> i64 {
        let falls = self.pools.values().filter_map(|demand| {
            let (_, latest) = demand.samples.last()?;
            let later = demand.samples.iter().rev().take_while(|(since, _)| *since > time).map(|(_, it)| it);
            later.chain(demand.at(time)).map(|earlier| increase(latest, earlier)).max()
        });
        falls.max().unwrap_or(0)
    }

    /// How long the pool's demand has stayed about the same.
    pub fn at_rest_for(&self, pool: &str, now: Timestamp) -> Option<Duration> {
        let demand = self.pools.get(pool)?;
        let uncounted = self.draining_since.map_or(0, |since| demand.change_since(since));
        (uncounted <= REST_TOLERANCE).then(|| now - demand.at_rest_since)
    }

    /// Whether the pool's demand has been at rest for so long that it is expected to stay.
    pub fn is_steady(&self, pool: &str, now: Timestamp) -> bool {
        self.at_rest_for(pool, now).is_some_and(|rest| rest >= MIN_STEADY_REST)
    }

    /// The usual time between large rises of the pool's demand, or the time since the last if that is longer.
    pub fn time_between_rises(&self, pool: &str, now: Timestamp) -> Option<Duration> {
        let [first, .., last] = <[Timestamp; RISES_KEPT]>::try_from(&self.pools.get(pool)?.large_rises[..]).ok()?;
        Some(Duration((last - first).0 / (RISES_KEPT as i64 - 1)).max(now - last))
    }
}

impl ClusterView {
    /// Adds the present demand to the history. Call it before the first change for which a sample is due.
    pub fn sample_demand(&mut self, now: Timestamp) {
        let mut by_pool: BTreeMap<_, _> = self.pools.keys().map(|pool| (pool, Resources::default())).collect();
        // The pods of a node that is leaving count where they are planned to go.
        for host in self.hosts.values().filter(|host| !host.is_leaving()) {
            if let Some(sum) = host.pool().and_then(|pool| by_pool.get_mut(pool)) {
                sum.add(&host.workload_requests());
            }
        }
        // Nothing has changed since the sample fell due, or it would have been taken then.
        let time = self.demand.sampled.map_or(now, |sampled| now.min(sampled + SAMPLE_INTERVAL));
        let is_draining = self.hosts.values().any(|host| host.is_leaving() && host.bound.counts.reschedulable > 0);
        let since = self.demand.draining_since.unwrap_or(time);
        let waits = (is_draining || !self.stand_ins.is_empty()) && time < since + MAX_DRAIN_WAIT;
        self.demand.draining_since = waits.then_some(since);
        let pools = Arc::make_mut(&mut self.demand.pools);
        pools.retain(|pool, _| by_pool.contains_key(pool));
        for (pool, sum) in by_pool {
            let requests = Resources::new(sum.cpu, sum.memory, sum.pods);
            let demand = pools.entry(pool.clone()).or_insert_with(|| PoolDemand::new(time, requests.clone()));
            demand.record(time, requests);
            if !waits {
                demand.count_change(since, time);
            }
        }
        self.demand.sampled = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(minute: i64) -> Timestamp {
        Timestamp(0) + Duration::minutes(minute)
    }

    /// A pool that has so many pods of one CPU in each minute.
    fn history(minutes: i64, pods: impl Fn(i64) -> i64) -> DemandHistory {
        let requests = |at| Resources::new(1000 * pods(at), pods(at) << 30, pods(at));
        let mut demand = PoolDemand::new(minute(0), requests(0));
        (1..=minutes).for_each(|at| {
            demand.record(minute(at), requests(at));
            demand.count_change(minute(at), minute(at));
        });
        let pools = Arc::new([("pool".into(), demand)].into());
        DemandHistory { sampled: Some(minute(minutes)), draining_since: None, pools }
    }

    #[test]
    fn growth_is_expected_to_go_on_and_a_single_burst_is_not() {
        let expected = |history: DemandHistory| history.expected_growth("pool").map(|growth| growth.pods);
        assert_eq!(expected(history(25, |at| 2 * at)), Some(20));
        assert_eq!(expected(history(25, |at| if at < 24 { 5 } else { 500 })), None);
        assert_eq!(expected(history(25, |at| 100 - at)), None);
        assert_eq!(expected(history(25, |at| at + 10 * (at % 2))), None);
        assert_eq!(expected(history(150, |at| at.min(100))), None);
    }

    #[test]
    fn a_periodic_job_gives_its_period_until_it_stops() {
        let with_job = |at: i64| if at < 60 && at % 5 < 2 { 20 } else { 10 };
        let between = |minutes| history(minutes, with_job).time_between_rises("pool", minute(minutes));
        assert_eq!((between(9), between(58)), (None, Some(Duration::minutes(5))));
        assert_eq!(between(155), Some(Duration::minutes(100)));
    }

    #[test]
    fn demand_that_climbs_in_jumps_is_not_taken_for_a_periodic_job() {
        let between = |pods: fn(i64) -> i64| history(22, pods).time_between_rises("pool", minute(22));
        assert_eq!(between(|at| 10 << (at / 5)), None);
        assert_eq!(between(|at| [10, 10, 20, 20, 40, 10][at as usize % 6]), Some(Duration::minutes(6)));
        assert_eq!(between(|at| at / 5 + if at % 5 < 2 { 40 } else { 20 }), Some(Duration::minutes(5)));
    }

    #[test]
    fn a_fall_is_counted_from_the_peak_since_the_given_time() {
        let history = history(30, |at| if at <= 20 { 80 + at } else { 120 - at });
        assert_eq!([0, 20, 30].map(|since| history.fall_since(minute(since))), [100_000, 100_000, 0]);
    }

    #[test]
    fn small_changes_add_up_to_the_end_of_a_rest() {
        let rest = |pods: fn(i64) -> i64| history(90, pods).at_rest_for("pool", minute(90)).unwrap();
        assert_eq!(rest(|at| if at < 50 { 1000 } else { 1001 }), Duration::minutes(90));
        assert!(rest(|at| 1000 + at % 2) < Duration::minutes(30));
    }

    #[test]
    fn a_change_during_a_drain_ends_a_rest_only_if_it_outlasts_the_drain() {
        for (after, rest) in [(100, 92), (90, 0)] {
            let mut history = history(90, |_| 100);
            let requests = |pods| Resources::new(1000 * pods, pods << 30, pods);
            history.draining_since = Some(minute(91));
            Arc::make_mut(&mut history.pools).values_mut().for_each(|it| it.record(minute(91), requests(90)));
            assert_eq!(history.at_rest_for("pool", minute(91)), None);
            for demand in Arc::make_mut(&mut history.pools).values_mut() {
                demand.record(minute(92), requests(after));
                demand.count_change(minute(91), minute(92));
            }
            history.draining_since = None;
            assert_eq!(history.at_rest_for("pool", minute(92)), Some(Duration::minutes(rest)));
        }
    }

    #[test]
    fn old_samples_are_dropped() {
        assert!(history(1000, |at| at).pools["pool"].samples.len() <= 241);
    }
}
