//! Holds the journaled types to the files in `schema/`. With `TENON_WRITE=1` it writes those of the present format.

mod samples;
mod stored;

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_reflection::{ContainerFormat, Registry, VariantFormat};
use tenon_actors::index::{Chapter, Note, Stamp};
use tenon_actors::message::Record;
use tenon_actors::{FORMAT_VERSION, Snapshot};
use tenon_journal::{DecodeError, Decoder};
use tenon_model::{Catalog, CatalogChange, Settings};

use samples::Sampler;

/// The fields that a released format has and that were removed on purpose, as `Type.field` or `Enum::Variant.field`.
const REMOVED: [&str; 1] = ["Chapter.version"];

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("schema").join(name)
}

fn journaled() -> Sampler {
    Sampler::default().with::<Record>().with::<Snapshot>()
}

fn journaled_and_indexed() -> Sampler {
    journaled().with::<Chapter>().with::<Stamp>().with::<Note>()
}

fn text(registry: &Registry) -> String {
    let lines = registry.iter().map(|(name, shape)| format!("\"{name}\": {}", serde_json::to_string(shape).unwrap()));
    format!("{{\n{}\n}}\n", lines.collect::<Vec<_>>().join(",\n"))
}

#[test]
fn journaled_types_match_the_schema_of_this_format() {
    let (records, mut index) = (journaled().registry(), journaled_and_indexed().registry());
    index.retain(|name, _| !records.contains_key(name));
    for (name, registry) in [(format!("v{FORMAT_VERSION}.json"), records), ("index.json".to_owned(), index)] {
        if std::env::var_os("TENON_WRITE").is_some() {
            fs::write(file(&name), text(&registry)).unwrap();
        }
        let is_current = fs::read_to_string(file(&name)).unwrap() == text(&registry);
        assert!(is_current, "the types differ from schema/{name}; docs/compatibility.md says what to do");
    }
}

/// The schema of each earlier format, with that of its indexes where they hold none.
fn earlier_schemas() -> impl Iterator<Item = (u32, String)> {
    let read = |name: String| fs::read_to_string(file(&name));
    (1..FORMAT_VERSION).map(move |it| {
        (it, read(format!("v{it}.json")).unwrap() + &read(format!("v{it}-index.json")).unwrap_or_default())
    })
}

#[test]
fn the_present_types_read_every_field_and_variant_of_every_earlier_format() {
    type Read = fn(&Decoder, &str, &[u8]) -> Result<(), DecodeError>;
    let roots: [(&str, Read); 8] = [
        ("Record", |decoder, name, bytes| decoder.decode::<Record>(name, bytes).map(drop)),
        ("Snapshot", |decoder, name, bytes| decoder.decode::<Snapshot>(name, bytes).map(drop)),
        ("Chapter", |decoder, name, bytes| decoder.decode::<Chapter>(name, bytes).map(drop)),
        ("Stamp", |decoder, name, bytes| decoder.decode::<Stamp>(name, bytes).map(drop)),
        ("Note", |decoder, name, bytes| decoder.decode::<Note>(name, bytes).map(drop)),
        ("Settings", |decoder, name, bytes| decoder.decode::<Settings>(name, bytes).map(drop)),
        ("Catalog", |decoder, name, bytes| decoder.decode::<Catalog>(name, bytes).map(drop)),
        ("CatalogChange", |decoder, name, bytes| decoder.decode::<CatalogChange>(name, bytes).map(drop)),
    ];
    for (format, schema) in earlier_schemas() {
        let (registry, decoder) = (stored::registry(&schema), Decoder::for_schema(&schema).unwrap());
        for (name, read) in roots.iter().filter(|(name, _)| format == 1 || registry.contains_key(*name)) {
            for (bytes, variants) in stored::values(&registry, name) {
                if let Err(error) = read(&decoder, name, &bytes) {
                    panic!("a {name} of format {format} with {variants:?} cannot be read any more: {error}");
                }
            }
        }
    }
}

/// A field that is renamed without an alias would be skipped, and take its default in silence.
fn skipped_fields(earlier: &Registry, present: &Sampler) -> Vec<String> {
    let structs = earlier.iter().flat_map(|(name, shape)| match shape {
        ContainerFormat::Struct(fields) => vec![(name.clone(), fields)],
        ContainerFormat::Enum(variants) => Vec::from_iter(variants.values().filter_map(|it| match &it.value {
            VariantFormat::Struct(fields) => Some((format!("{name}::{}", it.name), fields)),
            _ => None,
        })),
        _ => Vec::new(),
    });
    let fields = structs.flat_map(|(name, fields)| fields.iter().map(move |field| (name.clone(), &field.name)));
    let skipped = fields.filter(|(name, field)| present.fields(name).is_some_and(|known| !known.contains(&&***field)));
    skipped.map(|(name, field)| format!("{name}.{field}")).collect()
}

#[test]
fn no_field_of_an_earlier_format_is_skipped_by_accident() {
    let present = journaled_and_indexed();
    for (format, schema) in earlier_schemas() {
        let mut skipped = skipped_fields(&stored::registry(&schema), &present);
        skipped.retain(|field| !REMOVED.contains(&&**field));
        assert!(skipped.is_empty(), "{skipped:?} of format {format}: give each an alias, or list it as removed");
    }
}

#[test]
fn these_checks_see_into_nested_enums_and_tell_an_alias_from_a_loss() {
    mod old {
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum Inner {
            Usual,
            Rare { count: u32, note: Option<String> },
        }
    }
    #[derive(Serialize, Deserialize)]
    enum Inner {
        Usual,
        Rare {
            #[serde(alias = "count")]
            total: u32,
            remark: Option<String>,
            added: bool,
        },
    }
    #[derive(Serialize, Deserialize)]
    enum Outer<T> {
        Nothing,
        Many(Vec<Option<T>>),
    }
    let (earlier, present) =
        (Sampler::default().with::<Outer<old::Inner>>(), Sampler::default().with::<Outer<Inner>>());
    let earlier = earlier.registry();
    assert_eq!(skipped_fields(&earlier, &present), ["Inner::Rare.note"]);
    let schema = text(&present.registry());
    assert!(schema.contains(r#"[{"total":"U32"},{"remark":{"OPTION":"STR"}},{"added":"BOOL"}]"#), "{schema}");

    let decoder = Decoder::for_schema(&text(&earlier)).unwrap();
    let values = stored::values(&earlier, "Outer").into_iter();
    let errors: Vec<_> =
        values.filter_map(|(bytes, _)| decoder.decode::<Outer<Inner>>("Outer", &bytes).err()).collect();
    assert_eq!(Vec::from_iter(errors.iter().map(ToString::to_string)), ["missing field `added`"]);
}
