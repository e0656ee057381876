//! YAML streams.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle};
use serde_json::{Map, Number, Value};

use super::ManifestError;
use super::document::Lines;
use super::tree::{Node, Tree};

/// Aliases of aliases grow exponentially, so one object may copy only so many values.
const MOST_COPIED: usize = 1_000_000;

pub fn parse(text: impl Iterator<Item = char>, tree: &mut Tree<'_>) -> Result<(), ManifestError> {
    let mut anchors = HashMap::<usize, Node>::new();
    let mut open_anchors = Vec::new();
    let mut copied = 0;
    for event in Parser::new_from_iter(text) {
        let (event, span) =
            event.map_err(|it| tree.error(it.marker().line(), format!("not valid YAML: {}", it.info())))?;
        let line = span.start.line();
        let (node, anchor) = match event {
            Event::MappingStart(anchor, _) | Event::SequenceStart(anchor, _) => {
                let is_map = matches!(event, Event::MappingStart(..));
                tree.begin(if is_map { Map::new().into() } else { Value::Array(Vec::new()) }, line)?;
                open_anchors.push(anchor);
                continue;
            }
            Event::MappingEnd | Event::SequenceEnd => (tree.end()?, open_anchors.pop().unwrap_or(0)),
            Event::Scalar(text, style, anchor, tag) => {
                let is_text = style != ScalarStyle::Plain || tag.is_some_and(|tag| tag.suffix == "str");
                let typed = if is_text || tree.awaits_key() { None } else { resolve(&text) };
                (Node::leaf(typed.unwrap_or_else(|| text.into_owned().into()), line), anchor)
            }
            Event::Alias(anchor) => {
                let node = anchors.get(&anchor).ok_or_else(|| tree.error(line, "the alias has no complete anchor"))?;
                let (values, depth) = measure(&node.lines);
                copied += values;
                if copied > MOST_COPIED || depth + tree.depth() > 256 {
                    return Err(tree.error(line, "the aliases expand to too much"));
                }
                (node.clone(), 0)
            }
            Event::DocumentStart(_) => {
                copied = 0;
                continue;
            }
            _ => continue,
        };
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        tree.add(node)?;
    }
    Ok(())
}

/// How many values there are, and how deep they go.
fn measure(lines: &Lines) -> (usize, usize) {
    lines.children.iter().map(measure).fold((1, 1), |(values, depth), child| (values + child.0, depth.max(child.1 + 1)))
}

/// What an unquoted scalar is, unless it is text.
fn resolve(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "true" | "True" | "TRUE" => Some(true.into()),
        "false" | "False" | "FALSE" => Some(false.into()),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => number(&text.replace('_', "")),
        _ => None,
    }
}

/// kubectl reads YAML 1.1, where a leading zero means octal.
fn number(text: &str) -> Option<Value> {
    let radixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let integer =
        radixes.iter().find_map(|(prefix, radix)| i64::from_str_radix(text.strip_prefix(prefix)?, *radix).ok());
    integer.map(Value::from).or_else(|| Number::from_f64(text.parse().ok()?).map(Value::Number))
}
