//! Builds documents from a parser's events. A List's items are handed on one by one, so a dump is never held whole.

use serde_json::{Map, Value};
use tenon_model::Name;

use super::ManifestError;
use super::document::{Document, Lines};
use super::error::UNRENDERED;

pub const MOST_DEPTH: usize = 128;
/// Of one object. A value takes a hundred times the memory of its shortest text.
const MOST_VALUES: usize = 2_000_000;
/// A key that is repeated in a larger map keeps the line of its first use, since finding that takes time.
const MOST_KEYS_SEARCHED: usize = 256;

pub type Sink<'a> = &'a mut dyn FnMut(Document) -> Result<(), ManifestError>;

#[derive(Clone)]
pub struct Node {
    pub value: Value,
    pub lines: Lines,
}

impl Node {
    pub fn leaf(value: Value, line: usize) -> Self {
        Self { value, lines: Lines { line, children: Vec::new() } }
    }
}

/// A list or a map that is still being read.
struct Open {
    node: Node,
    key: Option<(String, usize)>,
    /// The values of `<<` keys.
    merges: Vec<Node>,
}

pub struct Tree<'a> {
    file: &'a Name,
    sink: Sink<'a>,
    open: Vec<Open>,
    repeated_keys: Vec<(String, usize)>,
    /// Since the last document or item was handed on.
    values: usize,
}

impl<'a> Tree<'a> {
    pub fn new(file: &'a Name, sink: Sink<'a>) -> Self {
        Self { file, sink, open: Vec::new(), repeated_keys: Vec::new(), values: 0 }
    }

    pub fn error(&self, line: usize, message: impl std::fmt::Display) -> ManifestError {
        let mut error = ManifestError::at(self.file, line, message);
        // What has been read of the object so far often names it.
        if let Some(object) = self.open.iter().find(|open| open.node.value["kind"].is_string()) {
            error.object = Document::new(object.node.value.clone(), &error.location).describe();
        }
        error
    }

    pub fn depth(&self) -> usize {
        self.open.len()
    }

    pub fn awaits_key(&self) -> bool {
        self.open.last().is_some_and(|open| open.node.value.is_object() && open.key.is_none())
    }

    pub fn begin(&mut self, empty: Value, line: usize) -> Result<(), ManifestError> {
        if self.open.len() >= MOST_DEPTH {
            return Err(self.error(line, format!("nested too deeply: the limit is {MOST_DEPTH} levels")));
        }
        self.open.push(Open { node: Node::leaf(empty, line), key: None, merges: Vec::new() });
        Ok(())
    }

    /// The list or map that has just ended, still to be given to [`Self::add`].
    pub fn end(&mut self) -> Result<Node, ManifestError> {
        let Some(Open { mut node, merges, .. }) = self.open.pop() else { return Ok(Node::leaf(Value::Null, 0)) };
        for Node { value, lines } in merges {
            let (Value::Object(merged), Value::Object(map)) = (value, &mut node.value) else {
                return Err(self.error(lines.line, "<< takes a map or a list of maps"));
            };
            for ((key, value), lines) in merged.into_iter().zip(lines.children) {
                if !map.contains_key(&key) {
                    map.insert(key, value);
                    node.lines.children.push(lines);
                }
            }
        }
        Ok(node)
    }

    pub fn add(&mut self, mut node: Node) -> Result<(), ManifestError> {
        if self.awaits_key() {
            return self.add_key(node);
        }
        self.values += 1;
        if self.values > MOST_VALUES {
            return Err(self.error(node.lines.line, format!("one object is over the limit of {MOST_VALUES} values")));
        }
        if self.is_list_item(&mut node) {
            return self.emit(node);
        }
        let Some(open) = self.open.last_mut() else { return self.emit(node) };
        match (&mut open.node.value, open.key.take()) {
            (_, Some((key, _))) if key == "<<" => match node.value {
                Value::Array(maps) => {
                    open.merges
                        .extend(maps.into_iter().zip(node.lines.children).map(|(value, lines)| Node { value, lines }));
                }
                _ => open.merges.push(node),
            },
            (Value::Object(map), Some((key, line))) => {
                node.lines.line = line;
                if insert(map, &mut open.node.lines.children, &key, node) {
                    self.repeated_keys.push((key, line));
                }
            }
            (Value::Array(items), _) => {
                items.push(node.value);
                open.node.lines.children.push(node.lines);
            }
            _ => {}
        }
        Ok(())
    }

    fn add_key(&mut self, node: Node) -> Result<(), ManifestError> {
        let key = match node.value {
            Value::String(key) => key,
            Value::Array(_) | Value::Object(_) => {
                return Err(self.error(node.lines.line, format!("a key must be text; {UNRENDERED}")));
            }
            other => other.to_string(),
        };
        if let Some(open) = self.open.last_mut() {
            open.key = Some((key, node.lines.line));
        }
        Ok(())
    }

    /// kubectl writes a List's `items` before its `kind`, so a kind that is not known yet counts as a List.
    fn is_list_item(&self, node: &mut Node) -> bool {
        let (list, items) = match &self.open[..] {
            [array] => return array.node.value.is_array() && node.value["kind"].is_string(),
            [list, items] => (list, items),
            _ => return false,
        };
        let is_item = items.node.value.is_array()
            && list.key.as_ref().is_some_and(|(key, _)| key == "items")
            && list.node.value["kind"].as_str().is_none_or(|kind| kind.ends_with("List"));
        if is_item {
            name_item(&mut node.value, &list.node.value);
        }
        is_item && node.value["kind"].is_string()
    }

    fn emit(&mut self, Node { value, lines }: Node) -> Result<(), ManifestError> {
        self.values = 0;
        let repeated_keys = std::mem::take(&mut self.repeated_keys);
        (self.sink)(Document { value, file: self.file.clone(), lines, repeated_keys })
    }
}

/// The items of a PodList, as the API server sends it, do not say what they are.
pub fn name_item(item: &mut Value, list: &Value) {
    if let (Some(item), Some(kind), Some(version)) =
        (item.as_object_mut(), list["kind"].as_str().filter(|kind| *kind != "List"), list["apiVersion"].as_str())
    {
        item.entry("kind").or_insert(kind.trim_end_matches("List").into());
        item.entry("apiVersion").or_insert(version.into());
    }
}

/// The last of two equal keys wins, as in kubectl. Says whether another value was lost to it.
fn insert(map: &mut Map<String, Value>, lines: &mut Vec<Lines>, key: &str, node: Node) -> bool {
    let Some(old) = map.insert(key.to_owned(), node.value) else {
        lines.push(node.lines);
        return false;
    };
    if let Some((_, slot)) = map.keys().zip(lines).take(MOST_KEYS_SEARCHED).find(|(other, _)| *other == key) {
        *slot = node.lines;
    }
    map.get(key) != Some(&old)
}
