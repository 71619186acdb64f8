//! Changing a file without leaving a trace.

use std::fs::OpenOptions;
use std::path::Path;
use std::ptr;

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// A file's first byte, mapped. Writes raise no file event, and only the first to a clean page moves its times.
pub struct MappedByte(*mut u8);

impl MappedByte {
    pub fn of(path: &Path) -> Self {
        let file = OpenOptions::new().read(true).write(true).open(path).expect("open the file to map");
        // SAFETY: the kernel picks the address, so no existing memory is affected.
        let address = unsafe { mmap(ptr::null_mut(), 1, ProtFlags::WRITE, MapFlags::SHARED, file, 0) };
        Self(address.expect("map the file").cast())
    }

    pub fn set(&self, byte: u8) {
        // SAFETY: the mapping is writable and lasts until drop, and no reference points into it.
        unsafe { self.0.write_volatile(byte) }
    }
}

impl Drop for MappedByte {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `of`, and nothing uses it afterwards.
        let _ = unsafe { munmap(self.0.cast(), 1) };
    }
}
