//! Readings for metrics, under Karpenter's names, of what happens inside the provider and never becomes a record.

use std::sync::OnceLock;

type Meter = dyn Fn(&str, &[(&str, &str)], f64) + Send + Sync;

static METER: OnceLock<Box<Meter>> = OnceLock::new();

/// `meter` is given each reading's name, labels and value. Only the first one of a process counts.
pub fn report_readings_to(meter: impl Fn(&str, &[(&str, &str)], f64) + Send + Sync + 'static) {
    _ = METER.set(Box::new(meter));
}

pub(crate) fn report(name: &str, labels: &[(&str, &str)], value: f64) {
    if let Some(meter) = METER.get() {
        meter(name, labels, value);
    }
}
