//! A cloud whose boxes the coordinator makes and deletes. This machine has none of the cloud's credentials, and only
//! the way to the box is the real provider's.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crabbox_api::{
    self as api, Access, AccessRequest, CancelCreate, CanceledCreate, LeaseReply, LeaseState, Readiness, Release,
};
use crabbox_broker::Client;
use crabbox_clouds::{Aws, Hetzner};
use crabbox_config::{Config, keys};
use crabbox_providers::{Broker, Context, Ending, Lease, Pipe, Provider};
use crabbox_tree::sys;
use crabbox_wire::{Failure, FailureKind, Result};

use super::create::await_lease;
use super::{access, convert, shown};
use crate::output;
use crate::providers::{by_name, is_cloud};

/// For a request that waits on a cloud.
pub const CLOUD_PATIENCE: Duration = Duration::from_secs(10 * 60);
/// For one that the command can do without, or that a coordinator answers by itself.
pub const BRISK: Duration = Duration::from_secs(10);
/// A guest's lasts ten minutes, and a command that is printed for the user must work for a while yet.
const FRESH_CERTIFICATE: Duration = Duration::from_secs(5 * 60);
/// The status of a machine that the coordinator never took a request for, so that there is nothing to call off.
const UNASKED: &str = "unasked";

static MANAGED: [Managed; 2] = [Managed(&Hetzner), Managed(&Aws)];

