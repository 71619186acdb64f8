//! Access to a tree through folder handles. No symlink is followed, so nothing outside the tree is touched.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::{Context, Kind, RelPath, Result, Shown, Stat};

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// The top folder of a tree.
#[derive(Debug)]
pub struct Root {
    path: PathBuf,
    handle: OwnedFd,
}

impl Root {
    pub fn open(path: &Path) -> Result<Self> {
        let handle = fs::open(path, FOLDER, Mode::empty()).context("open", path.display())?;
        Ok(Self { path: path.to_owned(), handle })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The full path, for what cannot go through a [`Cursor`].
    pub fn path_of(&self, path: &RelPath) -> PathBuf {
        if path.is_root() { self.path.clone() } else { self.path.join(path.as_path()) }
    }

    /// Whether the path still leads straight to the folder that was opened.
    pub fn is_in_place(&self) -> bool {
        let both = fs::lstat(&self.path).ok().zip(fs::fstat(&self.handle).ok());
        both.is_some_and(|(there, ours)| (there.st_dev, there.st_ino) == (ours.st_dev, ours.st_ino))
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { root: self.handle.as_fd(), at: Vec::new(), open: Vec::new() }
    }
}

impl AsFd for Root {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

/// Keeps the folders along the last path open, so that visiting paths in order opens each folder once.
pub struct Cursor<'a> {
    root: BorrowedFd<'a>,
    at: Vec<u8>,
    /// A handle for each folder of `at`, with the length of that folder's path.
    open: Vec<(usize, OwnedFd)>,
}

impl Cursor<'_> {
    /// The folder's handle, or none if some part of the path is not a real folder.
    pub fn enter(&mut self, folder: &[u8]) -> Result<Option<BorrowedFd<'_>>> {
        let reached = self.descend(folder, |_, _, _| Ok(false))?;
        Ok(reached.then(|| self.innermost()))
    }

    /// Enters a folder, making what is missing. `evict` must move a file or symlink that stands in the way.
    pub fn make(&mut self, folder: &[u8], mut evict: impl FnMut(&RelPath) -> Result<()>) -> Result<BorrowedFd<'_>> {
        let create = |parent: BorrowedFd, name: &[u8], path: &[u8]| {
            let mkdir = || fs::mkdirat(parent, name, Mode::from_raw_mode(0o777));
            match (mkdir(), RelPath::new(path)) {
                // Another thread has just made it.
                (Err(Errno::EXIST), _) if matches!(open_folder(parent, name), Ok(Some(_))) => Ok(()),
                (Err(Errno::EXIST), Some(path)) => evict(&path).map(|()| mkdir())?,
                (made, _) => made,
            }
            .context("create", Shown(path))
            .map(|()| true)
        };
        self.descend(folder, create)?.then_some(()).ok_or(Errno::NOENT).context("create", Shown(folder))?;
        Ok(self.innermost())
    }

    pub fn stat(&mut self, path: &RelPath) -> Result<Option<Stat>> {
        let (folder, name) = path.split();
        let Some(folder) = self.enter(folder)? else { return Ok(None) };
        match fs::statat(folder, if name.is_empty() { b"." } else { name }, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            stat => Ok(Some(stat.context("read", path)?.into())),
        }
    }

    /// Opens a regular file for reading, unless the path is gone or has become a symlink.
    pub fn open(&mut self, path: &RelPath) -> Result<Option<File>> {
        let (folder, name) = path.split();
        let Some(folder) = self.enter(folder)? else { return Ok(None) };
        // Without NONBLOCK, a file that has just become a pipe would hang here.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        match fs::openat(folder, name, flags, Mode::empty()) {
            Err(Errno::NOENT | Errno::LOOP) => Ok(None),
            file => Ok(Some(file.context("read", path)?.into())),
        }
    }

    /// A file's bytes or a symlink's target, unless the path is no longer of that kind.
    pub fn content(&mut self, path: &RelPath, kind: Kind) -> Result<Option<Box<dyn Read + Send>>> {
        if kind != Kind::Symlink {
            return Ok(self.open(path)?.map(|file| Box::new(file) as _));
        }
        let (folder, name) = path.split();
        let Some(folder) = self.enter(folder)? else { return Ok(None) };
        match fs::readlinkat(folder, name, Vec::new()) {
            Err(Errno::NOENT | Errno::INVAL) => Ok(None),
            target => Ok(Some(Box::new(io::Cursor::new(target.context("read", path)?.into_bytes())))),
        }
    }

    /// A regular file's bytes, on the same terms as [`open`](Self::open).
    pub fn read(&mut self, path: &RelPath) -> Result<Option<Vec<u8>>> {
        let (Some(mut file), mut bytes) = (self.open(path)?, Vec::new()) else { return Ok(None) };
        file.read_to_end(&mut bytes).context("read", path)?;
        Ok(Some(bytes))
    }

    /// What is in a folder, each with whether it is a folder too.
    pub fn children(&mut self, folder: &RelPath) -> Result<Vec<(RelPath, bool)>> {
        let names = self.enter(folder.as_bytes())?.map(names_in).transpose().context("read", folder)?;
        let child = |(name, is_folder): (CString, Option<bool>)| {
            let path = folder.join(name.as_bytes()).ok()?;
            let is_folder = is_folder.or_else(|| Some(self.stat(&path).ok()??.kind == Kind::Folder))?;
            Some((path, is_folder))
        };
        Ok(names.into_iter().flatten().filter_map(child).collect())
    }

    /// Removes a file or a symlink, if it is there.
    pub fn remove_file(&mut self, path: &RelPath) -> Result<()> {
        self.unlink(path, AtFlags::empty())
    }

    /// Removes a folder, if it is there. It must be empty.
    pub fn remove_folder(&mut self, path: &RelPath) -> Result<()> {
        self.unlink(path, AtFlags::REMOVEDIR)
    }

    fn unlink(&mut self, path: &RelPath, flags: AtFlags) -> Result<()> {
        let (folder, name) = path.split();
        match self.enter(folder)?.map(|folder| fs::unlinkat(folder, name, flags)) {
            None | Some(Err(Errno::NOENT)) => Ok(()),
            Some(removed) => removed.context("remove", path),
        }
    }

    fn innermost(&self) -> BorrowedFd<'_> {
        self.open.last().map_or(self.root, |(_, handle)| handle.as_fd())
    }

    /// `missing` gets the parent, name and path of a folder that is not there, and says whether it has made it.
    fn descend(
        &mut self,
        folder: &[u8],
        mut missing: impl FnMut(BorrowedFd, &[u8], &[u8]) -> Result<bool>,
    ) -> Result<bool> {
        while !self.at.is_empty() && !matches!(folder.strip_prefix(&self.at[..]), Some([] | [b'/', ..])) {
            self.open.pop();
            self.at.truncate(self.open.last().map_or(0, |(length, _)| *length));
        }
        while self.at.len() < folder.len() {
            let start = self.at.len() + usize::from(!self.at.is_empty());
            let end = folder[start..].iter().position(|&byte| byte == b'/').map_or(folder.len(), |at| start + at);
            let (parent, name, path) = (self.innermost(), &folder[start..end], &folder[..end]);
            let open = || open_folder(parent, name).context("open", Shown(path));
            let handle = match open()? {
                None if missing(parent, name, path)? => open()?,
                handle => handle,
            };
            let Some(handle) = handle else { return Ok(false) };
            self.open.push((end, handle));
            self.at.clear();
            self.at.extend_from_slice(path);
        }
        Ok(true)
    }
}

