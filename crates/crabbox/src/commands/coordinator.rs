//! `coordinator serve`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use crabbox_coordinator::{Clouds, Settings};
use crabbox_wire::Result;

use crate::app::Surroundings;
use crate::{output, providers};

#[derive(Subcommand)]
pub enum CoordinatorCommand {
    /// Serve a team's leases, runs and spending, until SIGTERM or Ctrl-C
    Serve(ServeArgs),
}

#[derive(Args)]
#[command(after_help = "\
Settings come from the environment:
  CRABBOX_ADMIN_TOKEN    required, of 32 characters or more
  CRABBOX_DATABASE_URL   a postgres:// URL, which replicas can share; without it, SQLite
  HCLOUD_TOKEN, AWS_*    credentials for the boxes that it leases

Example:
  export CRABBOX_ADMIN_TOKEN=$(openssl rand -hex 32)
  crabbox coordinator serve --listen 127.0.0.1:8787")]
pub struct ServeArgs {
    /// The address and port. It speaks plain HTTP, so other machines must come through a proxy that adds TLS
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8787")]
    listen: String,
    /// The folder for SQLite [default: `coordinator` in the state folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

pub fn coordinator(around: Surroundings, CoordinatorCommand::Serve(args): &CoordinatorCommand) -> Result<()> {
    let Surroundings { here, variables, places, .. } = around;
    let settings = Settings::read(&variables)?;
    let own = places.state.join("coordinator");
    // Read from its own folder, so that no repository that it happens to be started in has a say.
    let loaded = crabbox_config::load(&places, &variables, &own, None)?;
    loaded.approval.check()?;
    loaded.warnings.iter().for_each(output::warn);
    let folder = args.data.as_ref().map_or(own, |folder| here.join(folder));
    let clouds = Clouds { providers: providers::ALL, config: loaded.config, places, variables, folder };
    crabbox_coordinator::serve(&args.listen, settings, clouds, |address| {
        let _ = output::print(format!("listening on http://{address}\n"));
    })
}
