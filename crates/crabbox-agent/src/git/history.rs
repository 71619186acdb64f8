//! The whole history, which arrives as a pack that Git made, and then its index.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crabbox_tree::{Digest, digest_of};

use super::pack;

#[derive(Default)]
pub struct History {
    arriving: Option<File>,
    /// It waits for its index.
    pack: Option<PathBuf>,
}

impl History {
    /// Takes the next bytes of either file. `end` closes each with its digest.
    pub fn receive(&mut self, packs: &Path, bytes: &[u8], end: Option<Digest>) -> io::Result<()> {
        let draft = packs.join("tmp_history");
        let mut file = self.arriving.take().map_or_else(|| File::create(&draft), Ok)?;
        file.write_all(bytes)?;
        let Some(digest) = end else {
            self.arriving = Some(file);
            return Ok(());
        };
        if digest_of(File::open(&draft)?)?.0 != digest {
            return Err(io::Error::other("it arrived damaged"));
        }
        match self.pack.take() {
            Some(pack) => pack::publish(&draft, &pack),
            None => std::fs::rename(&draft, self.pack.insert(packs.join(format!("pack-history-{digest}.pack")))),
        }
    }
}
