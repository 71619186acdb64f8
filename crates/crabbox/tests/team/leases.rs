//! Boxes that the coordinator makes, for clients that have no credentials of the cloud's.

use std::sync::mpsc;

use crabbox_testbed::{Direction, Fault, Mishap, Running, wait_until};

use crate::team::{Team, User, column, field, list, word};

#[track_caller]
fn assert_clean(team: &Team, user: &User) {
    wait_until("the cloud is empty", || team.cloud().leftovers().is_empty());
    assert_eq!(user.bed.home().sh("find . -path '*/testboxes/*' -o -path '*/state/leases/*.json'"), "");
}

/// Starts a warmup, and holds the cloud's launch back until the sender is dropped.
fn pause_in_launch(team: &Team, user: &User) -> (Running, mpsc::Sender<()>) {
    let ((launching, launch), (resume, resumed)) = (mpsc::channel(), mpsc::channel());
    team.cloud().intercept(move |call| {
        let _ = call.launches().map(|_| (launching.send(()), resumed.recv()));
        None
    });
    let warming = user.starts("warmup --lease-id cbx_0123456789ab");
    wait_until("the launch begins", || launch.try_recv().is_ok());
    (warming, resume)
}

#[test]
fn a_run_leases_a_box_and_releases_it() {
    let team = Team::with_cloud(&[]);
    let ada = team.user("ada");
    team.cloud().refuse("ccx13", "resource_limit_exceeded");
    let said = ada.run(&["--class", "tiny"], "cat a.txt").succeeds().prints("one\n").says("ccx13 was refused").stderr;
    let (lease, announced) = (team.lease(&field(&said, "lease")), said.lines().find(|it| it.starts_with("leased ")));
    let [id, slug, server, host] = ["id", "slug", "cloudID", "host"].map(|name| word(&lease[name]));
    let expected = format!("leased {id} slug={slug} server={server} type=cpx22 ip={host} via coordinator");
    assert_eq!((announced, &*word(&lease["state"])), (Some(&*expected), "released"));
    assert_eq!(team.ended(&field(&said, "run"))["leaseID"], id);
    assert_clean(&team, &ada);
}

#[test]
fn a_kept_lease_is_listed_used_and_stopped() {
    let team = Team::with_cloud(&[("CRABBOX_MAX_ACTIVE_LEASES_PER_OWNER", "1")]);
    let (ada, admin) = (team.user("ada"), team.admin());
    let id = ada.warmup("--slug big --ttl 2h");
    assert_eq!(ada.json("status big")["ready"], true);
    assert_eq!(column(&list(&ada.json("list")), "id"), id);
    assert_eq!(field(&ada.does("pool list").succeeds().stdout, "slug"), "big");
    assert_eq!(field(&admin.does("list --all").succeeds().stdout, "lease"), id);
    assert_eq!(field(&ada.does("list --all").succeeds().says("only an admin").stdout, "lease"), id);
    let pinned = ada.bed.home().sh(&format!("cat .config/crabbox/testboxes/{id}/known_hosts"));
    assert_eq!(pinned, format!("{id} {}\n", word(&team.lease(&id)["sshHostKey"])));

    ada.does("warmup").fails(1, &["cost_limit_exceeded", "crabbox usage"]).omits("was kept");
    let usage = ada.does("usage").succeeds().stdout;
    assert!(usage.contains("total leases=1 active=1 ") && usage.contains("active_leases all=off user=1 "), "{usage}");
    assert_eq!(admin.json("usage --scope all")["usage"]["byOwner"][0]["key"], "ada");
    ada.does("usage --month 2026-13").fails(2, &["--month"]);
    ada.does("cleanup").fails(2, &["coordinator"]);

    team.link.fail(Fault::Outage);
    ada.run(&["--id", "big"], "cat a.txt").succeeds().prints("one\n").omits("warning");
    ada.does("warmup").fails(5, &["cannot reach the coordinator"]).omits("was kept");
    ada.does("stop big").fails(7, &["cannot reach the coordinator"]);
    team.link.restore();

    ada.does("stop big").succeeds().says(&format!("released lease={id} server={}", word(&team.lease(&id)["cloudID"])));
    assert_eq!(ada.json(&format!("status {id}"))["state"], "released");
    ada.does("list").succeeds().prints("");
    admin.does("admin lease-audit --provider hetzner --state released --fail-on-live").succeeds();
    assert_clean(&team, &ada);
}

#[test]
fn a_create_whose_answer_is_lost_makes_one_box() {
    let team = Team::with_cloud(&[]);
    let ada = team.user("ada");
    let (warming, resume) = pause_in_launch(&team, &ada);
    team.link.only(Direction::Up);
    drop(resume);
    wait_until("the box is made", || team.lease("cbx_0123456789ab")["state"] == "active");
    team.link.cut();
    team.link.restore();
    warming.finish().succeeds();
    ada.does("warmup --lease-id cbx_0123456789ab").succeeds();

    let elsewhere = team.user("ada");
    elsewhere.does("warmup --lease-id cbx_0123456789ab --class tiny").fails(4, &["lease_id_conflict"]);
    assert_eq!((team.cloud().machines().len(), &*word(&team.lease("cbx_0123456789ab")["state"])), (1, "active"));
}

