//! Which files a set-up depends on, and GitHub's globs in the dialect that boxes and the keeper read.

use std::collections::BTreeSet;

/// Lock files, and the files that pin a toolchain, in any folder.
const LOCK_FILES: &str = "*.lock *.lockb *.lockfile *-lock.json *-lock.yaml *.lock.json npm-shrinkwrap.json go.sum \
    go.work.sum Package.resolved requirements*.txt .nvmrc .node-version .python-version .ruby-version .tool-versions \
    rust-toolchain rust-toolchain.toml";

pub fn of_key(workflow: &str, depends_on: &[String]) -> Vec<String> {
    let locks = LOCK_FILES.split_whitespace().map(|name| format!("**/{name}"));
    let named = depends_on.iter().map(String::as_str).chain([workflow]).flat_map(translate);
    Vec::from_iter(BTreeSet::from_iter(locks.chain(named)))
}

/// On GitHub a glob that matches a folder takes in all below it, and a `**` within a name is a `*`.
pub fn translate(glob: &str) -> Vec<String> {
    let name = |name: &str| {
        let mut name = name.replace("[^", "[!");
        while name != "**" && name.contains("**") {
            name = name.replace("**", "*");
        }
        let is_unclosed = name.rsplit_once('[').is_some_and(|(_, after)| !after.contains(']'));
        if is_unclosed { name.replace('[', "[[]") } else { name }
    };
    let glob = Vec::from_iter(glob.split('/').map(name)).join("/");
    // Looking below every `**/*.json` would make each path a candidate.
    let is_for_files =
        glob.contains('*') && glob.rsplit('/').next().is_some_and(|last| last == "**" || last.contains('.'));
    let below = (!is_for_files).then(|| format!("{glob}/**"));
    [glob].into_iter().chain(below).collect()
}
