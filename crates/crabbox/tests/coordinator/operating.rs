//! Starting, watching and stopping it.

use std::io::{Read, Write};
use std::net::TcpStream;

use crabbox_testbed::{ADMIN_TOKEN, wait_until};

use crate::*;

const SERVE: [&str; 4] = ["coordinator", "serve", "--listen", "127.0.0.1:0"];

#[test]
fn bad_settings_stop_it_from_starting() {
    let bed = Testbed::local(BINARY);
    bed.root().crabbox(&SERVE).fails(2, &["CRABBOX_ADMIN_TOKEN", "openssl rand"]);
    let root = bed.root().with_env("CRABBOX_ADMIN_TOKEN", ADMIN_TOKEN);
    let bad = [
        ("CRABBOX_ADMIN_TOKEN", &ADMIN_TOKEN[..31]),
        ("CRABBOX_SHARED_TOKEN", ADMIN_TOKEN),
        ("CRABBOX_DATABASE_URL", "mysql://user:sesame@127.0.0.1/db"),
        ("CRABBOX_DATABASE_URL", "postgres://user:sesame@127.0.0.1/db?unheard=1"),
        ("CRABBOX_MAX_MONTHLY_USD", "$100"),
        ("CRABBOX_MAX_ACTIVE_LEASES", "lots"),
        ("CRABBOX_COST_RATES_JSON", r#"{"ccx13": 1}"#),
        ("CRABBOX_TRUSTED_PROXIES", "10.0.0.0/8, proxy"),
        ("CRABBOX_RATE_LIMIT", "0"),
        ("CRABBOX_GITHUB_ALLOWED_ORGS", "acme"),
        ("CRABBOX_SESSION_SECRET", "sesame"),
    ];
    for (name, value) in bad {
        root.with_env(name, value).crabbox(&SERVE).fails(2, &[name]).omits("sesame").omits(&ADMIN_TOKEN[..31]);
    }
    root.crabbox(&["coordinator", "serve", "--listen", "8787"]).fails(2, &["8787", "--listen"]);
    assert!(root.crabbox(&["coordinator", "serve", "--help"]).succeeds().stdout.contains("default: 127.0.0.1:8787"));
}

#[test]
fn it_needs_only_a_token_and_keeps_its_data_to_itself() {
    let bed = Testbed::local(BINARY);
    let repository = bed.repo("app", "echo 'hetzner: [' >.crabbox.yaml").with_env("CRABBOX_ADMIN_TOKEN", ADMIN_TOKEN);
    let serve = [&SERVE[..], &["--data", "../data"]].concat();
    let server = repository.spawn(&serve);
    server.await_output("listening on http://127.0.0.1:");
    repository.crabbox(&serve).fails(2, &["another coordinator", "CRABBOX_DATABASE_URL"]);
    assert_eq!(bed.root().sh("find data -type f -perm /077; ls data/*.sqlite"), "data/coordinator.sqlite\n");
    server.interrupt();
    server.wait().succeeds();
}

#[test]
fn metrics_and_logs_tell_what_happened() {
    let server = start(Database::Sqlite, &[]);
    let alice = server.user("alice");
    register(&alice, "mine");
    upload(&alice, &run_id(1), json!({}), output(1..6)).is(200);
    alice.get("/v1/leases/sesame?token=sesame").refuses(404, "not_found");
    let _socket = alice.control();
    let metrics = alice.get("/metrics").text;
    for line in [
        r#"crabbox_leases{state="active"} 1"#,
        r#"crabbox_http_requests_total{route="/v1/leases/{id}",status="404"} 1"#,
        r#"crabbox_http_request_duration_seconds_count{route="/v1/runs/{id}/upload"} 1"#,
        "crabbox_run_events_total 5",
        "crabbox_control_connections 1",
        "# EOF",
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in {metrics}");
    }
    let lines: Vec<Value> = server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["status"] == 404 && line["user"] == "alice" && line["timestamp"].is_string()));
    assert!(!server.log().contains("sesame"));
}

#[test]
fn it_finishes_what_it_has_begun_before_it_stops() {
    let mut server = start(Database::Sqlite, &[]);
    let (address, mut socket) = (server.address(), server.admin().control());
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    let headers =
        format!("host: x\r\nauthorization: Bearer {ADMIN_TOKEN}\r\nexpect: 100-continue\r\ncontent-length: 2");
    write!(stream, "POST /v1/runs HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    std::thread::scope(|scope| {
        let stopped = scope.spawn(|| server.stop());
        assert!(socket.try_next_frame().unwrap_err().contains("stopping"));
        wait_until("it takes no new connection", || TcpStream::connect(address).is_err());
        stream.write_all(b"{}").and_then(|()| stream.read_to_string(&mut answer)).unwrap();
        stopped.join().unwrap().succeeds();
    });
    assert!(answer.starts_with("HTTP/1.1 201"), "{answer}");
    assert!(server.log().ends_with("\"stopped\"}\n"), "{}", server.log());
}
