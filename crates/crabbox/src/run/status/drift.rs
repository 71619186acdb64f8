//! The warning that a sync has undone changes on the box, which no mode silences.

use crabbox_wire::{Applied, Drift};

use crate::output::warn;

pub fn report_drift(applied: &Applied) {
    if applied.drifted == 0 {
        return;
    }
    let describe = |(path, drift): &(_, Drift)| match drift {
        Drift::Edited => format!("reverted {path}"),
        Drift::Deleted => format!("restored {path}"),
        Drift::InTheWay => format!("moved aside {path}"),
    };
    let mut lines = Vec::from_iter(applied.drift.iter().map(describe));
    let more = applied.drifted.saturating_sub(lines.len());
    lines.extend((more > 0).then(|| format!("and {more} more")));
    lines.extend(
        applied.kept_in.iter().map(|kept| format!("the box's versions are kept for 7 days in {}", kept.display())),
    );
    warn(format_args!("the box had changed synced paths:\n  {}", lines.join("\n  ")));
}
