//! One config file, read into checked settings.

use std::io::{ErrorKind, Read};
use std::path::Path;

use crabbox_wire::{Failure, FailureKind, Result};

use crate::config::Setting;
use crate::value::Spec;
use crate::yaml::{self, Located, Node};
use crate::{Item, Layer, Origin, keys};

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
    reader.section("", &tree)?;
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
    fn section(&mut self, prefix: &str, node: &Located<Node>) -> Result<()> {
        let entries = match &node.value {
            Node::Null => return Ok(()),
            Node::Map(entries) => entries,
            _ => {
                return Err(self.bad(
                    node,
                    prefix.strip_suffix('.').unwrap_or("the file"),
                    "a map of `key: value` lines",
                ));
            }
        };
        for (key, value) in entries {
            let name = format!("{prefix}{}", key.value);
            let is_named = |known: &str| known.eq_ignore_ascii_case(&name);
            if let Some(spec) = keys::ALL.iter().find(|spec| spellings(spec).any(is_named)) {
                self.setting(spec, self.origin(key), value)?;
            } else if sections().any(is_named) {
                self.section(&format!("{name}."), value)?;
            } else if !keys::FOREIGN.iter().copied().any(is_named) {
                // At the top, an unknown key is most often the section of a provider that we lack.
                let advice = nearest(&name).map(|known| format!("; did you mean {known}?"));
                if let Some(advice) = advice.or_else(|| (!prefix.is_empty()).then(String::new)) {
                    self.file.warnings.push(format!(
                        "{}: unknown key {}{advice}",
                        self.origin(key),
                        name.escape_debug()
                    ));
                }
            }
        }
        Ok(())
    }

    fn setting(&mut self, spec: &'static Spec, origin: Origin, node: &Located<Node>) -> Result<()> {
        let elements = match &node.value {
            Node::Null => return Ok(()),
            Node::List(elements) if spec.is_list => elements.iter().collect(),
            _ => vec![node],
        };
        let mut items = Vec::new();
        for element in elements {
            let expected =
                if spec.is_list { "a list of values; quote one that starts with `!`, `*` or `#`" } else { "one value" };
            let text = yaml::scalar(element, self.source).ok_or_else(|| self.bad(element, spec.name, expected))?;
            items.extend((!text.is_empty()).then(|| Item { text: text.to_owned(), origin: self.origin(element) }));
        }
        let setting = Setting::checked(spec, origin, items)?;
        // In a file, an empty list and a limit of 0 both leave the setting as it was.
        if setting.items.iter().any(|item| (spec.check)(&item.text) != Ok(0.into())) {
            self.file.settings.push(setting);
        }
        Ok(())
    }

    fn origin<T>(&self, node: &Located<T>) -> Origin {
        Origin { layer: self.layer, place: format!("{}:{}", self.path.display(), node.referenced.line()) }
    }

    fn bad(&self, node: &Located<Node>, what: &str, expected: &str) -> Failure {
        FailureKind::Usage.because(format!("{}: {what} must be {expected}", self.origin(node)))
    }
}

fn spellings(spec: &Spec) -> impl Iterator<Item = &'static str> + use<> {
    std::iter::once(spec.name).chain(spec.aliases.iter().copied())
}

fn sections() -> impl Iterator<Item = &'static str> {
    keys::ALL.iter().filter_map(|spec| Some(spec.name.rsplit_once('.')?.0))
}

/// The key that was probably meant: one that is spelled almost so, or one of that name inside a section.
fn nearest(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    let slips = if name.len() <= 5 { 1 } else { 2 };
    let known = keys::ALL.iter().flat_map(|spec| spellings(spec)).chain(sections());
    let distance = |known: &str| match known.to_ascii_lowercase() {
        known if known.rsplit('.').next() == Some(&name) => slips,
        known => strsim::osa_distance(&known, &name),
    };
    known.filter(|known| name.len() < 100 && distance(known) <= slips).min_by_key(|known| distance(known))
}
