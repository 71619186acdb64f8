//! The packs that syncs have put in a repository. Whatever else Git has there is left to Git.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crabbox_wire::{ObjectKind, ObjectPiece, Oid};

use super::pack;
use super::packer::Packer;

const STORED: &str = "pack-stored-";
const DEFLATED: &str = "pack-deflated-";
/// One step of compacting takes about this much.
const STEP_BYTES: u64 = 64 << 20;
/// Deflated packs below this size are merged again, so that a pack for each commit does not pile up.
const SMALL: u64 = 4 << 20;
/// A sync merges packs below this size once there are too many, which takes it a few milliseconds.
const TINY: u64 = 1 << 20;
const MOST_TINY: usize = 16;

pub struct Store {
    folder: PathBuf,
    pub is_sha256: bool,
    packs: Vec<(PathBuf, File)>,
    /// Each object's pack and offset.
    objects: HashMap<Oid, (u32, u32)>,
    packer: Option<Packer>,
    /// What the packer has taken.
    fresh: HashSet<Oid>,
    /// The blob that is open, and how many bytes it lacks.
    arriving: Option<(Oid, u64)>,
}

impl Store {
    pub fn new(folder: PathBuf, is_sha256: bool) -> Self {
        Self {
            folder,
            is_sha256,
            packs: Vec::new(),
            objects: HashMap::new(),
            packer: None,
            fresh: HashSet::new(),
            arriving: None,
        }
    }

    pub fn exists_in(folder: &Path) -> bool {
        Self::new(folder.to_owned(), false).listed().next().is_some()
    }

    /// Closes the pack being written, and learns of all that are there now.
    pub fn flush(&mut self) -> io::Result<()> {
        self.fresh.clear();
        self.packer.take().map_or(Ok(()), Packer::finish)?;
        let listed: HashSet<_> = self.listed().collect();
        if !self.packs.iter().all(|(path, _)| listed.contains(path)) {
            *self = Self::new(self.folder.clone(), self.is_sha256);
        }
        let known: HashSet<_> = self.packs.iter().map(|(path, _)| path.clone()).collect();
        for path in listed.difference(&known) {
            let (number, index) = (self.packs.len() as u32, std::fs::read(path.with_extension("idx"))?);
            self.packs.push((path.clone(), File::open(path)?));
            let entries = pack::parse_index(&index, self.is_sha256).ok_or(io::ErrorKind::InvalidData)?;
            self.objects.reserve(index.len() / 28);
            self.objects.extend(entries.map(|(id, offset)| (id, (number, offset))));
        }
        Ok(())
    }

    /// Drops the pack being written, which only the holder of the sync lock may keep.
    pub fn abandon(&mut self) {
        self.packer = None;
        self.fresh.clear();
    }

    pub fn has(&self, id: Oid) -> bool {
        self.objects.contains_key(&id) || self.fresh.contains(&id)
    }

    pub fn read(&self, id: Oid) -> io::Result<(ObjectKind, u64, impl Read)> {
        let (pack, offset) = self.objects.get(&id).ok_or(io::ErrorKind::NotFound)?;
        pack::read_object(&self.packs[*pack as usize].1, *offset)
    }

    pub fn receive(&mut self, piece: &ObjectPiece) -> io::Result<()> {
        piece.header.map_or(Ok(()), |(kind, size)| self.packer()?.begin(kind, size))?;
        self.append(&piece.bytes, None)
    }

    /// Opens a blob whose bytes come in pieces. It is dropped if they turn out to have another id, or stop coming.
    pub fn start_blob(&mut self, id: Oid, size: u64) -> io::Result<()> {
        self.packer()?.begin(ObjectKind::Blob, size)?;
        self.arriving = Some((id, size));
        Ok(())
    }

