//! Bin packing by price, in integers.

mod problem;

pub use problem::{Bin, BinKind, BinLimit, ItemClass, Objective, Packing, Problem};
