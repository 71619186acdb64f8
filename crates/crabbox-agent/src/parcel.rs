//! Folders that a client sends for a set-up, such as an action. They need no `tar` here, and appear only when whole.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crabbox_tree::{Context, Kind, RelPath, Result, Root, remove_all, sys};
use crabbox_wire::{Cache, ParcelPiece};
use rustix::fs::{Mode, OFlags};

use crate::cache;

/// Says whether the folder is there now. With no pieces, a parcel that is not the last starts afresh.
pub fn receive(work_root: &Path, name: &RelPath, pieces: &[ParcelPiece], is_last: bool) -> Result<bool> {
    let folder = cache::folder(work_root, Cache::Actions).join(name.as_path());
    let draft = folder.with_file_name(format!(".draft-{}", std::process::id()));
    if !folder.is_dir() && pieces.is_empty() && !is_last {
        remove_all(&draft)?;
        sys::make_private(&draft)?;
    } else if !folder.is_dir() {
        let root = Root::open(&draft)?;
        pieces.iter().try_for_each(|piece| write(&root, piece))?;
        // Another agent may have been sent the same.
        if is_last
            && let Err(error) = std::fs::rename(&draft, &folder)
            && !folder.is_dir()
        {
            return Err(error).context("write", folder.display());
        }
    }
    if folder.is_dir() { remove_all(&draft).map(|()| true) } else { Ok(false) }
}

fn write(root: &Root, piece: &ParcelPiece) -> Result<()> {
    let (mut cursor, (folder, name)) = (root.cursor(), piece.path.split());
    let folder = cursor.make(folder, |_| Ok(()))?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mode = Mode::from_raw_mode(if piece.kind == Kind::Executable { 0o755 } else { 0o644 });
    let write = || -> io::Result<()> {
        match piece.kind {
            Kind::Symlink => Ok(rustix::fs::symlinkat(&piece.bytes[..], folder, name)?),
            _ => File::from(rustix::fs::openat(folder, name, flags, mode)?).write_all(&piece.bytes),
        }
    };
    write().context("write", &piece.path)
}
