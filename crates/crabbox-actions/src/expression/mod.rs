//! The expression language. `github-actions-expressions` parses it and coerces its values; contexts, functions and
//! `${{ }}` in text are here.

mod evaluate;
mod functions;

use std::collections::HashMap;

use crabbox_wire::Failure;
pub use github_actions_expressions::Evaluation as Value;
use github_actions_expressions::{Expr, SpannedExpr};

pub use self::evaluate::parts_of;
use crate::workflow::{Node, Shape};

/// GitHub's own limit.
const LONGEST: usize = 21_000;
/// The parser bounds nesting, but not a chain of operators, which is as deep as it is long.
const MOST_OPERATORS: usize = 400;
/// Of a text that expressions make.
const LARGEST: usize = 1 << 20;

pub enum Problem {
    /// The value will be known only while the steps run.
    Unknown,
    Invalid(String),
    Failed(Failure),
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub type Evaluated<T> = Result<T, Problem>;

/// What an expression can see.
pub struct Scope<'a> {
    pub contexts: HashMap<String, Value>,
    /// None before the steps run, when whatever is missing from a context may yet come.
    pub has_failed: Option<bool>,
    pub hash_files: &'a mut dyn FnMut(Vec<String>) -> Evaluated<String>,
}

enum Piece<'a> {
    Text(&'a str),
    /// With its offset.
    Expression(usize, &'a str),
}

impl Scope<'_> {
    /// A text that is one expression keeps that expression's type.
    pub fn value(&mut self, node: &Node) -> Evaluated<Value> {
        Ok(match &node.shape {
            Shape::Null => Value::Null,
            Shape::Scalar(Value::String(text)) => self.fill(node, text)?,
            Shape::Scalar(value) => value.clone(),
            Shape::List(items) => Value::Array(items.iter().map(|item| self.value(item)).collect::<Evaluated<_>>()?),
            Shape::Map(pairs) => {
                let pairs = pairs.iter().map(|(key, node)| Ok((key.clone(), self.value(node)?)));
                Value::Object(pairs.collect::<Evaluated<_>>()?)
            }
        })
    }

    pub fn text(&mut self, node: &Node) -> Evaluated<String> {
        scalar(node, self.value(node)?)
    }

    /// A map such as `env`, which may be one expression as a whole.
    pub fn texts(&mut self, node: Option<&Node>) -> Evaluated<Vec<(String, String)>> {
        let Some(node) = node else { return Ok(Vec::new()) };
        match self.value(node)? {
            Value::Object(pairs) => pairs.into_iter().map(|(name, value)| Ok((name, scalar(node, value)?))).collect(),
            _ => Err(node.place.fail("expected a map of `key: value` lines").into()),
        }
    }

    /// An `if`. Without a status function, it holds only while nothing has failed.
    pub fn holds(&mut self, condition: Option<&Node>) -> Evaluated<bool> {
        let is_well = self.has_failed != Some(true);
        let Some(node) = condition else { return Ok(is_well) };
        let written = node.text()?;
        let text = as_template(&written);
        let asks_for_status = expressions(node, &text)?.iter().any(|(_, parsed)| evaluate::asks_for_status(parsed));
        Ok((asks_for_status || is_well) && self.fill(node, &text)?.as_boolean())
    }

    fn fill(&mut self, node: &Node, text: &str) -> Evaluated<Value> {
        let (pieces, mut filled) = (pieces(node, text)?, String::new());
        for piece in &pieces {
            match *piece {
                Piece::Text(text) => filled.push_str(text),
                Piece::Expression(offset, source) => {
                    let locate = |problem| match problem {
                        Problem::Invalid(why) => invalid(node, offset, source, why).into(),
                        other => other,
                    };
                    let value = self.evaluate(&parse(node, offset, source)?.inner).map_err(locate)?;
                    if pieces.len() == 1 {
                        return Ok(value);
                    }
                    filled.push_str(&value.sema().to_string());
                }
            }
            if filled.len() > LARGEST {
                return Err(node.place.fail("this text grows past 1 MiB").into());
            }
        }
        Ok(Value::String(filled))
    }
}

impl Problem {
    pub fn into_failure(self, node: &Node) -> Failure {
        match self {
            Self::Failed(failure) => failure,
            Self::Invalid(why) => node.place.fail(why),
            Self::Unknown => node.place.fail("this value is not known yet"),
        }
    }
}

/// An `if` needs no `${{ }}`.
pub fn as_template(condition: &str) -> String {
    match condition.trim() {
        "" => "${{ success() }}".into(),
        marked if marked.contains("${{") => marked.into(),
        bare => format!("${{{{ {bare} }}}}"),
    }
}

/// Those in `text`, which is the node's, each with its offset.
pub fn expressions<'a>(node: &Node, text: &'a str) -> Result<Vec<(usize, SpannedExpr<'a>)>, Failure> {
    let parsed = pieces(node, text)?.into_iter().filter_map(|piece| match piece {
        Piece::Expression(offset, source) => Some(parse(node, offset, source).map(|parsed| (offset, parsed))),
        Piece::Text(_) => None,
    });
    parsed.collect()
}

pub fn object<K: Into<String>, V: Into<String>>(pairs: impl IntoIterator<Item = (K, V)>) -> Value {
    Value::Object(pairs.into_iter().map(|(key, value)| (key.into(), Value::String(value.into()))).collect())
}

fn scalar(node: &Node, value: Value) -> Evaluated<String> {
    match value {
        Value::Array(_) | Value::Object(_) => Err(node.place.fail("expected one value, not a list or a map").into()),
        Value::String(text) if text.contains('\0') => Err(node.place.fail("a value cannot hold a NUL byte").into()),
        value => Ok(value.sema().to_string()),
    }
}

fn pieces<'a>(node: &Node, text: &'a str) -> Result<Vec<Piece<'a>>, Failure> {
    let (mut pieces, mut rest) = (Vec::new(), text);
    while let Some((before, inside)) = rest.split_once("${{") {
        let (offset, mut is_quoted) = (text.len() - inside.len(), false);
        let end = inside.char_indices().find(|&(at, character)| {
            is_quoted ^= character == '\'';
            !is_quoted && inside[at..].starts_with("}}")
        });
        let (end, _) = end.ok_or_else(|| node.place_of(offset).fail("a `${{` is not closed"))?;
        pieces.extend((!before.is_empty()).then_some(Piece::Text(before)));
        pieces.push(Piece::Expression(offset, &inside[..end]));
        rest = &inside[end + 2..];
    }
    pieces.extend((!rest.is_empty()).then_some(Piece::Text(rest)));
    Ok(pieces)
}

fn parse<'a>(node: &Node, offset: usize, source: &'a str) -> Result<SpannedExpr<'a>, Failure> {
    let operators: usize = ["&&", "||", "==", "!=", "<", ">"].iter().map(|it| source.matches(it).count()).sum();
    if source.len() > LONGEST || operators > MOST_OPERATORS {
        let limits = format!("an expression may have {LONGEST} bytes and {MOST_OPERATORS} operators");
        return Err(node.place_of(offset).fail(limits));
    }
    Expr::parse(source).map_err(|error| match error {
        github_actions_expressions::Error::Call(why) => invalid(node, offset, source, why),
        why => invalid(node, offset, source, why),
    })
}

fn invalid(node: &Node, offset: usize, source: &str, why: impl std::fmt::Display) -> Failure {
    node.place_of(offset).fail(format!("in {:?}: {why}", source.trim()))
}
