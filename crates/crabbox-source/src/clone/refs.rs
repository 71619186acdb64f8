//! One repository's refs, and the files whose change means that they must be read again.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crabbox_tree::Stamp;
use crabbox_wire::Oid;
use itertools::Itertools;

use crate::git::Git;
use crate::{Location, Result};

pub const ORIGIN_HEAD: &[u8] = b"refs/remotes/origin/HEAD";
pub const FALLBACK_BASES: [&[u8]; 4] =
    [b"refs/remotes/origin/main", b"refs/remotes/origin/master", b"refs/heads/main", b"refs/heads/master"];

pub type Name = Vec<u8>;
pub type Refs = BTreeMap<Name, Ref>;

pub struct Ref {
    pub id: Oid,
    /// What an annotated tag leads to, or else `id`.
    pub commit: Oid,
    pub is_current: bool,
    pub target: Name,
    pub upstream: Name,
}

pub fn read(git: Git) -> Result<Refs> {
    let format = "--format=%(refname)%00%(objectname)%00%(*objectname)%00%(HEAD)%00%(symref)%00%(upstream)";
    let listed = git.ask(&["for-each-ref", format, "refs/heads", "refs/remotes", "refs/tags"])?.unwrap_or_default();
    let parse = |line: &[u8]| {
        let [name, id, peeled, mark, target, upstream] = line.split(|&byte| byte == 0).collect_array()?;
        let id = Oid::from_hex(id)?;
        let found = Ref {
            id,
            commit: Oid::from_hex(peeled).unwrap_or(id),
            is_current: mark == b"*",
            target: target.into(),
            upstream: upstream.into(),
        };
        Some((name.to_vec(), found))
    };
    Ok(listed.split(|&byte| byte == b'\n').filter_map(parse).collect())
}

pub fn resolve(git: Git, name: &str) -> Result<Option<Oid>> {
    let found = git.ask(&["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{name}^{{commit}}")])?;
    Ok(found.and_then(|id| Oid::from_hex(id.trim_ascii())))
}

/// The tags that `HEAD` or `other` has in its history.
pub fn merged_tags(git: Git, other: Oid) -> Result<HashSet<Name>> {
    let names = git.ask(&["tag", "--format=%(refname)", "--merged", "HEAD", "--merged", &other.to_string()])?;
    Ok(names.unwrap_or_default().split(|&byte| byte == b'\n').map(Name::from).collect())
}

pub fn read_ids(file: &Path) -> Vec<Oid> {
    std::fs::read(file).unwrap_or_default().split(|&byte| byte == b'\n').filter_map(Oid::from_hex).collect()
}

/// The refs that a user may mean by a name, likeliest first.
pub fn spellings(base: &str) -> [String; 5] {
    ["refs/remotes/origin/", "refs/remotes/", "refs/heads/", "refs/tags/", ""].map(|prefix| format!("{prefix}{base}"))
}

pub fn file(location: &Location, name: &[u8]) -> PathBuf {
    location.common_dir.join(OsStr::from_bytes(name))
}

/// Stamps all that is known to matter before the refs are read.
pub fn stamps(location: &Location, config_files: &[PathBuf], named_base: Option<&str>) -> Vec<Stamp> {
    // A ref that is absent now may become the base.
    let named = named_base.into_iter().flat_map(spellings).map(|name| file(location, name.as_bytes()));
    let usual = FALLBACK_BASES.into_iter().chain([ORIGIN_HEAD, b"refs/remotes/origin", b"shallow"]);
    let watched =
        crate::repo::head_files(location).into_iter().chain(named).chain(usual.map(|name| file(location, name)));
    let watched = watched.chain([location.git_dir.join("MERGE_HEAD")]);
    let mut stamps = watched.unique().map(|path| Stamp::take_replaced(&path)).collect_vec();
    // The config names the upstream.
    stamps.extend(config_files.iter().map(|path| Stamp::take(path)));
    stamp_folders(&file(location, b"refs/tags"), &mut stamps);
    stamps
}

/// A new ref changes only the folder that it, or its first new folder, is in.
fn stamp_folders(folder: &Path, stamps: &mut Vec<Stamp>) {
    stamps.push(Stamp::take(folder));
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            stamp_folders(&entry.path(), stamps);
        }
    }
}
