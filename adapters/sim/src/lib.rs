//! A simulated EC2 and a simulated cluster.

pub mod catalog;
pub mod ec2;
pub mod scenario;

mod agenda;
mod cluster;
mod dice;
mod driver;
mod faults;
#[cfg(test)]
mod fixtures;
mod judge;
mod recording;
mod report;
mod scheduler;

pub use driver::{Simulation, SimulationError};
pub use faults::Faults;
pub use recording::{Recorded, Recording, RecordingError};
pub use report::{Moment, PendingPod, Percentiles, Report, ReportedNode};
pub use scheduler::fits;
