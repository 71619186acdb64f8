//! The lease that a command works on: found by name, or newly acquired.

mod claim;
mod detached;
mod link;
mod provision;
mod reap;
mod release;
mod whereabouts;

use std::time::Duration;

use crabbox_config::{Layer, keys};
use crabbox_providers::{Ending, Lease, Local, LocalContainer, Pipe, Provider, names};
use crabbox_wire::{FailureKind, Result, Run};

pub use self::link::report;
pub use self::reap::reap;
pub use self::release::{Owner, release_owned};
pub use self::whereabouts::Whereabouts;
use crate::app::App;
use crate::args::{BoxFlags, ExistingBox, LeaseFlags};
use crate::{providers, team};

#[derive(Clone)]
pub struct Held {
    /// With the lease's own settings in its config.
    pub app: App,
    pub provider: &'static dyn Provider,
    pub lease: Lease,
    /// It has a record, so it outlives this command.
    pub is_recorded: bool,
    /// This command drafted it.
    pub is_new: bool,
    /// How long this command waited for the box to accept connections.
    pub boot: Duration,
}

impl Held {
    pub fn of(mut app: App, lease: Lease) -> Result<Self> {
        let provider = team::provider_of(&lease)?;
        app.borrowed_workspace = lease.broker.as_ref().and_then(|broker| broker.workspace.clone());
        provider.recall(&lease, &mut app.config)?;
        Ok(Self { app, provider, lease, is_recorded: true, is_new: false, boot: Duration::ZERO }.settled())
    }

    /// A lease by its id or slug, expired or not.
    pub fn find(app: App, name: &str, provider: Option<&str>) -> Result<Self> {
        let provider = provider.map(providers::by_name).transpose()?;
        let lease = team::find(&app, name, app.store().find(name)?)?
            .filter(|lease| provider.is_none_or(|provider| provider.name() == lease.provider));
        let missing = || FailureKind::NotFound.because(format!("there is no lease {name}"));
        Self::of(
            app,
            lease.ok_or_else(|| missing().hint("`crabbox list` shows your leases, and `crabbox warmup` makes one"))?,
        )
    }

    /// The boxes at the configured provider that carry our labels and have no record here.
    pub fn strays(app: &App) -> Result<Vec<Self>> {
        let provider = team::route(&app.config, providers::select(&app.config)?);
        let (ending, mut leases) = (provider.ending(app.context()), provider.inventory(app.context())?);
        leases.retain(|lease| matches!(app.store().get(&lease.id), Ok(None)));
        leases.sort_by_key(|lease| lease.claimed_at);
        let held = |lease| Self { is_new: false, ..Self::drafted(app.clone(), provider, Lease { ending, ..lease }) };
        Ok(leases.into_iter().map(held).collect())
    }

    /// Drafts a lease, and neither records it nor makes its box. A static host that is leased already keeps that lease.
    pub fn acquire(app: App, slug: Option<&str>) -> Result<Self> {
        Self::acquire_as(app, &names::mint_id(), slug)
    }

    fn acquire_as(app: App, id: &str, slug: Option<&str>) -> Result<Self> {
        let provider = team::route(&app.config, providers::select(&app.config)?);
        let mut lease = Lease { ending: provider.ending(app.context()), ..provider.draft(app.context(), id, slug)? };
        if lease.ending != Ending::Stays && provider.name() != LocalContainer.name() {
            app.config.check_spending()?;
        }
        let has_own_id = lease.id == id;
        app.shard.iter().for_each(|shard| shard.rename(&mut lease, has_own_id, slug.is_none()));
        let earlier = app.store().get(&lease.id)?.filter(|earlier| !earlier.has_expired());
        if let Some(earlier) = &earlier {
            let is_flag = |layer| layer == Layer::Flag;
            if slug.is_none() {
                lease.slug.clone_from(&earlier.slug);
            }
            if !is_flag(app.config.layer(&keys::IDLE_TIMEOUT)) {
                lease.idle_timeout_seconds = earlier.idle_timeout_seconds;
            }
            // The box knows the lease by its start, so a new time to live is counted from there.
            let age = lease.claimed_at.duration_since(earlier.claimed_at).as_secs().max(0) as u64;
            lease.claimed_at = earlier.claimed_at;
            lease.ttl_seconds = match is_flag(app.config.layer(&keys::TTL)) {
                true => lease.ttl_seconds.map(|seconds| seconds + age),
                false => earlier.ttl_seconds,
            };
        }
        Ok(Self { is_recorded: earlier.is_some(), is_new: earlier.is_none(), ..Self::drafted(app, provider, lease) })
    }

    fn drafted(app: App, provider: &'static dyn Provider, lease: Lease) -> Self {
        Self { app, provider, lease, is_recorded: false, is_new: true, boot: Duration::ZERO }
    }

