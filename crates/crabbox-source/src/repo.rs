//! What one repository says about its files, read once and kept until Git's own files change.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crabbox_tree::{Context, Kind, RelPath, Stamp, Stat};
use gix_index::entry::{Flags, Mode};
use itertools::{EitherOrBoth, Itertools};

use crate::git::{Config, Git};
use crate::scope::Ignores;
use crate::tracked::Tracked;
use crate::{GitEnvironment, Location, Result};

/// A path as Git has it, from the repository's root.
type Name = Vec<u8>;

pub struct Repo {
    /// None for a plain directory, which tracks nothing.
    pub location: Option<Location>,
    pub config: Config,
    pub ignores: Ignores,
    /// The same patterns as they were written.
    pub exclude_text: Vec<u8>,
    pub global_attributes: Vec<u8>,
    /// The text of `info/attributes`.
    pub own_attributes: Vec<u8>,
    pub folds_case: bool,
    /// The disk may spell a name otherwise than Git does.
    pub respells: bool,
    /// The tracked paths, folded, once two of them have turned out to be one on this disk.
    pub folded: OnceLock<HashSet<String>>,
    index: gix_index::State,
    /// The paths where the index differs from `HEAD`; none if there is no commit yet.
    pub staged: Option<BTreeSet<Name>>,
    /// Those of them that only one of the two has.
    pub added_or_deleted: Vec<Name>,
    tracks_run_bit: bool,
    index_mtime: i64,
    stamps: Vec<Stamp>,
}

impl Repo {
    pub fn none() -> Self {
        Self {
            location: None,
            config: Config::default(),
            ignores: Ignores::default(),
            exclude_text: Vec::new(),
            global_attributes: Vec::new(),
            own_attributes: Vec::new(),
            folds_case: false,
            respells: false,
            folded: OnceLock::new(),
            index: gix_index::State::new(gix_hash::Kind::Sha1),
            staged: None,
            added_or_deleted: Vec::new(),
            tracks_run_bit: true,
            index_mtime: 0,
            stamps: Vec::new(),
        }
    }

    pub fn load(location: Location, environment: &GitEnvironment) -> Result<Self> {
        let git = Git { location: &location, environment };
        let index_path = location.git_dir.join("index");
        let mut stamps: Vec<_> = [index_path.clone()]
            .into_iter()
            .chain(head_files(&location))
            .map(|path| Stamp::take_replaced(&path))
            .collect();
        let (head_tree, read) = std::thread::scope(|threads| {
            let head_tree = threads.spawn(|| git.ask(&["rev-parse", "--quiet", "--verify", "HEAD^{tree}"]));
            let read = git.config().and_then(|config| Ok((read_index(git, &index_path, &config)?, config)));
            (head_tree.join().expect("asking Git does not panic"), read)
        });
        let (head_tree, (mut index, config)) = (head_tree?, read?);

        // The index remembers which tree it matches, which saves the comparison when nothing is staged.
        let cached = index.remove_tree().filter(|tree| tree.num_entries.is_some()).map(|tree| tree.id.to_string());
        let (staged, added_or_deleted) = match head_tree {
            Some(tree) if cached.is_some_and(|id| id.as_bytes() == tree.trim_ascii()) => Some(Default::default()),
            Some(_) => Some(staged_changes(git)?),
            None => None,
        }
        .unzip();

        let exclude_files = git.exclude_files(&config);
        stamps.extend(config.files.iter().chain(&exclude_files).map(|path| Stamp::take(path)));
        let (ignores, exclude_text) = read_excludes(&exclude_files)?;
        let attribute_files = [
            git.global_file(&config, "core.attributesfile", "attributes"),
            Some(location.common_dir.join("info/attributes")),
        ];
        stamps.extend(attribute_files.iter().flatten().map(|path| Stamp::take(path)));
        // Git too goes on without one that it cannot read.
        let [global_attributes, own_attributes] =
            attribute_files.map(|path| path.and_then(|path| std::fs::read(path).ok()).unwrap_or_default());
        Ok(Self {
            global_attributes,
            own_attributes,
            added_or_deleted: added_or_deleted.unwrap_or_default(),
            folds_case: config.flag("core.ignorecase").unwrap_or(false),
            respells: ["core.ignorecase", "core.precomposeunicode"].iter().any(|key| config.flag(key) == Some(true)),
            folded: OnceLock::new(),
            exclude_text,
            tracks_run_bit: config.flag("core.filemode").unwrap_or(true),
            index_mtime: stamps[0].stat().map_or(0, |stat| stat.mtime),
            location: Some(location),
            config,
            ignores,
            index,
            staged,
            stamps,
        })
    }

    pub fn is_current(&self) -> bool {
        self.stamps.iter().all(Stamp::is_proven_fresh)
    }

    pub fn git<'a>(&'a self, environment: &'a GitEnvironment) -> Option<Git<'a>> {
        self.location.as_ref().map(|location| Git { location, environment })
    }

    pub fn is_sha256(&self) -> bool {
        self.index.object_hash() == gix_hash::Kind::Sha256
    }

    pub fn is_staged(&self, path: &[u8]) -> bool {
        self.staged.as_ref().is_none_or(|staged| staged.contains(path))
    }

