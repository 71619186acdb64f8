//! A `.tar.gz` that is written as its files arrive.

use std::io::{self, Seek, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

pub struct Archive<W: Write>(tar::Builder<GzEncoder<W>>);

impl<W: Write> Archive<W> {
    pub fn new(out: W) -> Self {
        Self(tar::Builder::new(GzEncoder::new(out, Compression::fast())))
    }

    /// Adds all of `content` as a regular file. A path that is absolute or holds `..` is refused.
    pub fn add(&mut self, path: &Path, mode: u32, mtime: u64, mut content: impl io::Read + Seek) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.seek(io::SeekFrom::End(0))?);
        header.set_mode(mode);
        header.set_mtime(mtime);
        content.rewind()?;
        self.0.append_data(&mut header, path, content)
    }

    pub fn finish(self) -> io::Result<W> {
        self.0.into_inner()?.finish()
    }
}
