//! Tokens, and who sees what.

use crabbox_testbed::{ADMIN_TOKEN, wait_until};

use crate::*;

on_both!(a_token_works_until_it_is_revoked_or_expires, users_see_only_what_is_theirs_or_shared);

const SHARED: &str = "a-token-that-the-whole-team-shares-0";

fn a_token_works_until_it_is_revoked_or_expires(database: Database) {
    let server = start(database, &[("CRABBOX_LOG", "debug")]);
    let (admin, other) = (server.admin(), second(&server, database));
    let issued = admin.post("/v1/admin/tokens", json!({"owner": " Alice@Example.com ", "label": "laptop"})).is(201);
    let (secret, id) = (text(&issued["secret"]), text(&issued["token"]["id"]));
    let alice = other.as_ref().unwrap_or(&server).api(secret);
    let identity = alice.with_header("x-crabbox-owner", "bob").get("/v1/whoami").is(200);
    assert_eq!([&identity["owner"], &identity["org"], &identity["auth"]], ["alice@example.com", "default", "user"]);
    assert_eq!(identity["tokenExpiresAt"], issued["token"]["expiresAt"]);

    let listed = admin.get("/v1/admin/tokens?owner=alice@example.com");
    assert_eq!(each(&listed.is(200)["tokens"], "label"), json!(["laptop"]));
    let secret_part = &secret[17..];
    assert!(!listed.text.contains(secret_part));
    server.api(&format!("{}{}", &secret[..17], "0".repeat(64))).get("/v1/whoami").refuses(401, "unauthorized");
    server.bed().root().sh(&format!("! grep -r -e {secret_part} -e {ADMIN_TOKEN} home log"));

    for _ in 0..2 {
        assert!(admin.send("DELETE", &format!("/v1/admin/tokens/{id}"), "").is(200)["token"]["revokedAt"].is_string());
    }
    assert!(text(&alice.get("/v1/whoami").is(401)["message"]).contains("revoked"));
    admin.send("DELETE", "/v1/admin/tokens/tok_none", "").refuses(404, "not_found");

    let brief = admin.post("/v1/admin/tokens", json!({"owner": "bob", "ttlSeconds": 1})).is(201);
    let bob = server.api(text(&brief["secret"]));
    wait_until("the token expires", || bob.get("/v1/whoami").text.contains("expired"));
}

#[test]
fn every_route_but_health_and_login_needs_a_token() {
    let server = start(Database::Sqlite, &[("CRABBOX_SHARED_TOKEN", SHARED), ("CRABBOX_SHARED_OWNER", "ci")]);
    let for_admins = "GET /v1/pool, GET /v1/admin/leases, GET /v1/admin/lease-audit, POST /v1/admin/leases/x/release, \
        POST /v1/admin/leases/x/delete, GET /v1/admin/tokens, POST /v1/admin/tokens, DELETE /v1/admin/tokens/x, \
        PUT /v1/ready-pools/x";
    let for_users = "GET /metrics, GET /v1/whoami, GET /v1/control, GET /v1/usage, GET /v1/providers/local/readiness, \
        GET /v1/leases, POST /v1/leases, PUT /v1/leases/x, POST /v1/leases/x/access, GET /v1/runs, POST /v1/runs, \
        POST /v1/runs/x/upload, GET /v1/runs/x/logs, GET /v1/ready-pools, POST /v1/ready-pools/x/borrow";
    let ask = |token: &str, route: &str| {
        route.split_once(' ').map(|(method, path)| server.api(token).send(method, path, "")).unwrap()
    };
    for route in for_admins.split(", ").chain(for_users.split(", ")) {
        ask("", route).refuses(401, "unauthorized");
    }
    for_admins.split(", ").for_each(|route| ask(SHARED, route).refuses(403, "forbidden"));
    for wrong in [&ADMIN_TOKEN[1..], &ADMIN_TOKEN.to_uppercase(), "cbxu_"] {
        assert_eq!(ask(wrong, "GET /v1/whoami").headers["www-authenticate"], "Bearer");
    }
    assert_eq!(ask("", "GET /v1/health").is(200), json!({"ok": true, "service": "crabbox-coordinator", "extras": 1}));
    ask("", "POST /v1/auth/github/start").refuses(501, "github_login_unavailable");
    ask("", "POST /v1/auth/github/poll").refuses(501, "github_login_unavailable");
    ask(SHARED, "GET /v1/nothing").refuses(404, "not_found");
    ask(SHARED, "DELETE /v1/runs").refuses(405, "method_not_allowed");

    let claiming = |token| {
        server
            .api(token)
            .with_header("x-crabbox-owner", "Eve")
            .with_header("x-crabbox-org", "ops")
            .get("/v1/whoami")
            .is(200)
    };
    assert_eq!(claiming(SHARED), json!({"owner": "ci", "org": "default", "auth": "shared", "extras": 1}));
    assert_eq!(
        claiming(ADMIN_TOKEN),
        json!({"owner": "eve", "org": "ops", "auth": "admin", "admin": true, "extras": 1})
    );
}

