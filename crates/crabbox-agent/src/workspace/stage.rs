//! Content on its way into the workspace, named by its digest. The working folder is untouched until it is all here.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use crabbox_tree::{Blob, Chunk, Context, Digest, Kind, RelPath, Result, Root, chunks_of, digest_of, remove_all, sys};
use crabbox_wire::Piece;
use rayon::prelude::*;
use rustix::fs::{self, AtFlags, Mode, OFlags, Timespec, Timestamps};

/// The name of a copy that is about to be placed.
const SPARE: &str = "spare";
/// A smaller file is sent whole. For a larger one, the list of chunks would not fit a message.
const CHUNKED: std::ops::Range<u64> = 1 << 20..64 << 30;
const MAX_BASES: usize = 200;

pub struct Stage {
    path: PathBuf,
    folder: Option<Root>,
    /// Staged, and checked against its digest.
    ready: Mutex<HashSet<Digest>>,
    /// The large file that is arriving.
    partial: Option<Checked>,
    /// The earlier versions that pieces may refer to.
    bases: HashMap<RelPath, File>,
    /// The time that files get, if not the moment when each is placed.
    pub time: Option<SystemTime>,
}

/// A file that is digested as it is written.
struct Checked(File, blake3::Hasher);

impl Write for Checked {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&written| _ = self.1.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stage {
    pub fn new(path: PathBuf, time: Option<SystemTime>) -> Self {
        Self { path, folder: None, ready: Mutex::default(), partial: None, bases: HashMap::new(), time }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn has(&self, digest: Digest) -> bool {
        sys::locked(&self.ready).contains(&digest)
    }

    pub fn receive<'a>(&mut self, whole: impl Iterator<Item = (Digest, &'a [u8])>, pieces: &[Piece]) -> Result<()> {
        self.open()?;
        let mut new = whole.filter(|(digest, _)| sys::locked(&self.ready).insert(*digest));
        let stored = new.try_for_each(|(digest, bytes)| self.create(&digest.to_string())?.write_all(bytes));
        drop(new);
        stored
            .and_then(|()| pieces.iter().try_for_each(|piece| self.append(piece)))
            .context("write to", self.path.display())
    }

    /// Takes up what a sync that was cut had staged.
    pub fn resume(&mut self, is_wanted: impl Fn(&Digest) -> bool) -> Result<()> {
        self.open()?;
        let left: Vec<_> = (self.path.read_dir().context("read", self.path.display())?.flatten())
            .filter_map(|file| Some(Digest::from(blake3::Hash::from_hex(file.file_name().as_encoded_bytes()).ok()?)))
            .filter(is_wanted)
            .collect();
        let is_whole =
            |digest: &Digest| self.read(*digest).and_then(digest_of).is_ok_and(|(found, _)| found == *digest);
        let whole: Vec<_> = left.into_par_iter().filter(is_whole).collect();
        sys::locked(&self.ready).extend(whole);
        Ok(())
    }

    /// Stages content that should have this digest. If it does not, or cannot be read, it is still lacking.
    pub fn copy_in(&self, digest: Digest, content: &mut dyn Read) -> io::Result<()> {
        let (mut file, mut buffer) = (Checked(self.create(&digest.to_string())?, blake3::Hasher::new()), [0; 64 << 10]);
        while let Ok(read @ 1..) = content.read(&mut buffer) {
            file.write_all(&buffer[..read])?;
        }
        self.check(digest, &file);
        Ok(())
    }

    /// For each large file, the chunks of the part that a cut left, or else of the version in the working folder.
    pub fn offer_bases(&mut self, lacking: &[(&RelPath, Blob)], root: &Root) -> Vec<(RelPath, Vec<Chunk>)> {
        let basis = |(path, blob): &(&RelPath, Blob)| {
            let is_large =
                |file: &File| file.metadata().is_ok_and(|data| data.is_file() && CHUNKED.contains(&data.len()));
            let file = self
                .read(blob.digest)
                .ok()
                .filter(is_large)
                .or_else(|| root.cursor().open(path).ok()?.filter(is_large))?;
            let chunks = chunks_of(&file).map(|chunk| chunk.ok().map(|(_, chunk)| chunk)).collect::<Option<_>>()?;
            Some((((*path).clone(), file), ((*path).clone(), chunks)))
        };
        let large: Vec<_> = lacking.iter().filter(|(_, blob)| CHUNKED.contains(&blob.size)).take(MAX_BASES).collect();
        let offered;
        (self.bases, offered) = large.into_par_iter().filter_map(basis).unzip();
        offered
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
        let given =
            self.time.and_then(|time| Timespec::try_from(time.duration_since(SystemTime::UNIX_EPOCH).ok()?).ok());
        let now = given.unwrap_or(Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW });
        fs::utimensat(stage, &staged, &Timestamps { last_access: now, last_modification: now }, AtFlags::empty())?;
        Ok(fs::renameat(stage, &staged, folder, name)?)
    }

    pub fn clear(&mut self) -> Result<()> {
        *self = Self::new(self.path.clone(), self.time);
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

    /// A new file in place of whatever a cut left, which may have had another mode, or be in use as a basis.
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
            sys::locked(&self.ready).remove(&piece.digest);
            self.partial = Some(Checked(self.create(&piece.digest.to_string())?, blake3::Hasher::new()));
        }
        let file = self.partial.as_mut().ok_or(io::ErrorKind::InvalidData)?;
        file.write_all(&piece.bytes)?;
        if let Some((mut basis, range)) =
            piece.reuse.as_ref().and_then(|(path, range)| Some((self.bases.get(path)?, range)))
        {
            basis.seek(SeekFrom::Start(range.start))?;
            io::copy(
                &mut BufReader::with_capacity(256 << 10, basis.take(range.end.saturating_sub(range.start))),
                file,
            )?;
        }
        self.partial.take_if(|_| piece.last).inspect(|file| self.check(piece.digest, file));
        Ok(())
    }

    fn check(&self, digest: Digest, file: &Checked) {
        if Digest::from(file.1.finalize()) == digest {
            sys::locked(&self.ready).insert(digest);
        }
    }
}

/// Lets whoever may read the file run it, or nobody.
pub fn set_run_bit(file: &File, on: bool) -> io::Result<()> {
    let mode = fs::fstat(file)?.st_mode & 0o666;
    Ok(fs::fchmod(file, Mode::from_raw_mode(if on { mode | 0o100 | (mode & 0o044) >> 2 } else { mode }))?)
}
