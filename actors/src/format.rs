//! The versions of the journal, and its snapshots.

use serde::{Deserialize, Serialize};
use tenon_journal::{Identity, Journaled, Span};
use tenon_model::ViewImage;

use crate::ledger::LedgerImage;
use crate::machine::Machine;
use crate::message::{Decision, Record};

/// Goes up when a journaled type changes after a release. A test holds the types to `schema/v<this>.json`.
pub const FORMAT_VERSION: u32 = 2;
/// Goes up when the same records would lead to other decisions, or when an actor's state changes shape.
pub const LOGIC_VERSION: u32 = 2;

const SCHEMA: &str = include_str!("../schema/v2.json");

pub fn identity() -> Identity {
    Identity { format: FORMAT_VERSION, logic: LOGIC_VERSION, schema: SCHEMA.to_owned() }
}

/// Whether this build can read the state of a span's actors, and so decide as they did. That state holds journaled
/// types by position, so it takes the same schema as well as the same logic.
pub(crate) fn has_own_actors(span: &Span) -> bool {
    span.identity().logic == LOGIC_VERSION && span.has_present_schema::<Snapshot>()
}

impl Journaled for Record {
    const NAME: &str = "Record";
    const FORMAT: u32 = FORMAT_VERSION;
    const SCHEMA: &str = SCHEMA;
}

impl Journaled for Snapshot {
    const NAME: &str = "Snapshot";
    const FORMAT: u32 = FORMAT_VERSION;
    const SCHEMA: &str = SCHEMA;
}

/// Everything needed to go on from one position. It is taken only while every actor has caught up, so no cursor lags
/// and no plan is under way.
#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub(crate) ledger: LedgerImage,
    /// Only the logic version that wrote these bytes reads them, which keeps private state out of the format.
    machines: Vec<u8>,
    /// Why nodes stay, since the records that said so may not be kept, and later logic cannot ask the actors.
    #[serde(default)]
    pub(crate) reasons: Vec<Decision>,
}

impl Snapshot {
    pub(crate) fn new(ledger: LedgerImage, machines: &[Machine]) -> Self {
        let disruptor = machines.iter().find_map(|it| if let Machine::Disruptor(it) = it { Some(it) } else { None });
        let reasons = disruptor.into_iter().flat_map(|disruptor| disruptor.standing_reasons()).collect();
        // Encoding plain data into memory cannot fail, and a replay would report the empty state as damage.
        let machines = bincode::serde::encode_to_vec(machines, bincode::config::standard()).unwrap_or_default();
        Self { ledger, machines, reasons }
    }

    pub fn view(&self) -> &ViewImage {
        &self.ledger.view
    }

    pub(crate) fn machines(&self) -> Option<[Machine; 5]> {
        let config = bincode::config::standard().with_limit::<{ 1 << 30 }>();
        let (machines, _): (Vec<Machine>, _) = bincode::serde::decode_from_slice(&self.machines, config).ok()?;
        machines.try_into().ok()
    }
}
