//! Bin packing by price, in integers. `docs/packing.md` describes the method.
//!
//! Whether something fits is decided in integers. Floats only guide the search and compute the bound, and only
//! through `+ - * /`, `ceil` and comparisons, which give the same bits on every machine.

#![deny(clippy::disallowed_methods, clippy::iter_over_hash_type)]

mod catalog;
mod construct;
mod drafts;
mod fleet;
mod knapsack;
mod landed;
mod last_call;
mod layout;
mod needs;
mod part;
mod patterns;
mod planned;
mod prepare;
mod problem;
mod random;
mod repair;
mod scenario;
mod scheduler;
mod simplex;
mod solve;
mod spares;
mod split;

pub use problem::{Bin, BinKind, BinLimit, ItemClass, Objective, Packing, Problem, Spare};
pub use solve::{lower_bound, pack};
