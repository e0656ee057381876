//! Bin packing by price, in integers.

mod greedy;
mod problem;

pub use greedy::{lower_bound, pack};
pub use problem::{Bin, BinKind, BinLimit, ItemClass, Objective, Packing, Problem};
