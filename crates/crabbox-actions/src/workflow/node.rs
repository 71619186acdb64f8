//! YAML as GitHub reads it, with each node's file and line.

use std::fmt;
use std::sync::Arc;

use crabbox_config::yaml;
use crabbox_wire::{Failure, FailureKind, Result};

use crate::expression::Value;

#[derive(Clone, Debug, Default)]
pub struct Place {
    file: Arc<str>,
    line: u64,
}

impl Place {
    pub fn fail(&self, what: impl fmt::Display) -> Failure {
        FailureKind::Usage.because(format!("{self}: {what}"))
    }

    /// For what only GitHub's own runner can do.
    pub fn refuse(&self, what: impl fmt::Display) -> Failure {
        self.fail(format!("{what} cannot work without GitHub"))
            .hint("end the set-up before it with actions.until, or use `crabbox actions hydrate --github-runner`")
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.file, self.line)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    /// In a map, that of its key.
    pub place: Place,
    pub shape: Shape,
    /// The line of the value itself.
    starts_at: u64,
}

#[derive(Clone, Debug, Default)]
pub enum Shape {
    #[default]
    Null,
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub fn parse(file: &str, text: &str) -> Result<Self> {
        let (file, source) = (Arc::from(file), text.trim_start_matches('\u{feff}'));
        match yaml::parse(source) {
            Ok(tree) => Ok(Self::of(&tree, source, &file)),
            Err((line, why)) => Err(Place { file, line: line.unwrap_or(1) }.fail(format!("bad YAML: {why}"))),
        }
    }

    fn of(node: &yaml::Located<yaml::Node>, source: &str, file: &Arc<str>) -> Self {
        let place = |line| Place { file: file.clone(), line };
        let entry = |(key, value): &yaml::Pair| {
            (key.value.clone(), Self { place: place(key.referenced.line()), ..Self::of(value, source, file) })
        };
        let shape = match &node.value {
            yaml::Node::Null => Shape::Null,
            yaml::Node::Text(text) => Shape::Scalar(Value::String(text.clone())),
            yaml::Node::Typed => Shape::Scalar(typed(yaml::scalar(node, source).unwrap_or_default())),
            yaml::Node::List(items) => Shape::List(items.iter().map(|item| Self::of(item, source, file)).collect()),
            yaml::Node::Map(pairs) => Shape::Map(pairs.iter().map(entry).collect()),
        };
        Self { place: place(node.referenced.line()), shape, starts_at: node.referenced.line() }
    }

    /// A key's value, unless it has none.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).filter(|node| !matches!(node.shape, Shape::Null))
    }

    pub fn entry(&self, key: &str) -> Option<&Self> {
        let Shape::Map(pairs) = &self.shape else { return None };
        pairs.iter().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    pub fn at(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    pub fn pairs(&self) -> Result<&[(String, Self)]> {
        match &self.shape {
            Shape::Null => Ok(&[]),
            Shape::Map(pairs) => Ok(pairs),
            _ => Err(self.place.fail("expected a map of `key: value` lines")),
        }
    }

    /// Those of the map under `key`, if there is one.
    pub fn pairs_of(&self, key: &str) -> Result<&[(String, Self)]> {
        self.get(key).map_or(Ok(&[]), Self::pairs)
    }

    pub fn items(&self) -> Result<&[Self]> {
        match &self.shape {
            Shape::List(items) => Ok(items),
            _ => Err(self.place.fail("expected a list")),
        }
    }

    /// As it is written, with its expressions.
    pub fn text(&self) -> Result<String> {
        match &self.shape {
            Shape::Null => Ok(String::new()),
            Shape::Scalar(value) => Ok(value.sema().to_string()),
            _ => Err(self.place.fail("expected one value")),
        }
    }

    pub fn text_of(&self, key: &str) -> Result<Option<String>> {
        self.get(key).map(Self::text).transpose()
    }

    /// The line that holds this byte of the text. It is exact for a `|` block.
    pub fn place_of(&self, offset: usize) -> Place {
        let Shape::Scalar(Value::String(text)) = &self.shape else { return self.place.clone() };
        let below = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() as u64;
        Place { line: self.starts_at + below, ..self.place.clone() }
    }

    /// This node and all below it.
    pub fn descendants(&self) -> Vec<&Self> {
        let children: Vec<_> = match &self.shape {
            Shape::List(items) => items.iter().collect(),
            Shape::Map(pairs) => pairs.iter().map(|(_, node)| node).collect(),
            Shape::Null | Shape::Scalar(_) => Vec::new(),
        };
        std::iter::once(self).chain(children.into_iter().flat_map(Self::descendants)).collect()
    }
}

/// On one line, as JSON, so that it hides nothing.
impl fmt::Display for Node {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let quoted = |text: &str| serde_json::Value::from(text);
        match &self.shape {
            Shape::Null => write!(out, "null"),
            Shape::Scalar(Value::String(text)) => write!(out, "{}", quoted(text)),
            Shape::Scalar(value) => write!(out, "{}", value.sema()),
            Shape::List(items) => write!(out, "[{}]", Vec::from_iter(items.iter().map(Self::to_string)).join(", ")),
            Shape::Map(pairs) => {
                let pairs = pairs.iter().map(|(key, node)| format!("{}: {node}", quoted(key)));
                write!(out, "{{{}}}", Vec::from_iter(pairs).join(", "))
            }
        }
    }
}

/// By YAML 1.2, in which `yes` and `on` are text.
fn typed(spelling: &str) -> Value {
    let text = Value::String(spelling.into());
    match spelling {
        "true" | "True" | "TRUE" => Value::Boolean(true),
        "false" | "False" | "FALSE" => Value::Boolean(false),
        _ if text.as_number().is_finite() && !spelling.is_empty() => Value::Number(text.as_number()),
        _ => text,
    }
}
