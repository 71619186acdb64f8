//! Git's pack and index formats (gitformat-pack), without deltas.
//!
//! Objects are stored as they arrive, in zlib's uncompressed blocks: deflating a large tree would take as long as
//! sending it.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crabbox_wire::{ObjectKind, Oid};

use super::draft::{Draft, Route};
use super::hash::{Hasher, id_length};

const INDEX_HEADER: &[u8] = b"\xfftOc\0\0\0\x02";
const FANOUT: usize = 256 * 4;
const BUFFER: usize = 256 << 10;

/// A pack being written. Every object must start within its first 2 GiB. If it is dropped unfinished, it is removed.
pub struct PackWriter {
    draft: Draft,
    pub is_sha256: bool,
    /// Each object's id, checksum and offset.
    entries: Vec<(Oid, u32, u32)>,
    object: Option<Open>,
    checksum: crc32fast::Hasher,
}

struct Open {
    start: u64,
    left: u64,
    id: Hasher,
    adler: simd_adler32::Adler32,
}

impl PackWriter {
    pub fn new(mut draft: Draft, is_sha256: bool) -> io::Result<Self> {
        draft.put(&pack_header(0))?;
        Ok(Self { draft, is_sha256, entries: Vec::new(), object: None, checksum: Default::default() })
    }

    /// Zero until it holds an object.
    pub fn size(&self) -> u64 {
        if self.entries.is_empty() { 0 } else { self.draft.length() }
    }

    pub fn is_mid_object(&self) -> bool {
        self.object.is_some()
    }

    pub fn begin(&mut self, kind: ObjectKind, size: u64) -> io::Result<()> {
        self.discard()?;
        let id = Hasher::for_object(self.is_sha256, kind, size);
        self.object = Some(Open { start: self.draft.length(), left: size, id, adler: simd_adler32::Adler32::new() });
        self.put_header(kind, size).and_then(|()| self.put(&[0x78, 0x01]))
    }

    /// Adds to the open object. With its last byte, it is kept if `accepts` its id.
    pub fn append(&mut self, bytes: &[u8], accepts: impl FnOnce(Oid) -> bool) -> io::Result<Option<Oid>> {
        let mut object =
            self.object.take().filter(|object| bytes.len() as u64 <= object.left).ok_or(io::ErrorKind::InvalidData)?;
        object.id.update(bytes);
        object.adler.write(bytes);
        object.left -= bytes.len() as u64;
        for block in bytes.chunks(0xFFFF) {
            let [low, high] = (block.len() as u16).to_le_bytes();
            self.put(&[0, low, high, !low, !high]).and_then(|()| self.put(block))?;
        }
        let id = (object.left == 0).then(|| object.id.clone().finish());
        let Some(id) = id.filter(|id| accepts(*id)) else {
            self.object = Some(object);
            return if id.is_some() { self.discard().map(|()| None) } else { Ok(None) };
        };
        self.put(&[1, 0, 0, 0xFF, 0xFF]).and_then(|()| self.put(&object.adler.finish().to_be_bytes()))?;
        self.entries.push((id, self.checksum.clone().finalize(), object.start as u32));
        Ok(Some(id))
    }

    /// Adds a whole object, compressed.
    pub fn add_deflated(&mut self, id: Oid, kind: ObjectKind, size: u64, content: impl Read) -> io::Result<()> {
        let (start, mut deflated, mut buffer) =
            (self.draft.length(), flate2::read::ZlibEncoder::new(content, flate2::Compression::fast()), [0; 32 << 10]);
        self.put_header(kind, size)?;
        while let read @ 1.. = deflated.read(&mut buffer)? {
            self.put(&buffer[..read])?;
        }
        self.entries.push((id, self.checksum.clone().finalize(), start as u32));
        Ok(())
    }

    /// Takes the open object back.
    fn discard(&mut self) -> io::Result<()> {
        self.object.take().map_or(Ok(()), |object| self.draft.truncate(object.start))
    }

