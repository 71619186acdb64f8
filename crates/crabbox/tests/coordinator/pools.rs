//! Lending boxes.

use std::collections::BTreeSet;
use std::sync::Mutex;

use crate::leases::await_deletion;
use crate::*;

on_both!(no_box_goes_to_two_borrowers, a_box_passes_to_another_user_only_in_a_shared_pool);

const POOL: &str = "/v1/ready-pools/acme%2Fapp";

fn ask(user: &Api, action: &str, body: Value) -> Reply {
    user.post(&format!("{POOL}/{action}"), body)
}

fn stock(user: &Api, id: &str) {
    ask(user, "register", json!({"leaseID": register(user, id)["id"], "compatibilityKey": "node22"})).is(200);
}

fn loan(borrowed: &Value) -> Value {
    json!({"leaseID": borrowed["entry"]["leaseID"], "borrowToken": borrowed["entry"]["borrowToken"]})
}

fn no_box_goes_to_two_borrowers(database: Database) {
    let server = start(database, &[]);
    let (alice, other) = (server.user("alice"), second(&server, database));
    let replicas = [alice.clone(), alice.at(other.as_ref().unwrap_or(&server).address())];
    (0..3).for_each(|number| stock(&alice, &format!("box{number}")));
    let out = Mutex::new(BTreeSet::new());
    let loans = at_once(12, |number| {
        let lent = (0..10).map(|_| ask(&replicas[number % 2], "borrow", json!({}))).filter(|reply| {
            if reply.status == 409 {
                return false;
            }
            let loan = loan(&reply.is(200));
            assert!(out.lock().unwrap().insert(loan["leaseID"].to_string()), "{loan} is out twice");
            ask(&replicas[0], "heartbeat", loan.clone()).is(200);
            out.lock().unwrap().remove(&loan["leaseID"].to_string());
            ask(&replicas[1], "return", loan).is(200)["entry"]["state"] == "ready"
        });
        lent.count()
    });
    let (loans, metrics) = (loans.iter().sum::<usize>(), alice.get(&format!("{POOL}/metrics")).is(200));
    assert!(loans >= 3 && metrics["counts"]["ready"] == 3);
    assert_eq!(metrics["counters"], json!({"borrows": loans, "returns": loans, "misses": 120 - loans}));

    let fill = json!({"minReady": 5, "claim": true});
    let claims = at_once(8, |number| ask(&replicas[number % 2], "reconcile", fill.clone()).is(200)["claim"].take());
    let claims: Vec<_> = claims.into_iter().filter(Value::is_object).collect();
    assert_eq!(claims.len(), 2);
    assert_eq!(ask(&alice, "release-fill-claim", claims[0].clone()).is(200)["counts"]["claims"], 1);
    let again = ask(&alice, "reconcile", fill).is(200);
    assert!(again["claim"].is_object() && again["capped"] == true && again["satisfied"] == false, "{again}");
}

fn a_box_passes_to_another_user_only_in_a_shared_pool(database: Database) {
    let server = start(database, &[]);
    let ([alice, bob], admin) = (["alice", "bob"].map(|name| server.user(name)), server.admin());
    let is_empty_for = |user: &Api| ask(user, "borrow", json!({})).refuses(409, "pool_empty");
    stock(&alice, "private");
    [&bob, &admin].into_iter().for_each(is_empty_for);
    assert_eq!(admin.put(POOL, json!({"shared": true})).is(200)["shared"], true);
    is_empty_for(&bob);
    assert_eq!(bob.get("/v1/ready-pools").is(200)["pools"], json!([]));

    stock(&alice, "open");
    is_empty_for(&server.api(&server.token("dave", "elsewhere")));
    ask(&bob, "borrow", json!({"compatibilityKey": "node20"})).refuses(409, "pool_empty");
    let borrowed = ask(&bob, "borrow", json!({"compatibilityKey": "node22", "heartbeat": true})).is(200);
    assert!(borrowed["lease"]["id"] == "open" && borrowed["entry"]["borrowExpiresAt"].is_string());
    let seen = alice.get(POOL).is(200)["pool"].take();
    assert_eq!([each(&seen, "borrowedBy"), each(&seen, "borrowToken")], [json!([null, "bob"]), json!([null, null])]);
    bob.post("/v1/leases/open/heartbeat", json!({})).is(200);
    bob.post("/v1/leases/open/release", json!({})).refuses(403, "forbidden");
    ask(&alice, "register", json!({"leaseID": "open"})).refuses(409, "lease_in_use");
    ask(&alice, "return", loan(&borrowed)).refuses(409, "not_borrowed");
    ask(&bob, "return", json!({"leaseID": "open", "borrowToken": "old"})).refuses(409, "not_borrowed");

    ask(&bob, "return", loan(&borrowed)).is(200);
    ask(&bob, "return", loan(&borrowed)).refuses(409, "not_borrowed");
    bob.get("/v1/leases/open").refuses(404, "not_found");
    admin.put(POOL, json!({"shared": false})).is(200);
    is_empty_for(&bob);
}

#[test]
fn a_lent_host_is_not_taken_for_the_borrowers_own_of_that_name() {
    let server = start(Database::Sqlite, &[]);
    let [alice, bob] = ["alice", "bob"].map(|name| server.user(name));
    server.admin().put(POOL, json!({"shared": true})).is(200);
    stock(&alice, "static_box");
    register(&bob, "static_box");
    let borrowed = ask(&bob, "borrow", json!({})).is(200);
    for action in ["heartbeat", "return"] {
        assert_eq!(ask(&bob, action, loan(&borrowed)).is(200)["lease"]["owner"], "alice");
    }
}

#[test]
fn a_drained_box_is_deleted() {
    let fleet = Fleet::hetzner(Database::Sqlite, &[]);
    let alice = fleet.server.user("alice");
    let lease = fleet.lease(&alice, json!({"keep": true}));
    assert_eq!(ask(&alice, "register", json!({"leaseID": lease["slug"]})).is(200)["entry"]["sshHost"], lease["host"]);
    let borrowed = ask(&alice, "borrow", json!({"provider": "hetzner"})).is(200);
    let returned =
        ask(&alice, "return", merged(loan(&borrowed), json!({"result": "drain", "reason": "dirty"}))).is(200);
    assert_eq!([&returned["entry"]["state"], &returned["entry"]["reason"]], ["draining", "dirty"]);
    await_deletion(&fleet, &lease, "released");
    assert_eq!(alice.get(POOL).is(200)["pool"], json!([]));
}
