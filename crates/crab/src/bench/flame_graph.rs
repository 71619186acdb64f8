//! `--profile`: a pass of its own that samples stacks, drawn as an SVG.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use crab_host::Profile;
use inferno::flamegraph;

use super::report::Report;
use super::workload::{Pass, Workload};
use crate::{files, output};

/// A short workload is played again until there is a few thousand samples' worth of it.
const ENOUGH_CPU: Duration = Duration::from_millis(200);
const MAX_ROUNDS: usize = 100;

pub fn write(path: &Path, workload: &mut Workload<'_>, report: &mut Report) -> Result<()> {
    let _spinner = output::spinner("Profiling");
    let pass = Pass { profiled: true, ..workload.as_declared() };
    let mut profile = Profile::default();
    for _ in 0..MAX_ROUNDS {
        for index in 0..workload.cases.len() {
            let database = workload.prepare(index)?;
            for run in 0..workload.runs {
                profile.merge(workload.play(&pass, index, run, &database).profile.unwrap_or_default());
            }
        }
        if profile.0.values().sum::<Duration>() >= ENOUGH_CPU {
            break;
        }
    }
    let stacks: Vec<_> = profile.0.iter().map(|(stack, cpu)| format!("{stack} {}", cpu.as_micros())).collect();
    let mut options = flamegraph::Options::default();
    options.title = format!("{} {}", report.service, report.tool);
    options.count_name = "µs".into();
    options.deterministic = true;
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, stacks.iter().map(String::as_str), &mut svg)?;
    files::write(path, svg)?;
    report.wrote("profile", path);
    Ok(())
}
