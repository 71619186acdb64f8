//! `{{name}}` in presets and proof templates.

use std::collections::BTreeMap;
use std::convert::Infallible;

use crabbox_config::is_made_of;
use crabbox_wire::{FailureKind, Result};

use super::shell::{self, Place};

/// Starts the names of the shell variables that hold values.
pub const OUR_PREFIX: &str = "crabbox_";

#[derive(Clone, Default)]
pub struct Values(pub BTreeMap<String, String>);

impl Values {
    pub fn fill(&self, template: &str) -> Result<String> {
        self.fill_with(template, |_, value| Ok(value.to_owned()))
    }

    /// Fills shell source so that no value is read as source: one with special characters is assigned to a variable
    /// first. So a misjudged quote can garble a value, but never run it.
    pub fn fill_shell(&self, template: &str) -> Result<String> {
        let mut assignments = Vec::new();
        let source = self.fill_with(template, |before, value| {
            let place = shell::end_of(before);
            if place == Place::LiteralHereDocument {
                let literal = FailureKind::Usage
                    .because("a {{name}} cannot be filled in a here-document with a quoted delimiter");
                return Err(literal.hint("leave the delimiter unquoted, as in `<<END`"));
            }
            // In a here-document, even a plain value could be the delimiter.
            if is_placeholder(value)
                || place != Place::HereDocument && !value.is_empty() && is_made_of(value, "_-./:,@+")
            {
                return Ok(value.to_owned());
            }
            let name = format!("{OUR_PREFIX}{}", assignments.len() + 1);
            assignments.push(format!("{name}={}; ", shlex::try_quote(value).expect("arguments hold no NUL")));
            Ok(match place {
                Place::DoubleQuotes | Place::HereDocument => format!("${{{name}}}"),
                Place::SingleQuotes => format!("'\"${name}\"'"),
                _ => format!("\"${name}\""),
            })
        })?;
        Ok(assignments.concat() + &source)
    }

    /// `spell` is given the text so far and a value.
    fn fill_with(&self, template: &str, mut spell: impl FnMut(&str, &str) -> Result<String>) -> Result<String> {
        replace(template, |before, name| {
            let value = self.0.get(name).ok_or_else(|| {
                let flag =
                    if name == "scenario" { "--scenario VALUE".into() } else { format!("--preset-var {name}=VALUE") };
                FailureKind::Usage
                    .because(format!("{} has no value", braced(name)))
                    .hint(format!("give it one with `{flag}`"))
            })?;
            spell(before, value).map(Some)
        })
    }
}

/// Fills only these names, whose values mean nothing to a shell. Any other `{{name}}` is the command's own.
pub fn fill_only(values: &[(&str, String)], text: &str) -> String {
    let value_of = |name: &str| values.iter().find(|(known, _)| *known == name).map(|(_, value)| value.clone());
    let Ok(filled) = replace::<Infallible>(text, |_, name| Ok(value_of(name)));
    filled
}

/// `{{ name }}` as `{{name}}`, so that it stays within one word.
pub fn tighten(template: &str) -> String {
    let Ok(tight) = replace::<Infallible>(template, |_, name| Ok(Some(braced(name))));
    tight
}

/// Replaces each `{{name}}` that `value`, given the text so far and the name, has a value for. Anything else in braces,
/// such as Docker's `{{.ID}}`, is not ours.
fn replace<E>(text: &str, mut value: impl FnMut(&str, &str) -> Result<Option<String>, E>) -> Result<String, E> {
    let (mut filled, mut rest) = (String::new(), text);
    while let Some(start) = rest.find("{{") {
        filled += &rest[..start];
        let known = match placeholder(&rest[start..]) {
            Some((name, after)) => value(&filled, name)?.zip(Some(after)),
            None => None,
        };
        let (value, after) = known.unwrap_or(("{".into(), &rest[start + 1..]));
        filled += &value;
        rest = after;
    }
    Ok(filled + rest)
}

/// A value that is to be filled later.
fn is_placeholder(value: &str) -> bool {
    placeholder(value).is_some_and(|(name, _)| value == braced(name))
}

fn braced(name: &str) -> String {
    ["{{", name, "}}"].concat()
}

/// The name in the `{{name}}` that `text` starts with, and what follows it.
fn placeholder(text: &str) -> Option<(&str, &str)> {
    let (name, after) = text.strip_prefix("{{")?.split_once("}}")?;
    let name = name.trim();
    let is_name = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') && is_made_of(name, "_-");
    is_name.then_some((name, after))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_shell_gets_any_value_as_text(value in r#"([a '"\\$`;*(){}#é]|\{\{v\}\}){0,8}"#) {
            let template = "# it's\nprintf '<%s>' {{v}} '{{ v }}' \"{{v}}\" \"$(printf %s {{v}})\" {{.ID}}";
            let source = Values([("v".into(), value.clone())].into()).fill_shell(template).unwrap();
            let output = std::process::Command::new("sh").args(["-c", &source]).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("<{value}>").repeat(4) + "<{{.ID}}>");
        }
    }
}