    pub fn tracked(&self) -> Tracked<'_> {
        Tracked::all(&self.index)
    }

    /// What the index has for a path of the checkout, in which this repository lies at `root`.
    pub fn entry(&self, root: &RelPath, path: &RelPath) -> Option<&gix_index::Entry> {
        self.tracked().get(root.strip_from(path.as_bytes())?)
    }

    /// The last part of the origin's URL.
    pub fn origin_name(&self) -> Option<&OsStr> {
        let mut parts = self.config.get("remote.origin.url")?.rsplit(|byte| b"/:".contains(byte));
        let last = parts.find(|part| !matches!(*part, b"" | b".git"))?;
        Some(OsStr::from_bytes(last.strip_suffix(b".git").unwrap_or(last)))
    }

    /// The paths that `newer` judges differently; none if it may judge any path differently.
    pub fn changes_in<'a>(&'a self, newer: &'a Self) -> Option<Vec<&'a [u8]>> {
        let rules = |repo: &'a Self| (&repo.ignores, repo.folds_case, repo.tracks_run_bit, repo.staged.is_some());
        let names = |repo: &'a Self| repo.tracked().iter().map(|(path, _)| path);
        if rules(self) != rules(newer) || (newer.respells && !names(self).eq(names(newer))) {
            return None;
        }
        let facts = |entry: &gix_index::Entry| (entry.id, entry.mode, entry.flags, entry.stat);
        let pairs = self.tracked().iter().merge_join_by(newer.tracked().iter(), |(a, _), (b, _)| a.cmp(b));
        let changed = pairs.filter_map(|pair| match pair {
            EitherOrBoth::Both((_, old), (_, new)) if facts(old) == facts(new) => None,
            pair => Some(pair.into_left().0),
        });
        let staged = self.staged.iter().zip(&newer.staged).flat_map(|(old, new)| old.symmetric_difference(new));
        Some(changed.chain(staged.map(Vec::as_slice)).collect())
    }

    /// Whether a tracked file differs from the index. One that Git would convert first, as with `core.autocrlf`, counts as
    /// different from when it is touched until Git next refreshes its index.
    pub fn is_modified(
        &self,
        entry: &gix_index::Entry,
        stat: &Stat,
        content: impl FnOnce() -> Option<Box<dyn Read + Send>>,
    ) -> bool {
        let same_kind = match stat.kind {
            Kind::Symlink => entry.mode == Mode::SYMLINK,
            _ if !self.tracks_run_bit => entry.mode != Mode::SYMLINK,
            Kind::Executable => entry.mode == Mode::FILE_EXECUTABLE,
            _ => entry.mode == Mode::FILE,
        };
        let unsettled = entry.stage_raw() != 0 || entry.flags.contains(Flags::INTENT_TO_ADD);
        // Git stores 32 bits of the size, and 0 when it wants the content checked.
        let resized = entry.stat.size != 0 && entry.stat.size != stat.size as u32;
        if !same_kind || unsettled || resized {
            return true;
        }
        let same_time = |time: gix_index::entry::stat::Time, nanos: i64| {
            i64::from(time.secs) == nanos / 1_000_000_000
                && (time.nsecs == 0 || i64::from(time.nsecs) == nanos % 1_000_000_000)
        };
        let vouched_for = entry.stat.size == stat.size as u32
            && same_time(entry.stat.mtime, stat.mtime)
            && same_time(entry.stat.ctime, stat.ctime)
            && stat.mtime < self.index_mtime;
        !vouched_for && content().and_then(|content| blob_id(entry.id.kind(), stat.size, content)) != Some(entry.id)
    }
}

fn read_index(git: Git, path: &Path, config: &Config) -> Result<gix_index::State> {
    let is_sha256 = config.get("extensions.objectformat") == Some(b"sha256");
    let hash = if is_sha256 { gix_hash::Kind::Sha256 } else { gix_hash::Kind::Sha1 };
    // Git does not verify the checksum on reading either.
    let index = gix_index::File::at_or_default(path, hash, true, Default::default());
    Ok(index.map_err(|error| git.error(format!("its index is damaged: {error}")))?.into())
}

/// The paths where the index differs from `HEAD`, and those of them that only one of the two has.
fn staged_changes(git: Git) -> Result<(BTreeSet<Name>, Vec<Name>)> {
    let listed = git.ask(&["diff-index", "--cached", "--name-status", "--no-renames", "-z", "HEAD", "--"])?;
    let changes = listed.iter().flat_map(|listed| listed.split(|&byte| byte == 0)).tuples::<(_, _)>();
    let moved = changes.clone().filter(|(status, _)| matches!(*status, b"A" | b"D"));
    Ok((changes.map(|(_, name)| name.to_vec()).collect(), moved.map(|(_, name)| name.to_vec()).collect()))
}

/// The patterns in these files, and their text.
fn read_excludes(files: &[PathBuf]) -> Result<(Ignores, Vec<u8>)> {
    let (mut ignores, mut all) = (Ignores::default(), Vec::new());
    for path in files {
        let text = match std::fs::read(path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => continue,
            text => text.context("read", path.display())?,
        };
        ignores.extend(&text);
        all.extend([text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text), b"\n"].concat());
    }
    Ok((ignores, all))
}

/// The files that decide which commit `HEAD` is.
pub fn head_files(location: &Location) -> Vec<PathBuf> {
    let head = location.git_dir.join("HEAD");
    let text = std::fs::read(&head).unwrap_or_default();
    let branch = text.strip_prefix(b"ref:").map(|name| location.common_dir.join(OsStr::from_bytes(name.trim_ascii())));
    let shared = ["packed-refs", "reftable/tables.list"].map(|name| location.common_dir.join(name));
    [head, location.git_dir.join("reftable/tables.list")].into_iter().chain(shared).chain(branch).collect()
}

fn blob_id(kind: gix_hash::Kind, size: u64, mut content: impl Read) -> Option<gix_hash::ObjectId> {
    let mut hashed = gix_hash::io::Write::new(io::sink(), kind);
    hashed.hash.update(format!("blob {size}\0").as_bytes());
    io::copy(&mut content, &mut hashed).ok()?;
    hashed.hash.try_finalize().ok()
}
