//! The few lines that say why a run failed.

use crabbox_records::{FailedTest, Results};
use crabbox_tree::Shown;

use crate::lease::Held;
use crate::output::{RED, quoted};

/// How many failed tests are named, and with how many lines of their messages.
const NAMED_TESTS: usize = 10;
const MESSAGE_LINES: usize = 4;
const MAX_COLUMNS: usize = 200;

pub fn counts(Results { tests, failures, errors, skipped, .. }: &Results) -> String {
    format!("tests={tests} failures={failures} errors={errors} skipped={skipped}")
}

pub fn totals(results: &Results) -> String {
    format!("test results files={} {}", results.file_count, counts(results))
}

/// Nothing if all passed. `place` follows the heading.
pub fn failures(results: &Results, place: &str) -> Vec<String> {
    if results.bad() == 0 {
        return Vec::new();
    }
    let heading = format!("{RED}failed tests{RED:#}{place} ({} of {}):", results.bad(), results.tests);
    [vec![heading], failed_tests(results, NAMED_TESTS, MESSAGE_LINES)].concat()
}

/// Up to `most` tests, each with up to `depth` lines of its message.
pub fn failed_tests(results: &Results, most: usize, depth: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for test in results.failed.iter().take(most) {
        lines.push(format!("  {}", Shown(full_name(test).as_bytes())));
        let message = test.message.lines().filter(|line| !line.trim().is_empty()).take(depth);
        lines.extend(message.map(|line| match depth {
            usize::MAX => format!("      {line}"),
            _ => format!("      {}", &line[..line.floor_char_boundary(MAX_COLUMNS)]),
        }));
    }
    let more = results.bad().saturating_sub(results.failed.len().min(most) as u64);
    lines.extend((more > 0).then(|| format!("  and {more} more")));
    lines
}

/// The command that opens a shell in `folder` on the box.
pub fn way_in(held: &Held, timing: &super::Timing, folder: &std::path::Path) -> String {
    let enter = format!("cd {}", quoted(&[folder]));
    match held.provider.shell_command(held.app.context(), &held.lease) {
        _ if held.is_made() && timing.is_stopped() => "gone; `--keep-on-failure` keeps the next one".into(),
        Ok(words) if words.first().is_none_or(|program| program != "ssh") => {
            format!("{}, then {enter}", quoted(&words))
        }
        Ok(mut words) => {
            words.insert(1, "-t".into());
            format!("{} '{} && exec $SHELL -l'", quoted(&words), enter.replace('\'', r"'\''"))
        }
        Err(_) => enter,
    }
}

fn full_name(test: &FailedTest) -> String {
    let group = if test.classname.is_empty() { &test.suite } else { &test.classname };
    // Jest repeats the name as the class.
    if test.name.starts_with(group) { test.name.clone() } else { format!("{group} {}", test.name) }
}