#[test]
fn a_create_that_is_interrupted_or_fails_leaves_nothing() {
    let team = Team::with_cloud(&[]);
    let ada = team.user("ada");
    let (warming, resume) = pause_in_launch(&team, &ada);
    warming.interrupt();
    wait_until("it is called off", || team.lease("cbx_0123456789ab")["state"] == "released");
    drop(resume);
    warming.finish().exits(130);
    assert_clean(&team, &ada);

    team.cloud().intercept(|call| call.launches().map(|_| Mishap::Refuse("invalid_input")));
    ada.run(&[], "true").fails(1, &["invalid_input"]);
    ada.does("warmup --provider aws").fails(3, &["424"]);
    assert_clean(&team, &ada);
}

#[test]
fn a_lease_serves_its_owner_anywhere_and_others_only_while_it_is_shared() {
    let team = Team::with_cloud(&[]);
    let (ada, elsewhere, bob) = (team.user("ada"), team.user("ada"), team.user("bob"));
    let id = ada.warmup("--slug big");
    elsewhere.run(&["--id", "Big"], "cat a.txt").succeeds().prints("one\n");
    for command in ["run --id big -- true", "status big", "stop big", "share big --user bob"] {
        bob.does(command).exits(4);
    }

    ada.does("share big --user bob,eve").succeeds().prints(&format!("share lease={id} users=bob,eve org=false\n"));
    bob.run(&["--id", "big"], "cat a.txt").succeeds().prints("one\n");
    // A certificate that the box no longer takes is renewed.
    bob.bed.home().sh(&format!("truncate --size 0 .config/crabbox/testboxes/{id}/id_ed25519-cert.pub"));
    bob.with_env("CRABBOX_NO_KEEPER", "1").run(&["--id", "big"], "cat a.txt").succeeds().prints("one\n");
    bob.does("stop big").fails(3, &["403"]);
    ada.does("unshare big --user Bob").succeeds().prints(&format!("share lease={id} users=eve org=false\n"));
    bob.does("status big").exits(4);
    bob.run(&["--id", "big"], "true").fails(4, &["no lease"]);
    assert_eq!(ada.json("unshare big")["share"]["users"], serde_json::json!([]));

    let admin = team.admin();
    assert_eq!(column(&list(&admin.json("admin leases --owner ada --state active")), "id"), id);
    admin.does("admin lease-audit --provider hetzner --state active --fail-on-live").fails(1, &["may still exist"]);
    admin.does("admin delete --id big").fails(2, &["--force"]);
    assert_eq!(admin.json("admin delete --id big --force")["state"], "released");
    elsewhere.run(&["--id", "big"], "true").fails(4, &["released"]);
    ada.does("stop big").succeeds();
    assert_clean(&team, &ada);
}

#[test]
fn the_firewall_follows_the_caller() {
    let team = Team::with_cloud(&[]);
    let ada = team.user("ada");
    let id = ada.warmup("");
    team.cloud().move_caller("198.51.100.9");
    ada.run(&["--id", &id], "cat a.txt").succeeds().prints("one\n");
}

#[test]
fn a_command_and_a_watch_keep_a_lease_alive() {
    let team = Team::with_cloud(&[]);
    let ada = team.user("ada");
    let id = ada.warmup("--idle-timeout 1h");
    let touched = || word(&team.lease(&id)["lastTouchedAt"]);
    for command in [format!("run --id {id} --idle-timeout 2h -- cat"), format!("watch --id {id} -- true")] {
        // A new uploader reports at once, where this one would let a minute pass.
        let running = ada.starts(&command);
        running.await_output("running on");
        for _ in 0..2 {
            let before = touched();
            ada.kill_uploaders();
            wait_until("a heartbeat arrives", || touched() != before);
        }
        running.interrupt();
        running.finish();
    }
    assert_eq!(team.lease(&id)["idleTimeoutSeconds"], 7200);

    ada.kill_uploaders();
    ada.bed.home().sh(&format!("touch -d '3 hours ago' .config/crabbox/state/leases/{id}.json"));
    assert_eq!(ada.json(&format!("status {id}"))["state"], "active", "the coordinator knows better than the record");
    ada.run(&["--id", &id], "true").succeeds();
}

#[test]
fn in_registered_mode_the_client_makes_the_box_and_the_coordinator_lists_it() {
    let (team, account) = (Team::new(), Team::with_cloud(&[]));
    let mut ada = team.user("ada");
    account.cloud().admit(&ada.bed);
    account.cloud().variables().iter().for_each(|(name, value)| ada.set(name, value));
    ada.set("CRABBOX_COORDINATOR_MODE", "registered");
    let id = ada.warmup("--provider hetzner");
    let listed = team.lease(&id);
    assert_eq!((&listed["registered"], &*word(&listed["state"])), (&true.into(), "active"));
    assert_eq!(account.cloud().machines(), [word(&listed["serverName"])]);
    ada.does(&format!("stop {id}")).succeeds().says("deleted lease=");
    assert_eq!(team.lease(&id)["state"], "released");
    assert_clean(&account, &ada);

    team.link.fail(Fault::Outage);
    ada.does("warmup").succeeds().says("not registered");
}