    /// The lease that `run` or `warmup` is asked for. A new one has no box until [`Self::provision`].
    pub fn for_flags(mut app: App, id: Option<&str>, flags: &LeaseFlags) -> Result<Self> {
        flags.apply(&mut app.config)?;
        let Some(id) = id else {
            flags.check(providers::select(&app.config)?)?;
            let held = Self::acquire(app, flags.slug.as_deref())?;
            // A static host's record must agree with what its box is told.
            if held.is_recorded
                && [held.app.config.layer(&keys::TTL), held.app.config.layer(&keys::IDLE_TIMEOUT)]
                    .contains(&Layer::Flag)
            {
                held.app.store().save(&held.lease)?;
            }
            return Ok(held);
        };
        let held = Self::find(app, id, flags.place.provider.as_deref())?.alive()?;
        flags.check_for_reuse(&held.lease.id)?;
        held.check_flags(&flags.place)?;
        held.amended(flags)
    }

    /// A box that is there already. Its flags go into the config.
    pub fn existing(app: &mut App, ExistingBox { id, reclaim, flags }: &ExistingBox) -> Result<Self> {
        flags.apply(&mut app.config)?;
        if let Some(id) = id {
            let mut held = Self::find(app.clone(), id, flags.provider.as_deref())?.alive()?;
            held.check_flags(flags)?;
            return held.claim(*reclaim).map(|()| held);
        }
        let provider = providers::select(&app.config)?;
        if provider.ending(app.context()) != Ending::Stays {
            let unnamed = format!("provider {} has a box for each lease", provider.name());
            return Err(FailureKind::Usage.because(unnamed).hint("name one with `--id`; `crabbox list` shows them"));
        }
        flags.check(provider)?;
        Self::acquire(app.clone(), None)
    }

    pub fn alive(self) -> Result<Self> {
        if !self.lease.has_expired() {
            return Ok(self);
        }
        let message =
            format!("lease {} ({}) expired at {:.0}", self.lease.id, self.lease.slug, self.lease.expires_at());
        let workspace = if self.is_made() { "" } else { "; the workspace is still there" };
        Err(FailureKind::NotFound.because(message).hint(format!("`crabbox warmup` makes another{workspace}")))
    }

    pub fn check_flags(&self, flags: &BoxFlags) -> Result<()> {
        flags.check(self.provider)?;
        match &flags.host {
            Some(host) if *host != self.lease.address.host => Err(FailureKind::Usage.because(format!(
                "lease {} is on {}, not on the --host given",
                self.lease.id, self.lease.address.host
            ))),
            _ => Ok(()),
        }
    }

    /// Its box is made for it, and goes with it.
    pub fn is_made(&self) -> bool {
        self.lease.ending != Ending::Stays
    }

    /// Its commands are started by this process, on this machine.
    pub fn is_local(&self) -> bool {
        self.provider.name() == Local.name()
    }

    /// Makes the lease outlive this command.
    pub fn record(&mut self) -> Result<()> {
        self.lease.is_kept = true;
        self.save().map(|()| team::mirror(self))
    }

    fn save(&mut self) -> Result<()> {
        // A machine's labels hold the slug that it was made with.
        if !(self.is_recorded && self.is_made()) {
            self.app.store().make_slug_unique(&mut self.lease);
        }
        self.app.store().save(&self.lease)?;
        self.is_recorded = true;
        Ok(())
    }

    pub fn stop_command(&self) -> String {
        format!("crabbox stop {}", self.lease.id)
    }

    /// `user@host:port`, less what ssh's own config decides.
    pub fn endpoint(&self) -> String {
        let address = &self.lease.address;
        let user = address.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        format!("{user}{}{}", address.host, address.port.map(|port| format!(":{port}")).unwrap_or_default())
    }

    /// The endpoint, or a dash if the box is not reached by ssh.
    pub fn ssh_endpoint(&self) -> String {
        let is_ssh =
            matches!(self.provider.pipe(self.app.context(), &self.lease), Ok(Pipe::Shell { is_login: true, .. }));
        if is_ssh { self.endpoint() } else { "-".into() }
    }

    fn amended(mut self, flags: &LeaseFlags) -> Result<Self> {
        self.claim(flags.reclaim)?;
        if flags.idle_timeout.is_some() {
            self.lease.set_idle_timeout(self.app.config.get(&keys::IDLE_TIMEOUT));
            self.app.store().save(&self.lease)?;
        }
        Ok(self)
    }
}

pub fn describe_runs(runs: &[Run]) -> String {
    runs.iter().map(Run::to_string).collect::<Vec<_>>().join(", ")
}
