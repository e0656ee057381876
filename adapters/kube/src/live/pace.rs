//! A limit on the rate of calls.

use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

pub(super) struct Pace {
    interval: Duration,
    /// How far ahead of the steady rate a burst may run.
    lead: Duration,
    /// When the next call would be due at the steady rate.
    due: Mutex<Instant>,
}

impl Pace {
    pub fn new(per_second: NonZeroU32, burst: NonZeroU32) -> Self {
        let interval = Duration::from_secs(1) / per_second.get();
        Self { interval, lead: interval * (burst.get() - 1), due: Mutex::new(Instant::now()) }
    }

    /// Books a call, and says how long it must wait.
    pub fn book(&self, now: Instant) -> Duration {
        let mut due = self.due.lock().unwrap_or_else(PoisonError::into_inner);
        let turn = now.max(*due);
        *due = turn + self.interval;
        (turn - now).saturating_sub(self.lead)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_the_rest_follow_at_the_rate() {
        let pace = Pace::new(NonZeroU32::new(10).unwrap(), NonZeroU32::new(2).unwrap());
        let waits = |now| [(); 4].map(|()| pace.book(now).as_millis());
        let start = Instant::now();
        assert_eq!(waits(start), [0, 0, 100, 200]);
        assert_eq!(waits(start + Duration::from_secs(60)), [0, 0, 100, 200]);
    }
}
