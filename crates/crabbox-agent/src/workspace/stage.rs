//! Content on its way into the workspace, named by its digest. The working folder is untouched until it is all here.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use crabbox_tree::{Blob, Context, Digest, Index, Kind, RelPath, Result, Root, digest_of, remove_all, sys};
use crabbox_wire::Piece;
use rayon::prelude::*;
use rustix::fs::{self, AtFlags, Mode, OFlags, Timespec, Timestamps};

/// The name of a copy that is about to be placed.
const SPARE: &str = "spare";

pub struct Stage {
    path: PathBuf,
    folder: Option<Root>,
    /// Staged, and checked against its digest.
    ready: HashSet<Digest>,
    /// The large file that is arriving.
    partial: Option<(File, blake3::Hasher)>,
}

impl Stage {
    pub fn new(path: PathBuf) -> Self {
        Self { path, folder: None, ready: HashSet::new(), partial: None }
    }

    pub fn receive(&mut self, pieces: Vec<Piece>) -> Result<()> {
        self.open()?;
        let (whole, parts): (Vec<_>, Vec<_>) = pieces.into_iter().partition(|piece| piece.first && piece.last);
        let store = |piece: &Piece| {
            let is_wanted = !self.ready.contains(&piece.digest) && Digest::of(&piece.bytes) == piece.digest;
            is_wanted.then(|| self.create(&piece.digest.to_string())?.write_all(&piece.bytes).map(|()| piece.digest))
        };
        let stored: io::Result<Vec<_>> = whole.par_iter().with_min_len(8).filter_map(store).collect();
        self.ready.extend(stored.context("write to", self.path.display())?);
        parts.iter().try_for_each(|part| self.append(part)).context("write to", self.path.display())
    }

    /// Stages what the box has already, and returns one path for each content that it still lacks.
    pub fn gather<'a>(
        &mut self,
        wanted: impl Iterator<Item = (&'a RelPath, Blob)>,
        root: &Root,
        index: &Index,
    ) -> Result<Vec<RelPath>> {
        let lacking = wanted.filter(|(_, blob)| !self.ready.contains(&blob.digest));
        let mut lacking: HashMap<_, _> = lacking.map(|(path, blob)| (blob.digest, path)).collect();
        if lacking.is_empty() {
            return Ok(Vec::new());
        }
        self.open()?;
        let left_by_a_cut: Vec<_> = (self.path.read_dir().context("read", self.path.display())?.flatten())
            .filter_map(|file| Some(Digest::from(blake3::Hash::from_hex(file.file_name().as_encoded_bytes()).ok()?)))
            .filter(|digest| lacking.contains_key(digest))
            .collect();
        let is_whole =
            |digest: &Digest| self.read(*digest).and_then(digest_of).is_ok_and(|(found, _)| found == *digest);
        let whole: Vec<_> = left_by_a_cut.into_par_iter().filter(is_whole).collect();
        self.ready.extend(whole);

        let mut cursor = root.cursor();
        for (path, blob) in index.blobs().filter(|(_, blob)| lacking.contains_key(&blob.digest)) {
            if !self.ready.contains(&blob.digest)
                && let Ok(Some(content)) = cursor.content(path, blob.kind)
            {
                self.copy_in(blob.digest, content).context("write to", self.path.display())?;
            }
        }
        lacking.retain(|digest, _| !self.ready.contains(digest));
        let mut paths: Vec<_> = lacking.into_values().cloned().collect();
        paths.sort();
        Ok(paths)
    }

    /// Moves staged content to `name`, in one step. It stays staged too if `again` says that another path needs it.
    pub fn place(&self, blob: Blob, again: bool, folder: BorrowedFd, name: &[u8]) -> io::Result<()> {
        let (stage, mut staged) = (self.folder()?, blob.digest.to_string());
        if blob.kind == Kind::Symlink {
            let mut target = Vec::new();
            self.read(blob.digest)?.read_to_end(&mut target)?;
            let _ = fs::unlinkat(stage, SPARE, AtFlags::empty());
            fs::symlinkat(target, stage, SPARE)?;
            return Ok(fs::renameat(stage, SPARE, folder, name)?);
        }
        if again {
            io::copy(&mut self.read(blob.digest)?, &mut self.create(SPARE)?)?;
            staged = SPARE.to_owned();
        }
        if blob.kind == Kind::Executable {
            set_run_bit(&fs::openat(stage, &staged, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?.into(), true)?;
        }
        // Content may have been staged before the last build, which must not look newer.
        let now = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
        fs::utimensat(stage, &staged, &Timestamps { last_access: now, last_modification: now }, AtFlags::empty())?;
        Ok(fs::renameat(stage, &staged, folder, name)?)
    }

    pub fn clear(&mut self) -> Result<()> {
        self.ready.clear();
        (self.partial, self.folder) = (None, None);
        remove_all(&self.path)
    }

    fn open(&mut self) -> Result<()> {
        if self.folder.is_none() {
            sys::make_private(&self.path)?;
            self.folder = Some(Root::open(&self.path)?);
        }
        Ok(())
    }

    fn folder(&self) -> io::Result<&Root> {
        self.folder.as_ref().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn read(&self, digest: Digest) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(fs::openat(self.folder()?, digest.to_string(), flags, Mode::empty())?.into())
    }

    /// A new file in place of whatever a cut left, which may have had another mode.
    fn create(&self, name: &str) -> io::Result<File> {
        let (stage, flags) = (self.folder()?, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC);
        let create = || fs::openat(stage, name, flags, Mode::from_raw_mode(0o666));
        match create() {
            Err(rustix::io::Errno::EXIST) => fs::unlinkat(stage, name, AtFlags::empty()).and_then(|()| create()),
            created => created,
        }
        .map(File::from)
        .map_err(io::Error::from)
    }

    fn append(&mut self, piece: &Piece) -> io::Result<()> {
        if piece.first {
            self.ready.remove(&piece.digest);
            self.partial = Some((self.create(&piece.digest.to_string())?, blake3::Hasher::new()));
        }
        let (file, hasher) = self.partial.as_mut().ok_or(io::ErrorKind::InvalidData)?;
        file.write_all(&piece.bytes)?;
        hasher.update(&piece.bytes);
        if piece.last && self.partial.take().is_some_and(|(_, hasher)| Digest::from(hasher.finalize()) == piece.digest)
        {
            self.ready.insert(piece.digest);
        }
        Ok(())
    }

    fn copy_in(&mut self, digest: Digest, mut content: impl Read) -> io::Result<()> {
        const PART: u64 = 1 << 20;
        let mut piece = Piece { digest, first: true, last: false, bytes: Vec::new() };
        while !piece.last {
            piece.bytes.clear();
            piece.last =
                !content.by_ref().take(PART).read_to_end(&mut piece.bytes).is_ok_and(|read| read as u64 == PART);
            self.append(&piece)?;
            piece.first = false;
        }
        Ok(())
    }
}

/// Lets whoever may read the file run it, or nobody.
pub fn set_run_bit(file: &File, on: bool) -> io::Result<()> {
    let mode = fs::fstat(file)?.st_mode & 0o666;
    Ok(fs::fchmod(file, Mode::from_raw_mode(if on { mode | 0o100 | (mode & 0o044) >> 2 } else { mode }))?)
}
