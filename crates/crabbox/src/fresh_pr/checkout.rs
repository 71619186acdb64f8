//! The private checkout of a pull request, under the state folder.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crabbox_tree::{Context, Digest, remove_all, sys};
use crabbox_wire::{Failure, Result};

use super::remote::{Pull, Remote};
use crate::app::App;
use crate::git::Git;
use crate::{files, output};

const LONG_UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct PrivateCheckout<'a> {
    pub root: PathBuf,
    pub git: Git,
    remote: &'a Remote,
    pull: &'a Pull,
    lock: File,
}

impl<'a> PrivateCheckout<'a> {
    /// A checkout that has the pull request's objects, and that no other run is using.
    pub fn claim(app: &App, remote: &'a Remote, pull: &'a Pull, is_quiet: bool) -> Result<Self> {
        let folder = app.around.places.state.join("pulls");
        sys::make_private(&folder)?;
        let folder = folder.canonicalize().context("find", folder.display())?;
        let project: String = remote.project().chars().filter(char::is_ascii_alphanumeric).take(40).collect();
        let name = format!("{project}-{}-{}", pull.number, Digest::of(remote.url.as_bytes()).short());
        // A run that overlaps another may bring another patch, so it takes the next copy.
        let mut copies = (1..).map(|copy| folder.join(format!("{name}-{copy}")));
        let claimed = copies.find_map(|root| lock(&root).map(|lock| Some((root, lock?))).transpose());
        let (root, lock) = claimed.expect("the copies have no end")?;
        lock.set_modified(SystemTime::now()).context("touch the lock of", root.display())?;
        remove_unused(&folder);

        if !root.join(".git/HEAD").exists() {
            if std::io::stderr().is_terminal() && !is_quiet {
                output::say(format_args!("fetching pull request {} from {}", pull.number, remote.url));
            }
            create(&root, remote, pull)?;
        }
        // Only a run that was killed can have left this.
        remove_all(&root.join(".git/index.lock"))?;
        let checkout = Self { git: remote.git_at(&root)?, root, remote, pull, lock };
        fetch(&checkout.git, remote, pull).map(|()| checkout)
    }

    /// Puts `HEAD` at the pull request, and the index and files at `tree`. Files that are right already keep their times.
    pub fn switch_to(&self, tree: &str) -> Result<()> {
        let branch = branch(self.pull);
        let switched = || {
            self.git.text(&["read-tree", "--reset", "-u", "--no-recurse-submodules", tree])?;
            self.git.text(&["update-ref", &branch, &self.pull.head])?;
            self.git.text(&["symbolic-ref", "HEAD", &branch])?;
            // What earlier runs have saved stays.
            self.git.text(&["clean", "-ffdxq", "--exclude=/.crabbox"])?;
            self.update_submodules()
        };
        switched().map_err(|failure| {
            Failure { message: format!("cannot check out pull request {}: {failure}", self.pull.number), ..failure }
                .hint(format!("if its copy is damaged, delete {}", self.root.display()))
        })
    }

    /// The sync reads these files later, so the claim lasts as long as this process.
    pub fn keep_until_exit(self) -> PathBuf {
        std::mem::forget(self.lock);
        self.root
    }

    /// From the user's URLs alone. One that the pull request names could be any repository that the user can read.
    fn update_submodules(&self) -> Result<()> {
        if self.remote.submodules().next().is_some() {
            let git = self.remote.submodules().fold(self.git.clone(), |git, (key, url)| git.with_setting(key, url));
            git.text(&["submodule", "--quiet", "update", "--checkout", "--force"])?;
        }
        Ok(())
    }
}

fn branch(pull: &Pull) -> String {
    format!("refs/heads/pr-{}", pull.number)
}

/// None if another run has it.
fn lock(root: &Path) -> Result<Option<File>> {
    let path = root.with_added_extension("lock");
    let file = File::options().create(true).append(true).open(&path).context("open", path.display())?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Ok(Err(error).context("lock", path.display())?),
    }
}

