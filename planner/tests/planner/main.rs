//! The planner through its public functions, on a small catalogue.

mod checker;
mod claims;
mod consolidation;
mod generated;
mod moves;
mod pools;
mod replacement;
mod rules;
mod support;
mod topology;
