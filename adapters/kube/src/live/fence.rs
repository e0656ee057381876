//! What keeps a former leader from acting.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

/// It reads the clocks itself, because a process that was paused may run any task before its timers fire.
#[derive(Clone, Default)]
pub struct Fence(Arc<Mutex<State>>);

#[derive(Clone, Copy, Default)]
enum State {
    /// There is no election.
    #[default]
    Open,
    /// By both clocks, since the monotonic one stands still while a machine is suspended.
    Until(Instant, SystemTime),
    Closed,
}

impl Fence {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn extend(&self, from: (Instant, SystemTime), term: Duration) {
        let mut state = self.state();
        if !matches!(*state, State::Closed) {
            *state = State::Until(from.0 + term, from.1 + term);
        }
    }

    /// For good, ahead of giving up the lease.
    pub fn close(&self) {
        *self.state() = State::Closed;
    }

    /// Whether the lease went unrenewed for so long that another leader may be near.
    pub fn has_lapsed(&self) -> bool {
        matches!(*self.state(), State::Until(instant, time) if Instant::now() >= instant || SystemTime::now() >= time)
    }

    /// Drops `work` at whichever step it has reached once this process no longer leads, and then gives `None`.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        poll_fn(|context| {
            let closed = matches!(*self.state(), State::Closed);
            if closed || self.has_lapsed() { Poll::Ready(None) } else { work.as_mut().poll(context).map(Some) }
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[tokio::test]
    async fn work_under_way_takes_no_further_step_once_either_clock_has_passed_the_term() {
        let (instant, time) = (Instant::now(), SystemTime::now());
        for lapsed in [(instant, time + HOUR), (instant + HOUR, time)] {
            let fence = Fence::default();
            fence.extend((instant, time), HOUR);
            assert_eq!(fence.guard(async { 1 }).await, Some(1));
            let work = async {
                fence.extend(lapsed, Duration::ZERO);
                tokio::task::yield_now().await;
            };
            assert_eq!(fence.guard(work).await, None);
        }
    }

    #[tokio::test]
    async fn a_late_renewal_does_not_reopen_a_closed_fence() {
        let fence = Fence::default();
        fence.close();
        fence.extend((Instant::now(), SystemTime::now()), HOUR);
        assert_eq!((fence.guard(async {}).await, fence.has_lapsed()), (None, false));
    }
}
