//! How much of a run is kept. A record that is too long is cut, since refusing it would lose the whole run.

use crabbox_api::{Event, MAX_EVENT_BYTES, Results, Run};

use crate::text::clip;
use crate::{Refusal, Result};

const NAME: usize = 200;
const LINE: usize = 1024;
const MESSAGE: usize = 8 << 10;
const COMMAND: usize = 32 << 10;
/// Once a run's events take this much, output is dropped. Eight MiB of log fits, even with heavy escaping.
pub const OUTPUT_BYTES: u64 = 48 << 20;
/// And at this much, events are refused.
pub const RUN_BYTES: u64 = 96 << 20;

pub fn bound_run(run: &mut Run) {
    let Run { lease_id, slug, provider, target, class, server_type, phase, blocked_stage, retry_likely, .. } = run;
    for name in [lease_id, slug, provider, target, class, server_type, phase, blocked_stage, retry_likely] {
        clip(name, NAME);
    }
    clip(&mut run.repo_path, LINE);
    clip(&mut run.label, LINE);
    let mut room = COMMAND;
    run.command.retain_mut(|word| {
        let has_room = room > 0;
        clip(word, room);
        room = room.saturating_sub(word.len() + 4);
        has_room
    });
    run.telemetry.take_if(|telemetry| telemetry.to_string().len() > 4 * COMMAND);
    if let Some(Results { format, files, failed, .. }) = &mut run.results {
        files.truncate(Results::MAX_FILES);
        failed.truncate(Results::MAX_FAILED);
        files.iter_mut().chain([format]).for_each(|line| clip(line, LINE));
        for test in failed {
            clip(&mut test.message, MESSAGE);
            let lines = [&mut test.suite, &mut test.name, &mut test.classname, &mut test.file, &mut test.exception];
            lines.into_iter().for_each(|line| clip(line, LINE));
        }
    }
}

pub fn bound_event(event: &mut Event) -> Result<()> {
    if event.kind.is_empty() {
        return Err(Refusal::invalid("an event needs a type"));
    }
    if event.data.len() > MAX_EVENT_BYTES {
        return Err(Refusal::too_large("an event's data", MAX_EVENT_BYTES));
    }
    [&mut event.kind, &mut event.phase, &mut event.stream].into_iter().for_each(|name| clip(name, NAME));
    clip(&mut event.message, MESSAGE);
    Ok(())
}
