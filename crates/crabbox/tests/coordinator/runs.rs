//! Recording runs, and reading them back.

use crabbox_testbed::wait_until;

use crate::*;

on_both!(uploads_leave_no_gap_or_repeat, a_run_can_be_recorded_step_by_step, the_oldest_runs_make_room);

fn uploads_leave_no_gap_or_repeat(database: Database) {
    let server = start(database, &[]);
    let (alice, id) = (server.user("alice"), run_id(1));
    let label = "nul \0 quote ' ?1 $1 🦀";
    let running =
        json!({"command": ["make"], "leaseID": "static_build", "slug": label, "label": label, "owner": "bob"});
    let ended = merged(running.clone(), json!({"state": "failed", "exitCode": 3, "eventCount": 700}));
    let send = |run: &Value, events| upload(&alice, &id, run.clone(), output(events)).is(200);
    assert_eq!(send(&running, 1..4), json!({"seq": 3}));
    assert_eq!(send(&running, 6..9), json!({"seq": 3}));
    assert_eq!(send(&running, 1..3), json!({"seq": 3}));
    assert_eq!(send(&ended, 2..501), json!({"seq": 500}));
    assert_eq!(alice.get(&format!("/v1/runs/{id}")).is(200)["run"]["state"], "running");
    upload(&alice, &id, running.clone(), json!([{"seq": 501, "type": "a"}, {"seq": 503, "type": "a"}]))
        .refuses(400, "invalid_request");
    assert_eq!(send(&ended, 501..701), json!({"seq": 700, "ended": true}));
    assert_eq!(send(&running, 701..702), json!({"seq": 700, "ended": true}));

    let log = alice.get(&format!("/v1/runs/{id}/logs"));
    assert_eq!(
        (log.headers["content-type"].to_str().unwrap(), log.text),
        ("text/plain; charset=utf-8", printed(1..701))
    );
    let page = |query: &str| alice.get(&format!("/v1/runs/{id}/events?{query}")).is(200);
    assert_eq!(each(&page("limit=9999")["events"], "seq"), Value::from_iter(1..=500));
    assert_eq!(
        (each(&page("after=698")["events"], "seq"), &page("after=698")["ended"]),
        (json!([699, 700]), &json!(true))
    );
    assert_eq!(page(&format!("after={}", u64::MAX))["events"], json!([]));

    upload(&alice, &run_id(2), json!({}), json!([])).is(200);
    let found = |query: &str| alice.get(&format!("/v1/runs?{query}")).is(200)["runs"].take();
    let run = &found("leaseID=static_build&state=failed&org=ACME")[0];
    assert!(
        run["owner"] == "alice" && run["label"] == label && run["exitCode"] == 3 && run["eventCount"] == 700,
        "{run}"
    );
    assert_eq!(
        [each(&found("limit=1"), "id"), found("owner=bob"), found("leaseID=%00")],
        [json!([run_id(2)]), json!([]), json!([])]
    );
}

fn a_run_can_be_recorded_step_by_step(database: Database) {
    let server = start(database, &[]);
    let alice = server.user("alice");
    let run = alice.post("/v1/runs", json!({"provider": "ssh", "command": ["make", "test"]})).is(201)["run"].take();
    let path = |part: &str| format!("/v1/runs/{}{part}", text(&run["id"]));
    assert!(run["state"] == "running" && run.get("exitCode").is_none());
    alice
        .post(&path("/events"), json!({"type": "lease.created", "phase": "leased", "leaseID": "cbx_0123456789ab"}))
        .is(201);
    let event = alice.post(&path("/events"), json!({"type": "stdout", "data": "so far\n"})).is(201)["event"].take();
    assert!(event["seq"] == 2 && event["runID"] == run["id"] && event["createdAt"].is_string());
    assert_eq!(alice.get(&path("/logs")).text, "so far\n");
    alice.post(&path("/telemetry"), json!({"telemetry": {"load1": 1}})).is(200);

    let chunks = vec!["é".repeat(32 << 10); 130];
    let results =
        json!({"format": "junit", "tests": 150, "files": vec!["a.xml"; 60], "failed": vec![json!({"name": "t"}); 150]});
    let finish = json!({"exitCode": 1, "commandMs": 5, "logChunks": chunks, "results": results, "telemetry": {"end": {"load1": 2}}});
    let run = alice.post(&path("/finish"), finish).is(200)["run"].take();
    assert!(
        run["state"] == "failed"
            && run["logTruncated"] == true
            && run["leaseID"] == "cbx_0123456789ab"
            && run["commandMs"] == 5
    );
    assert_eq!(["failed", "files"].map(|list| run["results"][list].as_array().unwrap().len()), [100, 50]);
    assert_eq!(run["telemetry"], json!({"start": {"load1": 1}, "samples": [{"load1": 1}], "end": {"load1": 2}}));
    assert!(alice.get(&path("/logs")).text == chunks[2..].concat());
    assert_eq!(alice.post(&path("/finish"), json!({"exitCode": 0})).is(200)["run"], run);
    assert_eq!(alice.post(&path("/events"), json!({"type": "lease.released"})).is(201)["event"]["seq"], 3);

    upload(&alice, &run_id(1), json!({"logBytes": u64::MAX}), json!([])).is(200);
    alice.post(&format!("/v1/runs/{}/events", run_id(1)), json!({"type": "stdout", "data": "more"})).is(201);
}

fn the_oldest_runs_make_room(database: Database) {
    let limits =
        [("CRABBOX_MAX_RUNS", "4"), ("CRABBOX_MAX_RUN_STORAGE_MB", "1"), ("CRABBOX_RECONCILE_INTERVAL", "100ms")];
    let server = start(database, &limits);
    let alice = server.user("alice");
    let kept = || each(&alice.get("/v1/runs").is(200)["runs"], "id");
    let await_kept =
        |numbers: &[usize]| wait_until("runs go", || kept() == Value::from_iter(numbers.iter().copied().map(run_id)));
    let add = |number, run, events| {
        upload(&alice, &run_id(number), merged(json!({"state": "succeeded"}), run), events).is(200)
    };
    add(1, json!({"state": "running"}), json!([]));
    add(2, json!({"startedAt": "2020-01-01T00:00:00Z"}), json!([]));
    await_kept(&[1]);
    (3..8).for_each(|number| drop(add(number, json!({}), json!([]))));
    await_kept(&[7, 6, 5, 4, 1]);
    let large =
        Value::from_iter((1..4).map(|seq| json!({"seq": seq, "type": "stdout", "data": "x".repeat(200 << 10)})));
    (8..10).for_each(|number| drop(add(number, json!({}), large.clone())));
    await_kept(&[9, 1]);

    let days_ago = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(48);
    let old = |seq| json!({"seq": seq, "type": "stdout", "data": "old", "createdAt": days_ago});
    add(10, json!({"state": "running", "startedAt": days_ago}), json!([old(1), old(2)]));
    wait_until("a silent run is given up", || {
        alice.get(&format!("/v1/runs/{}", run_id(10))).text.contains("abandoned")
    });
    assert_eq!(add(10, json!({"eventCount": 3}), json!([old(1)])), json!({"seq": 2}), "its client has more to send");
    assert_eq!(add(10, json!({"eventCount": 3}), output(3..4)), json!({"seq": 3, "ended": true}));
}
