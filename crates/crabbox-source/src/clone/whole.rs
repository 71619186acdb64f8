//! The whole history, for a user who asks for it. Excludes do not apply to it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead};
use std::path::PathBuf;

use crabbox_tree::Context;
use crabbox_wire::Oid;

use crate::git::Git;
use crate::{Error, GitEnvironment, Location, Result, human_bytes};

const MAX_BYTES: u64 = 512 << 20;
const MAX_OBJECTS: u64 = 1_000_000;

#[derive(Clone)]
pub struct WholeHistory {
    pub head: Oid,
    pub base: Option<(String, Oid)>,
    pub objects: u64,
    /// Before compression.
    pub bytes: u64,
    pub(crate) tips: BTreeSet<Oid>,
    location: Location,
    environment: GitEnvironment,
}

/// A pack and its index, in a temporary folder.
pub struct WholePack {
    /// The pack comes first, since Git looks for a pack by its index.
    pub files: [PathBuf; 2],
    pub bytes: u64,
    _folder: tempfile::TempDir,
}

impl WholePack {
    pub fn sha256(&self) -> Result<String> {
        let mut hashed = gix_hash::io::Write::new(io::sink(), gix_hash::Kind::Sha256);
        let copied = File::open(&self.files[0]).and_then(|mut pack| io::copy(&mut pack, &mut hashed));
        let digest =
            copied.and_then(|_| hashed.hash.try_finalize().map_err(|error| io::Error::other(error.to_string())));
        Ok(digest.context("read", self.files[0].display())?.to_string())
    }
}

impl WholeHistory {
    pub(crate) fn measure(git: Git, tips: BTreeSet<Oid>, head: Oid, base: Option<(String, Oid)>) -> Result<Self> {
        if git.location.common_dir.join("shallow").exists() {
            return Err(Error::WholeHistory("this is a shallow clone".into()));
        }
        let listed = git.stream(
            &["rev-list", "--stdin", "--objects", "--no-object-names", "--missing=print"],
            Oid::lines(&tips),
            |output| Ok(output.lines().map_while(io::Result::ok).take(MAX_OBJECTS as usize + 1).collect::<Vec<_>>()),
        )?;
        if let Some(missing) = listed.iter().find_map(|line| line.strip_prefix('?')) {
            return Err(Error::WholeHistory(format!("object {missing} is missing")));
        }
        let objects = listed.len() as u64;
        if objects > MAX_OBJECTS {
            return Err(Error::WholeHistory(format!("it has more than {MAX_OBJECTS} objects")));
        }
        let bytes = git.stream(
            &["cat-file", "--batch-check=%(objectsize)", "--buffer"],
            (listed.join("\n") + "\n").into(),
            |output| Ok(output.lines().map_while(io::Result::ok).filter_map(|size| size.parse::<u64>().ok()).sum()),
        )?;
        Ok(Self {
            head,
            base,
            objects,
            bytes,
            tips,
            location: git.location.clone(),
            environment: git.environment.clone(),
        })
    }

    /// Packs what the histories of `held` do not have, and verifies the pack by indexing it.
    pub fn pack(&self, held: &[Oid]) -> Result<WholePack> {
        let git = Git { location: &self.location, environment: &self.environment };
        let folder = tempfile::tempdir().context("create", "a temporary folder")?;
        let files = ["history.pack", "history.idx"].map(|name| folder.path().join(name));
        // A commit that the box has may have been pruned here.
        let known = git.stream(&["cat-file", "--batch-check=^%(objectname)"], Oid::lines(held), |output| {
            Ok(output.lines().map_while(io::Result::ok).filter(|line| line.starts_with('^')).collect::<Vec<_>>())
        })?;
        let revisions: String = self.tips.iter().map(Oid::to_string).chain(known).map(|line| line + "\n").collect();
        let bytes = git.stream(
            &["pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset"],
            revisions.into(),
            |output| {
                let copied = File::create(&files[0])
                    .and_then(|mut file| io::copy(&mut io::Read::take(output, MAX_BYTES + 1), &mut file));
                Ok(copied.context("write", files[0].display())?)
            },
        )?;
        if bytes > MAX_BYTES {
            return Err(Error::WholeHistory(format!("it packs to more than {}", human_bytes(MAX_BYTES))));
        }
        let indexed = git.command(&["index-pack"]).arg(&files[0]).output().map_err(|error| git.error(error))?;
        if !indexed.status.success() {
            return Err(Error::WholeHistory(git.failure(&indexed).to_string()));
        }
        Ok(WholePack { files, bytes, _folder: folder })
    }
}
