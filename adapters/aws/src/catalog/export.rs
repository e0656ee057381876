//! One reading of a region, for a catalogue file.

use std::sync::Arc;

use tenon_model::Catalog;

use super::Market;
use crate::api::{Api, AwsError, NoRegion};
use crate::config::Sizing;

pub struct Export {
    pub catalog: Catalog,
    pub warnings: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    #[error(transparent)]
    Region(#[from] NoRegion),
    #[error("{0}; {remedy}", remedy = .0.remedy())]
    Aws(AwsError),
}

/// Reads a region once. `builtin` stands in for the Price List API.
pub async fn export(region: Option<&str>, builtin: Catalog) -> Result<Export, ExportError> {
    let market = Market::new(Arc::new(Api::connect(region, true).await?), builtin, Sizing::default());
    futures::try_join!(market.read_types(), market.read_spot_prices()).map_err(ExportError::Aws)?;
    let failure = match market.has_price_list() {
        true => market.read_on_demand_prices().await.err().map(|error| error.to_string()),
        false => Some("this region has no Price List API".to_owned()),
    };
    let catalog = market.catalog();
    let prices = if catalog.synthetic_spot { "on-demand and spot prices" } else { "on-demand prices" };
    let fallback = |cause| format!("{prices} are those of the built-in us-east-1 table: {cause}");
    Ok(Export { catalog, warnings: failure.map(fallback).into_iter().collect() })
}
