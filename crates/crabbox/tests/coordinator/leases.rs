//! From a request to a machine, and back to nothing.

use crabbox_testbed::{Mishap, wait_until};

use crate::*;

on_both!(a_lease_is_made_once_and_its_release_deletes_it, expiry_deletes_the_machine);

const ID: &str = "cbx_0123456789ab";

fn a_lease_is_made_once_and_its_release_deletes_it(database: Database) {
    let fleet = Fleet::hetzner(database, &[]);
    let (alice, admin, other) = (fleet.server.user("alice"), fleet.server.admin(), second(&fleet.server, database));
    let replicas = [alice.clone(), alice.at(other.as_ref().unwrap_or(&fleet.server).address())];
    let (own, request) = (format!("/v1/leases/{ID}"), fleet.request(json!({"slug": "My Box", "ttlSeconds": 999_999})));
    let mut statuses = at_once(6, |number| replicas[number % 2].put(&own, request.clone()).status);
    statuses.sort();
    assert_eq!(statuses, [200, 200, 200, 200, 200, 201]);

    let lease = alice
        .post("/v1/leases", merged(request.clone(), json!({"leaseID": ID, "createAttemptID": "b"})))
        .is(200)["lease"]
        .take();
    let expected = json!({
        "id": ID, "slug": "my-box", "state": "active", "provider": "hetzner", "owner": "alice", "org": "acme",
        "serverType": "ccx13", "sshUser": "crabbox", "sshPort": "2222", "sshFallbackPorts": ["22"],
        "ttlSeconds": 86400, "idleTimeoutSeconds": 1800,
    });
    assert_eq!(merged(lease.clone(), expected), lease);
    assert_eq!(fleet.cloud.machines(), [text(&lease["serverName"])]);
    assert_eq!(each(&admin.get("/v1/pool").is(200)["machines"], "cloudID"), json!([lease["cloudID"]]));
    alice.put(&own, merged(request.clone(), json!({"class": "small"}))).refuses(409, "lease_id_conflict");
    fleet.server.user("bob").put(&own, request).refuses(409, "lease_id_conflict");

    let beat = json!({"idleTimeoutSeconds": 7200, "telemetry": {"load1": 0.5}, "expectedProvider": "hetzner"});
    let touched = alice.post("/v1/leases/my-box/heartbeat", beat).is(200)["lease"].take();
    assert!(text(&touched["expiresAt"]) > text(&lease["expiresAt"]) && touched["telemetry"]["load1"] == 0.5);
    alice.post(&path(&lease, "/heartbeat"), json!({"expectedProvider": "aws"})).refuses(409, "provider_mismatch");

    let audit = || each(&admin.get("/v1/admin/lease-audit").is(200)["audits"], "cloudStatus");
    assert_eq!(audit(), json!(["found"]));
    for _ in 0..2 {
        assert_eq!(alice.send("POST", &path(&lease, "/release"), "").is(200)["lease"]["state"], "released");
    }
    await_deletion(&fleet, &lease, "released");
    assert_eq!(audit(), json!(["missing"]));
    alice.post(&path(&lease, "/heartbeat"), json!({})).refuses(409, "lease_ended");
    assert_eq!(alice.get("/v1/leases?state=active&limit=").is(200)["leases"], json!([]));
    fleet.server.bed().root().sh("! grep -r 'PRIVATE KEY' home log");
}

fn expiry_deletes_the_machine(database: Database) {
    let fleet = Fleet::hetzner(database, &[]);
    let alice = fleet.server.user("alice");
    let idle = fleet.lease(&alice, json!({"idleTimeoutSeconds": 1, "keep": true}));
    await_deletion(&fleet, &idle, "expired");

    // On a slow machine its time may run out while it is being made, which must come to the same.
    let busy = json!({"id": ID});
    alice.put(&path(&busy, ""), fleet.request(json!({"ttlSeconds": 2})));
    wait_until("heartbeats no longer help", || {
        alice.post(&path(&busy, "/heartbeat"), json!({})).text.contains("lease_ended")
    });
    await_deletion(&fleet, &busy, "expired");
}

#[test]
fn a_kept_machine_outlives_its_release_and_counts_until_it_is_deleted() {
    let fleet = Fleet::hetzner(Database::Sqlite, &[("CRABBOX_MAX_ACTIVE_LEASES", "2")]);
    let (alice, admin) = (fleet.server.user("alice"), fleet.server.admin());
    let [kept, other] =
        [0, 1].map(|_| fleet.lease(&alice, json!({"keep": true, "slug": "same", "createAttemptID": "a"})));
    assert!(kept["slug"] == "same" && text(&other["slug"]).starts_with("same-"), "{other}");
    assert_eq!(alice.post(&path(&kept, "/release"), json!({})).is(200)["lease"]["deletedAt"], Value::Null);
    alice.post("/v1/leases", fleet.request(json!({}))).refuses(429, "cost_limit_exceeded");

    let cancel = |attempt| alice.post(&path(&other, "/cancel-create"), json!({"createAttemptID": attempt})).is(200);
    assert_eq!([&cancel("b")["canceledCreate"], &cancel("a")["canceledCreate"]], [false, true]);
    admin.post(&format!("/v1/admin/leases/{}/delete", text(&kept["id"])), json!({})).is(200);
    wait_until("both go", || fleet.cloud.leftovers().is_empty());
}

