//! YAML as a tree in which every node knows its line.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

pub type Located<T> = Spanned<T>;
pub type Pair = (Located<String>, Located<Node>);

pub enum Node {
    Null,
    Text(String),
    /// A number or a boolean. Its spelling is in the source: as a pattern, `1.10` is not `1.1`.
    Typed,
    List(Vec<Located<Node>>),
    Map(Vec<Pair>),
}

/// The tree, or the line and the cause.
pub fn parse(source: &str) -> Result<Located<Node>, (Option<u64>, String)> {
    serde_saphyr::from_str(source).map_err(|error| {
        let message = error.without_snippet().to_string();
        (error.location().map(|location| location.line()), message)
    })
}

pub fn scalar<'a>(node: &'a Located<Node>, source: &'a str) -> Option<&'a str> {
    match &node.value {
        Node::Text(text) => Some(text),
        Node::Typed => {
            let span = node.defined.span();
            let (start, length) = (span.byte_offset()? as usize, span.byte_len()? as usize);
            source.get(start..start + length)
        }
        _ => None,
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! typed {
    ($($visit:ident: $type:ty),+) => {
        $(fn $visit<E>(self, _: $type) -> Result<Node, E> {
            Ok(Node::Typed)
        })+
    };
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a value, a list or a map")
    }

    typed!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(Node::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }
}
