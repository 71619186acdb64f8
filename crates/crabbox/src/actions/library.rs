//! Actions: those of the checkout, and those that the user's Git fetches into the state folder.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use crabbox_actions::Remote;
use crabbox_tree::{Digest, Kind, RelPath, sys};
use crabbox_wire::{Cause, Failure, FailureKind, Result};

use super::github;
use crate::app::App;
use crate::git::Git;
use crate::{files, output};

const LARGEST_FILE: u64 = 1 << 20;
/// How long a tag or a branch is taken to stay where it was, unless the user asks for a hydration.
const FRESH_FOR: Duration = Duration::from_secs(24 * 3600);

pub type Files = Vec<(RelPath, Kind, Vec<u8>)>;

/// It reads each thing once, so the steps that run are those that were checked and approved. Clones share that.
#[derive(Clone)]
pub struct Library {
    root: PathBuf,
    store: PathBuf,
    server: String,
    git: Git,
    looks_again: bool,
    seen: Rc<RefCell<Seen>>,
}

#[derive(Default)]
struct Seen {
    commits: BTreeMap<Remote, String>,
    files: BTreeMap<(Option<Remote>, String), Option<String>>,
}

impl crabbox_actions::Library for Library {
    fn read(&mut self, from: Option<&Remote>, path: &str) -> Result<Option<String>> {
        let key = (from.cloned(), path.to_owned());
        if let Some(text) = self.seen.borrow().files.get(&key) {
            return Ok(text.clone());
        }
        let text = match from {
            Some(remote) => {
                let object = format!("{}:{path}", self.commit(remote)?);
                self.git_of(remote).text(&["cat-file", "blob", &object]).ok().map(|text| text + "\n")
            }
            None => read_local(&self.root, path)?,
        };
        Ok(self.seen.borrow_mut().files.entry(key).or_insert(text).clone())
    }
}

impl Library {
    pub fn new(app: &App, looks_again: bool) -> Result<Self> {
        // A repository that does not exist would otherwise ask for a password.
        let git = Git::of_user(app).with_variable("GIT_TERMINAL_PROMPT", "0").with_setting("core.autocrlf", "false");
        let (store, server) = (app.around.places.state.join("actions"), github::server_url(app));
        Ok(Self { root: app.root()?.into(), store, server, git, looks_again, seen: Rc::default() })
    }

    /// Whether the checkout's actions are still as they were read.
    pub fn is_current(&self) -> bool {
        let is_same = |path, text: &Option<String>| read_local(&self.root, path).is_ok_and(|now| now == *text);
        self.seen.borrow().files.iter().all(|((from, path), text)| from.is_some() || is_same(path, text))
    }

    pub fn commit(&self, remote: &Remote) -> Result<String> {
        if let Some(commit) = self.seen.borrow().commits.get(remote) {
            return Ok(commit.clone());
        }
        let commit = self.resolve(remote)?;
        Ok(self.seen.borrow_mut().commits.entry(remote.clone()).or_insert(commit).clone())
    }

    /// As in the archive that GitHub's runners download.
    pub fn files(&self, remote: &Remote) -> Result<Files> {
        let archive = self.git_of(remote).feed(&["archive", "--format=tar", &self.commit(remote)?], &[])?;
        unpack(&archive[..], |path| Some(path))
    }

    fn resolve(&self, remote: &Remote) -> Result<String> {
        let (folder, git) = (self.folder(remote), self.git_of(remote));
        let _turn = files::take_turn(&folder)?;
        let name = Digest::of(remote.reference.as_bytes()).short();
        let (ours, stamp) = (format!("refs/crabbox/{name}"), folder.join(name));
        let commit = || git.text(&["rev-parse", "--verify", "--quiet", &format!("{ours}^{{commit}}")]);
        let known = commit().ok();
        let is_fresh = !self.looks_again && files::age(&stamp).is_some_and(|age| age < FRESH_FOR);
        if let Some(commit) = known.as_ref().filter(|commit| is_fresh || commit.eq_ignore_ascii_case(&remote.reference))
        {
            return Ok(commit.clone());
        }
        let (url, wanted) = (format!("{}/{}", self.server, remote.repository), format!("+{}:{ours}", remote.reference));
        let fetch = || {
            git.text(&["fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", &url, &wanted])
        };
        match (git.text(&["init", "--quiet", "--template="]).and_then(|_| fetch()).and_then(|_| commit()), known) {
            (Ok(commit), _) => Ok(sys::write_private(&stamp, &[]).map(|()| commit)?),
            (Err(failure), Some(commit)) => {
                output::warn(format_args!("using the copy of {remote} that was fetched earlier: {failure}"));
                Ok(commit)
            }
            (Err(failure), None) => Err(FailureKind::Remote
                .because(format!("cannot fetch the action {remote}: {failure}"))
                .caused_by(Cause::SetUp)
                .hint(format!("check its name, and that your Git can read {url}"))),
        }
    }

    fn folder(&self, remote: &Remote) -> PathBuf {
        self.store.join(Digest::of(format!("{}/{}", self.server, remote.repository.to_lowercase()).as_bytes()).short())
    }

    fn git_of(&self, remote: &Remote) -> Git {
        self.git.at(&self.folder(remote))
    }
}

/// A file of the checkout, and none that a path or a symlink leads out to.
pub fn read_local(root: &Path, path: &str) -> Result<Option<String>> {
    let fail =
        |why: &dyn std::fmt::Display| FailureKind::Usage.because(format!("cannot read {}: {why}", path.escape_debug()));
    let real = match root.join(path).canonicalize() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
        found => found.map_err(|error| fail(&error))?,
    };
    if !real.is_file() || !(real.starts_with(root) || root.canonicalize().is_ok_and(|root| real.starts_with(root))) {
        return Err(fail(&"it is not a file in the checkout"));
    }
    let bytes = files::read(&real, LARGEST_FILE)?;
    Ok(Some(crabbox_evidence::text(&bytes).into_owned()))
}

/// The files and symlinks of a tar archive that `rename` gives a name.
pub fn unpack(archive: impl Read, rename: impl Fn(&[u8]) -> Option<&[u8]>) -> Result<Files> {
    let damaged = |error| -> Failure { FailureKind::Remote.because(format!("cannot unpack an archive: {error}")) };
    let (mut archive, mut files) = (tar::Archive::new(archive), Files::new());
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let Some(path) = rename(&entry.path_bytes()).and_then(RelPath::new) else { continue };
        let is_executable = entry.header().mode().is_ok_and(|mode| mode & 0o100 != 0);
        match entry.header().entry_type() {
            tar::EntryType::Symlink => {
                files.push((path, Kind::Symlink, entry.link_name_bytes().unwrap_or_default().into()))
            }
            tar::EntryType::Regular => {
                let mut bytes = Vec::new();
                entry.read_to_end(&mut bytes).map_err(damaged)?;
                files.push((path, if is_executable { Kind::Executable } else { Kind::File }, bytes));
            }
            _ => {}
        }
    }
    Ok(files)
}