    /// Gives the pack its name, which starts with `prefix`, and its index. An empty one is dropped. It returns the
    /// draft's memory.
    pub fn finish(mut self, prefix: &str, route: Route) -> io::Result<Vec<u8>> {
        self.discard()?;
        if self.entries.is_empty() {
            return Ok(self.draft.into_memory());
        }
        let mut hasher = Hasher::new(self.is_sha256);
        self.draft.set_header(&pack_header(self.entries.len() as u32))?;
        self.draft.copy_to(&mut hasher)?;
        let id = hasher.finish();
        self.draft.put(id.as_bytes())?;

        let path = self.draft.path.with_file_name(format!("{prefix}{id}.pack"));
        self.draft.save_as(&path, route)?;
        let index = self.index(id);
        std::fs::write(&self.draft.path, index)?;
        publish(&self.draft.path, &path).map(|()| self.draft.into_memory())
    }

    fn index(&mut self, id: Oid) -> Vec<u8> {
        self.entries.sort_unstable();
        let mut index = INDEX_HEADER.to_vec();
        index.extend(
            (0..=255).flat_map(|byte| {
                (self.entries.partition_point(|(id, ..)| id.as_bytes()[0] <= byte) as u32).to_be_bytes()
            }),
        );
        self.entries.iter().for_each(|(id, ..)| index.extend(id.as_bytes()));
        index.extend(self.entries.iter().flat_map(|(_, checksum, _)| checksum.to_be_bytes()));
        index.extend(self.entries.iter().flat_map(|(.., offset)| offset.to_be_bytes()));
        index.extend(id.as_bytes());
        index.extend(Hasher::new(self.is_sha256).with(&index).finish().as_bytes());
        index
    }

    fn put_header(&mut self, kind: ObjectKind, size: u64) -> io::Result<()> {
        self.checksum.reset();
        let (mut byte, mut rest) = ((kind as u8) << 4 | (size & 15) as u8, size >> 4);
        while rest > 0 {
            self.put(&[byte | 0x80])?;
            (byte, rest) = ((rest & 0x7F) as u8, rest >> 7);
        }
        self.put(&[byte])
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.draft.put(bytes)
    }
}

fn pack_header(objects: u32) -> Vec<u8> {
    [*b"PACK", 2u32.to_be_bytes(), objects.to_be_bytes()].concat()
}

/// Puts a pack's index in place, which makes Git see the pack. The markers tell Git not to repack it, and that the
/// objects which it names but lacks are no damage.
pub fn publish(index: &Path, pack: &Path) -> io::Result<()> {
    ["keep", "promisor"].into_iter().try_for_each(|marker| std::fs::write(pack.with_extension(marker), ""))?;
    std::fs::rename(index, pack.with_extension("idx"))
}

/// Each object's id and offset.
pub fn parse_index(index: &[u8], is_sha256: bool) -> Option<impl Iterator<Item = (Oid, u32)>> {
    let (fanout, tables) = index.strip_prefix(INDEX_HEADER)?.split_at_checked(FANOUT)?;
    let (count, length) = (u32::from_be_bytes(*fanout.last_chunk()?) as usize, id_length(is_sha256));
    let (ids, rest) = tables.split_at_checked(count * length)?;
    let offsets = rest.get(count * 4..count * 8)?.as_chunks().0.iter().map(|offset| u32::from_be_bytes(*offset));
    Some(ids.chunks(length).filter_map(Oid::new).zip(offsets))
}

/// The kind, size and content of the object at an offset.
pub fn read_object(pack: &File, offset: u32) -> io::Result<(ObjectKind, u64, impl Read)> {
    let mut bytes = At(pack, u64::from(offset));
    let mut header = [0; 12];
    pack.read_exact_at(&mut header, bytes.1)?;
    let length =
        header.iter().position(|byte| byte & 0x80 == 0).filter(|&last| last < 9).ok_or(io::ErrorKind::InvalidData)? + 1;
    let size = header[1..length].iter().rev().fold(0, |size, byte| size << 7 | u64::from(byte & 0x7F)) << 4
        | u64::from(header[0] & 15);
    let kind =
        ObjectKind::ALL.into_iter().find(|kind| *kind as u8 == header[0] >> 4 & 7).ok_or(io::ErrorKind::InvalidData)?;
    bytes.1 += length as u64;
    let buffered = BufReader::with_capacity((size + 64).min(BUFFER as u64) as usize, bytes);
    Ok((kind, size, flate2::bufread::ZlibDecoder::new(buffered)))
}

struct At<'a>(&'a File, u64);

impl Read for At<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|read| self.1 += *read as u64)
    }
}
