//! The scripts of the checkout that a set-up's steps call, so that a change to one makes the set-up stale.
//!
//! Shell cannot be read without running it, so any word that leads to a script counts. One too many costs a hydration.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::read_local;

/// Programs that read a file which the command does not name.
const IMPLIED: [(&[&str], &[&str]); 3] = [
    (&["make", "gmake"], &["Makefile", "makefile", "GNUmakefile"]),
    (&["just"], &["justfile", "Justfile"]),
    (&["npm", "pnpm", "yarn", "bun"], &["package.json"]),
];
/// Of files that are scripts even if they are not executable. So is one with no extension, such as `Makefile`.
const EXTENSIONS: [&str; 12] = ["sh", "bash", "zsh", "ps1", "py", "rb", "pl", "js", "cjs", "mjs", "ts", "mk"];
/// The word after one of these is a folder that later words may start from.
const ENTERS: [&str; 3] = ["cd", "pushd", "-C"];
/// Symlinks can make any number of ways to one folder.
const MOST_FOLDERS: usize = 64;

/// From the root. `scripts` holds a working directory and a script for each step. Shell scripts are followed.
pub fn files(root: &Path, scripts: &[[String; 2]]) -> Vec<String> {
    let top = BTreeSet::from([PathBuf::new()]);
    let start = |[folder, script]: &[String; 2]| (&top | &find(root, &top, folder, Path::is_dir), script.clone());
    let (mut unread, mut read, mut found) =
        (Vec::from_iter(scripts.iter().map(start)), BTreeSet::new(), BTreeSet::new());
    while let Some((mut folders, script)) = unread.pop() {
        let (mut before, mut names) = ("", BTreeSet::new());
        for word in words(&script) {
            if ENTERS.contains(&std::mem::replace(&mut before, word)) && folders.len() < MOST_FOLDERS {
                folders.extend(find(root, &folders, word, Path::is_dir));
            }
            names.insert(word);
            names.extend(IMPLIED.iter().filter(|(programs, _)| programs.contains(&word)).flat_map(|(_, files)| *files));
        }
        for file in names.iter().flat_map(|name| find(root, &folders, name, is_script)) {
            let name = file.to_string_lossy().into_owned();
            let is_new = read.insert(root.join(&file).canonicalize().ok());
            let text = is_new.then(|| read_local(root, &name).ok().flatten()).flatten();
            let beside = || folders.iter().cloned().chain(file.parent().map(Path::to_owned)).collect();
            unread.extend(text.filter(|text| is_shell(&name, text)).map(|text| (beside(), text)));
            found.insert(name);
        }
    }
    Vec::from_iter(found)
}

fn words(script: &str) -> impl Iterator<Item = &str> {
    let is_in_path = |character: char| character.is_alphanumeric() || "_-./+@".contains(character);
    let lines = script.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.flat_map(move |line| line.split(move |character| !is_in_path(character))).filter(|word| !word.is_empty())
}

/// A word may start with a variable's name or the working folder, so each of its tails is tried from each folder.
/// A symlink gives its target too.
fn find(root: &Path, folders: &BTreeSet<PathBuf>, word: &str, is_wanted: fn(&Path) -> bool) -> BTreeSet<PathBuf> {
    let tails = std::iter::once(word).chain(word.match_indices('/').map(|(at, _)| &word[at + 1..]));
    let paths =
        tails.filter(|tail| !tail.starts_with('/')).flat_map(|tail| folders.iter().map(move |it| it.join(tail)));
    let target =
        |path: &Path| Some(root.join(path).canonicalize().ok()?.strip_prefix(root.canonicalize().ok()?).ok()?.into());
    let plain = |path: &Path| {
        let parts = path.components().filter(|part| *part != Component::CurDir);
        parts.clone().all(|part| part != Component::ParentDir).then(|| parts.collect())
    };
    paths.filter(|path| is_wanted(&root.join(path))).flat_map(|path| [plain(&path), target(&path)]).flatten().collect()
}

fn is_script(path: &Path) -> bool {
    let is_named_so = path.extension().is_none_or(|extension| EXTENSIONS.iter().any(|known| extension == *known));
    let is_runnable = |data: Metadata| data.is_file() && (is_named_so || data.mode() & 0o100 != 0);
    path.metadata().is_ok_and(is_runnable) || path.ends_with("package.json") && path.is_file()
}

fn is_shell(name: &str, text: &str) -> bool {
    let interpreter = text.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default();
    name.ends_with(".sh") || interpreter.split_whitespace().any(|word| word.ends_with("sh"))
}