#[test]
fn a_provider_that_refuses_leaves_nothing_and_a_deletion_is_retried() {
    let fleet = Fleet::hetzner(Database::Sqlite, &[]);
    let alice = fleet.server.user("alice");
    fleet.cloud.refuse("ccx13", "resource_limit_exceeded");
    let pinned = json!({"leaseID": ID, "serverType": "ccx13", "serverTypeExplicit": true});
    alice.post("/v1/leases", fleet.request(pinned)).refuses(502, "provider_error");
    assert!(await_deletion(&fleet, &json!({"id": ID}), "failed")["failureError"].is_string());
    assert_eq!(alice.get("/v1/usage").is(200)["usage"]["reservedUSD"], 0.0);

    let lease = fleet.lease(&alice, json!({}));
    assert_eq!(
        (&lease["serverType"], each(&lease["provisioningAttempts"], "serverType")),
        (&json!("cpx22"), json!(["ccx13"]))
    );
    assert_eq!(each(&lease["capacityHints"], "code"), json!(["fallback"]));
    fleet.cloud.intercept(|call| call.action.starts_with("DELETE").then_some(Mishap::Refuse("forbidden")));
    alice.post(&path(&lease, "/release"), json!({})).is(200);
    wait_until("the failure shows", || alice.get(&path(&lease, "")).is(200)["lease"]["cleanupError"].is_string());
    fleet.cloud.reset();
    assert_eq!(await_deletion(&fleet, &lease, "released")["cleanupError"], Value::Null);
}

#[test]
fn a_request_chooses_only_what_is_harmless() {
    let fleet = Fleet::hetzner(Database::Sqlite, &[]);
    let alice = fleet.server.user("alice");
    for provider in ["local", "ssh", "exec", "local-container", "kubernetes", "gcp"] {
        alice.post("/v1/leases", fleet.request(json!({"provider": provider}))).refuses(424, "provider_not_configured");
        assert_eq!(alice.get(&format!("/v1/providers/{provider}/readiness")).is(200)["configured"], false);
    }
    let Value::Object(bad) = json!({
        "leaseID": "../x", "slug": "!!", "target": "windows", "os": "plan9", "class": "a b", "location": "a.b/c",
        "sshUser": "-l", "sshPort": "0", "workRoot": "/w $HOME", "sshPublicKey": format!("{0}{0}", fleet.key),
        "awsProfile": "admin", "awsAMI": "ami-1", "awsSGID": "sg-1", "awsSubnetID": "subnet-1", "image": "42",
        "awsRootGB": 100_000, "awsSSHCIDRs": ["everywhere"], "ttlSeconds": -1, "profile": "two\nlines",
    }) else {
        unreachable!()
    };
    for (field, value) in bad {
        alice.post("/v1/leases", fleet.request(json!({field: value}))).refuses(400, "invalid_request");
    }
    alice.put("/v1/leases/x/registration", json!({"provider": "ssh", "host": "-v"})).refuses(400, "invalid_request");
    assert!(fleet.cloud.calls().is_empty());
    assert_eq!(alice.get("/v1/providers/hetzner/readiness").is(200)["configured"], true);
    assert_eq!(alice.get("/v1/leases").is(200)["leases"], json!([]));
}

#[test]
fn a_provider_with_no_credentials_is_named() {
    let (server, bed) = (start(Database::Sqlite, &[]), Testbed::local(BINARY));
    let request = json!({"sshPublicKey": new_key(&bed, "key"), "awsSSHCIDRs": ["192.0.2.1"]});
    server.admin().post("/v1/leases", request).refuses(424, "provider_not_configured");
    assert_eq!(server.admin().get("/v1/providers/hetzner/readiness").is(200)["missing"], json!(["credentials"]));
    let usage = server.admin().get("/v1/usage").is(200)["usage"].take();
    assert!(usage["activeLeases"] == 0 && usage["reservedUSD"] == 0.0, "{usage}");
}

#[test]
fn a_box_that_is_found_to_have_ended_ends_its_lease() {
    let fleet = Fleet::hetzner(Database::Sqlite, &[]);
    let alice = fleet.server.user("alice");
    let lease = fleet.lease(&alice, json!({}));
    fleet.cloud.power_off(text(&lease["host"]));
    alice.post(&path(&lease, "/access"), json!({})).refuses(409, "lease_ended");
    await_deletion(&fleet, &lease, "expired");
}

#[test]
fn aws_is_brokered_too() {
    let fleet = Fleet::on(Cloud::aws, Database::Sqlite, &[]);
    let alice = fleet.server.user("alice");
    let lease = fleet.lease(&alice, json!({"provider": "aws", "capacity": {"market": "on-demand", "regions": null}}));
    assert!(
        lease["serverType"] == "m7a.large" && lease["market"] == "on-demand" && lease["hourlyUSD"] == 0.13,
        "{lease}"
    );
    assert_eq!(each(&fleet.server.admin().get("/v1/pool").is(200)["machines"], "cloudID"), json!([lease["cloudID"]]));
    alice.post(&path(&lease, "/release"), json!({})).is(200);
    await_deletion(&fleet, &lease, "released");
}

#[track_caller]
pub fn await_deletion(fleet: &Fleet, lease: &Value, state: &str) -> Value {
    let admin = fleet.server.admin();
    let now = || admin.get(&path(lease, "")).is(200)["lease"].take();
    wait_until("the machine is deleted", || now()["deletedAt"].is_string());
    assert_eq!((text(&now()["state"]), fleet.cloud.leftovers()), (state, Vec::new()));
    now()
}
