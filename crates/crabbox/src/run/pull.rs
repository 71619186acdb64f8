//! What the user sees of the files that a command changed.

use crabbox_client::Loan;
use crabbox_tree::{RelPath, TreeId};
use crabbox_wire::{Result, RunId};

use super::status::Status;
use crate::files;
use crate::lease::Held;
use crate::output::{say, warn};

const NAMED: usize = 10;

/// Returns the synced tree with the pulled changes in it.
pub fn pull(loan: &mut Loan, held: &Held, run: RunId, synced: TreeId, status: &Status) -> Result<TreeId> {
    let edits = loan.edits(true)?;
    if edits.is_empty() {
        return Ok(synced);
    }
    let runs = files::own_folder(held.app.root()?, "runs")?;
    let aside = RelPath::new(format!(".crabbox/runs/{run}/pull").as_bytes()).expect("it is a plain path");
    let pulled = loan.pull(&edits, synced, &aside)?;
    if !pulled.updated.is_empty() && !status.is_quiet() {
        say(format_args!("pulled {}", listed(&pulled.updated, pulled.updated.len())));
    }
    if pulled.conflicts.is_empty() {
        // It goes only if it is empty.
        let _ = std::fs::remove_dir(runs.join(run.to_string()));
    } else {
        warn(format_args!(
            "not pulled, being edited here since the sync: {}; the box's versions are in {aside}",
            listed(&pulled.conflicts, pulled.conflicts.len())
        ));
    }
    Ok(pulled.tree)
}

pub fn suggest(loan: &mut Loan) {
    // It is only advice, and the run's own outcome stands.
    let edits = loan.edits(false).unwrap_or_default();
    if !edits.is_empty() {
        say(format_args!(
            "the command changed {} on the box; --pull brings such changes back",
            listed(edits.iter().map(|edit| &edit.path), edits.len())
        ));
    }
}

/// Names the first few of `count` paths.
pub fn listed<'a>(paths: impl IntoIterator<Item = &'a RelPath>, count: usize) -> String {
    let named: Vec<_> = paths.into_iter().take(NAMED).map(RelPath::to_string).collect();
    let more = count.saturating_sub(named.len());
    if more > 0 { format!("{} and {more} more", named.join(", ")) } else { named.join(", ") }
}
