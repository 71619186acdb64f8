//! A box, from when it is borrowed until it is given back.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use crabbox_api::{Borrow, Entry, EntryReply, Loan, Preparation, ReturnAs};
use crabbox_broker::Client;
use crabbox_config::keys;
use crabbox_providers::Broker;
use crabbox_wire::{FailureKind, Result, RunId};

use super::args::{PoolReturn, text};
use crate::app::App;
use crate::args::RunArgs;
use crate::lease::Held;
use crate::team::managed::{self, CLOUD_PATIENCE};
use crate::team::{access, leases, shown};
use crate::{output, providers};

/// A coordinator takes a box away from a borrower who is silent for two minutes.
const HEARTBEAT: Duration = Duration::from_secs(20);

/// The box of a `run --pool`. It is given back when this is dropped.
pub struct Borrowed {
    held: Held,
    client: Client,
    key: String,
    loan: Loan,
    policy: PoolReturn,
    is_quiet: bool,
    _beating: Sender<()>,
}

/// The lease for a run, which is borrowed if the run names a pool.
pub fn borrow(mut app: App, args: &RunArgs) -> Result<(Held, Option<Borrowed>)> {
    let Some(key) = args.pool.pool.clone() else {
        return Ok((Held::for_flags(app, args.id.as_deref(), &args.lease)?, None));
    };
    args.lease.apply(&mut app.config)?;
    args.lease.check_for_reuse("a pool's box")?;
    if args.lease.place.host.is_some() || app.config.get(&keys::SYNC_GIT_SEED_SOURCE) == keys::SeedSource::Local {
        return Err(FailureKind::Usage.because("--pool cannot be combined with --host or a local Git seed"));
    }
    let provider = args.lease.place.provider.as_deref().map(providers::by_name).transpose()?;
    let request = Borrow {
        preparation: Preparation {
            compatibility_key: text(&args.pool.pool_compatibility_key),
            ..Preparation::default()
        },
        provider: provider.map_or("", |provider| provider.name()).into(),
        heartbeat: true,
        ..Borrow::default()
    };
    let (client, is_quiet) = (access::client(&app)?, app.is_quiet(args)?);
    let (reply, held) = take(&app, &client, &key, &request)?;
    let policy = args.pool.pool_return.unwrap_or(PoolReturn::Auto);
    let loan = Loan { result: policy.after(false), ..loan_of(&reply.entry) };
    let ((beating, stopped), beat) = (mpsc::channel(), (client.clone(), key.clone(), loan_of(&reply.entry)));
    std::thread::spawn(move || {
        let (client, key, loan) = beat;
        while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
            // There are five more chances before the loan lapses.
            let _ = client.within(HEARTBEAT).post::<EntryReply>(&["ready-pools", &key, "heartbeat"], &loan);
        }
    });
    let borrowed = Borrowed { held: held.clone(), client, key, loan, policy, is_quiet, _beating: beating };
    borrowed.say(&format!("borrowed pool={} lease={} slug={}", borrowed.key, held.lease.id, held.lease.slug));
    Ok((held, Some(borrowed)))
}

impl Borrowed {
    /// What the run has left running is ended, and what the hydration started is not.
    pub fn settle(mut self, run: RunId, has_succeeded: bool) {
        self.loan.result = self.policy.after(has_succeeded);
        let scrub = || {
            self.held.ask(|link| match link.cancel(run) {
                Err(failure) if failure.kind != FailureKind::NotFound => Err(failure),
                _ => link.touch(),
            })
        };
        match (self.loan.result == ReturnAs::Ready).then(scrub) {
            Some(Err(failure)) => (self.loan.result, self.loan.reason) = (ReturnAs::Drain, failure.message),
            _ => self.loan.reason = format!("{run} {}", if has_succeeded { "succeeded" } else { "failed" }),
        }
    }

    fn say(&self, line: &str) {
        if !self.is_quiet {
            output::say(shown(line));
        }
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        let Self { key, loan, .. } = &*self;
        match give_back(&self.held.app, &self.client, key, loan) {
            Ok(_) => self.say(&format!("returned pool={key} lease={} result={}", loan.lease_id, loan.result.name())),
            Err(failure) => {
                output::warn(format_args!("{} was not returned, and is not lent again: {failure}", loan.lease_id))
            }
        }
    }
}

/// Borrows a box, and records its lease so that commands here use the workspace that was prepared on it.
pub fn take(app: &App, client: &Client, key: &str, request: &Borrow) -> Result<(EntryReply, Held)> {
    let reply: EntryReply = client.post(&["ready-pools", key, "borrow"], request)?;
    match record(app, client, &reply) {
        Ok(held) => Ok((reply, held)),
        Err(failure) => {
            // Nothing has touched it.
            let _ = give_back(app, client, key, &loan_of(&reply.entry));
            Err(failure)
        }
    }
}

fn record(app: &App, client: &Client, EntryReply { entry, lease }: &EntryReply) -> Result<Held> {
    let mut remote = lease.clone().map_or_else(|| leases::fetch(app, client, &entry.lease_id, None), Ok)?;
    let fields = [&mut remote.host, &mut remote.ssh_user, &mut remote.ssh_port, &mut remote.work_root];
    let given = fields.into_iter().zip([&entry.ssh_host, &entry.ssh_user, &entry.ssh_port, &entry.work_root]);
    given.filter(|(_, text)| !text.is_empty()).for_each(|(field, text)| field.clone_from(text));

    let mut lease = leases::adopt(app, client, &remote)?;
    let broker = lease.broker.get_or_insert_with(|| Broker { url: client.url().into(), ..Broker::default() });
    let is_name = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let workspace = entry.preparation.workspace.split_once('-').filter(|(client, key)| is_name(client) && is_name(key));
    broker.workspace = workspace.map(|(client, key)| (client.into(), key.into()));
    lease.last_used_at = jiff::Timestamp::now();
    let mut held = Held::of(app.clone(), lease)?;
    held.claim(true).map(|()| held)
}

pub fn give_back(app: &App, client: &Client, key: &str, loan: &Loan) -> Result<EntryReply> {
    let reply: EntryReply = client.within(CLOUD_PATIENCE).post(&["ready-pools", key, "return"], loan)?;
    reply.lease.iter().for_each(managed::warn_of_cleanup);
    let Some(mut lease) = app.store().get(&loan.lease_id)? else { return Ok(reply) };
    let Some(broker) = lease.broker.take() else { return Ok(reply) };
    match loan.result {
        ReturnAs::Ready if !broker.is_adopted => {
            lease.broker = Some(Broker { workspace: None, ..broker });
            app.store().save(&lease)
        }
        _ if broker.is_adopted || broker.is_managed => leases::forget(app, &lease),
        // The coordinator only listed it, and cannot delete it.
        _ => Held::of(app.clone(), lease)?.discard(),
    }?;
    Ok(reply)
}

fn loan_of(entry: &Entry) -> Loan {
    Loan { lease_id: entry.lease_id.clone(), borrow_token: entry.borrow_token.clone(), ..Loan::default() }
}
