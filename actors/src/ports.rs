//! What adapters implement for a live controller.

use futures::future::BoxFuture;

use crate::message::{CloudEffect, ClusterEffect, Outcome};

/// Effects on one object are never in flight together. An implementation bounds each call in time, and leaves
/// retries to the actors, except those for a write conflict.
pub trait Cluster: Send + Sync {
    fn perform<'a>(&'a self, effect: &'a ClusterEffect) -> BoxFuture<'a, Outcome>;
}

pub trait Cloud: Send + Sync {
    fn perform<'a>(&'a self, effect: &'a CloudEffect) -> BoxFuture<'a, Outcome>;
}
