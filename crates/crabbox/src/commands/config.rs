//! `config` and `trust`.

use clap::{Args, Subcommand};
use crabbox_config::{Layer, keys, remember_host};
use crabbox_wire::Result;
use serde_json::{Value, json};

use crate::app::{App, Surroundings};
use crate::args::BoxFlags;
use crate::output;

#[derive(Subcommand)]
#[command(after_help = "Examples:\n  crabbox config show\n  crabbox config set-host build")]
pub enum ConfigCommand {
    /// Print the settings in force, and where each comes from
    Show {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        place: BoxFlags,
    },
    /// Print the path of your own config file
    Path,
    /// Set your team's coordinator in your own config file
    SetBroker(crate::team::SetBrokerArgs),
    /// Remember a host for this checkout, outside the repository
    SetHost {
        /// As you would give it to ssh
        #[arg(required_unless_present = "unset")]
        host: Option<String>,
        /// Forget it
        #[arg(long, conflicts_with = "host")]
        unset: bool,
    },
}

#[derive(Args)]
#[command(
    after_help = "The approval covers all worktrees, and lapses when a value changes.\n\nExample:\n  crabbox trust"
)]
pub struct TrustArgs {
    /// Take the approval back
    #[arg(long)]
    pub revoke: bool,
}

pub fn config(around: Surroundings, command: &ConfigCommand) -> Result<()> {
    match command {
        ConfigCommand::Show { json, place } => show(App::load(around)?, place, *json),
        ConfigCommand::Path => output::print([around.own_config().as_os_str().as_encoded_bytes(), b"\n"].concat()),
        ConfigCommand::SetBroker(args) => crate::team::set_broker(App::load(around)?, args),
        ConfigCommand::SetHost { host, .. } => set_host(App::load(around)?, host.as_deref()),
    }
}

pub fn trust(around: Surroundings, args: &TrustArgs) -> Result<()> {
    let (app, approval) = App::unapproved(around)?;
    let lines = [approval.lines(), crate::actions::trust(&app, args.revoke)?].concat();
    if lines.is_empty() {
        return output::print("this repository's config sets nothing that needs approval\n");
    }
    let verb = if args.revoke { approval.revoke().map(|()| "revoked") } else { approval.grant().map(|()| "trusted") }?;
    output::print_lines(lines.iter().map(|line| format!("{verb} {line}")))
}

fn show(mut app: App, place: &BoxFlags, as_json: bool) -> Result<()> {
    place.apply(&mut app.config)?;
    let provider = crate::providers::select(&app.config).map(|provider| Value::from(provider.name()));
    let (mut tree, mut lines) = (json!({}), Vec::new());
    let plain = app.config.describe().map(|(name, value, origin)| (name.split('.').collect(), value, origin));
    let in_entries =
        app.config.describe_entries().into_iter().map(|(parts, value, origin)| (parts, value, Some(origin)));
    for (parts, value, origin) in plain.chain(in_entries) {
        let name = parts.join(".");
        let is_implied = name == keys::PROVIDER.spec.name && provider.as_ref().is_ok_and(|selected| *selected != value);
        let (value, origin) = if is_implied { (provider.clone()?, None) } else { (value, origin) };
        let text =
            value.as_str().map_or_else(|| if value.is_null() { "-".into() } else { value.to_string() }, str::to_owned);
        let line = format!("{name}={text}{}", origin.map(|origin| format!("  # {origin}")).unwrap_or_default());
        lines.push(output::shown(&line));
        *parts.into_iter().fold(&mut tree, |node, part| &mut node[part]) = value;
    }
    if as_json { output::print_json(&tree) } else { output::print_lines(lines) }
}

fn set_host(mut app: App, host: Option<&str>) -> Result<()> {
    if let Some(host) = host {
        app.config.set(&keys::STATIC_HOST, host, Layer::Flag, "set-host")?;
        crate::providers::by_name("ssh")?.draft(app.context(), "", None)?;
    }
    let root = app.root()?;
    remember_host(&app.around.places, root, host)?;
    output::say(match host {
        Some(host) => format!("{} now runs on {host}", root.display()),
        None => format!("no host is remembered for {}", root.display()),
    });
    Ok(())
}
