//! What a run would need of a box, found out with no command of the user's.

use std::ffi::OsString;

use crabbox_client::{Forwards, Interrupts};
use crabbox_config::{Layer, keys};
use crabbox_wire::{FailureKind, Result, RunId};

use super::{Observers, Plan, Status, Timing, Turn, Witness, invocation};
use crate::actions::Hydration;
use crate::app::App;
use crate::args;
use crate::lease::Held;

/// What a run would set the box up with.
pub fn planned_hydration(app: &App) -> Result<Option<Hydration>> {
    let args = args::parse_run(["true"])?;
    Plan::new(app, app.root()?.into(), &args).map(|plan| plan.hydration)
}

/// What a profile needs and the box lacks, a line for each. None if it needs nothing.
pub fn unmet_needs(held: &Held, profile: Option<&str>) -> Result<Option<String>> {
    let (mut held, other) = (held.clone(), |error| FailureKind::Other.because(error));
    held.app.config.set(&keys::PROFILE, profile.unwrap_or(&held.lease.profile), Layer::Flag, "--profile")?;
    held.app.config.set(&keys::HISTORY_ENABLED, "off", Layer::Flag, "doctor")?;
    if invocation::requirements(&held.app.config).is_empty() {
        return Ok(None);
    }
    let said = tempfile::NamedTempFile::new().map_err(other)?;
    let flags = "--quiet --no-sync --wait-timeout 5s --capture-stderr".split(' ').map(OsString::from);
    let args = &args::parse_run(flags.chain([said.path().into(), "true".into()]))?;
    let (mut plan, id) = (Plan::new(&held.app, held.app.root()?.into(), args)?, RunId::mint());
    (plan.wanted.reports, plan.wanted.finds_reports, plan.wanted.artifacts) = Default::default();
    plan.invocation.iter_mut().for_each(|invocation| invocation.command.stdin = crabbox_wire::Stdin::Empty);
    let (status, witness) = (&mut Status::new(&held.app, args)?, &mut Witness::new(&held.app, &plan, id, "")?);
    let (interrupts, forwards) = (&Interrupts::default(), &Forwards::default());
    let turn = Turn { id, held: &held, args, interrupts, forwards, watching: None };
    turn.take(&plan, &mut Observers { status, timing: &mut Timing::start(), witness })?;
    std::fs::read(said.path()).map(|bytes| Some(String::from_utf8_lossy(&bytes).replace("error: ", ""))).map_err(other)
}
