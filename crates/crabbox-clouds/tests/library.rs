//! The providers as a coordinator calls them: for someone else, and with nothing on disk.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use crabbox_clouds::{AUTHORIZED_KEYS, Aws, COORDINATOR, Hetzner, SOURCES};
use crabbox_config::{Config, Places, keys};
use crabbox_providers::{Context, Lease, Provider, names};
use crabbox_testbed::{Cloud, Mishap, Running, Testbed};
use crabbox_wire::FailureKind;
use hcloud::models::*;

struct Party {
    config: Config,
    places: Places,
    variables: BTreeMap<OsString, OsString>,
}

impl Party {
    fn new(bed: &Testbed, name: &str, variables: Vec<(&str, String)>) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let home = bed.home().path().join(name);
        let places = Places::new(&variables, Some(home.clone()), &home).unwrap();
        let config = crabbox_config::load(&places, &variables, &home, None).unwrap().config;
        Self { config, places, variables }
    }

    fn context(&self) -> Context<'_> {
        let Self { config, places, variables } = self;
        Context { config, places, root: &places.home, variables, announce: &|_| {}, is_canceled: &|| false }
    }
}

fn lease_for_a_client(provider: &dyn Provider, cloud: &Cloud, bed: &Testbed) {
    let (server, client) = (Party::new(bed, "server", cloud.variables()), Party::new(bed, "client", Vec::new()));
    let (context, home) = (server.context(), bed.home());
    assert!(server.config.get(&keys::SSH_ADDRESS_URL).starts_with(&cloud.url()));
    home.sh("for key in owner authority guest; do ssh-keygen -qt ed25519 -N '' -f $key; done
        ssh-keygen -qs authority -I guest -n crabbox guest.pub");
    let logs_in = |lease: &Lease, key: &str| {
        let mut lease = lease.clone();
        lease.address.key = Some(home.path().join(key).display().to_string());
        let words = [provider.shell_command(client.context(), &lease).unwrap(), vec!["true".into()]].concat();
        Running::start(home.command(&words[0], &words[1..])).finish().code == Some(0)
    };

    let mut draft = provider.draft(context, &names::mint_id(), None).unwrap();
    draft.address.public_key = Some(home.sh("cat owner.pub"));
    let authority = format!("cert-authority {}", home.sh("cat authority.pub"));
    let details =
        [(SOURCES, "192.0.2.1,2001:db8::1"), (AUTHORIZED_KEYS, &authority), (COORDINATOR, "0123456789abcdef")];
    draft.machine.details.extend(details.map(|(name, value)| (name.into(), value.into())));
    let (mut lease, mut repeat) = (draft.clone(), draft.clone());
    provider.create(context, &mut lease).unwrap();
    provider.create(context, &mut repeat).unwrap();
    assert_eq!((&repeat.machine.id, &repeat.address.host_key), (&lease.machine.id, &lease.address.host_key));
    assert!(!server.places.home.exists());

    assert!(!logs_in(&lease, "owner"));
    lease.machine.details.insert(SOURCES.into(), "192.0.2.1,127.0.0.1".into());
    assert_eq!([(); 2].map(|()| provider.restore(context, &lease).unwrap()), [true, false]);
    assert_eq!(["owner", "guest", "authority"].map(|key| logs_in(&lease, key)), [true, true, false]);

    // The same key may serve two leases, but it must be one key.
    let mut second =
        Lease { address: draft.address.clone(), ..provider.draft(context, &names::mint_id(), None).unwrap() };
    let mut bad = second.clone();
    bad.address.public_key = Some(home.sh("cat owner.pub guest.pub"));
    assert_eq!(provider.create(context, &mut bad).unwrap_err().kind, FailureKind::Usage);
    provider.create(context, &mut second).unwrap();
    provider.release(context, &second).unwrap();

    let [found] = &provider.inventory(context).unwrap()[..] else { panic!("one lease is left") };
    assert_eq!((&found.id, found.detail(COORDINATOR), found.machine.is_stopped), (&lease.id, details[2].1, false));
    cloud.power_off(&lease.address.host);
    assert_eq!(provider.restore(context, &lease).unwrap_err().kind, FailureKind::NotFound);
    provider.release(context, &draft).unwrap();
    assert_eq!(cloud.leftovers(), [""; 0]);
}

fn bed() -> Testbed {
    Testbed::local(std::env::current_exe().unwrap())
}

#[test]
fn aws_leases_for_a_client() {
    let bed = bed();
    lease_for_a_client(&Aws, &Cloud::aws(&bed), &bed);
}

#[test]
fn hetzner_leases_for_a_client_in_the_shapes_of_its_published_models() {
    let bed = bed();
    let cloud = Cloud::hetzner(&bed);
    cloud.intercept(|call| (call.launches() == Some("ccx63")).then_some(Mishap::FailLater("resource_unavailable")));
    lease_for_a_client(&Hetzner, &cloud, &bed);

    /// It has every field that the model needs, and none that the model lacks.
    fn fits<T: serde::de::DeserializeOwned + serde::Serialize>(text: &str) {
        let model =
            serde_json::to_value(serde_json::from_str::<T>(text).unwrap_or_else(|error| panic!("{error}: {text}")));
        assert_within(&serde_json::from_str(text).unwrap(), &model.unwrap());
    }
    let mut seen = BTreeSet::new();
    for call in cloud.calls() {
        let none: fn(&str) = |text| assert_eq!(text, "");
        let [request, reply] = match call.action.as_str() {
            "GET /servers" => [none, fits::<ListServersResponse>],
            "GET /servers/{id}" => [none, fits::<GetServerResponse>],
            "GET /servers/{id}/actions" => [none, fits::<ListActionsResponse>],
            "GET /actions/{id}" => [none, fits::<GetActionResponse>],
            "GET /firewalls" => [none, fits::<ListFirewallsResponse>],
            "GET /ssh_keys" => [none, fits::<ListSshKeysResponse>],
            "POST /servers" => [fits::<CreateServerRequest>, fits::<CreateServerResponse>],
            "POST /firewalls" => [fits::<CreateFirewallRequest>, fits::<CreateFirewallResponse>],
            "POST /firewalls/{id}/actions/set_rules" => [fits::<SetRulesRequest>, fits::<SetRulesResponse>],
            "POST /ssh_keys" => [fits::<CreateSshKeyRequest>, fits::<CreateSshKeyResponse>],
            "DELETE /servers/{id}" => [none, fits::<DeleteServerResponse>],
            "DELETE /firewalls/{id}" | "DELETE /ssh_keys/{id}" => [none, none],
            other => panic!("no model for {other}"),
        };
        request(&call.body);
        if !call.reply.starts_with(r#"{"error""#) {
            reply(&call.reply);
            seen.insert(call.action);
        }
    }
    assert_eq!(seen.len(), 13, "{seen:?}");
}

fn assert_within(sent: &serde_json::Value, model: &serde_json::Value) {
    for (name, value) in sent.as_object().into_iter().flatten() {
        assert_within(value, model.get(name).unwrap_or_else(|| panic!("the model has no {name}")));
    }
    sent.as_array().into_iter().flatten().enumerate().for_each(|(index, item)| assert_within(item, &model[index]));
}
