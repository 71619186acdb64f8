//! Hetzner Cloud. A server that has powered off is still billed, and only the account's token can delete it. That
//! token stays off the box, so the box lingers until a client releases it.

mod api;
mod launch;

use std::ffi::OsString;

use crabbox_config::Layer;
use crabbox_config::keys as settings;
use crabbox_providers::{Context, Ending, Lease, Pipe, Provider};
use crabbox_wire::Result;

use self::api::{Api, Resource, Server};
use crate::ingress::Ingress;
use crate::moves::Moves;
use crate::refusal::{allowing, wait_for};
use crate::{classes, keys, managed};

pub struct Hetzner;

impl Provider for Hetzner {
    fn name(&self) -> &'static str {
        "hetzner"
    }

    fn flags(&self) -> &'static [&'static str] {
        &["class", "type", "arch", "os", "network", "ssh-port"]
    }

    fn sizes(&self, _: Context) -> Vec<(&'static str, String)> {
        classes::sizes(&classes::HETZNER)
    }

    fn check(&self, context: Context) -> Result<String> {
        let servers = Api::new(context)?.ours::<Server>("server", None)?;
        Ok(format!("the token works, and the project has {} of our servers", servers.len()))
    }

    fn ending(&self, _: Context) -> Ending {
        Ending::Lingers
    }

    fn draft(&self, context: Context, id: &str, slug: Option<&str>) -> Result<Lease> {
        let (config, mut lease) = (context.config, managed::draft(context, self.name(), id, slug)?);
        let location = config.get(&settings::HETZNER_LOCATION).to_ascii_lowercase();
        lease.machine.region = managed::plain_word("hetzner.location", location)?;
        lease.machine.server_type = classes::hetzner(config)?.types.remove(0);
        Ok(Lease { ending: self.ending(context), ..lease })
    }

    fn create(&self, context: Context, lease: &mut Lease) -> Result<()> {
        let api = Api::new(context)?;
        let earlier = api.ours::<Server>("server", Some(&lease.id))?.pop();
        keys::make(context, lease)?;
        warn_of_other_os(context);
        let mut moves = Moves::new(context);
        let server = match earlier {
            Some(server) => launch::running(&api, server.id).map_err(Into::into),
            None => launch::launch(&api, lease, &mut moves),
        };
        let made = server.map(|server| describe(&server, lease));
        moves.finish(&mut lease.machine);
        made
    }

    fn pipe(&self, context: Context, lease: &Lease) -> Result<Pipe> {
        managed::pipe(context, lease)
    }

    fn restore(&self, context: Context, lease: &Lease) -> Result<bool> {
        let api = Api::new(context)?;
        match api.ours::<Server>("server", Some(&lease.id))?.pop() {
            None => return Err(managed::gone(lease, "Hetzner has no server for it")),
            Some(server) if api.has_ended(&server)? => {
                return Err(managed::gone(lease, &format!("Hetzner says that its server is {}", server.status)));
            }
            Some(_) => {}
        }
        let Some(firewall) = api.ours::<Resource>("firewall", Some(&lease.id))?.pop() else { return Ok(false) };
        Ingress::restore(context, lease, |ingress| launch::admit(&api, &firewall, ingress))
    }

    fn shell_command(&self, context: Context, lease: &Lease) -> Result<Vec<OsString>> {
        managed::shell_command(context, lease)
    }

    fn release(&self, context: Context, lease: &Lease) -> Result<()> {
        if managed::is_unbegun(context, lease) {
            return Ok(());
        }
        let (api, id) = (Api::new(context)?, Some(managed::plain_word("a lease id", lease.id.as_str())?));
        let delete_all = |kind| {
            let found = api.ours::<Resource>(kind, id)?;
            found.iter().try_for_each(|found| api.delete(kind, found.id)).map(|()| found.len())
        };
        let mut servers = 0;
        // The server goes first, since it is what costs. Its firewall stays in use for a moment longer.
        wait_for(context, "the server's firewall to come free", || {
            servers += delete_all("server")?;
            allowing("resource_in_use", delete_all("firewall"))
        })?;
        if delete_all("ssh_key")? + servers == 0 && !lease.machine.id.is_empty() {
            let name = &lease.machine.name;
            (context.announce)(&format!("{name} is gone already, unless it is in another project than this token's"));
        }
        keys::forget(context, lease)
    }

    fn inventory(&self, context: Context) -> Result<Vec<Lease>> {
        let (api, mut leases) = (Api::new(context)?, Vec::new());
        for server in api.ours::<Server>("server", None)? {
            let Some(mut lease) = managed::labelled_lease(self.name(), &server.labels) else { continue };
            describe(&server, &mut lease);
            lease.machine.is_stopped = api.has_ended(&server)?;
            lease.machine.status = server.status;
            leases.push(lease);
        }
        for kind in ["firewall", "ssh_key"] {
            let resources = api.ours::<Resource>(kind, None)?;
            leases.extend(resources.iter().filter_map(|found| managed::labelled_lease(self.name(), &found.labels)));
        }
        leases.iter_mut().for_each(|lease| lease.ending = self.ending(context));
        Ok(managed::distinct(leases))
    }
}

fn describe(server: &Server, lease: &mut Lease) {
    let text = |json: &serde_json::Value| json.as_str().map(String::from);
    let machine = &mut lease.machine;
    machine.id = server.id.to_string();
    machine.name.clone_from(&server.name);
    machine.server_type = text(&server.server_type["name"]).unwrap_or_default();
    machine.region = text(&server.location["name"]).unwrap_or(machine.region.clone());
    let mut prices = server.server_type["prices"].as_array().into_iter().flatten();
    let price = prices.find(|price| price["location"] == machine.region);
    machine
        .details
        .extend(price.and_then(|price| text(&price["price_hourly"]["gross"])).map(|price| ("hourlyEUR".into(), price)));
    lease.address.host = text(&server.public_net["ipv4"]["ip"]).unwrap_or_default();
    lease.address.host_key = managed::host_key(&server.labels);
}

fn warn_of_other_os(context: Context) {
    let config = context.config;
    let (asked, image) = (config.get(&settings::OS).word().replace(':', "-"), config.get(&settings::HETZNER_IMAGE));
    if config.layer(&settings::OS) > Layer::Default && image != asked {
        (context.announce)(&format!("the image is {image}, not {asked}; on Hetzner, `hetzner.image` chooses it"));
    }
}
