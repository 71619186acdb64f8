//! How boxes get into a pool.

use crabbox_api::{Borrow, Claim, EntryReply, Heartbeat, LeaseReply, Preparation, Reconcile, Reconciled, Register};
use crabbox_broker::Client;
use crabbox_client::Interrupts;
use crabbox_config::{Layer, keys};
use crabbox_wire::{FailureKind, Result};

use super::args::{EnsureArgs, text};
use super::describe;
use crate::app::App;
use crate::args::{self, LeaseFlags};
use crate::lease::{self, Held};
use crate::team::{leases, report, shown};
use crate::{output, run};

/// A ready box is idle by its nature, so from now on only its time to live ends it, unless the user chose otherwise.
pub fn register(client: &Client, held: &mut Held, key: &str, mut request: Register) -> Result<EntryReply> {
    wait_out_its_life(held);
    held.touch(&Interrupts::default(), &mut lease::report)?;
    held.record()?;
    if held.lease.broker.is_none() {
        leases::register(held)?;
    }
    let heartbeat = Heartbeat { idle_timeout_seconds: held.lease.idle_timeout_seconds, ..Heartbeat::default() };
    let _: LeaseReply = client.post(&["leases", &held.lease.id, "heartbeat"], &heartbeat)?;
    request.lease_id.clone_from(&held.lease.id);
    if held.app.root.is_some() {
        request.preparation.workspace = held.app.source().map(|source| format!("{}-{}", source.client, source.key))?;
    }
    Ok(client.post(&["ready-pools", key, "register"], &request)?)
}

pub fn ensure(app: &App, client: &Client, args: &EnsureArgs) -> Result<()> {
    let (key, min_ready, max_ready) =
        (args.pool.key.as_str(), args.min_ready, args.max_ready.unwrap_or(args.min_ready));
    if max_ready < min_ready {
        return Err(FailureKind::Usage.because("--max-ready must not be below --min-ready"));
    }
    let flags: LeaseFlags = args::parse_flags("pool ensure KEY --", &args.prewarm)?;
    let preparation = Preparation { compatibility_key: text(&args.compatibility_key), ..Preparation::default() };
    let borrow = Borrow { preparation: preparation.clone(), ..Borrow::default() };
    let mut made = 0;
    let state = loop {
        // Borrowers may empty it as fast as it fills.
        let request =
            Reconcile { borrow: borrow.clone(), min_ready, max_ready, claim: args.create && made < min_ready };
        let state: Reconciled = client.post(&["ready-pools", key, "reconcile"], &request)?;
        let Some(Claim { token, .. }) = &state.claim else { break state };
        let added = add(app, client, key, &flags, &preparation);
        let given_up = client.post::<serde_json::Value>(
            &["ready-pools", key, "release-fill-claim"],
            &serde_json::json!({ "token": token }),
        );
        output::say(shown(&format!("registered {}", describe(&added?.entry))));
        given_up.err().inspect(|error| output::warn(error));
        made += 1;
    };
    let (ready, busy, claims) = (state.counts.ready, state.counts.busy, state.counts.claims);
    let line = format!("pool={key} ready={ready} busy={busy} filling={claims} min={min_ready} max={max_ready}");
    report(args.pool.json, &state, [line])?;
    let hint = if args.create { "others are filling it, or borrowing from it" } else { "`--create` fills it" };
    match state.satisfied {
        true => Ok(()),
        false => Err(FailureKind::Unreachable
            .because(format!("pool {key} has {ready} of {min_ready} boxes ready"))
            .hint(hint)),
    }
}

/// A run that does nothing is what syncs and hydrates a box. One that does not reach the pool is released.
fn add(app: &App, client: &Client, key: &str, flags: &LeaseFlags, preparation: &Preparation) -> Result<EntryReply> {
    let mut held = Held::for_flags(app.clone(), None, flags)?;
    let words = ["--id", &held.lease.id, "--quiet", "--label", &format!("fill pool {key}"), "--", "true"];
    let prewarm = args::parse_run(words)?;
    run::check_size(&held, &prewarm)?;
    if held.is_new {
        wait_out_its_life(&mut held);
    }
    let interrupts = Interrupts::catch()?;
    let owner = held.provision(true, &interrupts)?;
    held.record()?;
    if run::run(|| Ok(held.app.clone()), &prewarm) != 0 || interrupts.first().is_some() {
        return Err(FailureKind::Remote.because(format!("{} could not be made ready", held.lease.id)));
    }
    let request = Register { preparation: preparation.clone(), ..Register::default() };
    register(client, &mut held, key, request).inspect(|_| owner.keep())
}

fn wait_out_its_life(held: &mut Held) {
    if let Some(ttl) = held.lease.ttl().filter(|_| held.app.config.layer(&keys::IDLE_TIMEOUT) < Layer::Flag) {
        held.lease.set_idle_timeout(ttl);
    }
}
