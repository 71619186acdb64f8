//! One message on a pipe: four bytes of length, one of format, then postcard, with or without zstd.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Cursor, Read, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use crabbox_tree::sys;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zstd::bulk::{Compressor, Decompressor};

/// Holds the largest batch of paths, or a command line several times the system's limit.
pub const MAX_LEN: usize = 32 << 20;

/// A zstd level.
pub type Level = i32;
pub const PLAIN: Level = 0;
pub const FAST: Level = 1;

const HEADER: usize = 5;
const RAW: u8 = 0;
const ZSTD: u8 = 1;
/// Anything shorter fits one packet as it is.
const WORTH_COMPRESSING: usize = 1024;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

pub fn encode(message: &impl Serialize, level: Level) -> Vec<u8> {
    let frame = encode_into(message, Vec::new());
    compress(&frame, level).unwrap_or(frame)
}

/// A plain frame, in the memory of an old one.
pub fn encode_into(message: &impl Serialize, mut frame: Vec<u8>) -> Vec<u8> {
    let size = postcard::experimental::serialized_size(message).expect("messages serialize");
    frame.clear();
    frame.reserve_exact(HEADER + size);
    frame.extend([0; HEADER]);
    let mut frame = postcard::to_io(message, frame).expect("messages serialize");
    // A message that holds an age can have another size each time it is serialized.
    let written = header(frame.len() - HEADER, RAW);
    frame[..HEADER].copy_from_slice(&written);
    frame
}

/// A shorter form of a plain frame, if there is one.
pub fn compress(frame: &[u8], level: Level) -> Option<Vec<u8>> {
    let body = frame.get(HEADER..).filter(|body| level != PLAIN && body.len() >= WORTH_COMPRESSING)?;
    let mut packed = Cursor::new(Vec::with_capacity(frame.len()));
    packed.write_all(&[0; HEADER]).ok()?;
    let size = COMPRESSOR.with_borrow_mut(|zstd| {
        zstd.set_compression_level(level)?;
        zstd.compress_to_buffer(body, &mut packed)
    });
    let mut packed = packed.into_inner();
    packed[..HEADER].copy_from_slice(&header(size.ok()?, ZSTD));
    packed.shrink_to_fit();
    Some(packed)
}

/// Frees this thread's compressor, which a high level makes several MiB large.
pub fn release_compressor() {
    COMPRESSOR.take();
}

fn header(length: usize, format: u8) -> [u8; HEADER] {
    let [a, b, c, d] = u32::try_from(length).unwrap_or(u32::MAX).to_le_bytes();
    [a, b, c, d, format]
}

pub fn write(pipe: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    pipe.write_all(&encode(message, PLAIN))
}

pub fn read<T: DeserializeOwned>(pipe: &mut impl Read) -> io::Result<T> {
    Reader::default().read(pipe)
}

/// Keeps its memory from one frame to the next, and lends it to the message.
#[derive(Default)]
pub struct Reader {
    body: Vec<u8>,
    inflated: Vec<u8>,
}

impl Reader {
    /// Reads one frame and not a byte more, so that another process can take the pipe over afterwards.
    pub fn read<'a, T: Deserialize<'a>>(&'a mut self, pipe: &mut impl Read) -> io::Result<T> {
        let damaged = |why: &str| io::Error::new(io::ErrorKind::InvalidData, format!("a damaged message: {why}"));
        let mut header = [0; HEADER];
        pipe.read_exact(&mut header)?;
        let [length @ .., format] = header;
        let length = u32::from_le_bytes(length) as usize;
        if length > MAX_LEN || format > ZSTD {
            return Err(damaged("its header is wrong"));
        }
        if self.body.len() < length {
            self.body = vec![0; length];
        }
        pipe.read_exact(&mut self.body[..length])?;
        let mut body = &self.body[..length];
        if format == ZSTD {
            let size = zstd::zstd_safe::get_frame_content_size(body).ok().flatten();
            let size = size.filter(|&size| size <= MAX_LEN as u64).ok_or_else(|| damaged("it is too long"))?;
            self.inflated.clear();
            self.inflated.reserve_exact(size as usize);
            DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress_to_buffer(body, &mut self.inflated))?;
            body = &self.inflated;
        }
        postcard::from_bytes(body).map_err(|error| damaged(&error.to_string()))
    }
}

/// A pipe whose reads fail after this much silence.
pub struct Impatient<'a>(pub &'a File, pub Option<Duration>);

impl Read for Impatient<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.1.is_none() || sys::readable([Some(self.0.as_fd())], self.1) == [true] {
            true => self.0.read(buffer),
            false => Err(io::ErrorKind::TimedOut.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Output, Reply, Request};

    #[test]
    fn a_frame_that_would_inflate_past_the_limit_is_refused() {
        let bomb = encode(&serde_bytes::ByteBuf::from(vec![0; MAX_LEN + 1]), FAST);
        assert!(bomb.len() < 10_000);
        let error = read::<serde_bytes::ByteBuf>(&mut &bomb[..]).unwrap_err();
        assert_eq!(error.to_string(), "a damaged message: it is too long");
    }

    #[test]
    fn a_message_that_grows_while_it_is_encoded_reads_back() {
        struct Growing(std::cell::Cell<u64>);
        impl Serialize for Growing {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.0.replace(u64::MAX).serialize(serializer)
            }
        }
        assert_eq!(read::<u64>(&mut &encode(&Growing(0.into()), PLAIN)[..]).unwrap(), u64::MAX);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_frame_reads_back_whole_or_not_at_all(text in "[ab]{0,3000}", level in 0..4, cut in 0..3000usize) {
            let frame = encode(&text, level);
            prop_assert_eq!(read::<String>(&mut &frame[..]).unwrap(), text);
            prop_assert!(read::<String>(&mut &frame[..cut % frame.len()]).is_err());
        }

        #[test]
        fn noise_is_consumed_to_the_frames_end_without_a_panic(body in prop::collection::vec(any::<u8>(), 0..64)) {
            let frame = [&(body.len() as u32).to_le_bytes()[..], &[RAW], &body, b"next"].concat();
            let mut rests = [&frame[..]; 3];
            let [a, b, c] = &mut rests;
            let _ = (read::<Request>(a), read::<Reply>(b), Reader::default().read::<Output>(c));
            prop_assert_eq!(rests, [b"next"; 3]);
        }
    }
}
