//! A pool's disruption budgets.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use serde::{Deserialize, Serialize};

use crate::{Duration, Name, Pool, Timestamp};

/// A pool's budgets can name the first three and the last, and a NodePolicy all but the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum BudgetReason {
    Underutilized,
    Empty,
    Drifted,
    Expired,
    OverMax,
    Unhealthy,
}

impl BudgetReason {
    /// An empty list stands for every reason.
    pub fn is_among(self, reasons: &[Self]) -> bool {
        reasons.is_empty() || reasons.contains(&self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BudgetSize {
    Nodes(u32),
    Percent(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BudgetSchedule {
    /// Five-field cron or an `@` name, in UTC.
    pub cron: Name,
    pub duration: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    pub size: BudgetSize,
    /// `None` for always.
    pub schedule: Option<BudgetSchedule>,
    /// Empty for all.
    pub reasons: Vec<BudgetReason>,
}

impl Budget {
    /// Karpenter 1.16 takes omitted reasons for its first three, which leaves out only repair. So those three together
    /// also cover the reasons that Karpenter does not have, and only a budget that names repair covers it.
    fn covers(&self, reason: BudgetReason) -> bool {
        use BudgetReason::{Drifted, Empty, Underutilized, Unhealthy};
        let names = |reason| self.reasons.contains(&reason);
        let names_all = self.reasons.is_empty() || [Underutilized, Empty, Drifted].into_iter().all(names);
        names(reason) || (names_all && reason != Unhealthy)
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self { size: BudgetSize::Percent(10), schedule: None, reasons: Vec::new() }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cron:?} is not a five-field cron schedule: {problem}")]
pub struct ScheduleError {
    cron: Name,
    problem: String,
}

impl BudgetSchedule {
    pub fn validate(&self) -> Result<(), ScheduleError> {
        self.parse().map(drop)
    }

    fn parse(&self) -> Result<Cron, ScheduleError> {
        let fields = self.cron.split_whitespace().enumerate().map(|(index, field)| usual_spelling(field, index == 4));
        let pattern = fields.collect::<Vec<_>>().join(" ").replace("@midnight", "@daily");
        // Karpenter's parser takes `5/10` for "from 5, every 10".
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let parsed = parser.build().parse(&pattern);
        parsed.map_err(|problem| ScheduleError { cron: self.cron.clone(), problem: problem.to_string() })
    }

    /// Whether `now` lies in [firing, firing + duration).
    fn is_active(&self, now: Timestamp) -> Result<bool, ScheduleError> {
        let window_start = (now - self.duration).whole_seconds().max(Timestamp(0));
        let firing = self.parse()?.find_next_occurrence(&window_start.to_utc(), false);
        Ok(firing.is_ok_and(|firing| firing.timestamp_millis() <= now.0))
    }
}

/// A field as Karpenter's parser takes it, where other parsers refuse it or mean something else.
fn usual_spelling(field: &str, is_weekday: bool) -> String {
    let respell = |entry: &str| match entry.split_once('/') {
        // Its week ends on Saturday.
        Some((day, step)) if is_weekday && !day.contains(['-', '*']) => format!("{day}-6/{step}"),
        _ if entry.eq_ignore_ascii_case("sun-sun") => "sun".to_owned(),
        _ => entry.to_owned(),
    };
    let entries: Vec<_> = field.replace('?', "*").split(',').filter(|entry| !entry.is_empty()).map(respell).collect();
    // This matters for the two fields of days: where neither is `*`, either may match.
    if entries.iter().any(|entry| entry == "*" || entry == "*/1") { "*".to_owned() } else { entries.join(",") }
}

impl Pool {
    /// How many of its `nodes` may be disrupted at once, counting those already going. A bad schedule allows none.
    pub fn budget(&self, reason: BudgetReason, nodes: u32, now: Timestamp) -> u32 {
        self.tightest_budget(reason, nodes, now).map_or(u32::MAX, |(_, allowed)| allowed)
    }

    /// The index of the budget that decides [`Self::budget`], and what it allows.
    pub fn tightest_budget(&self, reason: BudgetReason, nodes: u32, now: Timestamp) -> Option<(usize, u32)> {
        let allowance = |budget: &Budget| match budget.schedule.as_ref().map_or(Ok(true), |it| it.is_active(now)) {
            Err(_) if reason == BudgetReason::Unhealthy && !budget.covers(reason) => u32::MAX,
            Err(_) => 0,
            Ok(true) if budget.covers(reason) => match budget.size {
                BudgetSize::Nodes(count) => count,
                BudgetSize::Percent(percent) => nodes.saturating_mul(percent).div_ceil(100),
            },
            Ok(_) => u32::MAX,
        };
        let active = self.budgets.iter().map(allowance).enumerate().filter(|(_, allowed)| *allowed < u32::MAX);
        active.min_by_key(|(_, allowed)| *allowed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frozen(cron: &str, time: &str) -> bool {
        let schedule = Some(BudgetSchedule { cron: cron.into(), duration: Duration::minutes(60) });
        let budgets = vec![Budget { size: BudgetSize::Nodes(0), schedule, reasons: vec![] }];
        Pool { budgets, ..Pool::default() }.budget(BudgetReason::Empty, 10, time.parse().unwrap()) == 0
    }

    #[test]
    fn a_window_includes_its_start_and_not_its_end() {
        assert!(!frozen("0 9 * * *", "2026-01-01T08:59:59.999Z"));
        assert!(frozen("0 9 * * *", "2026-01-01T09:00:00Z"));
        assert!(frozen("0 9 * * *", "2026-01-01T09:59:59.999Z"));
        assert!(!frozen("0 9 * * *", "2026-01-01T10:00:00Z"));
        assert!(frozen("@midnight", "2026-01-01T00:30:00Z"));
        assert!(!frozen("@midnight", "2026-01-01T01:30:00Z"));
    }

    #[test]
    fn a_weekday_range_may_end_on_sunday() {
        assert!(frozen("0 9 * * sat-sun", "2026-01-03T09:30:00Z"));
        assert!(frozen("0 9 * * sat-sun", "2026-01-04T09:30:00Z"));
        assert!(!frozen("0 9 * * sat-sun", "2026-01-05T09:30:00Z"));
        assert!(frozen("0 9 * * 1-7", "2026-01-04T09:30:00Z"));
    }

    #[test]
    fn karpenters_default_reasons_cover_all_but_repair() {
        use BudgetReason::*;
        let frozen = |reasons: &[BudgetReason]| {
            let budgets = vec![Budget { size: BudgetSize::Nodes(0), schedule: None, reasons: reasons.to_vec() }];
            let pool = Pool { budgets, ..Pool::default() };
            [Empty, Expired, OverMax, Unhealthy].map(|reason| pool.budget(reason, 10, Timestamp(0)) == 0)
        };
        assert_eq!(frozen(&[]), [true, true, true, false]);
        assert_eq!(frozen(&[Empty, Drifted, Underutilized]), [true, true, true, false]);
        assert_eq!(frozen(&[Empty, Drifted]), [true, false, false, false]);
        assert_eq!(frozen(&[Unhealthy]), [false, false, false, true]);
    }

    #[test]
    fn a_bad_schedule_allows_nothing() {
        assert!(frozen("0 25 * * *", "2026-01-01T12:00:00Z"));
    }

    #[test]
    fn the_smallest_budget_for_the_reason_wins_and_percentages_round_up() {
        let drift = Budget { size: BudgetSize::Nodes(0), schedule: None, reasons: vec![BudgetReason::Drifted] };
        let pool = Pool { budgets: vec![Budget::default(), drift], ..Pool::default() };
        assert_eq!(pool.budget(BudgetReason::Empty, 11, Timestamp(0)), 2);
        assert_eq!(pool.budget(BudgetReason::Drifted, 11, Timestamp(0)), 0);
    }
}
