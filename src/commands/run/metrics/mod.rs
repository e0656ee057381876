//! Metrics. Counters are folded from the records and gauges read from the view, so no state machine knows of them.

mod changes;
mod compressed;
mod conditions;
mod disruption;
mod gauges;
mod names;
mod records;
mod text;

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use compressed::CompressedText;
use names::*;
use tenon_kube::{ApiCall, PodDetails};
use tenon_model::{ClusterView, Money, Name, ObjectChange, ObjectName, Timestamp};
use tenon_records::{Author, CloudEffect, DisruptionReason, Event, Outcome, Record};
use tenon_runtime::Mailbox;
use tenon_runtime::ports::JournalState;
use text::{MetricRegistry, MetricsPage};

use super::logs::COMMIT;
use super::state::ControllerState;

pub struct MetricsConfig {
    /// Only Tenon's own metrics are shown then, so that Karpenter's dashboards count nothing twice.
    pub dry_run: bool,
    pub cloud: &'static str,
    pub lease: String,
    /// `None` leaves out what is about single pods, nodes and conditions.
    pub pods: Option<PodDetails>,
}

pub struct Metrics {
    config: MetricsConfig,
    state: Mutex<MetricsState>,
}

#[derive(Default)]
struct MetricsState {
    registry: MetricRegistry,
    /// Claims that are decided and not seen yet, with what they replace a node for.
    replacements: HashMap<Name, DisruptionReason>,
    /// Pods that have been Pending and never Ready.
    starting: HashSet<ObjectName>,
    /// Each Node's readiness changed at this time. The view does not say.
    ready_since: HashMap<Name, Timestamp>,
    blocked_repairs: disruption::BlockedRepairs,
    unsynced_since: Option<Instant>,
    /// What the first steps of merges have added to the hourly bill. A counter cannot fall, so later savings pay it.
    added_cost: Money,
}

impl Metrics {
    pub fn new(config: MetricsConfig) -> Self {
        Self { config, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, MetricsState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn begin_leading(&self) {
        self.state().unsynced_since = Some(Instant::now());
        records::start_at_zero(&mut self.state().registry);
    }

    pub fn api_call(&self, ApiCall { method, kind, code, took }: ApiCall) {
        let code = code.map_or("<error>".to_owned(), |code| code.to_string());
        let registry = &mut self.state().registry;
        registry.count(API_CALLS, &[("code", &code), ("method", method)]);
        registry.observe(API_DURATION, &[("verb", method), ("kind", kind)], took.as_secs_f64());
    }

    #[cfg(feature = "aws")]
    pub fn provider_reading(&self, name: &str, labels: text::LabelPairs, value: f64) {
        let Some(metric) = PROVIDER_METRICS.iter().find(|metric| metric.name == name) else { return };
        let registry = &mut self.state().registry;
        match metric.kind {
            text::MetricType::Counter => registry.add(metric, labels, value),
            text::MetricType::Histogram => registry.observe(metric, labels, value),
            _ => registry.set(metric, labels, value),
        }
    }

    pub fn cloud_call(&self, effect: &CloudEffect, outcome: &Outcome, took: Duration) {
        records::cloud_call(&mut self.state().registry, self.config.cloud, effect, outcome, took);
    }

    /// It visits every pod, so it belongs on a thread that may block.
    pub fn render(
        &self,
        controller_state: ControllerState,
        view: Option<&ClusterView>,
        mailboxes: &[Mailbox],
    ) -> CompressedText {
        let (mut page, config) = (MetricsPage::default(), &self.config);
        let (registry, ready_since, blocked_repairs, unsynced_since) = {
            let state = self.state();
            (state.registry.clone(), state.ready_since.clone(), state.blocked_repairs.clone(), state.unsynced_since)
        };
        registry.write(&mut page);

        let leads = matches!(controller_state, ControllerState::Listing | ControllerState::Synced);
        let role = match controller_state {
            _ if config.dry_run => "shadow",
            ControllerState::Starting => "starting",
            ControllerState::Standby => "standby",
            ControllerState::Listing | ControllerState::Synced => "leader",
        };
        let build = [("version", env!("CARGO_PKG_VERSION")), ("commit", COMMIT)];
        let arch = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        page.put(BUILD, &[build[0], build[1], ("goarch", arch)], 1.);
        page.put(INFO, &[build[0], build[1], ("role", role)], 1.);
        page.put(LEADER, &[("name", &config.lease)], f64::from(leads));
        // As in Karpenter, a standby has no such series, which would set off alerts on them.
        if leads {
            page.put(SYNCED, &[], f64::from(unsynced_since.is_none()));
            page.put(UNSYNCED, &[], unsynced_since.map_or(0., |since| since.elapsed().as_secs_f64()));
        }
        gauges::mailboxes(mailboxes, &mut page);
        if let Some(view) = view {
            let now = tenon_runtime::now();
            gauges::fleet(view, now, &mut page);
            gauges::costs(view, &mut page);
            if !config.dry_run {
                gauges::catalog(view, &mut page);
                disruption::budgets(view, now, &mut page);
                blocked_repairs.write(view, now, &mut page);
            }
            if let Some(pods) = &config.pods {
                gauges::nodes(view, pods, &mut page);
                gauges::pods(view, pods, &mut page);
                conditions::gauges(view, &ready_since, now, &mut page);
            }
        }
        page.finish(all().filter(|metric| !config.dry_run || metric.name.starts_with("tenon_")))
    }

    /// Gives an event for each condition that changes its status.
    pub fn changing(&self, change: &ObjectChange, before: &ClusterView, now: Timestamp) -> Vec<Event> {
        let (state, mut events) = (&mut *self.state(), Vec::new());
        changes::count(state, change, before, now);
        if self.config.pods.is_some() {
            conditions::count(state, change, before, now, &mut events);
        }
        events
    }

    pub fn appended(&self, record: &Record, view: &ClusterView) {
        records::count(&mut self.state(), record, view);
    }

    pub fn stepped(&self, author: Author, record: &Record, waited: Duration, took: Duration) {
        records::step(&mut self.state().registry, author, record, waited, took);
    }

    pub fn flushed(&self, took: Duration) {
        self.state().registry.observe(FLUSH, &[], took.as_secs_f64());
    }

    pub fn measured(&self, journal: JournalState) {
        let registry = &mut self.state().registry;
        registry.set(JOURNAL_WRITABLE, &[], f64::from(journal.writable));
        registry.set(JOURNAL_BYTES, &[], journal.bytes as f64);
        registry.set(JOURNAL_LIMIT, &[], journal.max_bytes as f64);
        registry.set(JOURNAL_DAMAGE, &[], journal.damaged_spans as f64);
        let set_aside = journal.set_aside.latest.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        registry.set(SET_ASIDE_TIME, &[], set_aside.unwrap_or_default().as_secs() as f64);
        registry.set(SET_ASIDE_BYTES, &[], journal.set_aside.bytes as f64);
    }
}

fn seconds(from: Timestamp, to: Timestamp) -> f64 {
    (to - from).0.max(0) as f64 / 1000.
}

fn flag(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}
