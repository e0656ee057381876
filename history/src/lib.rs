//! What became of every node and pod in some journals, and why.
//!
//! A [`History`] is folded from the journals' indexes. Stories, audit reports and charts are all read from it.

mod feed;
mod find;
mod fleet;
mod fold;
mod history;
mod life;
mod merge;
mod report;
mod series;
mod story;
mod totals;
mod words;

pub use feed::{Feed, FeedQuery};
pub use find::Unknown;
pub use fleet::Fleet;
pub use history::{History, Place};
pub use report::{Filter, Row};
pub use series::{Series, Timeline};
pub use story::{Line, Story};
pub use totals::Totals;
pub use words::{count, dollars};
