//! The search for nodes to remove or replace.

use tenon_model::{ClusterView, SearchRequest, SearchResult};

pub fn search(_view: &ClusterView, _request: &SearchRequest) -> SearchResult {
    SearchResult::default()
}