    pub fn continue_blob(&mut self, id: Oid, bytes: &[u8]) -> io::Result<()> {
        let left = self
            .arriving
            .take()
            .filter(|(open, _)| *open == id)
            .and_then(|(_, left)| left.checked_sub(bytes.len() as u64));
        let Some(left) = left.filter(|_| self.packer.as_ref().is_some_and(|packer| packer.writer.is_mid_object()))
        else {
            return Ok(());
        };
        self.arriving = Some((id, left));
        self.append(bytes, Some(id))
    }

    /// Adds a blob, if its content turns out to have this id.
    pub fn add_blob(&mut self, id: Oid, size: u64, content: &mut dyn io::BufRead) -> io::Result<()> {
        self.start_blob(id, size)?;
        loop {
            let bytes = content.fill_buf().unwrap_or_default();
            self.continue_blob(id, bytes)?;
            match bytes.len() {
                0 => return Ok(()),
                read => content.consume(read),
            }
        }
    }

    /// Deflates some packs into one, and says whether there may be more to do. It gives up as soon as `must_stop`.
    pub fn compact(&mut self, must_stop: impl Fn() -> bool) -> io::Result<bool> {
        self.merge(|is_stored, size| is_stored || size < SMALL, must_stop)
    }

    /// Each commit brings a pack, which costs a descriptor here and time in Git, and an agent may never be idle.
    pub fn limit_packs(&mut self) -> io::Result<()> {
        let tiny = self.packs.iter().filter(|(_, file)| file.metadata().is_ok_and(|data| data.len() < TINY));
        if tiny.count() > MOST_TINY { self.merge(|_, size| size < TINY, || false).map(drop) } else { Ok(()) }
    }

    /// `takes` is asked with whether a pack is uncompressed, and its size.
    fn merge(&mut self, takes: impl Fn(bool, u64) -> bool, must_stop: impl Fn() -> bool) -> io::Result<bool> {
        self.flush()?;
        let sized = self.packs.iter().enumerate().map(|(number, (path, file))| {
            (
                number as u32,
                path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(STORED)),
                file.metadata().map_or(0, |data| data.len()),
            )
        });
        let mut total = 0;
        let chosen: Vec<_> = (sized.filter(|&(_, is_stored, size)| takes(is_stored, size)))
            .take_while(|(.., size)| (total < STEP_BYTES, total += size).0)
            .collect();
        if chosen.len() < 2 && chosen.iter().all(|(_, is_stored, _)| !is_stored) {
            return Ok(false);
        }
        let objects = self.objects.iter().filter(|(_, (pack, _))| chosen.iter().any(|(number, ..)| number == pack));
        let mut objects: Vec<_> = objects.map(|(id, place)| (*place, *id)).collect();
        objects.sort_unstable();
        let mut packer = Packer::new(&self.folder, DEFLATED, self.is_sha256)?;
        for (_, id) in objects {
            let (kind, size, content) = self.read(id)?;
            packer.writer.add_deflated(id, kind, size, Stoppable(content, &must_stop))?;
        }
        let before: HashSet<_> = self.listed().collect();
        packer.finish()?;
        // If the result is a pack that was there already, that one stays.
        let is_new = self.listed().any(|path| !before.contains(&path));
        for (number, ..) in chosen.into_iter().filter(|(_, is_stored, _)| is_new || *is_stored) {
            let path = &self.packs[number as usize].0;
            ["idx", "pack", "keep", "promisor"]
                .into_iter()
                .try_for_each(|part| std::fs::remove_file(path.with_extension(part)))?;
        }
        self.flush().map(|()| is_new)
    }

    fn listed(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let is_ours = |name: &str| name.ends_with(".idx") && (name.starts_with(STORED) || name.starts_with(DEFLATED));
        let files = self.folder.read_dir().into_iter().flatten().flatten();
        files
            .filter(move |file| file.file_name().to_str().is_some_and(is_ours))
            .map(|file| file.path().with_extension("pack"))
    }

    fn packer(&mut self) -> io::Result<&mut Packer> {
        let packer = self.packer.take().map_or_else(|| Packer::new(&self.folder, STORED, self.is_sha256), Ok)?;
        Ok(self.packer.insert(packer))
    }

    fn append(&mut self, bytes: &[u8], expected: Option<Oid>) -> io::Result<()> {
        let (objects, fresh) = (&self.objects, &self.fresh);
        let accepts =
            |id| expected.is_none_or(|expected| expected == id) && !objects.contains_key(&id) && !fresh.contains(&id);
        let added = self.packer.as_mut().ok_or(io::ErrorKind::InvalidData)?.writer.append(bytes, accepts)?;
        self.fresh.extend(added);
        Ok(())
    }
}

