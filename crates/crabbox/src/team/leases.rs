//! The coordinator's leases, beside those that this machine has a record of.

use crabbox_api::{self as api, LeaseReply, LeaseState, Release};
use crabbox_broker::Client;
use crabbox_config::keys;
use crabbox_providers::{Address, Broker, Ending, Lease, names};
use crabbox_wire::{Failure, FailureKind, Result};
use jiff::Timestamp;

use super::managed::BRISK;
use super::{access, convert, managed, or_dash, shown};
use crate::app::App;
use crate::lease::Held;
use crate::{output, providers};

/// The lease with this name, given the record that has it, if any. A record that is alive needs no request.
pub fn find(app: &App, name: &str, recorded: Option<Lease>) -> Result<Option<Lease>> {
    // Others may have used the lease since this machine did.
    let is_doubtful = recorded.as_ref().is_none_or(|lease| lease.is_managed() && lease.has_expired());
    if !is_doubtful || !access::is_set(&app.config) {
        return Ok(recorded);
    }
    let client = access::client(app)?;
    match client.get(&["leases", &spelling(name)], &()) {
        Ok(LeaseReply { lease }) => adopt(app, &client, &lease).map(Some),
        Err(error) if error.is_not_found() || recorded.is_some() => Ok(recorded),
        Err(error) => Err(error.into()),
    }
}

/// The coordinator's own record.
pub fn fetch(app: &App, client: &Client, name: &str, provider: Option<&str>) -> Result<api::Lease> {
    let recorded = app.store().find(name)?.filter(|lease| !lease.has_expired());
    let name = recorded.map_or_else(|| spelling(name), |lease| lease.id);
    let LeaseReply { lease } = client.get(&["leases", &name], &()).map_err(|error| match error.is_not_found() {
        true => Failure::from(error).hint("`crabbox list` shows the leases that you can use"),
        false => error.into(),
    })?;
    match provider.map(providers::by_name).transpose()?.filter(|wanted| wanted.name() != lease.provider) {
        Some(wanted) => Err(FailureKind::NotFound.because(format!("{name} is no lease from {}", wanted.name()))),
        None => Ok(lease),
    }
}

/// With what its coordinator knows, if it has one and that answers.
pub fn refreshed(held: Held) -> Result<Held> {
    if !held.lease.is_managed() {
        return Ok(held);
    }
    let fresh = managed::client_for(held.app.context(), &held.lease).and_then(|client| {
        let LeaseReply { lease } = client.within(BRISK).get(&["leases", &held.lease.id], &())?;
        adopt(&held.app, &client, &lease)
    });
    match fresh {
        Ok(lease) => Held::of(held.app, lease),
        Err(failure) if failure.kind == FailureKind::Unreachable => {
            output::warn(failure);
            Ok(held)
        }
        // It is no longer shared or lent.
        Err(failure)
            if failure.kind == FailureKind::NotFound && held.lease.broker.as_ref().is_some_and(|it| it.is_adopted) =>
        {
            forget(&held.app, &held.lease).and(Err(failure))
        }
        Err(failure) => Err(failure),
    }
}

/// Gives this machine a record of a lease, and a way into its box. That does not count as use.
pub fn adopt(app: &App, client: &Client, remote: &api::Lease) -> Result<Lease> {
    let (context, store, url) = (app.context(), app.store(), client.url().to_owned());
    let recorded = store.get(&remote.id)?;
    if let Some(own) =
        recorded.as_ref().filter(|own| own.broker.as_ref().is_none_or(|it| !it.is_managed || it.url != url))
    {
        return Ok(own.clone());
    }
    let is_managed = providers::is_cloud(&remote.provider) && !remote.registered;
    if !is_managed && remote.provider != "ssh" {
        let elsewhere =
            format!("lease {} is from provider {}, and only its maker has the way to it", remote.id, remote.provider);
        return Err(FailureKind::Usage.because(shown(&elsewhere)));
    }
    let mut lease = recorded.clone().unwrap_or_else(|| Lease {
        claimed_at: remote.created_at.unwrap_or_else(Timestamp::now),
        last_used_at: Timestamp::UNIX_EPOCH,
        ttl_seconds: None,
        ending: if is_managed { Ending::Vanishes } else { Ending::Stays },
        broker: Some(Broker { url, is_managed, is_adopted: true, ..Broker::default() }),
        ..Lease::new(context, &remote.provider, remote.id.clone(), remote.id.clone(), String::new(), Address::default())
    });
    convert::learn(&mut lease, remote)?;
    let idle_since = remote.expires_at.checked_sub(lease.idle_timeout()).ok();
    lease.last_used_at = lease.last_used_at.max(remote.last_touched_at.or(idle_since).unwrap_or_default());
    lease.machine.status = remote.state.name().into();
    if !remote.state.is_live() {
        let lived =
            remote.updated_at.unwrap_or(remote.expires_at).min(Timestamp::now()).duration_since(lease.claimed_at);
        (lease.ttl_seconds, lease.machine.is_stopped) = (Some(lived.as_secs().max(0) as u64), true);
        return forget(app, &lease).map(|()| lease);
    }
    if remote.state == LeaseState::Provisioning {
        return Ok(lease);
    }
    if is_managed && lease.address.key.is_none() {
        crabbox_clouds::keys::make(context, &mut lease)?;
        if managed::let_in(context, client, &lease, true)?.is_none() {
            // It hands out no certificates, so the box must know one of the user's own keys.
            let own = app.config.get(&keys::SSH_KEY).map(|key| context.places.resolve(&key, context.root));
            (lease.address.key, lease.address.public_key) = (own.map(|key| key.to_string_lossy().into_owned()), None);
        }
    }
    store.save_unused(&lease).map(|()| lease)
}

/// Removes this machine's record and keys, and leaves the lease alone.
pub fn forget(app: &App, lease: &Lease) -> Result<()> {
    crabbox_clouds::keys::forget(app.context(), lease)?;
    app.store().remove(lease)
}

/// Lists a lease at the coordinator, if the config asks for that. The lease is good without it.
pub fn mirror(held: &mut Held) {
    let config = &held.app.config;
    if held.lease.broker.is_none()
        && access::is_set(config)
        && config.get(&keys::BROKER_MODE) == keys::BrokerMode::Registered
    {
        register(held).unwrap_or_else(|failure| output::warn(format_args!("the lease is not registered: {failure}")));
    }
}

pub fn register(held: &mut Held) -> Result<()> {
    let (client, lease) = (access::client(&held.app)?.within(BRISK), &mut held.lease);
    let _: LeaseReply = client.put(&["leases", &lease.id, "registration"], &convert::describe(lease))?;
    lease.broker = Some(Broker { url: client.url().into(), ..Broker::default() });
    held.app.store().save(lease)
}

/// For a registered lease that has ended. If this fails, the coordinator lists it until it expires.
pub fn unmirror(held: &Held) {
    if held.lease.broker.as_ref().is_some_and(|broker| !broker.is_managed) {
        let released = managed::client_for(held.app.context(), &held.lease).and_then(|client| {
            let release = Release { delete: Some(false), expected_provider: held.lease.provider.clone() };
            Ok(client.within(BRISK).post::<LeaseReply>(&["leases", &held.lease.id, "release"], &release)?)
        });
        released
            .err()
            .inspect(|failure| output::warn(format_args!("the coordinator still lists the lease: {failure}")));
    }
}

/// An id as it is, and a slug as it is stored.
fn spelling(name: &str) -> String {
    if name.contains('_') && crabbox_providers::is_id(name) {
        name.into()
    } else {
        or_dash(&names::normalize(name)).into()
    }
}
