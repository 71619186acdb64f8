//! What providers need, whether or not they are the configured one.

use crabbox_client::Job;
use crabbox_config::{Layer, keys};
use crabbox_providers::Provider;
use crabbox_wire::Result;

use super::{DoctorArgs, Report};
use crate::app::App;
use crate::lease::Held;
use crate::{output, providers};

pub fn wanted(args: &DoctorArgs) -> Result<Vec<&'static dyn Provider>> {
    match args.all {
        true => Ok(providers::ALL.to_vec()),
        false => args.providers.iter().map(|name| providers::by_name(name.trim())).collect(),
    }
}

impl Report {
    pub(super) fn provider(&mut self, app: &App, provider: &dyn Provider, args: &DoctorArgs) {
        if self.checks.iter().any(|check| check.provider == Some(provider.name())) {
            return;
        }
        self.add_provider(provider, examine(app.clone(), provider, args));
        // Nobody has every provider set up.
        if args.all && self.last().status == "failed" {
            self.last().status = "warning";
        }
    }

    pub(super) fn add_provider(&mut self, provider: &dyn Provider, found: Result<String>) {
        let fix = format!("see `crabbox providers describe {}` for what it needs", provider.name());
        self.require("provider", found.map(|found| (found, ())), &fix);
        self.last().provider = Some(provider.name());
    }
}

fn examine(mut app: App, provider: &dyn Provider, args: &DoctorArgs) -> Result<String> {
    args.place.apply(&mut app.config)?;
    app.config.set(&keys::PROVIDER, provider.name(), Layer::Flag, "--providers")?;
    let held = Held::acquire(app, None)?;
    if held.is_made() || !args.doctor_probe_ssh {
        return held.provider.check(held.app.context());
    }
    held.borrow(Job::Connect)?.give_back();
    if !held.is_recorded {
        held.release(false).unwrap_or_else(output::warn);
    }
    Ok(format!("the agent answers on {}", held.endpoint()))
}
