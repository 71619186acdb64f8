//! One config file, read into checked settings.

use std::io::{ErrorKind, Read};
use std::path::Path;

use crabbox_wire::{Failure, FailureKind, Result};

use crate::config::Setting;
use crate::entries::{Map, Scope, Table, profile, variable};
use crate::yaml::{self, Located, Node, Pair};
use crate::{Item, Layer, Origin, Spec, is_variable_name, keys};

const MAX_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct File {
    pub settings: Vec<Setting>,
    pub warnings: Vec<String>,
}

/// A file that does not exist is an empty one.
pub fn read(path: &Path, layer: Layer) -> Result<File> {
    let fail =
        |why: &dyn std::fmt::Display| FailureKind::Usage.because(format!("cannot read {}: {why}", path.display()));
    let mut text = String::new();
    match std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(File::default());
        }
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            return Err(fail(&"it is not UTF-8 text").hint("save it as UTF-8"));
        }
        Err(error) => return Err(fail(&error)),
        Ok(length) if length as u64 > MAX_BYTES => return Err(fail(&"a config file may have at most 1 MiB")),
        Ok(_) => {}
    }
    let source = text.trim_start_matches('\u{feff}');
    let tree = yaml::parse(source).map_err(|(line, why)| {
        let failure = FailureKind::Usage.because(format!("{}:{}: bad YAML: {why}", path.display(), line.unwrap_or(1)));
        failure.hint("indent with spaces, and quote a value that starts with `*` or `!`")
    })?;
    let mut reader = Reader { path, layer, source, file: File::default() };
    reader.section(&keys::TOP, &Scope::default(), "", &tree)?;
    Ok(reader.file)
}

struct Reader<'a> {
    path: &'a Path,
    layer: Layer,
    source: &'a str,
    file: File,
}

impl Reader<'_> {
    /// `prefix` is empty, or a section's name and a dot.
    fn section(&mut self, table: &Table, scope: &Scope, prefix: &str, node: &Located<Node>) -> Result<()> {
        for (key, value) in self.map(node, || scope.qualify(prefix))? {
            let name = format!("{prefix}{}", key.value);
            let is_named = |known: &str| known.eq_ignore_ascii_case(&name);
            if let Some(spec) = table.specs.iter().find(|spec| spellings(spec).any(is_named)) {
                self.setting(scope, spec, self.origin(key), value)?;
            } else if let Some(&map) = table.maps.iter().find(|map| is_named(map.name())) {
                self.entries(map, scope, value)?;
            } else if sections(table).any(is_named) {
                self.section(table, scope, &format!("{name}."), value)?;
            } else if let Some(lacking) = keys::LACKING.iter().find(|lacking| is_named(lacking.name)) {
                if !matches!(&value.value, Node::List(elements) if elements.is_empty()) {
                    self.file.warnings.push(format!("{}: {name} has no effect: {}", self.origin(key), lacking.why));
                }
            } else {
                // At the top, an unknown key is most often the section of a provider that we lack.
                let is_at_top = prefix.is_empty() && scope.0.is_empty();
                let advice = nearest(table, &name).map(|known| format!("; did you mean {known}?"));
                if let Some(advice) = advice.or_else(|| (!is_at_top).then(String::new)) {
                    let (origin, name) = (self.origin(key), scope.qualify(&name));
                    self.file.warnings.push(format!("{origin}: unknown key {name}{advice}"));
                }
            }
        }
        Ok(())
    }

    fn entries(&mut self, map: Map, scope: &Scope, node: &Located<Node>) -> Result<()> {
        for (key, value) in self.map(node, || scope.qualify(map.name()))? {
            let (inner, origin) = (scope.within(map, &key.value), self.origin(key));
            match map {
                Map::Env if key.value == "allow" && matches!(scope.0[..], [(Map::Profiles, _)]) => {
                    self.setting(scope, &profile::ENV_ALLOW.spec, origin, value)?
                }
                Map::Env if is_variable_name(key.value.as_bytes()) => {
                    self.setting(&inner, &variable::VALUE.spec, origin, value)?
                }
                Map::Env => return Err(self.bad(key, &inner.qualify(""), "named with letters, digits and `_`")),
                _ => self.section(&map.table(), &inner, "", value)?,
            }
        }
        Ok(())
    }

    fn map<'a>(&self, node: &'a Located<Node>, name: impl Fn() -> String) -> Result<&'a [Pair]> {
        match &node.value {
            Node::Null => Ok(&[]),
            Node::Map(pairs) => Ok(pairs),
            _ => {
                let name = name();
                Err(self.bad(node, if name.is_empty() { "the file" } else { &name }, "a map of `key: value` lines"))
            }
        }
    }

    fn setting(&mut self, scope: &Scope, spec: &'static Spec, origin: Origin, node: &Located<Node>) -> Result<()> {
        let elements = match &node.value {
            Node::Null => return Ok(()),
            Node::List(elements) if spec.is_list => elements.iter().map(|element| (None, element)).collect(),
            Node::Map(pairs) if takes_fields(spec) => pairs.iter().map(|(key, value)| (Some(key), value)).collect(),
            _ => vec![(None, node)],
        };
        let (mut items, is_variable) = (Vec::new(), spec.name.is_empty());
        for (key, element) in elements {
            let expected = match spec.is_list {
                true => "a list of values; quote one that starts with `!`, `*` or `#`",
                false if matches!(element.value, Node::Map(_)) => "one value; quote one that starts with `{`",
                false => "one value",
            };
            let text = yaml::scalar(element, self.source);
            let text = text.ok_or_else(|| self.bad(element, &scope.qualify(spec.name), expected))?;
            let text = key.map_or(text.to_owned(), |key| format!("{}={text}", key.value));
            if is_variable || !text.is_empty() {
                items.push(Item { text, origin: self.origin(element) });
            }
        }
        let setting = Setting { scope: scope.clone(), spec, origin, items }.checked()?;
        if spec.turns_off || setting.items.iter().any(|item| (spec.check)(&item.text) != Ok(0.into())) {
            self.file.settings.push(setting);
        }
        Ok(())
    }

    fn origin<T>(&self, node: &Located<T>) -> Origin {
        Origin { layer: self.layer, place: format!("{}:{}", self.path.display(), node.referenced.line()) }
    }

    fn bad<T>(&self, node: &Located<T>, what: &str, expected: &str) -> Failure {
        FailureKind::Usage.because(format!("{}: {what} must be {expected}", self.origin(node)))
    }
}

fn takes_fields(spec: &Spec) -> bool {
    spec.is_list && (spec.check)("name=value").is_ok() && (spec.check)("name").is_err()
}

fn spellings(spec: &Spec) -> impl Iterator<Item = &'static str> + use<> {
    std::iter::once(spec.name).chain(spec.aliases.iter().copied())
}

fn sections(table: &Table) -> impl Iterator<Item = &'static str> + use<> {
    table.specs.iter().filter_map(|spec| Some(spec.name.rsplit_once('.')?.0))
}

/// The key that was probably meant: one that is spelled almost so, or one of that name inside a section.
fn nearest(table: &Table, name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    let slips = if name.len() <= 5 { 1 } else { 2 };
    let known = table.specs.iter().flat_map(|spec| spellings(spec)).chain(sections(table));
    let known = known.chain(table.maps.iter().map(|map| map.name()));
    let distance = |known: &str| match known.to_ascii_lowercase() {
        known if known.rsplit('.').next() == Some(&name) => slips,
        known => strsim::osa_distance(&known, &name),
    };
    known.filter(|known| name.len() < 100 && distance(known) <= slips).min_by_key(|known| distance(known))
}
