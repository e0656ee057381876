//! The messages, the five actors, their hosting and replay.

pub mod message;
pub mod ports;
