//! The WebSocket.

use crabbox_testbed::Control;

use crate::*;

on_both!(events_are_pushed_from_any_replica_and_can_be_resumed, a_slow_reader_holds_up_nobody);

fn subscribe(user: &Api, run: &str, after: u64) -> Control {
    let mut socket = user.control();
    socket.send(json!({"type": "subscribe_run", "runID": run, "after": after}));
    socket
}

/// The events up to `last`, checked to follow on from `after`.
fn receive(socket: &mut Control, mut after: u64, last: u64) -> Vec<Value> {
    let mut events = Vec::new();
    while after < last {
        let mut frame = socket.next_frame();
        for event in frame["events"].as_array_mut().expect("a frame of events").drain(..) {
            after += 1;
            assert_eq!(event["seq"], after);
            events.push(event);
        }
        assert_eq!(frame["nextSeq"], after);
    }
    events
}

fn events_are_pushed_from_any_replica_and_can_be_resumed(database: Database) {
    let server = start(database, &[]);
    let (writer, id, other) = (server.user("alice"), run_id(1), second(&server, database));
    let reader = writer.at(other.as_ref().unwrap_or(&server).address());
    upload(&writer, &id, json!({}), json!([])).is(200);
    let mut socket = subscribe(&reader, &id, 0);
    assert_eq!(socket.next_frame(), json!({"type": "run_events", "runID": id, "events": [], "nextSeq": 0}));
    for seq in 1..=40 {
        upload(&writer, &id, json!({}), output(seq..seq + 1)).is(200);
        assert_eq!(receive(&mut socket, seq - 1, seq)[0]["data"], printed(seq..seq + 1));
        socket.send(json!({"type": "ack", "runID": id, "seq": seq}));
    }
    drop(socket);

    upload(&writer, &id, json!({}), output(41..301)).is(200);
    let mut socket = subscribe(&reader, &id, 40);
    assert_eq!(receive(&mut socket, 40, 140).len(), 100);
    receive(&mut socket, 140, 300);
    upload(&writer, &id, json!({"state": "succeeded", "eventCount": 300}), json!([])).is(200);
    assert_eq!(socket.next_frame()["ended"], true);
}

fn a_slow_reader_holds_up_nobody(database: Database) {
    let server = start(database, &[]);
    let (alice, id) = (server.user("alice"), run_id(1));
    upload(&alice, &id, json!({}), json!([])).is(200);
    let (mut stalled, mut quick) = (subscribe(&alice, &id, 0), subscribe(&alice, &id, 0));
    // More than the sockets' buffers hold.
    let (data, count) = ("x".repeat(250 << 10), 48);
    for seq in 1..=count {
        upload(&alice, &id, json!({}), json!([{"seq": seq, "type": "stdout", "data": data}])).is(200);
        receive(&mut quick, seq - 1, seq);
    }
    let lease = register(&alice, "mine");
    assert_eq!(quick.ask(json!({"type": "heartbeat", "leaseID": lease["id"]}))["ok"], true);

    // It has missed nothing, whether or not it was dropped meanwhile.
    let mut seen = 0;
    while seen < count {
        match stalled.try_next_frame() {
            Ok(frame) => {
                let next = frame["nextSeq"].as_u64().unwrap();
                assert_eq!(each(&frame["events"], "seq"), Value::from_iter(seen + 1..=next));
                seen = next;
            }
            Err(_) => stalled = subscribe(&alice, &id, seen),
        }
    }
}

#[test]
fn each_frame_gets_its_answer_until_the_token_is_revoked() {
    let server = start(Database::Sqlite, &[]);
    let [alice, bob] = ["alice", "bob"].map(|name| server.user(name));
    register(&alice, "mine");
    register(&bob, "his");
    upload(&bob, &run_id(1), json!({}), json!([])).is(200);
    let mut socket = alice.control();
    let beat = socket.ask(json!({"type": "heartbeat", "leaseID": "mine", "idleTimeoutSeconds": 7200}));
    assert!(beat["ok"] == true && beat["expiresAt"] == alice.get("/v1/leases/mine").is(200)["lease"]["expiresAt"]);
    let refused = socket.ask(json!({"type": "heartbeat", "leaseID": "his"}));
    assert_eq!(refused, json!({"type": "heartbeat", "leaseID": "his", "ok": false, "error": "not_found"}));
    let theirs = json!({"type": "subscribe_run", "runID": run_id(1)}).to_string();
    let mistakes = [
        ("{", "invalid_json"),
        (r#"{"type": "ack"}"#, "invalid_message"),
        (r#"{"type": "dance"}"#, "unknown_type"),
        (&theirs, "not_found"),
    ];
    for (frame, code) in mistakes {
        assert_eq!(socket.ask(frame)["code"], code);
    }
    assert_eq!(socket.ask(json!({"type": "ping"})), json!({"type": "pong"}));

    let token = server.admin().get("/v1/admin/tokens?owner=alice").is(200)["tokens"][0].take();
    server.admin().send("DELETE", &format!("/v1/admin/tokens/{}", text(&token["id"])), "").is(200);
    assert!(socket.try_next_frame().unwrap_err().contains("token"));
}
