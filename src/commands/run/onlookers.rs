//! Hands what the controller does to the metrics and the events.

use std::sync::Arc;
use std::time::Duration;

use tenon_actors::message::{Author, Record};
use tenon_actors::ports::{JournalState, Observer};
use tenon_model::{Change, ClusterView, Timestamp};

use super::events::Events;
use super::metrics::Metrics;

pub struct Onlookers {
    pub metrics: Arc<Metrics>,
    /// `None` in a dry run.
    pub events: Option<Events>,
}

impl Observer for Onlookers {
    fn changing(&self, change: &Change, before: &ClusterView, now: Timestamp) {
        let transitions = self.metrics.changing(change, before, now);
        if let Some(events) = &self.events {
            transitions.into_iter().for_each(|event| events.publish(event));
        }
    }

    fn appended(&self, record: &Record, view: &ClusterView) {
        self.metrics.appended(record, view);
        self.events.iter().for_each(|events| events.appended(record, view));
    }

    fn stepped(&self, author: Author, record: &Record, waited: Duration, took: Duration) {
        self.metrics.stepped(author, record, waited, took);
    }

    fn flushed(&self, took: Duration) {
        self.metrics.flushed(took);
    }

    fn measured(&self, journal: JournalState) {
        self.metrics.measured(journal);
    }
}