struct Managed(&'static dyn Provider);

/// What leases a new box from this provider.
pub fn route(config: &Config, provider: &'static dyn Provider) -> &'static dyn Provider {
    if is_managed(config, provider) { managed(provider) } else { provider }
}

pub fn is_managed(config: &Config, provider: &dyn Provider) -> bool {
    access::is_set(config) && config.get(&keys::BROKER_MODE) == keys::BrokerMode::Managed && is_cloud(provider.name())
}

/// What made the lease, whatever the config says now.
pub fn provider_of(lease: &Lease) -> Result<&'static dyn Provider> {
    let provider = by_name(&lease.provider)?;
    Ok(if lease.is_managed() { managed(provider) } else { provider })
}

fn managed(provider: &'static dyn Provider) -> &'static dyn Provider {
    MANAGED.iter().find(|managed| managed.name() == provider.name()).map_or(provider, |managed| managed)
}

impl Provider for Managed {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn flags(&self) -> &'static [&'static str] {
        self.0.flags()
    }

    fn check(&self, context: Context) -> Result<String> {
        let (client, name) = (Client::new(access::required(context)?)?, self.name());
        let Readiness { configured, missing, message, .. } = client.get(&["providers", name, "readiness"], &())?;
        let lacks = format!("the coordinator cannot lease from {name}: {message} {}", missing.join(", "));
        match configured {
            true => Ok(format!("the coordinator leases from {name}")),
            false => Err(FailureKind::Credentials.because(shown(lacks.trim())).hint("ask its admin")),
        }
    }

    fn ending(&self, _: Context) -> Ending {
        Ending::Vanishes
    }

    fn draft(&self, context: Context, id: &str, slug: Option<&str>) -> Result<Lease> {
        let broker = Broker { url: access::required(context)?.url, is_managed: true, ..Broker::default() };
        Ok(Lease { broker: Some(broker), ending: Ending::Vanishes, ..self.0.draft(context, id, slug)? })
    }

    fn create(&self, context: Context, lease: &mut Lease) -> Result<()> {
        if !lease.machine.id.is_empty() {
            return self.restore(context, lease).map(drop);
        }
        let prepared = client_for(context, lease).and_then(|client| {
            crabbox_clouds::keys::make(context, lease)?;
            // A coordinator that is away from the start has made nothing, and is not waited for.
            client.within(BRISK).has_extras()?;
            Ok(client)
        });
        lease.machine.status = if prepared.is_ok() { "" } else { UNASKED }.into();
        let client = prepared?;
        let remote = await_lease(context, &client, &convert::request(context.config, lease)).map_err(|error| {
            if matches!(error.status, Some(400..500)) {
                lease.machine.status = UNASKED.into();
            }
            Failure::from(error)
        })?;
        check_live(&remote)?;
        convert::learn(lease, &remote)?;
        let refused =
            remote.provisioning_attempts.iter().map(|it| format!("{} was refused: {}", it.server_type, it.message));
        let hints = remote.capacity_hints.iter().map(|hint| format!("note: {} {}", hint.message, hint.action));
        refused.chain(hints).for_each(|line| (context.announce)(&shown(line.trim_end())));
        let (id, slug, server, kind) = (&lease.id, &lease.slug, lease.server_id(), lease.server_type());
        let host = &lease.address.host;
        (context.announce)(&format!("leased {id} slug={slug} server={server} type={kind} ip={host} via coordinator"));
        Ok(())
    }

    fn recall(&self, lease: &Lease, config: &mut Config) -> Result<()> {
        self.0.recall(lease, config)
    }

    fn pipe(&self, context: Context, lease: &Lease) -> Result<Pipe> {
        self.0.pipe(context, lease)
    }

    /// A coordinator that is away can say nothing of the box, and is no reason to give it up.
    fn restore(&self, context: Context, lease: &Lease) -> Result<bool> {
        let client = client_for(context, lease)?.within(BRISK);
        let asked = client.get(&["leases", &lease.id], &()).and_then(|LeaseReply { lease: remote }| {
            check_live(&remote)?;
            let has_certificate = certificate_file(lease).is_some_and(|file| file.exists());
            match let_in(context, &client, lease, has_certificate) {
                // The certificate that it has may still be good.
                Err(error) if error.code == "authority_changed" => let_in(context, &client, lease, false),
                access => access,
            }
        });
        match asked {
            Err(error) if error.is_unreachable() || error.status.is_some_and(|it| it == 429 || it >= 500) => Ok(false),
            asked => Ok(asked?.is_some_and(|access| access.mended || !access.ssh_certificate.is_empty())),
        }
    }

    fn shell_command(&self, context: Context, lease: &Lease) -> Result<Vec<OsString>> {
        let age = certificate_file(lease).and_then(|file| file.metadata().ok()?.modified().ok()?.elapsed().ok());
        if age.is_some_and(|age| age > FRESH_CERTIFICATE) {
            self.restore(context, lease)?;
        }
        self.0.shell_command(context, lease)
    }

    fn release(&self, context: Context, lease: &Lease) -> Result<()> {
        if lease.machine.status != UNASKED {
            let (client, id) = (client_for(context, lease)?.within(CLOUD_PATIENCE), lease.id.as_str());
            let ended = if lease.machine.id.is_empty() {
                // The id may be that of a lease which another request made.
                let cancel = CancelCreate { create_attempt_id: convert::attempt_id(lease) };
                client.post(&["leases", id, "cancel-create"], &cancel).map(|reply: CanceledCreate| reply.lease)
            } else {
                let release = Release { delete: Some(true), expected_provider: lease.provider.clone() };
                client.post(&["leases", id, "release"], &release).map(|reply: LeaseReply| Some(reply.lease))
            };
            match ended {
                Err(error) if error.is_not_found() && (lease.machine.id.is_empty() || lease.has_expired()) => {}
                ended => ended?.iter().for_each(warn_of_cleanup),
            }
        }
        crabbox_clouds::keys::forget(context, lease)
    }
}

/// A token is for the coordinator that it is set with, so a lease from another cannot use it.
pub fn client_for(context: Context, lease: &Lease) -> Result<Client> {
    let url = lease.broker.as_ref().map_or("", |broker| &broker.url);
    let credentials = access::credentials(context)?.filter(|credentials| credentials.url == url).ok_or_else(|| {
        FailureKind::Usage
            .because(format!("lease {} is from the coordinator at {url}, which is not the one that is set", lease.id))
            .hint(format!("run `crabbox login --url {url}`"))
    })?;
    Ok(Client::new(credentials)?)
}

/// Opens the box's firewall to this machine, and with `needs_certificate` its sshd to the lease's key here. None if
/// the coordinator has no such route.
pub fn let_in(
    context: Context,
    client: &Client,
    lease: &Lease,
    needs_certificate: bool,
) -> crabbox_broker::Result<Option<Access>> {
    let ssh_public_key = lease.address.public_key.clone().filter(|_| needs_certificate).unwrap_or_default();
    let request = AccessRequest { ssh_public_key, aws_ssh_cidrs: context.config.get(&keys::AWS_SSH_CIDRS) };
    let access: Access = match client.post(&["leases", &lease.id, "access"], &request) {
        Err(error) if matches!(error.status, Some(404 | 405)) && !client.has_extras()? => return Ok(None),
        access => access?,
    };
    if let Some(file) = certificate_file(lease).filter(|_| !access.ssh_certificate.is_empty()) {
        let line = format!("{}\n", access.ssh_certificate.trim());
        sys::write_private(&file, line.as_bytes()).map_err(Failure::from)?;
    }
    Ok(Some(access))
}

/// Where ssh looks for it.
fn certificate_file(lease: &Lease) -> Option<PathBuf> {
    lease.address.key.as_ref().map(|key| format!("{key}-cert.pub").into())
}

pub fn warn_of_cleanup(remote: &api::Lease) {
    if !remote.cleanup_error.is_empty() {
        let why = shown(&remote.cleanup_error);
        output::warn(format_args!("the coordinator could not delete the box yet, and will try again: {why}"));
    }
}

fn check_live(remote: &api::Lease) -> Result<()> {
    let why = if remote.failure_error.is_empty() { String::new() } else { format!(": {}", remote.failure_error) };
    let ended = shown(&format!("lease {} is {} at the coordinator{why}", remote.id, remote.state.name()));
    match remote.state {
        LeaseState::Provisioning | LeaseState::Active => Ok(()),
        LeaseState::Failed if remote.host.is_empty() => Err(FailureKind::Other.because(ended)),
        _ => Err(FailureKind::NotFound.because(ended).hint("`crabbox warmup` makes another")),
    }
}
