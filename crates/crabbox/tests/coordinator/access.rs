//! Who gets in to a box, tried with the real ssh.

use crabbox_testbed::wait_until;

use crate::*;

fn lets_in(fleet: &Fleet, lease: &Value, key: &str, port: &str) -> bool {
    let root = fleet.bed.root();
    root.write("hosts", format!("box {}\n", text(&lease["sshHostKey"])));
    let options = "-oHostKeyAlias=box -oUserKnownHostsFile=$PWD/hosts -oBatchMode=yes -oIdentitiesOnly=yes";
    let ssh = format!("ssh {options} -i {key} -p {port} {}@{} echo in", text(&lease["sshUser"]), text(&lease["host"]));
    root.spawn_sh(&ssh).finish().stdout == "in\n"
}

#[test]
fn a_guest_gets_in_with_a_key_of_their_own_and_only_to_that_box() {
    let mut fleet = Fleet::hetzner(Database::Sqlite, &[]);
    let [alice, bob] = ["alice", "bob"].map(|name| fleet.server.user(name));
    let [shared, private] = [0, 1].map(|_| fleet.lease(&alice, json!({"sshPort": "2200", "sshFallbackPorts": ["22"]})));
    for (lease, port) in [(&shared, "2200"), (&shared, "22"), (&private, "2200")] {
        wait_until("the owner gets in", || lets_in(&fleet, lease, "key", port));
    }
    let asking = json!({"sshPublicKey": new_key(&fleet.bed, "bob")});
    assert!(!lets_in(&fleet, &shared, "bob", "2200"));
    bob.post(&path(&shared, "/access"), asking.clone()).refuses(404, "not_found");

    alice.put(&path(&shared, "/share"), json!({"users": ["bob"]})).is(200);
    let access = bob.post(&path(&shared, "/access"), asking.clone()).is(200);
    fleet.bed.root().write("bob-cert.pub", text(&access["sshCertificate"]));
    assert!(lets_in(&fleet, &shared, "bob", "2200") && !lets_in(&fleet, &private, "bob", "2200"));

    let seconds_left = |access: &Value| -> i64 {
        fleet.bed.root().write("certificate", text(&access["sshCertificate"]));
        let end = "$(ssh-keygen -L -f certificate | sed -n 's/ *Valid: before //p')";
        fleet.bed.root().sh(&format!("echo $(($(date -d {end} +%s) - $(date +%s)))")).trim().parse().unwrap()
    };
    let owners = alice.post(&path(&shared, "/access"), asking.clone()).is(200);
    assert!((1..=600).contains(&seconds_left(&access)) && seconds_left(&owners) > 600);

    fleet.server.set("CRABBOX_ADMIN_TOKEN", "another-token-for-the-admin-012345");
    fleet.server.restart();
    bob.post(&path(&shared, "/access"), asking).refuses(409, "authority_changed");
}

#[test]
fn the_firewall_follows_the_caller_behind_a_trusted_proxy_alone() {
    let mut fleet = Fleet::hetzner(Database::Sqlite, &[("CRABBOX_TRUSTED_PROXIES", "127.0.0.0/8")]);
    let alice = fleet.server.user("alice");
    let from = |address| alice.with_header("x-forwarded-for", address);
    let lease = fleet.lease(&from("198.51.100.1"), json!({}));
    fleet.cloud.move_caller("198.51.100.1");
    wait_until("the owner gets in", || lets_in(&fleet, &lease, "key", "2222"));

    fleet.cloud.move_caller("198.51.100.2");
    assert!(!lets_in(&fleet, &lease, "key", "2222"));
    assert_eq!(from("203.0.113.7, 198.51.100.2").post(&path(&lease, "/access"), json!({})).is(200)["mended"], true);
    assert!(lets_in(&fleet, &lease, "key", "2222"));
    for earlier in ["198.51.100.1", "203.0.113.7"] {
        fleet.cloud.move_caller(earlier);
        assert!(!lets_in(&fleet, &lease, "key", "2222"));
    }

    fleet.server.set("CRABBOX_TRUSTED_PROXIES", "");
    fleet.server.restart();
    from("198.51.100.3").post(&path(&lease, "/access"), json!({"awsSSHCIDRs": ["192.0.2.0/24"]})).is(200);
    for (address, is_let_in) in [("198.51.100.3", false), ("192.0.2.9", true)] {
        fleet.cloud.move_caller(address);
        assert_eq!(lets_in(&fleet, &lease, "key", "2222"), is_let_in);
    }
}
