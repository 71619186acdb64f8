//! The blobs that the client does not send, since they are working files too.

use std::collections::HashSet;
use std::io::{self, BufReader};

use crabbox_tree::{Index, Root};
use crabbox_wire::{GitState, IndexEntry, Oid};

use super::entries::Entries;
use super::index::{Judge, Working};
use super::store::Store;

/// Makes the index's missing blobs from the synced files, and returns those that it cannot.
pub fn pack_working_files(
    root: &Root,
    files: &Index,
    state: &GitState,
    entries: &[Entries],
    store: &mut Store,
) -> io::Result<Vec<Oid>> {
    let (mut cursor, mut missing) = (root.cursor(), HashSet::new());
    for (judge, entries) in state.repos.iter().map(Judge::new).zip(entries) {
        let has_blob =
            |entry: &IndexEntry| entry.mode != IndexEntry::SUBMODULE && entry.flags & IndexEntry::INTENT_TO_ADD == 0;
        for (path, entry, _) in entries.iter().filter(|(_, entry, is_new)| *is_new && has_blob(entry)) {
            if store.has(entry.id) {
                continue;
            }
            let file = files.entries().get_key_value(path);
            match (judge.working(path, entry, file.map(|(_, file)| file)), file) {
                (Working::Excluded, _) => continue,
                (Working::Same(stat), Some((path, _))) => {
                    if let Ok(Some(content)) = cursor.content(path, stat.kind) {
                        let capacity = (stat.size + 1).min(256 << 10) as usize;
                        store.add_blob(entry.id, stat.size, &mut BufReader::with_capacity(capacity, content))?;
                    }
                }
                _ => {}
            }
            missing.insert(entry.id);
        }
    }
    store.flush()?;
    Ok(missing.into_iter().filter(|id| !store.has(*id)).collect())
}
