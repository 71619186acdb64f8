//! A pack's bytes on their way to the disk. They stay in memory while they fit, to be hashed there and written at once.

use std::fs::File;
use std::io::{self, BufReader, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// How many bytes fit.
pub const ROOM: usize = 32 << 20;
/// A direct write needs its memory and its length aligned to the disk's block, which is no larger than this.
const BLOCK: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Cached,
    /// Past the page cache, which takes a tenth of the processor time but waits for the disk.
    Direct,
}

/// If it is dropped unsaved, it is removed.
pub struct Draft {
    pub path: PathBuf,
    /// The first bytes, if not all did fit.
    file: Option<File>,
    in_file: u64,
    /// The rest, after `padding`.
    memory: Vec<u8>,
    padding: usize,
}

impl Draft {
    /// `memory` is what an earlier draft has left, which the system need not map again.
    pub fn new(path: PathBuf, mut memory: Vec<u8>) -> Self {
        memory.clear();
        memory.reserve_exact(ROOM + BLOCK);
        let padding = memory.as_ptr().addr().wrapping_neg() % BLOCK;
        memory.resize(padding, 0);
        Self { path, file: None, in_file: 0, memory, padding }
    }

    pub fn length(&self) -> u64 {
        self.in_file + self.rest().len() as u64
    }

    pub fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.rest().len() + bytes.len() > ROOM {
            self.write_out(Route::Cached)?;
        }
        self.memory.extend_from_slice(bytes);
        Ok(())
    }

    /// Replaces the bytes of the first `put`.
    pub fn set_header(&mut self, header: &[u8]) -> io::Result<()> {
        match &self.file {
            Some(file) => file.write_all_at(header, 0),
            None => (&mut self.memory[self.padding..]).write_all(header),
        }
    }

    pub fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.in_file = self.in_file.min(length);
        self.memory.truncate(self.padding + (length - self.in_file) as usize);
        self.file.iter().try_for_each(|file| file.set_len(self.in_file))
    }

    pub fn copy_to(&self, out: &mut impl Write) -> io::Result<()> {
        if let Some(mut file) = self.file.as_ref() {
            file.rewind()?;
            io::copy(&mut BufReader::with_capacity(256 << 10, file), out)?;
        }
        out.write_all(self.rest())
    }

    pub fn save_as(&mut self, path: &Path, route: Route) -> io::Result<()> {
        self.write_out(route).and_then(|()| std::fs::rename(&self.path, path))
    }

    pub fn into_memory(mut self) -> Vec<u8> {
        std::mem::take(&mut self.memory)
    }

    fn rest(&self) -> &[u8] {
        &self.memory[self.padding..]
    }

    fn write_out(&mut self, route: Route) -> io::Result<()> {
        let file = self.file.take().map_or_else(|| File::create_new(&self.path), Ok)?;
        let (file, rest) = (self.file.insert(file), &self.memory[self.padding..]);
        let blocks = &rest[..rest.len() / BLOCK * BLOCK];
        // Not every file system can. If the disk is at fault, the ordinary write says so.
        let is_direct = route == Route::Direct && self.in_file == 0 && write_direct(file, blocks).is_ok();
        let done = if is_direct { blocks.len() } else { 0 };
        file.write_all_at(&rest[done..], self.in_file + done as u64)?;
        self.in_file += rest.len() as u64;
        self.memory.truncate(self.padding);
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

#[cfg(target_os = "linux")]
fn write_direct(file: &File, blocks: &[u8]) -> io::Result<()> {
    use rustix::fs::{OFlags, fcntl_setfl};

    fcntl_setfl(file, OFlags::DIRECT)?;
    let written = file.write_all_at(blocks, 0);
    fcntl_setfl(file, OFlags::empty())?;
    written
}

#[cfg(not(target_os = "linux"))]
fn write_direct(_: &File, _: &[u8]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
