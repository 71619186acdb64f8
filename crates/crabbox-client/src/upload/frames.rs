//! Frames that several boxes need, made once. They wait in a file, since one box may be far behind another.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use crabbox_tree::{Digest, sys};

/// Where a frame is in the file. None if it could not be written.
type Place = OnceLock<Option<Range<u64>>>;

#[derive(Default)]
pub struct Frames {
    file: OnceLock<Option<File>>,
    end: AtomicU64,
    places: Mutex<HashMap<Digest, Arc<Place>>>,
}

impl Frames {
    /// Waits if another thread is making this frame. With no room on the disk, each makes its own.
    pub fn get_or_make(&self, key: Digest, make: impl Fn() -> Vec<u8>) -> Vec<u8> {
        let (place, mut made) = (sys::locked(&self.places).entry(key).or_default().clone(), None);
        let place = place.get_or_init(|| self.write(made.insert(make())));
        made.or_else(|| self.read(place.as_ref()?)).unwrap_or_else(make)
    }

    fn write(&self, frame: &[u8]) -> Option<Range<u64>> {
        let (file, length) = (self.file.get_or_init(|| tempfile::tempfile().ok()).as_ref()?, frame.len() as u64);
        let start = self.end.fetch_add(length, Ordering::Relaxed);
        file.write_all_at(frame, start).ok().map(|()| start..start + length)
    }

    fn read(&self, place: &Range<u64>) -> Option<Vec<u8>> {
        let mut frame = vec![0; (place.end - place.start) as usize];
        self.file.get()?.as_ref()?.read_exact_at(&mut frame, place.start).ok().map(|()| frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn racing_threads_make_each_frame_once() {
        let (frames, made) = (Frames::default(), AtomicU64::new(0));
        let fetch = |byte: u8| {
            let frame = vec![byte; usize::from(byte) * 1000];
            let make = || (made.fetch_add(1, Ordering::Relaxed), frame.clone()).1;
            assert_eq!(frames.get_or_make(Digest::of(&[byte]), make), frame);
        };
        std::thread::scope(|threads| (0..4).for_each(|_| drop(threads.spawn(|| (0..20).for_each(fetch)))));
        assert_eq!(made.into_inner(), 20);
    }
}
