//! Files on this machine. What is written is for this user alone.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use crabbox_tree::{Context, sys};
use crabbox_wire::{Failure, FailureKind, Result};
use sha2::{Digest as _, Sha256};

/// The last file that [`replace`] began.
static DRAFT: Mutex<Option<PathBuf>> = Mutex::new(None);

/// Ends the process in the middle of a transfer, and leaves no part of a file behind.
pub fn give_up(signal: i32) {
    let _ = sys::locked(&DRAFT).take().map(std::fs::remove_file);
    crabbox_client::exit_by(signal)
}

pub fn read(path: &Path, most: u64) -> Result<Vec<u8>> {
    read_from(File::open(path), path.display(), most)
}

pub fn read_from(source: io::Result<impl Read>, name: impl std::fmt::Display, most: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let why = match source.and_then(|source| source.take(most + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= most => return Ok(bytes),
        Ok(_) => format!("it has more than {}", crabbox_source::human_bytes(most)),
        Err(error) => error.to_string(),
    };
    Err(FailureKind::Usage.because(format!("cannot read {name}: {why}")))
}

pub fn cannot_write(path: &Path, error: impl std::fmt::Display) -> Failure {
    FailureKind::Usage.because(format!("cannot write {}: {error}", path.display()))
}

/// A file that is written as the run goes. It is left alone until then, so that a sync does not see it half made.
pub struct Output {
    pub path: PathBuf,
    appends: bool,
    file: Option<File>,
}

impl Output {
    /// Fails if it could not be written.
    pub fn check(path: &Path, appends: bool) -> Result<Self> {
        // A pipe's reader would take the end of a trial for the end of the output.
        let file = is_special(path).then(|| open(path, true)).transpose()?;
        if file.is_none() {
            let trial = match path.ancestors().find(|above| above.exists()) {
                Some(folder) if folder != path => tempfile::tempfile_in(folder),
                _ => OpenOptions::new().write(true).open(path),
            };
            trial.map_err(|error| cannot_write(path, error))?;
        }
        Ok(Self { path: path.into(), appends, file })
    }

    /// The first call makes the file, or empties it.
    pub fn file(&mut self) -> Result<&mut File> {
        let file = self.file.take().map_or_else(|| open(&self.path, self.appends), Ok)?;
        Ok(self.file.insert(file))
    }
}

fn open(path: &Path, appends: bool) -> Result<File> {
    make_parent(path)?;
    let appends = appends || is_special(path);
    let open = || {
        let file =
            OpenOptions::new().write(true).create(true).append(appends).truncate(!appends).mode(0o600).open(path)?;
        if !is_special(path) && file.metadata()?.is_file() {
            file.set_permissions(Permissions::from_mode(0o600))?;
        }
        io::Result::Ok(file)
    };
    open().map_err(|error| cannot_write(path, error))
}

/// Replaces a file only once `fill` has written all of it. Returns its size.
pub fn replace(path: &Path, fill: impl FnOnce(&mut File) -> Result<u64>) -> Result<u64> {
    if is_special(path) {
        return fill(&mut open(path, true)?);
    }
    let mut draft = tempfile::NamedTempFile::new_in(make_parent(path)?).map_err(|error| cannot_write(path, error))?;
    *sys::locked(&DRAFT) = Some(draft.path().into());
    let size = fill(draft.as_file_mut())?;
    draft.persist(path).map(|_| size).map_err(|error| cannot_write(path, error.error))
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<u64> {
    replace(path, |file| file.write_all(bytes).map(|()| bytes.len() as u64).map_err(|error| cannot_write(path, error)))
}

/// Makes `.crabbox/NAME` in a checkout, and hides it from Git.
pub fn own_folder(root: &Path, name: &str) -> Result<PathBuf> {
    let folder = own_path(root, name)?;
    write(&folder.join(".gitignore"), b"*\n").map(|_| folder)
}

/// Where that folder is or would be.
pub fn own_path(root: &Path, name: &str) -> Result<PathBuf> {
    let folder = root.join(".crabbox").join(name);
    // A repository could otherwise send our files anywhere.
    match folder.ancestors().take(2).find(|path| path.is_symlink()) {
        Some(link) => Err(cannot_write(link, "it is a symlink").hint("remove it")),
        None => Ok(folder),
    }
}

/// The same for all spellings of one path, whether or not the file exists.
pub fn identity(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(real), ..) => real,
        (_, Some(folder), Some(name)) => identity(folder).join(name),
        _ => path.to_owned(),
    }
}

/// The time since it was last written.
pub fn age(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}

/// Makes a folder, and keeps other callers waiting until the file is closed.
pub fn take_turn(folder: &Path) -> crabbox_tree::Result<File> {
    sys::make_private(folder)?;
    File::open(folder).and_then(|turn| turn.lock().map(|()| turn)).context("lock", folder.display())
}

/// A device or a pipe, which is written to and never replaced.
pub fn is_special(path: &Path) -> bool {
    let is_alias = path.starts_with("/dev/fd") || path.parent() == Some(Path::new("/dev"));
    is_alias || path.symlink_metadata().is_ok_and(|data| !(data.is_file() || data.is_symlink()))
}

fn make_parent(path: &Path) -> Result<&Path> {
    let folder = path.parent().ok_or_else(|| cannot_write(path, "it is a folder"))?;
    sys::make_private(folder).map(|()| folder).map_err(|error| FailureKind::Usage.because(error))
}

pub fn sha256(mut content: impl Read) -> io::Result<[u8; 32]> {
    let (mut hash, mut piece) = (Sha256::new(), Vec::new());
    while content.by_ref().take(64 << 10).read_to_end(&mut piece)? > 0 {
        hash.update(&piece);
        piece.clear();
    }
    Ok(hash.finalize().into())
}
