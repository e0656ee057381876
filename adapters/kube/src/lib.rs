//! Turns Kubernetes objects into facts, and effects into API calls.
pub mod live;
pub mod reduce;
pub mod manifest;
