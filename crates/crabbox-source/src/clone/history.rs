//! The part of one repository's history that the box gets, and the refs that lead into it.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::io::BufRead;
use std::path::PathBuf;

use crabbox_tree::{Shown, Stamp};
use crabbox_wire::Oid;
use itertools::Itertools;

use super::WholeHistory;
use super::refs::{self, FALLBACK_BASES, Name, ORIGIN_HEAD, Refs, read_ids, resolve, spellings};
use super::window::{Commit, FROM_BASE, FROM_HEAD, FROM_MERGE, FROM_UPSTREAM, MAX_COMMITS, Marks, Window};
use crate::git::Git;
use crate::{Location, Result};

/// The most commits after the merge base that come with their files.
const MAX_COMPLETE: usize = 500;
/// The base comes with its files too, unless it is further ahead than this.
const NEAR: usize = 100;

#[derive(Default)]
pub struct History {
    pub head: Option<Oid>,
    /// None if `HEAD` is detached.
    pub branch: Option<Name>,
    pub refs: BTreeMap<Name, Oid>,
    pub origin_head: Option<Name>,
    pub merge_heads: Vec<Oid>,
    /// Commits and tags.
    pub objects: Vec<Oid>,
    pub shallow: Vec<Oid>,
    /// The trees that come with their files, oldest first, ending with `HEAD`'s.
    pub trees: Vec<Oid>,
    pub merge_base_tree: Option<Oid>,
    /// A commit that the origin has, and its tree.
    pub on_origin: Option<(Oid, Oid)>,
    /// How long Git makes a short id here, which depends on how many objects there are.
    pub abbreviation: usize,
    pub whole: Option<WholeHistory>,
    pub warning: Option<String>,
    base: Option<(Name, Oid)>,
    is_cut: bool,
    stamps: Vec<Stamp>,
}

impl History {
    pub fn read(git: Git, config_files: &[PathBuf], named_base: Option<&str>, is_whole: bool) -> Result<Self> {
        let (own, common) = (&git.location.git_dir, &git.location.common_dir);
        let mut history = Self { stamps: refs::stamps(git.location, config_files, named_base), ..Self::default() };
        let refs = refs::read(git)?;
        let current = refs.iter().find(|(_, found)| found.is_current);
        (history.head, history.branch) = match current {
            Some((name, found)) => (Some(found.commit), Some(name.clone())),
            None => (
                resolve(git, "HEAD")?,
                git.ask(&["symbolic-ref", "--quiet", "HEAD"])?.map(|name| name.trim_ascii().to_vec()),
            ),
        };
        let Some(head) = history.head else { return Ok(history) };
        let upstream = current.and_then(|(_, found)| refs.get_key_value(&found.upstream));
        history.choose_base(git, &refs, named_base)?;
        history.merge_heads = read_ids(&own.join("MERGE_HEAD"));

        let mut anchors = vec![(head, FROM_HEAD)];
        anchors.extend(history.base.iter().map(|(_, id)| (*id, FROM_BASE)));
        anchors.extend(upstream.map(|(_, found)| (found.commit, FROM_UPSTREAM)));
        anchors.extend(history.merge_heads.iter().map(|id| (*id, FROM_MERGE)));
        let tags = || refs.iter().filter(|(name, _)| name.starts_with(b"refs/tags/"));
        let window = history.walk(git, &anchors, &tags().map(|(_, tag)| tag.commit).collect())?;

        let base_name = history.base.as_ref().map(|(name, _)| name.clone()).unwrap_or_default();
        let local_base = [b"refs/heads/", base_name.strip_prefix(b"refs/remotes/origin/").unwrap_or_default()].concat();
        let named = [history.branch.as_ref(), Some(&base_name), Some(&local_base), upstream.map(|(name, _)| name)];
        let named = named.into_iter().flatten().filter_map(|name| refs.get_key_value(name)).collect_vec();
        let upstream_name = current.map(|(_, found)| &found.upstream);
        let default_branch = refs.get(ORIGIN_HEAD).map(|found| &found.target);
        for name in [Some(&base_name), Some(&local_base), upstream_name, default_branch].into_iter().flatten() {
            history.stamp_ref(git.location, name);
        }

        let beside_head = anchors.get(1).map_or(head, |(id, _)| *id);
        let merged = if is_whole { refs::merged_tags(git, beside_head)? } else { HashSet::new() };
        let sent = named
            .into_iter()
            .chain(tags())
            .filter(|(name, found)| window.contains(found.commit) || merged.contains(&name[..]));
        history.refs = sent.map(|(name, found)| (name.clone(), found.id)).collect();
        history.origin_head = default_branch.filter(|target| history.refs.contains_key(*target)).cloned();
        history.take(&window, head, &read_ids(&common.join("shallow")));
        if is_whole {
            let tips = history.refs.values().chain(anchors.iter().map(|(id, _)| id)).copied().collect();
            let base = history.base.as_ref().map(|(name, id)| (Shown(name).to_string(), *id));
            history.whole = Some(WholeHistory::measure(git, tips, head, base)?);
            history.shallow.clear();
        }
        Ok(history)
    }

