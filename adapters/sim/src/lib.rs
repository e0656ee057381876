//! A simulated EC2 and a simulated cluster.

pub mod catalog;
pub mod ec2;
pub mod scenario;

mod agenda;
mod cluster;
mod dice;
mod scheduler;

pub use scheduler::fits;
