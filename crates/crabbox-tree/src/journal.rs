//! An index on disk: a header, then records that each hold a length, a checksum and a list of updates.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::{Context, Digest, Entry, Index, RelPath, Result, sys};

const HEADER: &[u8] = b"crabbox index 1\n";

type Update = (RelPath, Option<Entry>);

/// Saves an index by appending to a file. A crash loses at most the record being written.
pub struct Journal {
    path: PathBuf,
    /// Held open, so that a replacement cannot get the same inode.
    file: Option<File>,
    /// How far the index reflects the file.
    offset: u64,
    updates: usize,
}

impl Journal {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), file: None, offset: 0, updates: 0 }
    }

    /// The index in a journal that another process may be writing, as far as it can be read.
    pub fn peek(path: &Path) -> Index {
        let (bytes, mut index) = (std::fs::read(path).unwrap_or_default(), Index::default());
        let mut rest = bytes.strip_prefix(HEADER).unwrap_or_default();
        records(&mut rest).for_each(|updates| index.set_all(updates));
        index
    }

    /// Whether the last [`catch_up`](Self::catch_up) found a journal that this build reads.
    pub fn exists(&self) -> bool {
        self.file.is_some()
    }

    /// Brings the index up to date with the file, and returns the paths that were news; none if it started over.
    pub fn catch_up(&mut self, index: &mut Index) -> Result<Option<Vec<RelPath>>> {
        self.read_on(index).context("read", self.path.display())
    }

    /// Saves what the index now holds for these paths.
    pub fn save<'a>(&mut self, index: &Index, paths: impl IntoIterator<Item = &'a RelPath>) -> Result<()> {
        let updates: Vec<_> = paths.into_iter().map(|path| (path, index.get(path))).collect();
        self.updates += updates.len();
        let worth_keeping = self.updates <= 2 * index.entries().len() + 1000;
        match &mut self.file {
            Some(_) if updates.is_empty() => Ok(()),
            Some(file) if worth_keeping => {
                let record = record(&updates);
                self.offset += record.len() as u64;
                file.write_all(&record).context("write", self.path.display())
            }
            _ => self.rewrite(index),
        }
    }

    /// Replaces the file with one that holds just this index.
    pub fn rewrite(&mut self, index: &Index) -> Result<()> {
        let everything: Vec<_> = index.entries().iter().map(|(path, entry)| (path, Some(entry))).collect();
        let bytes = [HEADER, &record(&everything)].concat();
        sys::write_private(&self.path, &bytes)?;
        self.file = Some(self.open().context("open", self.path.display())?);
        (self.offset, self.updates) = (bytes.len() as u64, everything.len());
        Ok(())
    }

    fn open(&self) -> io::Result<File> {
        OpenOptions::new().read(true).append(true).custom_flags(sys::NO_FOLLOW).open(&self.path)
    }

    fn read_on(&mut self, index: &mut Index) -> io::Result<Option<Vec<RelPath>>> {
        let on_disk = self.path.symlink_metadata().ok();
        let ours = self.file.as_ref().map(File::metadata).transpose()?;
        let same_file = on_disk.zip(ours).is_some_and(|(a, b)| a.ino() == b.ino() && a.len() >= self.offset);
        if !same_file {
            (*index, *self) = (Index::default(), Self::new(&self.path));
            let mut header = [0; HEADER.len()];
            match self.open().and_then(|mut file| file.read_exact(&mut header).map(|()| file)) {
                Ok(file) if header == HEADER => (self.file, self.offset) = (Some(file), HEADER.len() as u64),
                Err(error) if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        let Some(file) = &mut self.file else { return Ok(None) };
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_to_end(&mut bytes)?;
        let (mut rest, mut news) = (&bytes[..], same_file.then(Vec::new));
        for updates in records(&mut rest) {
            self.updates += updates.len();
            if let Some(news) = &mut news {
                news.extend(updates.iter().map(|(path, _)| path.clone()));
            }
            index.set_all(updates);
        }
        self.offset += (bytes.len() - rest.len()) as u64;
        if !rest.is_empty() {
            file.set_len(self.offset)?;
        }
        Ok(news)
    }
}

fn record(updates: &[(&RelPath, Option<&Entry>)]) -> Vec<u8> {
    let body = postcard::to_stdvec(updates).expect("entries serialize");
    [&(body.len() as u64).to_le_bytes()[..], &Digest::of(&body).0, &body].concat()
}

/// Takes whole records from the front.
fn records(bytes: &mut &[u8]) -> impl Iterator<Item = Vec<Update>> {
    std::iter::from_fn(|| {
        let updates;
        (updates, *bytes) = parse(bytes)?;
        Some(updates)
    })
}

fn parse(bytes: &[u8]) -> Option<(Vec<Update>, &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    let (body, rest) = rest.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
    (Digest::of(body).0 == *checksum).then(|| Some((postcard::from_bytes(body).ok()?, rest)))?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(journal: &mut Journal, index: &mut Index, name: &str) {
        let path = RelPath::new(name.as_bytes()).unwrap();
        index.set(path.clone(), Some(Entry { digest: Some(Digest::of(name.as_bytes())), ..Entry::default() }));
        journal.save(index, [&path]).unwrap();
    }

    fn load(path: &Path) -> (Journal, Index) {
        let (mut journal, mut index) = (Journal::new(path), Index::default());
        journal.catch_up(&mut index).unwrap();
        (journal, index)
    }

    #[test]
    fn a_torn_record_loses_only_itself() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let (mut journal, mut index) = load(&path);
        add(&mut journal, &mut index, "a");
        let whole = path.metadata().unwrap().len() as usize;
        add(&mut journal, &mut index, "b");
        let bytes = std::fs::read(&path).unwrap();
        for cut in whole..bytes.len() {
            std::fs::write(&path, &bytes[..cut]).unwrap();
            let (mut journal, mut index) = load(&path);
            add(&mut journal, &mut index, "c");
            let names: Vec<_> = load(&path).1.entries().keys().map(RelPath::to_string).collect();
            assert_eq!(names, ["a", "c"]);
        }
    }

    #[test]
    fn a_second_reader_follows_appends_and_rewrites() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let (mut writer, mut written) = load(&path);
        add(&mut writer, &mut written, "a");
        let (mut reader, mut read) = load(&path);
        assert_eq!(reader.catch_up(&mut read).unwrap(), Some(vec![]));
        add(&mut writer, &mut written, "b");
        assert_eq!(reader.catch_up(&mut read).unwrap(), Some(vec![RelPath::new(b"b").unwrap()]));
        add(&mut writer, &mut written, "c");
        writer.rewrite(&written).unwrap();
        assert_eq!(reader.catch_up(&mut read).unwrap(), None);
        assert_eq!(read.entries(), written.entries());
    }
}
