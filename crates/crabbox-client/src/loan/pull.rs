//! Brings a command's edits into the checkout. Each file lands under one spare name, and is then moved into place.
//! All of it goes through folder handles, so no path from the box can lead through a symlink.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use crabbox_tree::{Blob, Context, Cursor, Kind, RelPath, Root, TreeId, observe};
use crabbox_wire::{Edit, Result, RunId, Then, Verify};
use rustix::fs::{self, AtFlags, Mode, OFlags, RawMode};

use super::Loan;
use crate::{Interrupts, Job, Request};

#[derive(Default)]
pub struct Pulled {
    pub updated: Vec<RelPath>,
    /// Edited here since the sync. The box's version, if it has one, was put aside.
    pub conflicts: Vec<RelPath>,
    /// The synced tree with the updates in it.
    pub tree: TreeId,
}

struct Pull<'a> {
    root: Root,
    aside: &'a RelPath,
    /// Beside that folder. Making and removing a file's folders there would take longer than all the rest.
    landing: RelPath,
    pulled: Pulled,
}

impl Loan {
    /// Applies edits to the checkout, which held `synced`. `aside` is where a version goes that cannot be applied.
    pub fn pull(&mut self, edits: &[Edit], synced: TreeId, aside: &RelPath) -> Result<Pulled> {
        let root = Root::open(Path::new(&self.checkout()?.root))?;
        let landing = aside.parent().unwrap_or_default().join(b"arriving")?;
        let mut pull = Pull { root, aside, landing, pulled: Pulled { tree: synced, ..Pulled::default() } };
        self.has_pulled = true;
        // Deletions go first, since a file may have become a folder or the reverse.
        edits.iter().filter(|edit| edit.is_deleted).try_for_each(|edit| pull.delete(edit))?;
        let written: BTreeMap<_, _> =
            edits.iter().filter(|edit| !edit.is_deleted).map(|edit| (edit.path.clone(), edit)).collect();
        self.fetch_all(&Vec::from_iter(written.keys().cloned()), |path, content| {
            content.map_or(Ok(()), |(kind, bytes)| pull.replace(written[path], kind, bytes))
        })?;
        pull.pulled.updated.sort();
        pull.pulled.conflicts.sort();
        Ok(pull.pulled)
    }

    /// Syncs once more, so that the box counts what was pulled as synced. Otherwise a later edit here would look like a
    /// clash with the box's own, and a new file that is deleted here would stay there.
    pub(super) fn confirm_pull(self) {
        let Some(mut job) = self.job else { return };
        (job.run, job.then, job.wipe, job.verify) = (RunId::mint(), Then::Nothing, false, Verify::Events);
        (job.grace, job.wait_timeout) = (Duration::ZERO, Some(Duration::ZERO));
        let request = Request { target: self.target, job: Job::Sync(job) };
        // The run's outcome stands, and the next sync meets whatever goes wrong here.
        let _ = self.access.borrow(request, &Interrupts::default(), &mut |_| {}).map(Loan::give_back);
    }
}

impl Pull<'_> {
    fn delete(&mut self, edit: &Edit) -> Result<()> {
        if self.decide(edit, None)? == Verdict::Apply {
            self.remove(&edit.path)?;
        }
        Ok(())
    }

    fn replace(&mut self, edit: &Edit, kind: Kind, bytes: &mut dyn Read) -> Result<()> {
        write(&mut self.root.cursor(), &self.landing, kind, bytes)?;
        let theirs = observe(&mut self.root.cursor(), &self.landing, None)?.and_then(|entry| entry.blob());
        let (path, replaced) = match self.decide(edit, theirs)? {
            Verdict::Same => return Ok(self.root.cursor().remove_file(&self.landing)?),
            Verdict::Conflict => (self.aside.join(edit.path.as_bytes())?, None),
            Verdict::Apply => (edit.path.clone(), edit.was),
        };
        let (mut here, mut there) = (self.root.cursor(), self.root.cursor());
        let ((landed_in, landed), (folder, name)) = (self.landing.split(), path.split());
        let (from, to) = (there.make(landed_in, |_| Ok(()))?, here.make(folder, |_| Ok(()))?);
        if let Some(was) = replaced.filter(|was| was.kind.is_file() && kind.is_file()) {
            let old = fs::statat(to, name, AtFlags::SYMLINK_NOFOLLOW).context("write", &path)?;
            let mode = Mode::from_raw_mode(carried_mode(old.st_mode, was.kind, kind));
            fs::chmodat(from, landed, mode, AtFlags::empty()).context("write", &path)?;
        }
        Ok(fs::renameat(from, landed, to, name).context("write", &path)?)
    }

    /// Compares the box's version with what is here now, and notes the outcome.
    fn decide(&mut self, edit: &Edit, theirs: Option<Blob>) -> Result<Verdict> {
        let (path, mut cursor) = (&edit.path, self.root.cursor());
        let found = observe(&mut cursor, path, None)?;
        let ours = found.and_then(|entry| entry.blob());
        let is_no_folder =
            |above: RelPath| cursor.stat(&above).is_ok_and(|stat| stat.is_some_and(|stat| stat.kind != Kind::Folder));
        let verdict = if ours == theirs {
            Verdict::Same
        } else if ours != edit.was || found.is_some() != ours.is_some() || path.ancestors().any(is_no_folder) {
            self.pulled.conflicts.push(path.clone());
            return Ok(Verdict::Conflict);
        } else {
            self.pulled.updated.push(path.clone());
            Verdict::Apply
        };
        self.pulled.tree = self.pulled.tree.changed(path, edit.was, theirs);
        Ok(verdict)
    }

    /// Removes a file if it is there, and the folders above it that are then empty.
    fn remove(&self, path: &RelPath) -> Result<()> {
        let mut cursor = self.root.cursor();
        cursor.remove_file(path)?;
        let mut folders = path.ancestors().take_while(|folder| !folder.is_root());
        folders.all(|folder| cursor.remove_folder(&folder).is_ok());
        Ok(())
    }
}

#[derive(PartialEq, Eq)]
enum Verdict {
    Apply,
    /// The same edit was made here.
    Same,
    Conflict,
}

/// A pulled file keeps the permissions that it had here, but for a change of its run bit.
fn carried_mode(old: RawMode, was: Kind, is: Kind) -> RawMode {
    match is {
        _ if is == was => old,
        // Whoever may read it may run it.
        Kind::Executable => old | (old & 0o444) >> 2,
        _ => old & !0o111,
    }
}

fn write(cursor: &mut Cursor, path: &RelPath, kind: Kind, bytes: &mut dyn Read) -> crabbox_tree::Result<()> {
    let (folder, name) = path.split();
    let folder = cursor.make(folder, |_| Ok(()))?;
    let mut write = || {
        if kind == Kind::Symlink {
            let mut target = Vec::new();
            bytes.take(RelPath::MAX_LEN as u64).read_to_end(&mut target)?;
            return Ok(fs::symlinkat(target, folder, name)?);
        }
        let mode = Mode::from_raw_mode(if kind == Kind::Executable { 0o777 } else { 0o666 });
        let file = fs::openat(folder, name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC, mode)?;
        io::copy(bytes, &mut File::from(file)).map(drop)
    };
    write().context("write", path)
}
