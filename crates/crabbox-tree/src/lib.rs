//! What a file tree holds, and what changed in it. The client and the box share all of this.
//!
//! An [`Index`] maps each path to its stat data and digest, and sums them into a [`TreeId`]. Stat data and file events
//! only say where to look: [`observe`] decides what is true. Every access goes through a [`Root`], which never follows
//! a symlink.
//!
//! ```
//! use crabbox_tree::{Index, RelPath, Root, TreeId, observe};
//!
//! let folder = tempfile::tempdir()?;
//! std::fs::write(folder.path().join("a.txt"), "one")?;
//! let (root, path) = (Root::open(folder.path())?, RelPath::new(b"a.txt").unwrap());
//!
//! let mut index = Index::default();
//! index.set(path.clone(), observe(&mut root.cursor(), &path, None)?);
//! assert_ne!(index.id(), TreeId::EMPTY);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod chunks;
mod draft;
mod entry;
mod error;
mod history;
mod id;
mod index;
mod journal;
mod observe;
mod path;
mod root;
mod stamp;
pub mod sys;
mod watch;

pub use chunks::{Chunk, chunks_of};
pub use draft::{Change, Draft};
pub use entry::{Blob, Digest, Entry, Kind, Stat};
pub use error::{Context, Error, Result};
pub use history::History;
pub use id::{BucketSet, Buckets, TreeId};
pub use index::Index;
pub use journal::Journal;
pub use observe::{digest_of, observe, observe_all, sweep};
pub use path::{RelPath, Shown, subtree};
pub use root::{Cursor, Root, names_in, open_folder, remove_all};
pub use stamp::Stamp;
pub use watch::{Coverage, Event, Watcher};