struct Stoppable<R, F>(R, F);

impl<R: Read, F: Fn() -> bool> Read for Stoppable<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1() { Err(io::Error::other("a request has come")) } else { self.0.read(buffer) }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::super::draft::ROOM;
    use super::super::hash::Hasher;
    use super::*;

    fn git(repository: &Path, words: &[&str]) -> Vec<u8> {
        let output = Command::new("git").arg("--git-dir").arg(repository).args(words).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    }

    fn size_of_packs(store: &Store) -> u64 {
        store.listed().map(|pack| pack.metadata().unwrap().len()).sum()
    }

    fn blob_id(text: &[u8]) -> Oid {
        Hasher::for_object(false, ObjectKind::Blob, text.len() as u64).with(text).finish()
    }

    #[test]
    fn objects_that_fill_several_packs_are_all_whole() {
        let scratch = tempfile::tempdir().unwrap();
        git(scratch.path(), &["init", "--quiet", "--bare", "--object-format=sha1"]);
        let mut store = Store::new(scratch.path().join("objects/pack"), false);
        let texts = [3 << 20, (3 << 20) + 1, 7].map(|size| vec![b'x'; size]);
        let ids = texts.each_ref().map(|text| blob_id(text));
        for (id, text) in ids.iter().zip(&texts) {
            store.add_blob(*id, text.len() as u64, &mut &text[..]).unwrap();
        }
        // This one has outgrown the memory by the time that it stops coming.
        store.add_blob(blob_id(b""), 2 * ROOM as u64, &mut &vec![0; ROOM + 1][..]).unwrap();
        store.add_blob(blob_id(b"last"), 4, &mut &b"last"[..]).unwrap();
        store.flush().unwrap();

        git(scratch.path(), &["fsck", "--strict"]);
        assert_eq!(store.listed().count(), 3);
        assert!(store.has(blob_id(b"last")) && !store.has(blob_id(b"")));
        for (id, text) in ids.iter().zip(&texts) {
            assert!(git(scratch.path(), &["cat-file", "blob", &id.to_string()]) == *text);
        }
    }

    #[test]
    fn compacting_shrinks_the_packs_and_loses_nothing_even_if_it_is_stopped() {
        let scratch = tempfile::tempdir().unwrap();
        git(scratch.path(), &["init", "--quiet", "--bare", "--object-format=sha1"]);
        let (mut store, mut blobs) = (Store::new(scratch.path().join("objects/pack"), false), Vec::new());
        for lines in [0, 1, 20_000, 50_000] {
            let text = "a line\n".repeat(lines).into_bytes();
            let id = blob_id(&text);
            store.add_blob(id, text.len() as u64, &mut &text[..]).and_then(|()| store.flush()).unwrap();
            blobs.push((id, text));
        }
        let assert_whole = |store: &Store| {
            git(scratch.path(), &["fsck", "--strict"]);
            for (id, text) in &blobs {
                assert_eq!(git(scratch.path(), &["cat-file", "blob", &id.to_string()]), *text);
                assert_eq!(io::read_to_string(store.read(*id).unwrap().2).unwrap().as_bytes(), text);
            }
        };
        let before = size_of_packs(&store);
        assert!(store.compact(|| true).is_err());
        assert_whole(&store);

        while store.compact(|| false).unwrap() {}
        assert_whole(&store);
        assert_eq!(store.listed().count(), 1);
        assert!(size_of_packs(&store) < before / 10);
    }
}
