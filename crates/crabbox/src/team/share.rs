//! `share` and `unshare`: who may use a lease besides its owner.

use clap::Args;
use crabbox_api::{Share, ShareReply};
use crabbox_wire::Result;

use super::{access, leases, or_dash, report};
use crate::app::App;
use crate::args::LeaseName;

#[derive(Args)]
struct Audience {
    #[command(flatten)]
    lease: LeaseName,
    /// These users, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    user: Vec<String>,
    /// Everybody in your organisation
    #[arg(long)]
    org: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
#[command(after_help = "Examples:\n  crabbox share swift-crab --user ada@example.com\n  crabbox share swift-crab")]
pub struct ShareArgs {
    #[command(flatten)]
    audience: Audience,
}

#[derive(Args)]
#[command(
    after_help = "With no `--user` and no `--org`, all sharing ends.\n\nExample:\n  crabbox unshare swift-crab --org"
)]
pub struct UnshareArgs {
    #[command(flatten)]
    audience: Audience,
}

pub fn share(app: &App, ShareArgs { audience }: &ShareArgs) -> Result<()> {
    audience.change(app, |mut share| {
        share.users.extend(audience.users().map(String::from));
        share.users.sort();
        share.users.dedup();
        Share { org: share.org || audience.org, ..share }
    })
}

pub fn unshare(app: &App, UnshareArgs { audience }: &UnshareArgs) -> Result<()> {
    audience.change(app, |mut share| {
        let is_all = audience.user.is_empty() && !audience.org;
        share.users.retain(|user| !is_all && !audience.users().any(|named| named.eq_ignore_ascii_case(user)));
        Share { org: share.org && !audience.org && !is_all, ..share }
    })
}

impl Audience {
    fn users(&self) -> impl Iterator<Item = &str> {
        self.user.iter().map(|user| user.trim()).filter(|user| !user.is_empty())
    }

    fn change(&self, app: &App, change: impl FnOnce(Share) -> Share) -> Result<()> {
        let client = access::client(app)?;
        let id = leases::fetch(app, &client, self.lease.name(), self.lease.provider.as_deref())?.id;
        let route = ["leases", &id, "share"];
        let before: ShareReply = client.get(&route, &())?;
        let after = match change(before.share.clone()) {
            wanted if wanted == before.share => before,
            wanted if wanted == Share::default() => client.delete(&route)?,
            wanted => client.put(&route, &wanted)?,
        };
        let line = format!("share lease={id} users={} org={}", or_dash(&after.share.users.join(",")), after.share.org);
        report(self.json, &after, [line])
    }
}
