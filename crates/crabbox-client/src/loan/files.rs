//! Reading files from the workspace after its command has ended.

use std::io::{self, Write};

use crabbox_tree::{Kind, RelPath};
use crabbox_wire::{FailureKind, Found, Reply, Request, Result, Search};

use super::{Loan, confused};

impl Loan {
    pub fn find(&mut self, search: Search) -> Result<Vec<Found>> {
        let Reply::Found(found) = self.ask(&Request::Find(search))? else { return Err(confused()) };
        Ok(found)
    }

    /// Copies a regular file, and returns its length; none if there is no such file.
    pub fn fetch(&mut self, path: &RelPath, into: &mut dyn Write) -> Result<Option<u64>> {
        let mut length = None;
        self.fetch_all(std::slice::from_ref(path), |_, content| {
            let copied = content.filter(|(kind, _)| kind.is_file()).map(|(_, bytes)| io::copy(bytes, into)).transpose();
            length = copied.map_err(|error| FailureKind::Usage.because(format!("cannot copy {path}: {error}")))?;
            Ok(())
        })?;
        Ok(length)
    }

    /// Gives `take` each path in turn with its kind and its bytes, if it exists, all in one round trip. After an error
    /// the rest is read and dropped, so that the pipe stays usable.
    pub fn fetch_all(
        &mut self,
        paths: &[RelPath],
        mut take: impl FnMut(&RelPath, Option<(Kind, &mut dyn io::Read)>) -> Result<()>,
    ) -> Result<()> {
        let mut taken = Ok(());
        for batch in paths.chunks(crabbox_wire::BATCH) {
            self.tell(&Request::Fetch(batch.to_vec()))?;
            for path in batch {
                let Reply::File(kind) = self.hear()? else { return Err(confused()) };
                let mut bytes = Bytes { loan: self, chunk: io::Cursor::default(), has_ended: kind.is_none() };
                taken = taken.and_then(|()| take(path, kind.map(|kind| (kind, &mut bytes as _))));
                io::copy(&mut bytes, &mut io::sink()).map_err(super::lost)?;
            }
        }
        taken
    }
}

struct Bytes<'a> {
    loan: &'a mut Loan,
    chunk: io::Cursor<Vec<u8>>,
    has_ended: bool,
}

impl io::Read for Bytes<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 && !self.has_ended {
            let Reply::Bytes(bytes) = self.loan.hear().map_err(io::Error::other)? else {
                return Err(io::Error::other(confused()));
            };
            (self.has_ended, self.chunk) = (bytes.is_empty(), io::Cursor::new(bytes));
        }
        self.chunk.read(buffer)
    }
}
