//! `admin`: everybody's leases, and the users' tokens.

use std::time::Duration;

use clap::{Args, Subcommand};
use crabbox_api::{
    Audit, AuditsReply, Lease, LeaseQuery, LeaseReply, LeaseState, LeasesReply, Release, Token, TokenReply,
    TokenRequest, TokensReply,
};
use crabbox_broker::Client;
use crabbox_wire::{FailureKind, Result};
use serde_json::json;

use super::managed::{CLOUD_PATIENCE, warn_of_cleanup};
use super::{access, or_dash, report, shown};
use crate::app::App;
use crate::args::{LeaseName, checked, one_of, positive};
use crate::output;

const STATES: [LeaseState; 5] =
    [LeaseState::Provisioning, LeaseState::Active, LeaseState::Released, LeaseState::Expired, LeaseState::Failed];

#[derive(Subcommand)]
#[command(after_help = "\
These use broker.adminToken, CRABBOX_COORDINATOR_ADMIN_TOKEN or CRABBOX_ADMIN_TOKEN, or else your own token.

Examples:
  crabbox admin token issue ada@example.com --org acme
  crabbox admin leases --state active
  crabbox admin lease-audit --provider hetzner --fail-on-live")]
pub enum AdminCommand {
    /// List everybody's leases
    Leases(Selection),
    /// Check that the machines of ended leases are gone; looks at expired ones unless `--state` is given
    LeaseAudit {
        #[command(flatten)]
        selection: Selection,
        /// Whose machines to look for
        #[arg(long, value_name = "NAME", default_value = "aws")]
        provider: String,
        /// Exit 1 if one is still there, or cannot be checked
        #[arg(long)]
        fail_on_live: bool,
    },
    /// End anybody's lease
    Release {
        #[command(flatten)]
        lease: LeaseName,
        /// Delete its machine now, even if the lease is a kept one
        #[arg(long)]
        delete: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End anybody's lease, and delete its machine
    Delete {
        #[command(flatten)]
        lease: LeaseName,
        /// Confirm it
        #[arg(long, required = true)]
        force: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Issue, list and revoke the users' tokens
    #[command(visible_alias = "tokens")]
    Token {
        #[command(subcommand)]
        command: TokenCommand,
        /// Print JSON
        #[arg(long, global = true)]
        json: bool,
    },
}

#[derive(Args)]
pub struct Selection {
    /// Only leases in this state
    #[arg(long, value_name = "STATE", ignore_case = true, value_parser = one_of(STATES, LeaseState::name))]
    state: Option<LeaseState>,
    /// Only this user's
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Only this organisation's
    #[arg(long, value_name = "NAME")]
    org: Option<String>,
    /// How many leases to look at, newest first
    #[arg(long, value_name = "N", default_value_t = 100, allow_negative_numbers = true, value_parser = positive)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token for a user, and print it this once
    Issue {
        /// The user, such as an email address
        owner: String,
        /// The user's organisation
        #[arg(long, value_name = "NAME")]
        org: Option<String>,
        /// What the token is for
        #[arg(long, value_name = "TEXT")]
        label: Option<String>,
        /// How long it works [default: 4320h, which is 180 days]
        #[arg(long, value_name = "DURATION", value_parser = checked::<Duration>)]
        ttl: Option<Duration>,
    },
    /// List tokens by their ids
    List {
        /// Only this user's
        #[arg(long, value_name = "NAME")]
        owner: Option<String>,
    },
    /// Make a token stop working
    Revoke {
        /// As `issue` and `list` print it
        id: String,
    },
}

pub fn admin(app: &App, command: &AdminCommand) -> Result<()> {
    let client = access::admin_client(app)?;
    match command {
        AdminCommand::Leases(selection) => {
            let LeasesReply { leases } = client.get(&["admin", "leases"], &selection.query())?;
            report(selection.json, &leases, leases.iter().map(describe_lease))
        }
        AdminCommand::LeaseAudit { selection, provider, fail_on_live } => {
            let state = selection.state.or(Some(LeaseState::Expired));
            let query = LeaseQuery { state, provider: provider.to_ascii_lowercase(), ..selection.query() };
            let AuditsReply { audits } = client.within(CLOUD_PATIENCE).get(&["admin", "lease-audit"], &query)?;
            report(selection.json, &audits, audits.iter().map(describe_audit))?;
            match audits.iter().filter(|audit| *fail_on_live && audit.cloud_status != "missing").count() {
                0 => Ok(()),
                live => Err(FailureKind::Other
                    .because(format!("{live} of these machines may still exist"))
                    .hint("`crabbox admin delete --force LEASE` deletes one")),
            }
        }
        AdminCommand::Release { lease, delete, json } => end(&client, lease, "release", delete.then_some(true), *json),
        AdminCommand::Delete { lease, json, .. } => end(&client, lease, "delete", Some(true), *json),
        AdminCommand::Token { command, json } => token(&client, command, *json),
    }
}

impl Selection {
    fn query(&self) -> LeaseQuery {
        let [owner, org] = [&self.owner, &self.org].map(|text| text.clone().unwrap_or_default());
        LeaseQuery { state: self.state, owner, org, limit: self.limit, ..LeaseQuery::default() }
    }
}

fn end(client: &Client, name: &LeaseName, verb: &str, delete: Option<bool>, is_json: bool) -> Result<()> {
    let release = Release { delete, expected_provider: name.provider.clone().unwrap_or_default() };
    let LeaseReply { lease } = client.within(CLOUD_PATIENCE).post(&["admin", "leases", name.name(), verb], &release)?;
    warn_of_cleanup(&lease);
    report(is_json, &lease, [describe_lease(&lease)])
}

fn token(client: &Client, command: &TokenCommand, is_json: bool) -> Result<()> {
    match command {
        TokenCommand::Issue { owner, org, label, ttl } => {
            let [org, label] = [org, label].map(|text| text.clone().unwrap_or_default());
            let ttl_seconds = ttl.map_or(0, |ttl| ttl.as_secs().max(1));
            let request = TokenRequest { owner: owner.clone(), org, label, ttl_seconds };
            let reply: TokenReply = client.post(&["admin", "tokens"], &request)?;
            output::say(shown(&format!("issued {}", describe_token(&reply.token))));
            report(is_json, &reply, [reply.secret.clone()])
        }
        TokenCommand::List { owner } => {
            let query = output::present(json!({ "owner": owner }));
            let TokensReply { tokens } = client.get(&["admin", "tokens"], &query)?;
            report(is_json, &tokens, tokens.iter().map(describe_token))
        }
        // It would be written to the logs of every proxy on the way.
        TokenCommand::Revoke { id } if id.starts_with("cbxu_") => Err(FailureKind::Usage
            .because("that is a token, and not a token's id")
            .hint("`crabbox admin token list` shows the ids")),
        TokenCommand::Revoke { id } => {
            let TokenReply { token, .. } = client.delete(&["admin", "tokens", id])?;
            report(is_json, &token, [describe_token(&token)])
        }
    }
}

fn describe_lease(lease: &Lease) -> String {
    let [slug, kind, host, owner, org] =
        [&lease.slug, &lease.server_type, &lease.host, &lease.owner, &lease.org].map(|text| or_dash(text));
    let (id, provider, state, expires) = (&lease.id, &lease.provider, lease.state.name(), lease.expires_at);
    format!(
        "{id} {slug:<20} {provider:<8} {state:<12} {kind:<14} {host:<15} owner={owner} org={org} expires={expires:.0}"
    )
}

fn describe_audit(audit: &Audit) -> String {
    let [slug, server, owner] = [&audit.slug, &audit.cloud_id, &audit.owner].map(|text| or_dash(text));
    let (id, state, found, message) = (&audit.lease_id, audit.state.name(), &audit.cloud_status, &audit.message);
    format!("{id} {slug:<20} {state:<12} server={server} cloud={found} owner={owner} {message}").trim_end().into()
}

fn describe_token(token: &Token) -> String {
    let state = match token.revoked_at {
        Some(_) => "revoked",
        None if token.expires_at <= jiff::Timestamp::now() => "expired",
        None => "active",
    };
    let Token { id, owner, org, label, expires_at, .. } = token;
    format!("{id} state={state} owner={owner} org={} expires={expires_at:.0} label={label:?}", or_dash(org))
}
