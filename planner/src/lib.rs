//! Pure functions that fit pods to nodes and choose the nodes to launch.
//!
//! Hash maps here are only ever looked up, never walked, so no result depends on their order.

#![deny(clippy::disallowed_methods, clippy::iter_over_hash_type)]

mod blocks;
mod buffer;
mod class;
mod daemons;
mod drift;
mod face;
mod fit;
mod labels;
mod launch;
mod market;
mod min_values;
mod moved;
mod overlay;
mod plan;
mod policy;
mod rivals;
mod search;
mod site;
mod stock;
mod topology;
mod values;
mod volumes;

pub use buffer::buffer_size;
pub use daemons::{WaitingDaemon, daemon_faults, waiting_daemons};
pub use drift::{drift, had_class_drift};
pub use fit::{bindable, fits, is_early_for};
pub use launch::{is_exotic, launch_labels, launch_options, machine, planned_offering};
pub use moved::misplaced_pod;
pub use overlay::overlay_faults;
pub use plan::plan;
pub use policy::policy_fault;
pub use rivals::{Loss, Rival, rivals};
pub use search::search;

/// For hot paths. It is only ever looked up, since its order differs from run to run.
type Lookup<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
