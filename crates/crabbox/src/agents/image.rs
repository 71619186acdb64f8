//! An agent as a file: the program, gzipped, with its source and machine in the header's comment. A box that has
//! `gzip` is sent the file as it is.

use std::io::{self, Read, Write};

use flate2::read::GzDecoder;
use flate2::{Compression, GzBuilder};

const LABEL: &str = "crabbox-agent";
/// Far more than any agent, and little enough to hold in memory.
pub const MAX_SIZE: u64 = 256 << 20;

pub struct Image {
    /// A hash of the source. The protocol has no versions, so both ends must have the same.
    pub source: String,
    /// As `uname -m` prints it.
    pub machine: String,
    pub program: Vec<u8>,
}

impl Image {
    pub fn read(file: &[u8]) -> io::Result<Self> {
        let decoder = GzDecoder::new(file);
        let comment = String::from_utf8_lossy(decoder.header().and_then(|header| header.comment()).unwrap_or_default());
        let is_word = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let (source, machine) = match comment.split(' ').collect::<Vec<_>>()[..] {
            [LABEL, source, machine] if is_word(source) && is_word(machine) => (source.into(), machine.into()),
            _ => return Err(io::Error::other("it is not an agent file")),
        };
        let mut program = Vec::new();
        match decoder.take(MAX_SIZE).read_to_end(&mut program) {
            Ok(_) if size(file) == program.len() => Ok(Self { source, machine, program }),
            _ => Err(io::Error::other("it is damaged")),
        }
    }
}

pub fn pack(source: &str, machine: &str, program: &[u8], level: Compression) -> Vec<u8> {
    let mut encoder = GzBuilder::new().comment(format!("{LABEL} {source} {machine}")).write(Vec::new(), level);
    encoder.write_all(program).and_then(|()| encoder.finish()).expect("memory takes every write")
}

/// The program's size, which ends the file.
pub fn size(file: &[u8]) -> usize {
    file.last_chunk().map_or(0, |size| u32::from_le_bytes(*size) as usize)
}