/// Opens the folder `name`, unless it is missing or is not a real folder.
pub fn open_folder(parent: BorrowedFd, name: &[u8]) -> io::Result<Option<OwnedFd>> {
    match fs::openat(parent, name, FOLDER | OFlags::NOFOLLOW, Mode::empty()) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        handle => Ok(Some(handle?)),
    }
}

/// The names in a folder, each with whether it is a folder, where the file system says.
#[cfg(target_os = "linux")]
pub fn names_in(folder: BorrowedFd) -> io::Result<Vec<(CString, Option<bool>)>> {
    // Unlike `Dir`, this needs no second handle, which makes a scan a tenth faster.
    fs::seek(folder, fs::SeekFrom::Start(0))?;
    let mut buffer = [std::mem::MaybeUninit::uninit(); 32 * 1024];
    let (mut listing, mut names) = (fs::RawDir::new(folder, &mut buffer), Vec::new());
    while let Some(entry) = listing.next() {
        match entry {
            Ok(entry) => names.extend(listed(entry.file_name(), entry.file_type())),
            Err(Errno::NOENT) => break,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(names)
}

#[cfg(not(target_os = "linux"))]
pub fn names_in(folder: BorrowedFd) -> io::Result<Vec<(CString, Option<bool>)>> {
    let entries = fs::Dir::read_from(folder)?.collect::<Result<Vec<_>, _>>()?;
    Ok(entries.iter().filter_map(|entry| listed(entry.file_name(), entry.file_type())).collect())
}

fn listed(name: &std::ffi::CStr, kind: fs::FileType) -> Option<(CString, Option<bool>)> {
    let is_folder = (kind != fs::FileType::Unknown).then(|| kind.is_dir());
    (!matches!(name.to_bytes(), b"." | b"..")).then(|| (name.to_owned(), is_folder))
}

/// Removes a file or a whole folder, read-only folders included (Go's module cache has them).
pub fn remove_all(path: &Path) -> Result<()> {
    fn remove(parent: BorrowedFd, name: &[u8]) -> io::Result<()> {
        let stat = match fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return Ok(()),
            stat => stat?,
        };
        if Stat::from(stat).kind != Kind::Folder {
            return Ok(fs::unlinkat(parent, name, AtFlags::empty())?);
        }
        if stat.st_mode & 0o700 != 0o700 {
            fs::chmodat(parent, name, Mode::RWXU, AtFlags::empty())?;
        }
        if let Some(folder) = open_folder(parent, name)? {
            names_in(folder.as_fd())?.iter().try_for_each(|(name, _)| remove(folder.as_fd(), name.as_bytes()))?;
        }
        Ok(fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
    }
    remove(fs::CWD, path.as_os_str().as_encoded_bytes()).context("remove", path.display())
}
