//! The compact format: a header of `key: value` lines, then one type a line with its cells set apart by spaces.

use tenon_model::Catalog;

use super::row::{Builder, Row};
use super::{CatalogError, made_up_id};

pub(super) fn parse(text: &str) -> Result<Catalog, CatalogError> {
    let mut builder = Builder::default();
    let mut columns: Vec<&str> = Vec::new();
    for (line, content) in (1..).zip(text.lines().map(str::trim)) {
        let error =
            |column: &str, problem: &str| CatalogError { line, column: column.to_owned(), problem: problem.to_owned() };
        if content.is_empty() || content.starts_with('#') {
            continue;
        }
        if !columns.is_empty() {
            let mut cells = content.split_ascii_whitespace();
            let named = columns.iter().copied().zip(cells.by_ref()).filter(|(_, cell)| *cell != "-");
            let named = named.map(|(column, cell)| (column, if cell == "\"\"" { "" } else { cell })).collect();
            if cells.next().is_some() {
                return Err(error("columns", "the row has more cells than there are columns"));
            }
            builder.add(&Row { line, cells: named })?;
            continue;
        }
        let catalog = &mut builder.catalog;
        match content.split_once(':').map(|(key, value)| (key, value.trim())) {
            Some(("region", region)) => catalog.region = region.into(),
            Some(("source", source)) => catalog.source = source.into(),
            Some(("zones", zones)) => catalog.zones.extend(zones.split_ascii_whitespace().map(|zone| {
                zone.split_once('=').map_or_else(|| (zone.into(), made_up_id(zone)), |(it, id)| (it.into(), id.into()))
            })),
            Some(("columns", _)) if catalog.region.is_empty() => return Err(error("region", "must precede columns")),
            Some(("columns", names)) => {
                for name in names.split_ascii_whitespace() {
                    if columns.contains(&name) {
                        return Err(error(name, "is listed twice"));
                    }
                    columns.push(name);
                }
            }
            _ => return Err(error("header", "expected region:, source:, zones: or columns:")),
        }
    }
    builder.finish()
}
