//! Making a lease's key, firewall and server, or finding them made.

use crabbox_config::keys as settings;
use crabbox_providers::{Lease, names};
use crabbox_wire::{FailureKind, Result};
use serde_json::{Value as Json, json};

use super::api::{Action, Api, Resource, Server, field};
use crate::ingress::Ingress;
use crate::keys::Pair;
use crate::moves::{Candidate, Moves};
use crate::refusal::{Answer, Reason, Refusal, allowing, wait_for};
use crate::{classes, managed, user_data};

/// The first candidate that Hetzner has room for, running.
pub fn launch(api: &Api, lease: &Lease, moves: &mut Moves) -> Result<Server> {
    let context = api.context;
    let (ingress, host_key) = (Ingress::wanted(context, lease)?, Pair::generate()?);
    let user_data = user_data::cloud_config(lease, &host_key, guest_key(api)?.as_deref())?;
    let mut request = json!({
        "name": lease.machine.name,
        "location": lease.machine.region,
        "image": context.config.get(&settings::HETZNER_IMAGE),
        "user_data": user_data,
        // Without a key, Hetzner would set a root password and mail it.
        "ssh_keys": [upload_key(api, lease)?],
        "firewalls": [{"firewall": make_firewall(api, lease, &ingress)?}],
    });
    for server_type in classes::hetzner(context.config)?.types {
        let mut lease = lease.clone();
        lease.machine.server_type.clone_from(&server_type);
        request["labels"] = json!(managed::labels(&lease, Some(&host_key)));
        request["server_type"] = json!(server_type);
        let candidate = Candidate { place: &lease.machine.region, server_type: &server_type, market: "" };
        if let Ok(server) = moves.attempt(candidate, || start(api, &lease, &request))? {
            return Ok(server);
        }
    }
    Err(moves.exhausted())
}

fn start(api: &Api, lease: &Lease, request: &Json) -> Answer<Server> {
    let reply = match api.post("servers", request) {
        Ok(reply) => reply,
        // If a reply was lost, the repeat ran into our own server, whether by its name or by the quota that it uses.
        Err(refusal) => return running(api, api.ours::<Server>("server", Some(&lease.id))?.pop().ok_or(refusal)?.id),
    };
    let id = field::<Server>(&reply, "server")?.id;
    if let Some(error) = finish(api, field(&reply, "action")?)?.error {
        // Its name must be free for the next candidate.
        api.delete("server", id)?;
        wait_for(api.context, "a failed server to go", || {
            Ok(api.get::<Server>("server", id)?.is_none().then_some(()))
        })?;
        return Err(error.into());
    }
    running(api, id)
}

pub fn running(api: &Api, id: u64) -> Answer<Server> {
    wait_for(api.context, "the server to start", || {
        let vanished = || Refusal::new(Reason::Capacity, "Hetzner removed the server before it had started");
        let server: Server = api.get("server", id)?.ok_or_else(vanished)?;
        Ok((server.status == "running" || api.has_ended(&server)?).then_some(server))
    })
}

fn finish(api: &Api, action: Action) -> Answer<Action> {
    if action.status != "running" {
        return Ok(action);
    }
    wait_for(api.context, "an action at Hetzner", || {
        Ok(api.get::<Action>("action", action.id)?.filter(|action| action.status != "running"))
    })
}

/// Gives the name that the project knows it by.
fn upload_key(api: &Api, lease: &Lease) -> Answer<String> {
    let public_key = lease.address.public_key.as_deref().unwrap_or_default();
    let request =
        json!({"name": names::key(&lease.id), "public_key": public_key, "labels": managed::labels(lease, None)});
    match api.post("ssh_keys", &request) {
        // The project holds each key once, and a key that a coordinator was given may be there for another reason.
        Err(refusal) if refusal.code == "uniqueness_error" => {
            let is_same = |key: &Resource| key.public_key.split(' ').nth(1) == public_key.split(' ').nth(1);
            api.list("ssh_key", &[])?.into_iter().find(is_same).map(|key| key.name).ok_or(refusal)
        }
        reply => Ok(field::<Resource>(&reply?, "ssh_key")?.name),
    }
}

/// A key of the project's that is let in as well.
fn guest_key(api: &Api) -> Result<Option<String>> {
    let Some(name) = api.context.config.get(&settings::HETZNER_SSH_KEY) else { return Ok(None) };
    let key = api.list::<Resource>("ssh_key", &[("name", &name)])?.pop();
    let missing = || FailureKind::Credentials.because(format!("hetzner.sshKey: the project has no key {name:?}"));
    Ok(Some(key.ok_or_else(missing)?.public_key))
}

fn make_firewall(api: &Api, lease: &Lease, ingress: &Ingress) -> Answer<u64> {
    let name = names::key(&lease.id);
    let request = json!({"name": name, "labels": managed::labels(lease, None), "rules": rules(ingress)});
    if let Some(reply) = allowing("uniqueness_error", api.post("firewalls", &request))? {
        return Ok(field::<Resource>(&reply, "firewall")?.id);
    }
    let foreign = || Refusal::new(Reason::Other, format!("the project has a firewall {name} that is not ours"));
    let firewall = api.ours::<Resource>("firewall", Some(&lease.id))?.pop().ok_or_else(foreign)?;
    admit(api, &firewall, ingress).map(|_| firewall.id)
}

/// Makes the firewall let in these sources alone, and says whether that changed it.
pub fn admit(api: &Api, firewall: &Resource, ingress: &Ingress) -> Answer<bool> {
    let present = firewall.rules.iter().flat_map(|rule| {
        let port = rule.port.as_ref().and_then(|port| port.parse().ok()).unwrap_or(0);
        rule.source_ips.iter().map(move |source| (port, source.clone()))
    });
    if ingress.rules() == present.collect() {
        return Ok(false);
    }
    let reply = api.post(&format!("firewalls/{}/actions/set_rules", firewall.id), &json!({"rules": rules(ingress)}))?;
    for action in field::<Vec<Action>>(&reply, "actions")? {
        finish(api, action)?.error.map_or(Ok(()), Err)?;
    }
    Ok(true)
}

fn rules(Ingress { ports, sources }: &Ingress) -> Json {
    let rule = |port| json!({"direction": "in", "protocol": "tcp", "port": port, "source_ips": sources});
    ports.iter().map(u16::to_string).map(rule).collect()
}
