//! Finding out what paths hold now.

use std::io::{self, Read};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;

use crate::{Context, Cursor, Digest, Entry, Error, Index, Kind, RelPath, Result, Root, Stat};

/// How often a file that changes under the reader is read again.
const ATTEMPTS: usize = 8;
/// Reading a file this large twice would cost more than waiting for it to settle.
const LARGE: u64 = 16 << 20;
/// Neighbouring paths share folder handles, so each thread takes a run of them.
const RUN: usize = 256;

/// What `path` holds. Its content is read unless `known` is settled and its stat data is the same.
pub fn observe(cursor: &mut Cursor, path: &RelPath, known: Option<&Entry>) -> Result<Option<Entry>> {
    for _ in 0..ATTEMPTS {
        let Some(stat) = cursor.stat(path)? else { return Ok(None) };
        if let Some(known) = known.filter(|known| known.settled && known.stat == stat) {
            return Ok(Some(*known));
        }
        if !stat.kind.has_content() {
            return Ok(Some(Entry { stat, ..Entry::default() }));
        }
        if stat.size >= LARGE {
            std::thread::sleep(stat.settles_in(SystemTime::now()).min(Duration::from_millis(20)));
        }
        let settled = stat.is_settled(SystemTime::now());
        let Some(content) = cursor.content(path, stat.kind)? else { continue };
        let read = digest_of(content.take(stat.size + 1));
        if cursor.stat(path)? == Some(stat) {
            let (digest, size) = read.context("read", path)?;
            // Some file systems give a symlink a size other than its target's length.
            if size == stat.size || stat.kind == Kind::Symlink {
                return Ok(Some(Entry { stat: Stat { size, ..stat }, digest: Some(digest), settled }));
            }
        }
    }
    Err(Error::Unstable(path.clone()))
}

/// Observes many paths in parallel. It is fastest when they are in order.
pub fn observe_all(root: &Root, index: &Index, paths: &[RelPath]) -> Vec<Result<Option<Entry>>> {
    // One large file among small ones is worth a thread, but a few small ones are not.
    let paths = paths.par_iter().with_min_len(4).with_max_len(RUN);
    paths.map_init(|| root.cursor(), |cursor, path| observe(cursor, path, index.get(path))).collect()
}

/// The paths whose stat data is no longer as given: what file events would have named. It leaves the rest out
/// while `must_stop` holds.
pub fn sweep<'a>(
    root: &Root,
    known: impl Iterator<Item = (&'a RelPath, &'a Stat)>,
    must_stop: impl Fn() -> bool + Sync,
) -> Vec<RelPath> {
    let changed_in = |run: &[(&RelPath, &Stat)]| {
        let mut cursor = root.cursor();
        let changed = run.iter().filter(|(path, stat)| !cursor.stat(path).is_ok_and(|now| now.as_ref() == Some(stat)));
        changed.map(|(path, _)| (*path).clone()).collect::<Vec<_>>()
    };
    known.collect::<Vec<_>>().par_chunks(4 * RUN).filter(|_| !must_stop()).flat_map_iter(changed_in).collect()
}

/// The digest and length of everything that `content` yields.
pub fn digest_of(content: impl Read) -> io::Result<(Digest, u64)> {
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(content)?;
    Ok((hasher.finalize().into(), hasher.count()))
}
