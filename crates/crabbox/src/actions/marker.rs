//! The file in which a workflow written for Crabbox says that the box is ready.

use std::collections::BTreeMap;
use std::time::Duration;

use crabbox_actions::{Ended, MARKERS, Process};
use crabbox_config::format_duration;
use crabbox_wire::{Cause, FailureKind, Result, Setup};

use super::visit::Visit;

pub struct Marker(BTreeMap<String, String>);

impl Marker {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn apply(&self, setup: &mut Setup) {
        setup.env_file = self.get("CRABBOX_ENV_FILE").map(Into::into);
        setup.folder = self.get("CRABBOX_FOLDER").map(Into::into).or(setup.folder.take());
    }
}

/// A script of ours, in which `$marker` is the start of the names of the lease's files.
pub fn script(source: &str, variables: &[(&str, &str)]) -> Process {
    let variables = variables.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect();
    Process { source: format!("marker=$HOME/{MARKERS}/$CRABBOX_LEASE_ID\n{source}"), variables, ..Process::default() }
}

pub fn remove(visit: &mut Visit) -> Result<()> {
    visit.ask(&script(r#"rm -f "$marker.env" "$marker.env.sh" "$marker.services" "$marker.stop""#, &[])).map(drop)
}

/// `runner` is the folder of the runner that is to write it. Without one it must be there already.
pub fn await_ready(visit: &mut Visit, patience: Duration, runner: Option<&str>) -> Result<Marker> {
    let copy = format!("{}/env.sh", visit.site.scratch.display());
    let process = script(
        include_str!("marker.sh"),
        &[("CRABBOX_RUNNER", runner.unwrap_or_default()), ("CRABBOX_ENV_COPY", &copy)],
    );
    match visit.ask(&Process { timeout: runner.map(|_| patience), is_alone: true, ..process })? {
        (Ended::Exited(0), [text, _]) => {
            let pairs = text.lines().filter_map(|line| line.trim().split_once('='));
            Ok(Marker(pairs.map(|(name, value)| (name.into(), value.into())).collect()))
        }
        (Ended::Exited(_), [_, why]) => Err(FailureKind::Remote.because(why)),
        (Ended::TimedOut, _) => Err(FailureKind::Unreachable
            .because(format!("the workflow wrote no ready marker within {}", format_duration(patience)))
            .caused_by(Cause::Timeout)
            .hint("look at its run on GitHub, or raise --wait-timeout")),
    }
}
