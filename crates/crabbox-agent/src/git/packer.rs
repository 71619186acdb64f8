//! Writes as many packs as the objects fill. A full one is finished on another thread, beside the transfer.

use std::io;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crabbox_wire::ObjectKind;

use super::draft::{Draft, ROOM, Route};
use super::pack::PackWriter;

/// One for the pack being written, and one for the pack before it.
const DRAFTS: [&str; 2] = ["tmp_crabbox", "tmp_crabbox_next"];
/// Packs grow with the transfer, so that a small one touches little memory and a large one makes few files. They stay
/// in memory, with a margin for what the format adds.
const SMALLEST: u64 = 4 << 20;
const LARGEST: u64 = (ROOM - ROOM / 1024) as u64;
/// Full packs go past the page cache while waiting for the disk has taken less of the time than this.
const PATIENCE: f64 = 0.1;

pub struct Packer {
    pub writer: PackWriter,
    drafts: [PathBuf; 2],
    prefix: &'static str,
    finishing: Finishing,
    /// The size of the packs before this one.
    packed: u64,
    started: Instant,
    waited: Duration,
}

/// The thread gives its memory back. It is never left running, since only the holder of the sync lock may write.
struct Finishing(Option<JoinHandle<io::Result<Vec<u8>>>>);

impl Packer {
    /// The packs' names start with `prefix`.
    pub fn new(folder: &Path, prefix: &'static str, is_sha256: bool) -> io::Result<Self> {
        let drafts = DRAFTS.map(|name| folder.join(name));
        // A crash may have left them.
        drafts.iter().for_each(|draft| _ = std::fs::remove_file(draft));
        let writer = PackWriter::new(Draft::new(drafts[0].clone(), Vec::new()), is_sha256)?;
        Ok(Self {
            writer,
            drafts,
            prefix,
            finishing: Finishing(None),
            packed: 0,
            started: Instant::now(),
            waited: Duration::ZERO,
        })
    }

    pub fn begin(&mut self, kind: ObjectKind, size: u64) -> io::Result<()> {
        let (filled, room) = (self.writer.size(), (self.packed / 8).clamp(SMALLEST, LARGEST));
        if filled > 0 && filled.saturating_add(size) > room {
            self.packed += filled;
            self.start_the_next()?;
        }
        self.writer.begin(kind, size)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer.finish(self.prefix, Route::Cached).and(self.finishing.wait()).map(drop)
    }

    fn start_the_next(&mut self) -> io::Result<()> {
        let asked = Instant::now();
        let memory = self.finishing.wait()?;
        self.waited += asked.elapsed();
        let route = if self.waited < self.started.elapsed().mul_f64(PATIENCE) { Route::Direct } else { Route::Cached };
        self.drafts.reverse();
        let next = PackWriter::new(Draft::new(self.drafts[0].clone(), memory), self.writer.is_sha256)?;
        let (full, prefix) = (std::mem::replace(&mut self.writer, next), self.prefix);
        self.finishing.0 = Some(std::thread::Builder::new().spawn(move || full.finish(prefix, route))?);
        Ok(())
    }
}

impl Finishing {
    fn wait(&mut self) -> io::Result<Vec<u8>> {
        self.0.take().map_or(Ok(Vec::new()), |thread| thread.join().expect("finishing a pack does not panic"))
    }
}

impl Drop for Finishing {
    fn drop(&mut self) {
        let _ = self.wait();
    }
}