    pub fn is_current(&self) -> bool {
        self.stamps.iter().all(Stamp::is_proven_fresh)
    }

    fn stamp_ref(&mut self, location: &Location, name: &[u8]) {
        let (is_ref, file) = (name.starts_with(b"refs/") && !name.ends_with(b"/"), refs::file(location, name));
        if is_ref && self.stamps.iter().all(|stamp| stamp.path() != file) {
            self.stamps.push(Stamp::take(&file));
        }
    }

    fn choose_base(&mut self, git: Git, refs: &Refs, named: Option<&str>) -> Result<()> {
        let find = |name: &[u8]| refs.get(name).map(|found| (name.to_vec(), found.commit));
        if let Some(named) = named {
            self.base = spellings(named).iter().find_map(|name| find(name.as_bytes()));
            if self.base.is_none() {
                self.base = resolve(git, named)?.map(|id| (named.into(), id));
            }
            self.warning = self.base.is_none().then(|| {
                format!("sync.baseRef names {named}, which this repository does not have; `git fetch` may bring it")
            });
        }
        let origin_head = refs.get(ORIGIN_HEAD).map(|found| &found.target[..]);
        self.base = self.base.take().or_else(|| origin_head.into_iter().chain(FALLBACK_BASES).find_map(find));
        Ok(())
    }

    fn walk(&mut self, git: Git, anchors: &[(Oid, Marks)], tagged: &HashSet<Oid>) -> Result<Window> {
        let tips = Oid::lines(anchors.iter().map(|(id, _)| id));
        let limit = format!("--max-count={MAX_COMMITS}");
        git.stream(&["rev-list", "--stdin", &limit, "--format=%h %H %T %P"], tips, |log| {
            let commits = log.split(b'\n').map_while(std::io::Result::ok).filter_map(|line| {
                let mut words = line.split(|&byte| byte == b' ');
                let (short, mut ids) = (words.next()?.len(), words.filter_map(Oid::from_hex));
                let commit = Commit { id: ids.next()?, tree: ids.next()?, parents: ids.collect() };
                self.abbreviation = if self.abbreviation == 0 { short } else { self.abbreviation.min(short) };
                Some(commit)
            });
            let window = Window::of(anchors, tagged, commits);
            // With no tag in reach, the commits that were read in search of one are of no use.
            Ok(if window.lacks_tag { Window::of(anchors, &HashSet::new(), window.commits) } else { window })
        })
    }

    fn take(&mut self, window: &Window, head: Oid, shallow_here: &[Oid]) {
        let (extra, shallow) = window.edge();
        let shallow = shallow.into_iter().chain(shallow_here.iter().copied().filter(|id| window.contains(*id)));
        self.shallow = shallow.sorted().dedup().collect();
        self.objects = window
            .commits
            .iter()
            .map(|commit| commit.id)
            .chain(extra)
            .chain(self.refs.values().copied())
            .unique()
            .collect();
        self.is_cut = window.is_cut;

        let only = |marks: Marks| {
            window.commits.iter().filter(move |commit| window.marks(commit.id) & (FROM_HEAD | FROM_BASE) == marks)
        };
        let ours = only(FROM_HEAD).filter(|_| self.base.is_some()).take(MAX_COMPLETE);
        let merge_base = only(FROM_HEAD | FROM_BASE).next();
        let complete: HashSet<_> = ours
            .flat_map(|commit| commit.parents.iter().chain([&commit.id]))
            .chain(merge_base.map(|commit| &commit.id))
            .collect();
        let base = self.base.iter().filter(|_| only(FROM_BASE).count() <= NEAR).map(|(_, id)| *id);
        let ordered = window.commits.iter().rev().map(|commit| commit.id).filter(|id| complete.contains(id));
        self.trees = base.chain(ordered).chain([head]).filter_map(|id| Some(window.get(id)?.tree)).collect();
        self.merge_base_tree = merge_base.map(|commit| commit.tree);
        let is_origins = self.base.as_ref().is_some_and(|(name, _)| name.starts_with(b"refs/remotes/origin/"));
        self.on_origin = merge_base.filter(|_| is_origins).map(|commit| (commit.id, commit.tree));
    }
}

impl fmt::Display for History {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let short = |id: Oid| id.to_string()[..12].to_owned();
        let Some(head) = self.head else { return write!(out, "no commit yet") };
        write!(out, "head={}", short(head))?;
        if let Some((name, id)) = &self.base {
            let name = [&b"refs/remotes/"[..], b"refs/heads/", b"refs/tags/"]
                .iter()
                .find_map(|prefix| name.strip_prefix(*prefix))
                .unwrap_or(name);
            write!(out, " base={}@{}", Shown(name), short(*id))?;
        }
        match (self.shallow.is_empty(), self.is_cut) {
            (true, _) => write!(out, " history=whole"),
            (false, false) => write!(out, " history=shallow"),
            (false, true) => write!(out, " history=shallow, cut at {MAX_COMMITS} commits"),
        }
    }
}
