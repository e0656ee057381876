//! Lists the strings in the source of the code that decides.
//!
//! They are Tenon's own words, which an anonymized journal must keep: decisions compare facts with them, and reasons
//! are made of them. A list kept by hand would fall behind.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::Path;
use std::{env, fs};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Links to that code in the other crates. `cargo package` puts copies in their place.
const SOURCES: &str = "decision-sources";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCES}");
    let mut strings = BTreeSet::new();
    read(Path::new(SOURCES), &mut strings)?;
    let lines: Vec<_> = strings.into_iter().collect();
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("strings.txt"), lines.join("\n"))?)
}

fn read(path: &Path, strings: &mut BTreeSet<String>) -> Result<(), Box<dyn Error>> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| read(&entry?.path(), strings));
    }
    if path.extension().is_some_and(|extension| extension == "rs") && !path.ends_with("tests.rs") {
        collect(fs::read_to_string(path)?.parse()?, strings);
    }
    Ok(())
}

fn collect(tokens: TokenStream, strings: &mut BTreeSet<String>) {
    let mut tokens = tokens.into_iter();
    while let Some(token) = tokens.next() {
        match token {
            TokenTree::Group(group) => {
                let inside = group.stream();
                let is_attribute = |start| {
                    group.delimiter() == Delimiter::Bracket && inside.to_string().replace(' ', "").starts_with(start)
                };
                if is_attribute("cfg(test)") {
                    tokens.find(ends_item);
                } else if !is_attribute("doc=") {
                    collect(inside, strings);
                }
            }
            TokenTree::Literal(literal) => {
                if let Some(text) = literal.to_string().strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
                    strings.insert(text.replace("\\n", " ").replace(['\n', '\\'], " "));
                }
            }
            // The variants of an enum are printed by their names.
            TokenTree::Ident(name) if name.to_string().starts_with(char::is_uppercase) => {
                strings.extend(Some(name.to_string()).filter(|name| name.contains(char::is_lowercase)));
            }
            _ => {}
        }
    }
}

fn ends_item(token: &TokenTree) -> bool {
    match token {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        TokenTree::Punct(mark) => mark.as_char() == ';',
        _ => false,
    }
}
