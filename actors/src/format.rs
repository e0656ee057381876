//! The versions of the journal, and its snapshots.

use serde::{Deserialize, Serialize};
use tenon_journal::{Error, Identity, Reader, Span};

use crate::ledger::LedgerImage;
use crate::machine::Machine;
use crate::message::Record;

/// Goes up when a journaled type changes. A test holds the types to `schema/v<this>.json`.
pub const FORMAT_VERSION: u32 = 1;
/// Goes up when the same records would lead to other decisions, or when an actor's state changes shape.
pub const LOGIC_VERSION: u32 = 1;

const SCHEMA: &str = include_str!("../schema/v1.json");

pub fn identity() -> Identity {
    Identity { format: FORMAT_VERSION, logic: LOGIC_VERSION, schema: SCHEMA.to_owned() }
}

/// Everything needed to go on from one position. It is taken only while every actor has caught up, so no cursor lags
/// and no plan is under way.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub ledger: LedgerImage,
    /// Only the logic version that wrote these bytes reads them, which keeps private state out of the format.
    machines: Vec<u8>,
}

impl Snapshot {
    pub fn new(ledger: LedgerImage, machines: &[Machine]) -> Self {
        // Encoding plain data into memory cannot fail, and a replay would report the empty state as damage.
        let machines = bincode::serde::encode_to_vec(machines, bincode::config::standard()).unwrap_or_default();
        Self { ledger, machines }
    }

    /// Empty for a span of other logic.
    pub fn own_machines(&self, span: &Span) -> Vec<Machine> {
        (span.identity().logic == LOGIC_VERSION).then(|| self.machines()).flatten().map(Vec::from).unwrap_or_default()
    }

    pub fn machines(&self) -> Option<[Machine; 5]> {
        let config = bincode::config::standard().with_limit::<{ 1 << 30 }>();
        let (machines, _): (Vec<Machine>, _) = bincode::serde::decode_from_slice(&self.machines, config).ok()?;
        machines.try_into().ok()
    }
}

/// The place where a later format migrates the records of an earlier one.
pub fn records(reader: &Reader, span: &Span) -> Result<impl Iterator<Item = Result<Record, Error>> + use<>, Error> {
    match span.identity().format {
        FORMAT_VERSION => Ok(span.records()),
        found => Err(Error::Older { path: reader.path().into(), found }),
    }
}

#[cfg(test)]
mod tests {
    use serde_reflection::{Tracer, TracerConfig};
    use tenon_model as model;

    use super::*;
    use crate::message;

    fn current_schema() -> String {
        let mut tracer = Tracer::new(TracerConfig::default());
        // The tracer follows all variants only of the enums that it is given, and `registry` names any left out.
        macro_rules! trace {
            ($($kind:ty),* $(,)?) => { $(tracer.trace_simple_type::<$kind>().unwrap();)* };
        }
        trace!(
            model::AmiFamily,
            model::BindingMode,
            model::BudgetReason,
            model::BudgetSize,
            model::CapacityType,
            model::ConditionStatus,
            model::ConsolidationPolicy,
            model::DisruptionMode,
            model::DoNotDisrupt,
            model::Goal,
            model::HostId,
            model::KeepCause,
            model::Kind,
            model::MinValuesPolicy,
            model::Operator,
            model::OwnerKind,
            model::Placement,
            model::PodCount,
            model::PodPhase,
            model::PolicyScope,
            model::PreferencePolicy,
            model::PriceChange,
            model::ReservationKind,
            model::TaintEffect,
            model::Threshold,
            model::Object,
            model::Change,
            message::ActorId,
            message::Author,
            message::Churn,
            message::CommandOutcome,
            message::Interruption,
            message::Reason,
            message::Decision,
            message::CloudEffect,
            message::ClusterEffect,
            message::Effect,
            message::Outcome,
            message::Fact,
            message::Message,
            Record,
            Snapshot,
        );
        let types = tracer.registry().unwrap().into_iter();
        let lines = types.map(|(name, shape)| format!("\"{name}\": {}", serde_json::to_string(&shape).unwrap()));
        format!("{{\n{}\n}}\n", lines.collect::<Vec<_>>().join(",\n"))
    }

    #[test]
    fn journaled_types_match_the_schema_of_this_format() {
        let current = current_schema();
        if current != SCHEMA {
            let path = std::env::temp_dir().join("tenon-schema.json");
            std::fs::write(&path, current).unwrap();
            panic!(
                "A journaled type changed. Raise FORMAT_VERSION, add a migration, and save {} as the new version's schema.",
                path.display()
            );
        }
    }
}