/// `crabbox cleanup` then finds their workspaces without a checkout.
fn remove_unused(folder: &Path) {
    for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let root = path.with_extension("");
        if path.extension() == Some("lock".as_ref())
            && files::age(&path).is_some_and(|age| age > LONG_UNUSED)
            && let Ok(Some(_claim)) = lock(&root)
        {
            let _ = remove_all(&root);
        }
    }
}

/// It gets its name only when it is whole.
fn create(root: &Path, remote: &Remote, pull: &Pull) -> Result<()> {
    let draft = root.with_added_extension("new");
    let git_dir = draft.join(".git");
    [root, &draft].into_iter().try_for_each(remove_all)?;
    sys::make_private(&draft)?;
    let format = if pull.head.len() == 64 { "sha256" } else { "sha1" };
    if !borrow_objects(remote, format, &git_dir) {
        remove_all(&git_dir)?;
        remote.git.at(&draft).text(&["init", "--quiet", "--template=", "--object-format", format])?;
    }
    let git = remote.git_at(&draft)?;
    let tracking = "+refs/heads/*:refs/remotes/origin/*";
    for (key, value) in [("core.bare", "false"), ("remote.origin.url", &remote.url), ("remote.origin.fetch", tracking)]
    {
        git.text(&["config", "--", key, value])?;
    }
    fetch(&git, remote, pull)?;
    // The user's branches have told the server what not to send, and must not reach the box.
    let deletions = git.feed(&["for-each-ref", "--format=delete %(refname)", "refs/heads"], &[])?;
    git.feed(&["update-ref", "--stdin"], &deletions)?;
    Ok(fs::rename(&draft, root).context("create", root.display())?)
}

/// Hard links, unlike alternates, outlive the user's `git gc`. A repository that lacks some objects lends none.
fn borrow_objects(remote: &Remote, format: &str, git_dir: &Path) -> bool {
    let Some(own) = remote.local_clone.as_ref().map(|found| &found.common_dir) else { return false };
    let mut packs = fs::read_dir(own.join("objects/pack")).into_iter().flatten().flatten();
    let is_partial = packs.any(|pack| pack.path().extension() == Some("promisor".as_ref()));
    let is_whole = !is_partial && ["shallow", "objects/info/alternates"].iter().all(|file| !own.join(file).exists());
    let clone = ["clone", "--quiet", "--local", "--bare", "--no-tags", "--template=", "--origin=origin", "--"];
    is_whole
        && remote.git.text(&["rev-parse", "--show-object-format"]).is_ok_and(|found| found == format)
        && remote.git.text(&[&clone.map(OsStr::new)[..], &[own.as_os_str(), git_dir.as_os_str()]].concat()).is_ok()
        && remote.git.at(git_dir.parent().unwrap_or(git_dir)).text(&["remote", "remove", "origin"]).is_ok()
}

/// Asks the server only for refs that have moved.
fn fetch(git: &Git, remote: &Remote, pull: &Pull) -> Result<()> {
    let head = format!("refs/pull/{}/head", pull.number);
    let mut refs = vec![(head.clone(), head, &pull.head)];
    if let Some((branch, commit)) = &pull.base {
        let tracking = format!("refs/remotes/origin/{branch}");
        git.text(&["symbolic-ref", "refs/remotes/origin/HEAD", &tracking])?;
        refs.push((format!("refs/heads/{branch}"), tracking, commit));
    }
    let held = git.text(&["for-each-ref", "--format=%(objectname) %(refname)", "refs/pull", "refs/remotes"])?;
    refs.retain(|(_, ours, commit)| held.lines().all(|line| line != format!("{commit} {ours}")));
    if refs.is_empty() {
        return Ok(());
    }
    let mut arguments =
        ["fetch", "--quiet", "--no-prune", "--no-recurse-submodules", "origin"].map(String::from).to_vec();
    arguments.extend(refs.iter().map(|(theirs, ours, _)| format!("+{theirs}:{ours}")));
    git.text(&arguments).map(drop).map_err(|failure| remote.unreachable(pull.number, failure))
}
