//! The AWS provider: it turns EC2 and its sibling services into facts, and effects into calls.

mod api;
mod catalog;
mod class;
mod cluster;
mod config;
mod doctor;
mod housekeeping;
mod instances;
mod interruptions;
mod launch;
mod meter;
mod ownership;
mod provider;
mod tags;
mod user_data;

use std::sync::{Mutex, MutexGuard, PoisonError};

use tenon_actors::now;
use tenon_model::Timestamp;

pub use api::{AwsError, NoRegion};
pub use catalog::{Export, ExportError, export};
pub use cluster::{ApiServer, ClassObject, Cluster, Mirror};
pub use config::{Config, Sizing};
pub use doctor::{Check, Trouble, examine};
pub use meter::report_readings_to;
pub use provider::Provider;

fn timestamp(time: &aws_sdk_ec2::primitives::DateTime) -> Timestamp {
    Timestamp(time.secs().saturating_mul(1000))
}

/// A panic in one call must not take every later one with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A number that stands for these texts in a name.
fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> u64 {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
    }
    let mut bytes = [0; 8];
    hasher.finalize_xof().fill(&mut bytes);
    u64::from_le_bytes(bytes)
}
