//! This program as the client of a team's coordinator.

mod access;
mod admin;
mod attach;
mod checks;
mod convert;
mod create;
mod leases;
mod listing;
mod login;
mod managed;
mod pool;
mod records;
mod share;
mod uploads;
mod usage;

use clap::Subcommand;
use crabbox_wire::Result;

pub use self::access::{OWNER_VARIABLES, is_set, links};
pub use self::attach::{attach, follow_detached};
pub use self::checks::checks;
pub use self::leases::{find, mirror, refreshed, unmirror};
pub use self::listing::Listing;
pub use self::login::{SetBrokerArgs, set_broker};
pub use self::managed::{is_managed, provider_of, route};
pub use self::pool::{PoolFlags, borrow};
pub use self::records::Remote;
pub use self::uploads::{finish, keep_alive, queue, serve};
use crate::app::App;
use crate::output::{self, or_dash, shown};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum TeamCommand {
    /// Log in to your team's coordinator
    Login(login::LoginArgs),
    /// Remove your token from your config
    Logout(login::LogoutArgs),
    /// Show who the coordinator takes you for
    Whoami(login::WhoamiArgs),
    /// Show a month's leases and cost, and the limits
    Usage(usage::UsageArgs),
    /// Let others use a lease, or show who may
    Share(share::ShareArgs),
    /// Stop sharing a lease
    Unshare(share::UnshareArgs),
    /// Keep boxes ready, and borrow them
    #[command(subcommand)]
    Pool(pool::PoolCommand),
    /// Manage everybody's leases and tokens
    #[command(subcommand)]
    Admin(admin::AdminCommand),
}

pub fn execute(app: App, command: &TeamCommand) -> Result<()> {
    match command {
        TeamCommand::Login(args) => login::login(app, args),
        TeamCommand::Logout(args) => login::logout(app, args),
        TeamCommand::Whoami(args) => login::whoami(&app, args),
        TeamCommand::Usage(args) => usage::usage(&app, args),
        TeamCommand::Share(args) => share::share(&app, args),
        TeamCommand::Unshare(args) => share::unshare(&app, args),
        TeamCommand::Pool(command) => pool::pool(app, command),
        TeamCommand::Admin(command) => admin::admin(&app, command),
    }
}

/// Prints what a coordinator said, as JSON or as lines. Other users wrote some of it, so it cannot steer the terminal.
fn report(is_json: bool, value: &impl serde::Serialize, lines: impl IntoIterator<Item = String>) -> Result<()> {
    match is_json {
        true => output::print_json(value),
        false => output::print_lines(lines.into_iter().map(|line| shown(&line))),
    }
}
