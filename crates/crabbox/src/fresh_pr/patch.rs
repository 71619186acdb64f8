//! The user's uncommitted changes, as a patch. Making it writes nothing to their repository.

use std::path::Path;

use crabbox_client::source_failure;
use crabbox_source::{Error, Location, Settings};
use crabbox_tree::{RelPath, remove_all, sys};
use crabbox_wire::{FailureKind, Result};

use super::remote::Pull;
use crate::app::App;
use crate::git::Git;

const NAMED_FILES: usize = 20;

/// The tree of the pull request with the patch in it. No file changes, whether it applies or not.
pub fn patched_tree(app: &App, own: &Git, private: &Git, pull: &Pull) -> Result<String> {
    let scratch = private.folder.join(".git/patch");
    remove_all(&scratch)?;
    let (present, removed) = changed_paths(app, own)?;
    let patch = make(&Location::find(app.root()?).map_err(source_failure)?, own, &scratch, &present, &removed)?;

    let git = private.clone().with_variable("GIT_INDEX_FILE", scratch.join("patched"));
    git.text(&["read-tree", &pull.head])?;
    if !patch.is_empty() {
        git.feed(&["apply", "--cached", "--whitespace=nowarn", "--no-ignore-whitespace"], &patch).map_err(
            |refusal| {
                let files = refused(&[present, removed].concat(), &refusal.message);
                FailureKind::Sync
                    .because(format!("your changes do not apply to pull request {}: {files}", pull.number))
                    .hint("commit or stash the changes to those files, or make them on the pull request's branch")
            },
        )?;
    }
    let tree = git.text(&["write-tree"])?;
    Ok(remove_all(&scratch).map(|()| tree)?)
}

/// The index and the objects that this takes go in `scratch`.
fn make(own: &Location, git: &Git, scratch: &Path, present: &[RelPath], removed: &[RelPath]) -> Result<Vec<u8>> {
    let alternates = [own.common_dir.join("objects").as_os_str().as_encoded_bytes(), b"\n"].concat();
    sys::write_private(&scratch.join("info/alternates"), &alternates)?;
    let git = git.clone().with_variable("GIT_OBJECT_DIRECTORY", scratch);
    let git = git.with_variable("GIT_INDEX_FILE", scratch.join("local"));

    // An unborn branch has the empty tree.
    let head = git.text(&["rev-parse", "--verify", "--quiet", "HEAD^{tree}"]).or_else(|_| git.text(&["mktree"]))?;
    git.text(&["read-tree", &head])?;
    git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &terminated(removed))?;
    git.feed(&["update-index", "--add", "--replace", "-z", "--stdin"], &terminated(present))?;
    git.feed(&["diff-index", "--cached", "--patch", "--binary", "--no-renames", &head, "--"], &[])
}

/// The files that Git complained of, or failing that its own words.
fn refused(paths: &[RelPath], said: &str) -> String {
    let is_named = |path: &String| [": ", "; "].iter().any(|before| said.contains(&format!("{before}{path}: ")));
    let mut named: Vec<_> = paths.iter().map(RelPath::to_string).filter(is_named).collect();
    named.sort();
    match named.len() {
        0 => said.to_owned(),
        1..=NAMED_FILES => named.join(", "),
        count => format!("{} and {} more", named[..NAMED_FILES].join(", "), count - NAMED_FILES),
    }
}

/// The changed files that a sync would send, and the tracked ones that are gone.
fn changed_paths(app: &App, git: &Git) -> Result<(Vec<RelPath>, Vec<RelPath>)> {
    let mut checkout = app.open_checkout(Settings { extra: Vec::new(), ..app.settings()? })?;
    match checkout.refresh() {
        // What a sparse checkout hides comes from the pull request.
        Ok(()) | Err(Error::Hidden { .. }) => {}
        Err(error) => return Err(source_failure(error)),
    }
    let status = ["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=all"];
    let (mut present, mut removed) = (Vec::new(), Vec::new());
    for line in git.feed(&status, &[])?.split(|&byte| byte == 0) {
        let Some((state, Some(path))) = line.split_at_checked(3).map(|(state, path)| (state, RelPath::new(path)))
        else {
            continue;
        };
        if checkout.listing().files().contains_key(&path) {
            present.push(path);
        } else if state.contains(&b'D') {
            removed.push(path);
        }
    }
    // After `git rm --cached`, a path is both deleted and untracked.
    present.sort();
    present.dedup();
    Ok((present, removed))
}

fn terminated(paths: &[RelPath]) -> Vec<u8> {
    paths.iter().flat_map(|path| path.as_bytes().iter().copied().chain([0])).collect()
}
