//! Turns Kubernetes objects into facts, and effects into API calls.
pub mod live;
pub mod manifest;
pub mod reduce;