fn users_see_only_what_is_theirs_or_shared(database: Database) {
    let server = start(database, &[]);
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| server.user(name));
    let outsider = server.api(&server.token("dave", "elsewhere"));
    let (lease, run) = (register(&alice, "cbx_00000000000a"), run_id(1));
    upload(&alice, &run, json!({"leaseID": lease["id"]}), output(1..2)).is(200);
    // Naming another's lease in a run, or a lease after another's run, shares nothing.
    upload(&carol, &run_id(2), json!({"leaseID": lease["id"]}), output(1..2)).is(200);
    alice.get(&format!("/v1/runs/{}", run_id(2))).refuses(404, "not_found");

    let sees = |user: &Api| {
        let lists = [("leases", &lease["id"]), ("runs", &json!(run))];
        let listed = lists.map(|(list, id)| {
            each(&user.get(&format!("/v1/{list}")).is(200)[list], "id").as_array().unwrap().contains(id)
        });
        let runs = ["", "/events", "/logs"].map(|part| format!("/v1/runs/{run}{part}"));
        let leases = [path(&lease, ""), path(&lease, "/share"), format!("/v1/leases/{}", text(&lease["slug"]))];
        let found = runs.iter().chain(&leases).map(|path| user.get(path));
        let used = ["/heartbeat", "/access"].map(|action| user.post(&path(&lease, action), json!({})));
        let all: Vec<_> = found
            .chain(used)
            .inspect(|reply| assert!([200, 404].contains(&reply.status), "{reply:?}"))
            .map(|reply| reply.status == 200)
            .chain(listed)
            .collect();
        assert!(all.iter().all(|one| *one == all[0]), "{all:?}");
        all[0]
    };
    let who_sees = || [&alice, &server.admin(), &bob, &carol, &outsider].map(sees);
    assert_eq!(who_sees(), [true, true, false, false, false]);
    bob.post(&path(&lease, "/release"), json!({})).refuses(404, "not_found");
    bob.put(&path(&lease, "/registration"), json!({"provider": "exec"})).refuses(409, "lease_id_conflict");
    upload(&bob, &run, json!({}), output(2..3)).refuses(409, "run_id_conflict");

    assert_eq!(
        alice.put(&path(&lease, "/share"), json!({"users": ["Bob", "bob"]})).is(200)["share"]["users"],
        json!(["bob"])
    );
    assert_eq!(who_sees(), [true, true, true, false, false]);
    assert_eq!(each(&bob.get("/v1/runs").is(200)["runs"], "id"), json!([run]));
    bob.post(&path(&lease, "/release"), json!({})).refuses(403, "forbidden");
    bob.put(&path(&lease, "/share"), json!({"org": true})).refuses(403, "forbidden");
    bob.post(&format!("/v1/runs/{run}/finish"), json!({"exitCode": 0})).refuses(403, "forbidden");

    alice.put(&path(&lease, "/share"), json!({"org": true})).is(200);
    assert_eq!(who_sees(), [true, true, true, true, false]);
    alice.send("DELETE", &path(&lease, "/share"), "").is(200);
    assert_eq!(who_sees(), [true, true, false, false, false]);
}

#[test]
fn a_shared_lease_cannot_stand_in_for_a_users_own() {
    let server = start(Database::Sqlite, &[]);
    let [alice, bob] = ["alice", "bob"].map(|name| server.user(name));
    alice.put("/v1/leases/static_box/registration", json!({"provider": "ssh", "slug": "big"})).is(200);
    bob.put("/v1/leases/big/registration", json!({"provider": "ssh", "slug": "big"})).is(200);
    bob.put("/v1/leases/big/share", json!({"org": true})).is(200);
    assert_eq!(alice.get("/v1/leases/big").is(200)["lease"]["id"], "static_box");
}

on_both!(two_users_register_the_same_static_host);

fn two_users_register_the_same_static_host(database: Database) {
    let server = start(database, &[]);
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| server.user(name));
    let [first, second, again] = [&alice, &bob, &bob].map(|user| register(user, "static_box"));
    assert!(first["id"] == "static_box" && second["id"] != "static_box" && again["id"] == second["id"], "{second}");
    for (number, user) in [&alice, &bob].into_iter().enumerate() {
        upload(user, &run_id(number), json!({"leaseID": "static_box"}), output(1..2)).is(200);
    }

    // A lease with a second id, real or made to look so, gives no right to the first.
    let second_id = text(&second["id"]);
    register(&alice, "other_box");
    register(&bob, &second_id.replace("static_box", "other_box"));
    for id in ["static_box", "other_box"] {
        bob.put(&format!("/v1/leases/{id}/registration"), json!({"provider": "exec"}))
            .refuses(409, "lease_id_conflict");
        assert_eq!(alice.get(&format!("/v1/leases/{id}")).is(200)["lease"]["owner"], "alice");
    }
    bob.get("/v1/leases/other_box").refuses(404, "not_found");
    assert_eq!(register(&bob, second_id)["registeredAs"], "static_box");

    // Each reaches their own by the id that their machine knows.
    bob.put("/v1/leases/static_box/share", json!({"users": ["carol"]})).is(200);
    assert_eq!(each(&carol.get("/v1/leases").is(200)["leases"], "owner"), json!(["bob"]));
    for query in [String::new(), format!("?leaseID={}", text(&second["id"]))] {
        assert_eq!(each(&carol.get(&format!("/v1/runs{query}")).is(200)["runs"], "id"), json!([run_id(1)]));
    }
    carol.get(&format!("/v1/runs/{}", run_id(1))).is(200);
    carol.get(&format!("/v1/runs/{}", run_id(0))).refuses(404, "not_found");
    assert_eq!(bob.post("/v1/leases/static_box/release", json!({})).is(200)["lease"]["id"], second["id"]);
    assert_eq!(alice.get("/v1/leases/static_box").is(200)["lease"]["state"], "active");

    // An ended lease does not hide a shared one.
    assert_eq!(bob.get("/v1/leases/static_box").is(200)["lease"]["owner"], "bob");
    alice.put("/v1/leases/static_box/share", json!({"users": ["bob"]})).is(200);
    assert_eq!(bob.get("/v1/leases/static_box").is(200)["lease"]["owner"], "alice");
}
