//! YAML streams.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::BufRead;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use libyaml_safer::{Encoding, EventData, Mark, Parser, ScalarStyle};
use serde_json::{Map, Number, Value};

use super::ManifestError;
use super::document::Lines;
use super::error::UNRENDERED;
use super::tree::{MOST_DEPTH, Node, Tree};

/// Aliases of aliases grow exponentially, so one document may copy only so many values.
const MOST_COPIED: usize = 1_000_000;
const MOST_COPIED_TEXT: usize = 64 << 20;

thread_local! {
    static PARSING: Cell<bool> = const { Cell::new(false) };
}

/// The parser panics on a few malformed tags, where it should return an error. That is no fault to report to the user.
fn without_panic<T>(parse: impl FnOnce() -> T) -> Option<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !PARSING.get() {
                report(panic);
            }
        }));
    });
    PARSING.set(true);
    let parsed = panic::catch_unwind(AssertUnwindSafe(parse)).ok();
    PARSING.set(false);
    parsed
}

/// `templated` are the lines that may hold a template's action.
pub fn parse(text: impl BufRead, tree: &mut Tree<'_>, templated: &[usize]) -> Result<(), ManifestError> {
    let mut parser = Parser::new();
    parser.set_encoding(Encoding::Utf8);
    parser.set_input(text);
    let mut anchors = HashMap::<String, Node>::new();
    let mut open_anchors = Vec::new();
    let (mut copied, mut line) = (Copied::default(), 1);
    let malformed = "not valid YAML: from here on, something such as a tag (!name) is malformed";
    while let Some(event) = without_panic(|| parser.next()).ok_or_else(|| tree.error(line, malformed))? {
        let event = event.map_err(|error| syntax_error(&error, tree, templated))?;
        line = line_of(event.start_mark);
        let is_map = matches!(event.data, EventData::MappingStart { .. });
        let (node, anchor) = match event.data {
            EventData::MappingStart { anchor, .. } | EventData::SequenceStart { anchor, .. } => {
                tree.begin(if is_map { Map::new().into() } else { Value::Array(Vec::new()) }, line)?;
                open_anchors.push(anchor);
                continue;
            }
            EventData::MappingEnd | EventData::SequenceEnd => (tree.end()?, open_anchors.pop().flatten()),
            EventData::Scalar { value, style, anchor, tag, .. } => {
                let is_text = match tag.as_deref().and_then(|tag| tag.strip_prefix("tag:yaml.org,2002:")) {
                    Some("str") => true,
                    Some("int" | "float" | "bool" | "null") => false,
                    _ => style != ScalarStyle::Plain,
                };
                let typed = if is_text || tree.awaits_key() { None } else { resolve(&value) };
                (Node::leaf(typed.unwrap_or(Value::String(value)), line), anchor)
            }
            EventData::Alias { anchor } => {
                let node = anchors.get(&anchor).ok_or_else(|| tree.error(line, format!("*{anchor} has no anchor")))?;
                (copied.copy(node, tree, line)?, None)
            }
            EventData::DocumentStart { .. } => {
                anchors.clear();
                copied = Copied::default();
                continue;
            }
            _ => continue,
        };
        if let Some(anchor) = anchor {
            // Anchors within anchors keep the same values once for each level.
            let is_nested = open_anchors.iter().any(Option::is_some);
            anchors.insert(anchor, if is_nested { copied.copy(&node, tree, line)? } else { node.clone() });
        }
        tree.add(node)?;
    }
    Ok(())
}

#[derive(Default)]
struct Copied {
    values: usize,
    text: usize,
}

impl Copied {
    fn copy(&mut self, node: &Node, tree: &Tree<'_>, line: usize) -> Result<Node, ManifestError> {
        let (values, depth) = measure(&node.lines);
        self.values += values;
        self.text += text_length(&node.value);
        if self.values > MOST_COPIED || self.text > MOST_COPIED_TEXT || depth + tree.depth() > MOST_DEPTH {
            let limits = format!("{MOST_COPIED} values, {} MiB and {MOST_DEPTH} levels", MOST_COPIED_TEXT >> 20);
            return Err(tree.error(line, format!("the aliases expand to too much: the limits are {limits}")));
        }
        Ok(node.clone())
    }
}

fn line_of(mark: Mark) -> usize {
    usize::try_from(mark.line + 1).unwrap_or(usize::MAX)
}

fn syntax_error(error: &libyaml_safer::Error, tree: &Tree<'_>, templated: &[usize]) -> ManifestError {
    let Some(line) = error.problem_mark().map(line_of) else {
        return tree.error(0, format!("cannot be read: {error}"));
    };
    let problem = error.problem();
    let hint = match error.context().zip(error.context_mark().map(line_of)) {
        Some((_, start)) if templated.contains(&start) => format!("; {UNRENDERED}"),
        Some((context, start)) if start != line => format!(", {context} that starts on line {start}"),
        _ if problem.contains("cannot start any token") => ", such as a tab, @ or `".to_owned(),
        _ => String::new(),
    };
    tree.error(line, format!("not valid YAML: {problem}{hint}"))
}

/// How many values there are, and how deep they go.
fn measure(lines: &Lines) -> (usize, usize) {
    lines.children.iter().map(measure).fold((1, 1), |(values, depth), child| (values + child.0, depth.max(child.1 + 1)))
}

fn text_length(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(text_length).sum(),
        Value::Object(map) => map.iter().map(|(key, value)| key.len() + text_length(value)).sum(),
        _ => 0,
    }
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
