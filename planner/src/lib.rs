//! Pure functions that fit pods to nodes and choose the nodes to launch.
#![allow(dead_code)]

mod blocks;
mod buffer;
mod drift;
mod first;
mod launch;
mod min_values;
mod overlay;
mod policy;
mod stock;
mod values;

pub use buffer::buffer_size;
pub use drift::drift;
pub use first::{bindable, fits, plan};
pub use launch::{PLANNED_OFFERING, launch_options, machine};
pub use overlay::overlay_faults;
pub use policy::policy_fault;
