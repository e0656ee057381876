//! The planner through its public functions, on a small catalogue.

mod checker;
mod claims;
mod generated;
mod pools;
mod rules;
mod support;
mod topology;
