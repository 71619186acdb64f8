//! `kill -9`, and a database that goes away.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crabbox_testbed::{Mishap, Postgres, wait_until};
use jiff::Timestamp;

use crate::leases::await_deletion;
use crate::*;

on_both!(a_kill_under_load_loses_no_acknowledged_event, a_kill_while_a_box_is_made_leaks_nothing);

fn a_kill_under_load_loses_no_acknowledged_event(database: Database) {
    let mut server = start(database, &[("CRABBOX_RATE_LIMIT", "1000000")]);
    let (alice, mut random) = (server.user("alice"), fastrand::Rng::with_seed(8));
    let acknowledged: [AtomicU64; 8] = Default::default();
    let write_until_cut_off = |number: usize| {
        let path = format!("/v1/runs/{}/upload", run_id(number));
        let next = || {
            let seq = acknowledged[number].load(Relaxed);
            json!({"events": output(seq + 1..seq + 2 + number as u64)}).to_string()
        };
        while let Ok(reply) = alice.try_send("POST", &path, &next()) {
            acknowledged[number].store(reply.is(200)["seq"].as_u64().unwrap(), Relaxed);
        }
    };
    for _ in 0..3 {
        let goals = acknowledged.each_ref().map(|seq| seq.load(Relaxed) + random.u64(10..40));
        std::thread::scope(|scope| {
            scope.spawn(|| at_once(acknowledged.len(), write_until_cut_off));
            let are_met = || acknowledged.iter().zip(goals).all(|(seq, goal)| seq.load(Relaxed) >= goal);
            let waited = scope.spawn(move || wait_until("every writer is under way", are_met)).join();
            server.kill();
            waited.unwrap();
        });
        server.restart();
        for (number, seq) in acknowledged.iter().enumerate() {
            let log = alice.get(&format!("/v1/runs/{}/logs", run_id(number))).text;
            let stored = log.lines().count() as u64;
            assert!(stored >= seq.load(Relaxed) && log == printed(1..stored + 1), "{seq:?} were acknowledged: {log}");
        }
    }
}

fn a_kill_while_a_box_is_made_leaks_nothing(database: Database) {
    let mut fleet = Fleet::hetzner(database, &[]);
    let (alice, lease) = (fleet.server.user("alice"), json!({"id": "cbx_0123456789ab"}));
    fleet.cloud.intercept(|call| call.launches().map(|_| Mishap::Hang));
    let (own, request) = (path(&lease, ""), fleet.request(json!({})).to_string());
    let asking = std::thread::spawn(move || alice.try_send("PUT", &own, &request).is_err());
    wait_until("the machine exists", || !fleet.cloud.machines().is_empty());
    fleet.server.restart();
    assert!(asking.join().unwrap());
    assert!(text(&await_deletion(&fleet, &lease, "failed")["failureError"]).contains("stopped"));
}

#[test]
fn only_its_own_orphans_are_deleted_after_a_backup_is_restored() {
    let mut fleet = Fleet::hetzner(Database::Sqlite, &[]);
    let variables = fleet.cloud.variables();
    let another = Coordinator::with(BINARY, Database::Sqlite, &variables);
    fleet.lease(&another.user("bob"), json!({}));
    let developer = variables.iter().fold(fleet.bed.repo("app", ""), |repo, (name, value)| repo.with_env(name, value));
    developer.crabbox(&["warmup", "--provider", "hetzner", "--class", "tiny"]).succeeds();
    let alice = fleet.server.user("alice");
    fleet.lease(&alice, json!({}));
    let spared = fleet.cloud.leftovers();

    fleet.server.stop().succeeds();
    let disk = fleet.server.bed().home();
    disk.sh("cp -R .config backup");
    fleet.server.restart();
    fleet.lease(&alice, json!({}));
    assert_eq!(fleet.cloud.machines().len(), 4);
    fleet.server.kill();
    disk.sh("rm -r .config && mv backup .config");
    fleet.server.restart();
    wait_until("the orphan goes", || alice.get("/metrics").text.contains("crabbox_orphans_deleted_total 1"));
    assert_eq!(fleet.cloud.leftovers(), spared);
}

#[test]
fn it_rides_out_a_crash_of_postgres_which_it_reaches_by_tls() {
    let mut postgres = Postgres::with_tls();
    let (url, authority) = (format!("{}?sslmode=verify-full", postgres.url()), postgres.authority());
    let stranger = Testbed::local(BINARY);
    let unsure = stranger
        .root()
        .with_env("CRABBOX_ADMIN_TOKEN", crabbox_testbed::ADMIN_TOKEN)
        .with_env("CRABBOX_DATABASE_URL", &url);
    assert!(unsure.crabbox(&["coordinator", "serve", "--listen", "127.0.0.1:0"]).says("certificate").code != Some(0));

    let server =
        start(Database::Sqlite, &[("CRABBOX_DATABASE_URL", &url), ("SSL_CERT_FILE", authority.to_str().unwrap())]);
    let (alice, id) = (server.user("alice"), run_id(1));
    upload(&alice, &id, json!({}), output(1..3)).is(200);
    let mut socket = alice.control();
    assert_eq!(socket.ask(json!({"type": "subscribe_run", "runID": id}))["nextSeq"], 2);
    postgres.stop();
    alice.get("/v1/health").refuses(503, "unavailable");
    upload(&alice, &id, json!({}), output(3..5)).refuses(503, "unavailable");
    postgres.resume();
    wait_until("it is back", || upload(&alice, &id, json!({}), output(3..5)).status == 200);
    assert_eq!(each(&socket.next_frame()["events"], "seq"), json!([3, 4]));
}

#[test]
fn an_outage_of_the_database_is_not_a_leases_idleness() {
    let mut postgres = Postgres::start();
    let server = start(Database::Sqlite, &[("CRABBOX_DATABASE_URL", &format!("{}?sslmode=disable", postgres.url()))]);
    let alice = server.user("alice");
    let time = |value: &Value| text(value).parse::<Timestamp>().unwrap();
    // On a busy machine, a short timeout may be over before the outage is long enough to be one.
    let outlasted = [8, 20, 50].into_iter().find_map(|seconds| {
        let lease = register(&alice, &format!("box-{seconds}"));
        let beat = alice.post(&path(&lease, "/heartbeat"), json!({"idleTimeoutSeconds": seconds})).is(200);
        let deadline = time(&beat["lease"]["expiresAt"]);
        postgres.stop();
        let is_in_time = Timestamp::now() + Duration::from_secs(6) < deadline;
        wait_until("the idle timeout is over", || Timestamp::now() > deadline);
        postgres.resume();
        is_in_time.then_some((lease, deadline))
    });
    let (lease, deadline) = outlasted.expect("one of the timeouts is long enough");
    let mut expires_at = None;
    wait_until("it is back", || {
        let reply = alice.get(&path(&lease, ""));
        expires_at = (reply.status == 200).then(|| time(&reply.is(200)["lease"]["expiresAt"]));
        expires_at.is_some()
    });
    assert!(expires_at >= Some(deadline + Duration::from_secs(20)), "{expires_at:?}");
}
