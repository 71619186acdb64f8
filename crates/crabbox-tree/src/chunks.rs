//! A large file as content-defined chunks, so that an insertion changes only the chunks around it.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Chunk {
    /// The start of its BLAKE3 hash. The whole file's digest is checked in the end.
    hash: [u8; 12],
    pub length: u32,
}

/// Each chunk with its offset. They average 64 KiB, so their list is about 0.03% of the file.
pub fn chunks_of(content: impl Read) -> impl Iterator<Item = io::Result<(u64, Chunk)>> {
    fastcdc::v2020::StreamCDC::new(content, 16 << 10, 64 << 10, 256 << 10).map(|chunk| {
        let chunk = chunk?;
        let hash = *blake3::hash(&chunk.data).as_bytes().first_chunk().expect("a hash has 32 bytes");
        Ok((chunk.offset, Chunk { hash, length: chunk.length as u32 }))
    })
}
