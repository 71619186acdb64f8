//! Flags and config, merged into one checked value before anything is leased.

use std::path::PathBuf;

use crabbox_config::entries::Map;
use crabbox_config::{Config, Layer, keys};
use crabbox_wire::{FailureKind, Result};

use super::evidence::Wanted;
use super::invocation::{self, Invocation, entry, fill_only};
use crate::actions::{Allowed, Hydration, Recipe};
use crate::app::App;
use crate::args::RunArgs;

#[derive(Clone)]
pub struct Plan {
    /// None with `--sync-only`.
    pub invocation: Option<Invocation>,
    pub wanted: Wanted,
    /// None if the run takes the workspace's set-up as it finds it.
    pub hydration: Option<Hydration>,
    /// The checkout that the user stands in, where our output folders go. `--fresh-pr` syncs another.
    pub home: PathBuf,
}

impl Plan {
    pub fn new(app: &App, home: PathBuf, args: &RunArgs) -> Result<Self> {
        let (mut config, flags) = (app.config.clone(), &args.invocation);
        args.lease.apply(&mut config)?;
        adopt_profile(app, &mut config, args.id.as_deref())?;
        if let Some(tools) = &flags.preflight_tools {
            config.set(&keys::RUN_PREFLIGHT_TOOLS, tools, Layer::Flag, "--preflight-tools")?;
        }
        let has_values = flags.scenario.is_some() || !flags.preset_var.is_empty();
        if has_values && flags.preset.is_none() && args.evidence.proof_template.is_none() {
            let unused = FailureKind::Usage.because("--scenario and --preset-var have nothing to fill in");
            return Err(unused.hint("name a `--preset` or a `--proof-template`"));
        }
        if args.sync_only && !args.words.is_empty() {
            return Err(FailureKind::Usage.because("--sync-only runs no command").hint("leave one of them out"));
        }
        let places: Vec<_> = config.profile().into_iter().chain([&config]).collect();
        let preset = flags.preset.as_ref().map(|name| entry(&places, Map::Presets, name)).transpose()?;
        let invocation = (!args.sync_only).then(|| Invocation::new(app, &config, preset, args)).transpose()?;
        let wanted = Wanted::new(app, &config, preset, invocation.as_ref(), args)?;
        wanted.check_outputs(&home)?;
        let hydration = invocation.as_ref().filter(|_| args.hydrates()).map(|it| hydration(app, &config, it, args));
        let hydration = hydration.transpose()?.flatten();
        Ok(Self { invocation, wanted, hydration, home })
    }

    /// Fills a shard's placeholders in the command, its variables and the names of its reports.
    pub fn fill(&mut self, values: &[(&str, String)]) {
        self.invocation.iter_mut().for_each(|invocation| invocation.fill(values));
        self.wanted.reports.iter_mut().for_each(|report| *report = fill_only(values, report));
    }
}

/// It only reads the workflow's file, since every run comes here.
fn hydration(app: &App, config: &Config, command: &Invocation, args: &RunArgs) -> Result<Option<Hydration>> {
    let Some(recipe) = Recipe::read(app.root()?, config)? else { return Ok(None) };
    let (patterns, mut variables) = (invocation::allowed(config, args), command.command.variables.clone());
    variables.retain(|(name, _)| invocation::is_allowed(name, &patterns));
    let (allowed, on_github) = (Allowed { patterns, variables }, args.on_github.clone());
    Ok(Some(Hydration { configured: recipe.clone(), recipe, allowed, on_github, is_asked_for: false }))
}

/// A lease keeps the profile that it was made with.
fn adopt_profile(app: &App, config: &mut Config, lease: Option<&str>) -> Result<()> {
    let lease = lease.filter(|_| config.entries(Map::Profiles).next().is_some());
    let lease = lease.map(|name| app.store().find(name)).transpose()?.flatten();
    lease.map_or(Ok(()), |lease| config.set(&keys::PROFILE, &lease.profile, Layer::Lease, &lease.id))
}
