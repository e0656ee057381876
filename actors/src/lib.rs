//! The messages, the five actors, their hosting and replay.
//!
//! [`Controller`] hosts the actors on actix, against real adapters. [`Engine`] runs the same state machines on one
//! thread and a clock of the caller's, for simulation and tests. [`replay`] runs them over a journal.

mod audit;
mod disk;
mod engine;
mod format;
pub mod index;
mod latest;
#[deny(clippy::disallowed_methods, clippy::iter_over_hash_type)]
mod ledger;
#[deny(clippy::disallowed_methods, clippy::iter_over_hash_type)]
mod limits;
mod listing;
mod live;
mod logs;
#[deny(clippy::disallowed_methods, clippy::iter_over_hash_type)]
mod machine;
pub mod message;
mod opening;
pub mod ports;
#[deny(clippy::disallowed_methods, clippy::iter_over_hash_type)]
mod reasons;
mod replay;
mod retention;
mod volume;
mod writer;

pub use audit::{Audit, AuditEntry};
pub use disk::Disk;
pub use engine::Engine;
pub use format::{FORMAT_VERSION, LOGIC_VERSION, Snapshot, identity};
pub use latest::{recorded_catalog, recorded_view};
pub use live::{Controller, ControllerHandle, Mailbox, now};
pub use replay::{ClusterAt, Divergence, Replay, Rerun, SpanStart, State, Until, ViewFold, replay, snapshot_after};
pub use retention::Retention;
pub use writer::{ReadError, Setup, StartError};
