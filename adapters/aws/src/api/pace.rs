//! Keeps calls inside AWS's rate limits.

use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::action::Allowance;
use crate::lock;

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(20);

/// A copy of the token bucket that AWS keeps for one action. Callers are served in their order.
pub(super) struct Pace {
    interval: Duration,
    /// How long an empty bucket takes to fill.
    depth: Duration,
    full_at: Mutex<Instant>,
}

impl Pace {
    pub fn new(allowance: Allowance) -> Self {
        let interval = Duration::from_secs(1) / allowance.per_second;
        Self { interval, depth: interval * allowance.burst, full_at: Mutex::new(Instant::now()) }
    }

    /// Takes a token, and says how long it is until that token exists.
    pub fn book(&self, now: Instant) -> Duration {
        let mut full_at = lock(&self.full_at);
        *full_at = now.max(*full_at) + self.interval;
        full_at.duration_since(now).saturating_sub(self.depth)
    }

    /// AWS says that its bucket is empty: others in the account draw on it too.
    pub fn empty(&self, now: Instant) {
        let mut full_at = lock(&self.full_at);
        *full_at = (now + self.depth).max(*full_at);
    }
}

/// Doubles with each failure, and its upper half is random.
pub(crate) fn backoff(failures: u32) -> Duration {
    let longest = FIRST_BACKOFF.saturating_mul(1 << failures.min(16)).min(LONGEST_BACKOFF);
    longest.mul_f64(0.5 + (RandomState::new().hash_one(()) % 500) as f64 / 1000.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Action;

    #[test]
    fn five_hundred_fleets_never_overdraw_ec2s_bucket() {
        let pace = Pace::new(Action::CreateFleet.allowance());
        let now = Instant::now();
        let waits: Vec<_> = (0..500).map(|_| pace.book(now)).collect();
        for (sent, wait) in (1..).zip(&waits) {
            assert!(sent <= 50 + wait.as_millis() * 5 / 1000, "call {sent} after {wait:?}");
        }
        assert_eq!((waits[49], waits[499]), (Duration::ZERO, Duration::from_secs(90)));
    }

    #[test]
    fn throttling_ends_the_burst() {
        let pace = Pace::new(Action::CreateFleet.allowance());
        let now = Instant::now();
        pace.empty(now);
        assert_eq!(pace.book(now), Duration::from_millis(200));
    }
}
