//! The record of a workspace's finished set-up, and what it does to a command.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crabbox_tree::{Result, remove_all, sys};
use crabbox_wire::{Command, Setup, SetupUse, Variables};

use crate::environment::Environment;
use crate::workspace::Layout;

const HEADER: &[u8] = b"crabbox setup 1\n";

pub fn read(layout: &Layout) -> Option<Setup> {
    postcard::from_bytes(std::fs::read(file(layout)).ok()?.strip_prefix(HEADER)?).ok()
}

pub fn write(layout: &Layout, setup: Option<&Setup>) -> Result<()> {
    let Some(setup) = setup else { return remove_all(&file(layout)) };
    sys::write_private(&file(layout), &[HEADER, &postcard::to_stdvec(setup).expect("a set-up serializes")].concat())
}

/// For when what the set-up installed is gone.
pub fn forget(layout: &Layout) -> Result<()> {
    write(layout, None).and_then(|()| remove_all(&layout.scratch()))
}

pub fn is_lacking(layout: &Layout, wanted: SetupUse) -> bool {
    matches!(wanted, SetupUse::Require(key) if read(layout).is_none_or(|setup| setup.key != key))
}

/// The folder that the command's own folder and helper files lie in.
pub fn top(setup: Option<&Setup>, workdir: &Path, command: &Command) -> PathBuf {
    let folder = setup.and_then(|setup| setup.folder.as_ref()).map(Path::new);
    let folder = folder.filter(|folder| folder.is_absolute() || command.folder.is_root());
    folder.map_or_else(|| workdir.to_owned(), |folder| workdir.join(folder).components().collect())
}

pub fn add_variables(setup: &Setup, environment: &mut Environment) {
    environment.extend(&setup.variables);
    let rest = environment.get("PATH").filter(|rest| !rest.is_empty());
    let folders: Vec<&OsStr> = setup.path.iter().map(AsRef::as_ref).chain(rest).collect();
    if !setup.path.is_empty() {
        environment.set("PATH", folders.join(OsStr::new(":")));
    }
}

/// Shell source that reads the file `$1`, and then puts `kept` back on top. Their values wait in the environment, so
/// that none is on a command line.
pub fn sourcing(kept: &Variables, environment: &mut Environment) -> OsString {
    let is_name = |name: &&str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let mut source = String::from(r#"crabbox_source() { . "$1"; }; crabbox_source "$1" </dev/null; shift; "#);
    let named = kept.iter().filter_map(|(name, value)| Some((name.to_str().filter(is_name)?, value)));
    for (number, (name, value)) in named.enumerate() {
        environment.set(format!("CRABBOX_KEPT_{number}"), value);
        source += &format!(r#"export {name}="$CRABBOX_KEPT_{number}"; unset CRABBOX_KEPT_{number}; "#);
    }
    (source + r#""$@""#).into()
}

fn file(layout: &Layout) -> PathBuf {
    layout.state.join("setup")
}
