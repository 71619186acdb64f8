//! Changing one section of a file that the user also writes by hand. The other lines stay as they are.

use std::path::Path;

use crabbox_tree::{Context, sys};
use crabbox_wire::{FailureKind, Result};
use serde_json::{Map, Value};

use crate::Spec;
use crate::yaml::{self, Located, Node};

/// Sets keys that lie directly in one section, in order. Null removes one. The file becomes private.
pub fn edit(path: &Path, changes: &[(&Spec, Value)]) -> Result<()> {
    // A link into a repository of dotfiles stays a link.
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let text = match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
        read => read.context("read", path.display()).map_err(|error| FailureKind::Usage.because(error))?,
    };
    let edited = rewrite(text.trim_start_matches('\u{feff}'), changes).ok_or_else(|| {
        FailureKind::Usage.because(format!("cannot change {} safely", path.display())).hint("edit it by hand")
    })?;
    sys::write_private(&path, edited.as_bytes()).map_err(|error| FailureKind::Usage.because(error))
}

fn rewrite(source: &str, changes: &[(&Spec, Value)]) -> Option<String> {
    let section = changes.first()?.0.name.split_once('.')?.0;
    let tree = yaml::parse(source).ok()?;
    let pairs = match &tree.value {
        Node::Map(pairs) => &pairs[..],
        Node::Null => &[],
        _ => return None,
    };
    let is_changed = |name: &str| {
        let mut names = changes.iter().flat_map(|(spec, _)| spec.aliases.iter().chain([&spec.name]));
        names.any(|known| known.eq_ignore_ascii_case(name))
    };
    let is_replaced = |name: &str| name.eq_ignore_ascii_case(section) || is_changed(name);

    let (mut whole, mut inner) = (Map::new(), Map::new());
    for (key, value) in pairs {
        match plain(value, source) {
            Value::Object(fields) if key.value.eq_ignore_ascii_case(section) => inner.extend(fields),
            value if !is_replaced(&key.value) => drop(whole.insert(key.value.clone(), value)),
            _ => {}
        }
    }
    inner.retain(|name, _| !is_changed(&format!("{section}.{name}")));
    for (spec, value) in changes {
        inner.insert(spec.name[section.len() + 1..].to_owned(), value.clone());
    }
    inner.retain(|_, value| !value.is_null());
    let inner = (!inner.is_empty()).then(|| (section.to_owned(), Value::Object(inner)));
    whole.extend(inner.clone());
    if source.trim_start().starts_with('{') {
        return Some(format!("{:#}\n", Value::Object(whole)));
    }

    let newline = if source.contains("\r\n") { "\r\n" } else { "\n" };
    let mut block = inner.map(|(name, value)| block(&name, &value, 0).replace('\n', newline));
    let (mut edited, mut is_dropped) = (String::new(), false);
    for (line, number) in source.lines().zip(1..) {
        if let Some((key, _)) = pairs.iter().find(|(key, _)| key.referenced.line() == number) {
            is_dropped = is_replaced(&key.value);
            edited.extend(block.take_if(|_| is_dropped));
        }
        if !is_dropped || line.trim().is_empty() || line.trim_start().starts_with('#') {
            edited.extend([line, newline]);
        }
    }
    edited.extend(block);
    let reread = plain(&yaml::parse(&edited).ok()?, &edited);
    (reread.as_object().cloned().unwrap_or_default() == whole).then_some(edited)
}

fn plain(node: &Located<Node>, source: &str) -> Value {
    match &node.value {
        Node::List(items) => items.iter().map(|item| plain(item, source)).collect(),
        Node::Map(pairs) => pairs.iter().map(|(key, value)| (key.value.clone(), plain(value, source))).collect(),
        _ => yaml::scalar(node, source).into(),
    }
}

fn block(name: &str, value: &Value, indent: usize) -> String {
    match value.as_object().filter(|fields| !fields.is_empty()) {
        Some(fields) => {
            let below: String = fields.iter().map(|(name, value)| block(name, value, indent + 2)).collect();
            format!("{:indent$}{name}:\n{below}", "")
        }
        None => format!("{:indent$}{name}: {value}\n", ""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::{BROKER_TOKEN, BROKER_URL};

    #[test]
    fn only_the_section_changes() {
        let set =
            |source| rewrite(source, &[(&BROKER_URL.spec, Value::Null), (&BROKER_TOKEN.spec, "a: #b".into())]).unwrap();
        assert_eq!(set(""), "broker:\n  token: \"a: #b\"\n");
        assert_eq!(set("# mine\r\nttl: 1h # short"), "# mine\r\nttl: 1h # short\r\nbroker:\r\n  token: \"a: #b\"\r\n");
        assert_eq!(
            set("coordinator: old\nBroker: {Token: old, mode: managed}\n\n# why\nclass: tiny\n"),
            "broker:\n  mode: \"managed\"\n  token: \"a: #b\"\n\n# why\nclass: tiny\n"
        );
        assert!(set("{\"class\": \"tiny\"}").contains("\"class\": \"tiny\""));
    }
}
