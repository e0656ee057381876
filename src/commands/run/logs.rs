//! JSON lines on stderr, in Karpenter's shape.

use std::fmt;
use std::io::{self, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Map, Value};
use tenon_model::Timestamp;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// Fields whose text is JSON.
const EMBEDDED: [&str; 5] = ["disrupted-nodes", "replacement-nodes", "Node", "NodeClaim", "NodePool"];

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogLevel {
    Debug,
    #[value(alias = "")]
    Info,
    Error,
}

pub fn init(level: LogLevel) {
    let level = match level {
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Info => Level::INFO,
        LogLevel::Error => Level::ERROR,
    };
    // kube's own logs can quote whole objects, env values included. Its errors reach ours.
    let layer = JsonLines.with_filter(Targets::new().with_target("tenon", level));
    _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer));
}

struct JsonLines;

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let millis = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        let time = Timestamp(i64::try_from(millis).unwrap_or(i64::MAX));
        let mut line = Line(Map::new());
        line.set("level", event.metadata().level().as_str());
        line.set("time", time.to_string());
        line.set("logger", "controller");
        line.set("message", "");
        event.record(&mut line);
        _ = io::stderr().write_all(format!("{}\n", Value::Object(line.0)).as_bytes());
    }
}

struct Line(Map<String, Value>);

impl Line {
    fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.into(), value.into());
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, text: &str) {
        let embedded = EMBEDDED.contains(&field.name()).then(|| serde_json::from_str::<Value>(text).ok());
        self.set(field.name(), embedded.flatten().unwrap_or_else(|| text.into()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field.name(), value);
    }
}
