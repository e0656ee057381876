//! An append-only, checksummed log of records and snapshots.
//!
//! A journal is a row of spans. Each span is a chain of entries: a head, a snapshot, then records. In a directory a
//! span is a sled database of its own, and in an export it is a stretch of the one file.

mod archive;
mod codec;
mod decoder;
mod directory;
mod entry;
mod error;
mod export;
mod header;
mod index;
mod reader;
mod schema;
mod scratch;
mod set_aside;
mod span;
mod store;
mod writer;

pub use archive::Limit;
pub use decoder::{DecodeError, Decoder, Journaled};
pub use error::Error;
pub use export::Composer;
pub use reader::Reader;
pub use scratch::Scratch;
pub use set_aside::{LockedDirectory, SetAside};
pub use span::{Identity, Span};
pub use writer::{DiskUse, Writer};
