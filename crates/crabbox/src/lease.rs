//! The lease that a command works on: found by name, or newly acquired.

use crabbox_client::{Event, Interrupts, Job, Loan, Request, Target, askpass};
use crabbox_config::keys;
use crabbox_providers::{Lease, Provider};
use crabbox_wire::{self as wire, FailureKind, Result, Run};

use crate::app::{App, workspace_key};
use crate::args::{BoxFlags, LeaseFlags};
use crate::output;

#[derive(Clone)]
pub struct Held {
    /// With the lease's own settings in its config.
    pub app: App,
    pub provider: &'static dyn Provider,
    pub lease: Lease,
    /// It has a record, so it outlives this command.
    pub is_recorded: bool,
}

impl Held {
    pub fn of(mut app: App, lease: Lease) -> Result<Self> {
        let provider = crabbox_providers::by_name(&lease.provider)?;
        provider.recall(&lease, &mut app.config)?;
        Ok(Self { app, provider, lease, is_recorded: true })
    }

    /// A lease by its id or slug, expired or not.
    pub fn find(app: App, name: &str, provider: Option<&str>) -> Result<Self> {
        let provider = provider.map(crabbox_providers::by_name).transpose()?;
        let lease =
            app.store().find(name)?.filter(|lease| provider.is_none_or(|provider| provider.name() == lease.provider));
        let missing = || FailureKind::NotFound.because(format!("there is no lease {name}"));
        Self::of(
            app,
            lease.ok_or_else(|| missing().hint("`crabbox list` shows your leases, and `crabbox warmup` makes one"))?,
        )
    }

    /// Gets a box, and does not record the lease yet. A static host that is leased already keeps that lease.
    pub fn acquire(app: App, slug: Option<&str>) -> Result<Self> {
        let provider = crabbox_providers::select(&app.config)?;
        let mut lease = provider.draft(app.context(), &crabbox_providers::names::mint_id(), slug)?;
        let earlier = app.store().get(&lease.id)?.filter(|earlier| !earlier.has_expired());
        if let Some(earlier) = earlier.as_ref().filter(|_| slug.is_none()) {
            lease.slug.clone_from(&earlier.slug);
        }
        Ok(Self { app, provider, lease, is_recorded: earlier.is_some() })
    }

    /// The lease that `run` or `warmup` is asked for.
    pub fn for_flags(mut app: App, id: Option<&str>, flags: &LeaseFlags) -> Result<Self> {
        flags.apply(&mut app.config)?;
        let held = match id {
            Some(id) => Self::find(app, id, flags.place.provider.as_deref())?.alive()?.amended(flags)?,
            None => Self::acquire(app, flags.slug.as_deref())?,
        };
        held.check_flags(&flags.place).map(|()| held)
    }

    pub fn alive(self) -> Result<Self> {
        if !self.lease.has_expired() {
            return Ok(self);
        }
        let message =
            format!("lease {} ({}) expired at {:.0}", self.lease.id, self.lease.slug, self.lease.expires_at());
        Err(FailureKind::NotFound.because(message).hint("`crabbox warmup` makes another; the workspace is still there"))
    }

    pub fn check_flags(&self, flags: &BoxFlags) -> Result<()> {
        let (name, id) = (self.provider.name(), &self.lease.id);
        match flags.first_for_ssh() {
            Some(flag) if name != "ssh" => Err(FailureKind::Usage
                .because(format!("{flag} is for a remote box, and the provider here is {name}"))
                .hint("name a machine with `--host NAME` and no other provider, or leave the flag out")),
            _ if flags.host.as_ref().is_some_and(|host| *host != self.lease.address.host) => Err(FailureKind::Usage
                .because(format!("lease {id} is on {}, not on the --host given", self.lease.address.host))),
            _ => Ok(()),
        }
    }

    pub fn record(&mut self) -> Result<()> {
        self.app.store().make_slug_unique(&mut self.lease);
        self.app.store().save(&self.lease)?;
        self.is_recorded = true;
        Ok(())
    }

    /// Makes this checkout the lease's owner.
    pub fn reclaim(&mut self) -> Result<()> {
        self.lease.repo_root = self.app.context().root.to_string_lossy().into_owned();
        self.app.store().save(&self.lease)
    }

    pub fn target(&self) -> Result<Target> {
        let pipe = self.provider.pipe(self.app.context(), &self.lease)?;
        Ok(Target {
            pipe,
            terms: Some(self.lease.terms()),
            variables: self.app.around.variables.clone().into_iter().collect(),
            terminal: askpass::terminal(),
        })
    }

    /// Does a job that reports no progress.
    pub fn borrow(&self, job: Job) -> Result<Loan> {
        let mut listener = |event| match event {
            Event::Warning(warning) => output::warn(warning),
            Event::Connecting(line) => output::say(line),
            _ => {}
        };
        self.app.access()?.borrow(Request { target: self.target()?, job }, &Interrupts::default(), &mut listener)
    }

    /// Ends the lease, with its commands and daemons if it has outlived a command. Workspaces stay.
    pub fn release(&self, force: bool) -> Result<()> {
        if self.is_recorded {
            match self.end_processes(force) {
                Ok(None) => {}
                Ok(Some(runs)) => {
                    let message =
                        format!("another checkout is using lease {}: {}", self.lease.id, describe_runs(&runs));
                    return Err(FailureKind::Usage
                        .because(message)
                        .hint("wait for it, or end it with `crabbox stop --force`"));
                }
                // The host is the user's own, so nothing is billed for what may still run there.
                Err(failure) => output::warn(format!("{failure}; whatever runs there was not ended")),
            }
        }
        self.provider.release(self.app.context(), &self.lease)?;
        if self.is_recorded { self.app.store().remove(&self.lease) } else { Ok(()) }
    }

    pub fn stop_command(&self) -> String {
        format!("crabbox stop {}", self.lease.id)
    }

    pub fn machine_type(&self) -> &'static str {
        if self.provider.name() == "ssh" { "static" } else { "local" }
    }

    /// `user@host:port`, less what ssh's own config decides.
    pub fn endpoint(&self) -> String {
        let address = &self.lease.address;
        let user = address.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        format!("{user}{}{}", address.host, address.port.map(|port| format!(":{port}")).unwrap_or_default())
    }

    fn amended(mut self, flags: &LeaseFlags) -> Result<Self> {
        if flags.idle_timeout.is_some() {
            self.lease.set_idle_timeout(self.app.config.get(&keys::IDLE_TIMEOUT));
            self.app.store().save(&self.lease)?;
        }
        if flags.reclaim {
            self.reclaim()?;
        }
        Ok(self)
    }

    fn end_processes(&self, force: bool) -> Result<Option<Vec<Run>>> {
        let client = self.app.client()?;
        let from = self.app.root.as_ref().map(|root| workspace_key(&client, root));
        let mut loan = self.borrow(Job::Connect)?;
        let in_the_way =
            loan.unless_busy(&wire::Request::Stop { lease: self.lease.id.clone(), client, from, force })?;
        if in_the_way.is_some() {
            loan.give_back()
        } else {
            loan.close()
        }
        Ok(in_the_way)
    }
}

pub fn describe_runs(runs: &[Run]) -> String {
    runs.iter().map(Run::to_string).collect::<Vec<_>>().join(", ")
}
