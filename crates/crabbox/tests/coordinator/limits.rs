//! Limits on leases, on money, and on the size and rate of requests.

use std::io::{Read, Write};
use std::net::TcpStream;

use crabbox_testbed::{ADMIN_TOKEN, wait_until};

use crate::*;

on_both!(a_rush_of_requests_does_not_overspend, a_rush_of_requests_gets_no_more_leases_than_allowed);

const RATES: (&str, &str) = ("CRABBOX_COST_RATES_JSON", r#"{"hetzner:CCX13": 0.1, "hetzner:cpx22": 5}"#);

/// Each user asks this many times at once, on every replica. Returns how many leases each got.
fn rush(fleet: &Fleet, database: Database, users: &[Api], times: usize) -> Vec<usize> {
    let other = second(&fleet.server, database);
    let replicas = [&fleet.server, other.as_ref().unwrap_or(&fleet.server)].map(Coordinator::address);
    let request = fleet.request(json!({"ttlSeconds": 3600}));
    let replies = at_once(users.len() * times, |number| {
        users[number / times].at(replicas[number % 2]).post("/v1/leases", request.clone())
    });
    replies.iter().filter(|reply| reply.status != 201).for_each(|reply| reply.refuses(429, "cost_limit_exceeded"));
    replies.chunks(times).map(|replies| replies.iter().filter(|reply| reply.status == 201).count()).collect()
}

fn a_rush_of_requests_does_not_overspend(database: Database) {
    let caps = [RATES, ("CRABBOX_MAX_MONTHLY_USD", "0.3"), ("CRABBOX_MAX_MONTHLY_USD_PER_OWNER", "0.2")];
    let (fleet, month) = (Fleet::hetzner(database, &caps), this_month());
    let (users, admin) = (["alice", "bob"].map(|name| fleet.server.user(name)), fleet.server.admin());
    let got = rush(&fleet, database, &users, 8);
    assert!(got == [1, 2] || got == [2, 1], "{got:?}");
    assert_eq!(fleet.cloud.machines().len(), 3);

    let all = admin.get(&format!("/v1/usage?scope=all&month={month}")).is(200);
    let (usage, limits) = (&all["usage"], &all["limits"]);
    assert!(usage["leases"] == 3 && usage["activeLeases"] == 3 && usage["reservedUSD"] == 0.3, "{all}");
    assert!(limits["maxMonthlyUSD"] == 0.3 && limits["maxMonthlyUSDPerOwner"] == 0.2 && limits["maxActiveLeases"] == 0);
    assert_eq!(each(&usage["byOwner"], "leases"), json!(got));
    assert_eq!(
        [each(&usage["byProvider"], "key"), each(&usage["byServerType"], "key")],
        [json!(["hetzner"]), json!(["ccx13"])]
    );
    assert!(text(&usage["byDay"][0]["key"]).starts_with(&month));
    let own = || users[0].get(&format!("/v1/usage?scope=all&owner=bob&month={month}")).is(200)["usage"].take();
    assert_eq!(each(&own()["byOwner"], "key"), json!(["alice"]));
    wait_until("time costs money", || own()["estimatedUSD"].as_f64() > Some(0.0) && own()["runtimeSeconds"] != 0);
    assert_eq!(admin.get("/v1/usage?scope=org&org=acme&month=2020-02").is(200)["usage"]["leases"], 0);
    admin.get("/v1/usage?month=2020-13").refuses(400, "invalid_request");
}

fn this_month() -> String {
    jiff::Timestamp::now().strftime("%Y-%m").to_string()
}

fn a_rush_of_requests_gets_no_more_leases_than_allowed(database: Database) {
    let caps = [
        ("CRABBOX_MAX_ACTIVE_LEASES_PER_OWNER", "1"),
        ("CRABBOX_MAX_ACTIVE_LEASES_PER_ORG", "2"),
        ("CRABBOX_CAPACITY_ADMIN_OWNERS", "Lead, other"),
        ("CRABBOX_MAX_ACTIVE_LEASES_PER_CAPACITY_ADMIN", "2"),
        ("CRABBOX_MAX_ACTIVE_LEASES", "-1"),
    ];
    let fleet = Fleet::hetzner(database, &caps);
    let users = [("lead", "ops"), ("a", "acme"), ("b", "acme"), ("c", "acme")];
    let users = users.map(|(owner, org)| fleet.server.api(&fleet.server.token(owner, org)));
    let mut got = rush(&fleet, database, &users, 4);
    got[1..].sort();
    assert_eq!((got, fleet.cloud.machines().len()), (vec![2, 0, 1, 1], 4));

    let held = users[0].get("/v1/leases").is(200)["leases"][0].take();
    users[0].post(&path(&held, "/release"), json!({})).is(200);
    wait_until("the place is free", || users[0].post("/v1/leases", fleet.request(json!({}))).status == 201);
}

#[test]
fn a_dearer_fallback_cannot_pass_the_cap() {
    let fleet = Fleet::hetzner(Database::Sqlite, &[RATES, ("CRABBOX_MAX_MONTHLY_USD_PER_ORG", "1")]);
    fleet.cloud.refuse("ccx13", "resource_limit_exceeded");
    fleet.server.user("alice").post("/v1/leases", fleet.request(json!({}))).refuses(429, "cost_limit_exceeded");
    wait_until("the machine goes", || fleet.cloud.leftovers().is_empty());
}

#[test]
fn oversized_and_malformed_bodies_are_refused() {
    let server = start(Database::Sqlite, &[]);
    let (alice, run) = (server.user("alice"), run_id(1));
    let padded = |bytes| json!({"padding": "x".repeat(bytes)});
    alice.post("/v1/leases", padded(64 << 10)).refuses(413, "too_large");
    alice.post(&format!("/v1/runs/{run}/upload"), padded(4 << 20)).refuses(413, "too_large");
    upload(&alice, &run, json!({}), json!([{"seq": 1, "type": "stdout", "data": "x".repeat(257 << 10)}]))
        .refuses(413, "too_large");
    server.api("").post(&format!("/v1/runs/{run}/upload"), padded(3 << 20)).refuses(401, "unauthorized");
    let crowded = json!({"results": {"failed": vec![json!({}); 50_000]}});
    upload(&alice, &run, crowded, json!([])).refuses(400, "invalid_request");
    upload(&alice, &run, json!({"label": "\",[{".repeat(50_000)}), json!([])).is(200);
    let lease = register(&alice, "mine");
    alice.post(&path(&lease, "/heartbeat"), json!({"telemetry": padded(17 << 10)})).refuses(413, "too_large");

    // One is refused by its header before it is sent, and one that gives no length as it arrives.
    let chunked = format!(
        "transfer-encoding: chunked\r\n\r\n{}0\r\n\r\n",
        format!("8000\r\n{}\r\n", " ".repeat(0x8000)).repeat(3)
    );
    for rest in ["content-length: 1000000000000\r\n\r\n", &chunked] {
        let (mut stream, mut status) = (TcpStream::connect(server.address()).unwrap(), [0; 12]);
        write!(stream, "POST /v1/runs HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {ADMIN_TOKEN}\r\n{rest}").unwrap();
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 413");
    }

    let deep = format!(r#"{{"telemetry": {}}}"#, "[".repeat(10_000));
    for body in ["{", "[]", "null", r#"{"command": 7}"#, &deep] {
        alice.send("POST", "/v1/runs", body).refuses(400, "invalid_request");
    }
    alice.get("/v1/runs?limit=many").refuses(400, "invalid_request");
    alice.send("POST", "/v1/runs", "\u{feff}{\r\n\"command\": null, \"unheardOf\": 1}\r\n").is(201);
}

#[test]
fn a_flood_is_refused_and_others_are_served() {
    let server = start(Database::Sqlite, &[("CRABBOX_RATE_LIMIT", "1")]);
    let [alice, bob] = ["alice", "bob"].map(|name| server.user(name));
    let mut socket = alice.control();
    for flooder in [&alice, &server.api("wrong")] {
        wait_until("the flood is refused", || {
            let refused = at_once(8, |_| flooder.get("/v1/whoami")).into_iter().find(|reply| reply.status == 429);
            refused
                .inspect(|reply| assert!(reply.headers["retry-after"] == "1" && reply.text.contains("rate_limited")))
                .is_some()
        });
        bob.get("/v1/whoami").is(200);
    }
    wait_until("health counts too", || server.api("").get("/v1/health").status == 429);
    wait_until("frames count too", || socket.ask(json!({"type": "ping"}))["code"] == "rate_limited");
    wait_until("it passes", || alice.get("/v1/whoami").status == 200);
}

on_both!(a_long_list_leaves_out_the_failed_tests_of_its_oldest_runs);

fn a_long_list_leaves_out_the_failed_tests_of_its_oldest_runs(database: Database) {
    let server = start(database, &[]);
    let alice = server.user("alice");
    let results = json!({"failures": 100, "failed": vec![json!({"message": "x".repeat(8000)}); 100]});
    (0..24).for_each(|number| drop(upload(&alice, &run_id(number), json!({"results": results}), json!([])).is(200)));
    let listed = each(&alice.get("/v1/runs").is(200)["runs"], "results");
    let count = |results: &Value| results["failed"].as_array().map_or(0, Vec::len);
    assert_eq!([count(&listed[0]), count(&listed[23])], [100, 0]);
    assert_eq!(listed[23]["failures"], 100);
    assert_eq!(count(&alice.get(&format!("/v1/runs/{}", run_id(0))).is(200)["run"]["results"]), 100);
}
