//! The client needs no more of a coordinator than the basic routes.

use std::io::{Read, Write};
use std::net::TcpStream;

use crabbox_testbed::{BoxSpec, Outcome, Testbed, wait_until};

use crate::fake::{Fake, TOKEN};
use crate::team::{BINARY, User, column, field, list, output_of, word};

fn user(fake: &Fake) -> User {
    User::new(Testbed::local(BINARY), &fake.url, TOKEN)
}

/// Plays the browser that comes back from GitHub.
fn log_in(fake: &Fake, user: &User, flags: &str, confirmation: &str) -> Outcome {
    let login = user.starts(&format!("login --url {} {flags}", fake.url));
    login.await_output("/authorize?");
    let back = word(&fake.state().login["loopbackRedirectURI"]);
    let (address, path) = back.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let visit = |path: &str| {
        let (mut stream, mut page) = (TcpStream::connect(address).unwrap(), String::new());
        write!(stream, "GET /{path}?confirmation={confirmation} HTTP/1.1\r\nHost: {address}\r\n\r\n").unwrap();
        stream.read_to_string(&mut page).map(|_| page).unwrap_or_default()
    };
    let _spare = TcpStream::connect(address).unwrap();
    assert!(visit("favicon.ico").starts_with("HTTP/1.1 404"));
    visit(path);
    login.finish()
}

#[test]
fn github_login_ends_with_a_token_in_the_config() {
    let fake = Fake::start();
    let mut ada = user(&fake).logged_out();
    log_in(&fake, &ada, "--no-browser", "denied").fails(3, &["not a member"]);

    ada.bed.root().write_program("bin/browser", r#"echo "$1" >~/opened"#);
    ada.set("BROWSER", "browser");
    log_in(&fake, &ada, "--provider aws", "approved").succeeds().omits(TOKEN);
    wait_until("the browser opens", || ada.bed.home().sh("cat opened || true").contains("/authorize?"));
    assert_eq!((&fake.state().login["provider"], &ada.json("config show")["provider"]), (&"aws".into(), &"aws".into()));
    ada.does("whoami").succeeds().prints(&format!("user=github:7 org=acme auth=github broker={}\n", fake.url));

    fake.state().callback_origin = Some("https://login.invalid".into());
    ada.does("login --no-browser").fails(3, &["login.invalid", "--login-redirect-origins"]);
    ada.does("config set-broker --login-redirect-origins https://login.invalid").succeeds();
    log_in(&fake, &ada, "--no-browser", "approved").succeeds();
}

#[test]
fn access_credentials_go_to_the_coordinator_and_no_redirect_is_followed() {
    let (fake, other) = (Fake::start(), Fake::start());
    let mut ada = user(&fake);
    ada.set("CF_ACCESS_CLIENT_ID", "weaker");
    ada.set("CRABBOX_ACCESS_CLIENT_ID", "the-id");
    ada.set("CF_ACCESS_CLIENT_SECRET", "the-secret");
    ada.set("CF_ACCESS_TOKEN", "the-jwt");
    ada.does("whoami").succeeds();
    let sent =
        ["client-id", "client-secret", "token"].map(|name| fake.state().headers[&format!("cf-access-{name}")].clone());
    assert_eq!(sent, ["the-id", "the-secret", "the-jwt"]);
    ada.does("config show").succeeds().omits("the-secret").omits("the-jwt");

    fake.state().moved_to = Some(other.url.clone());
    ada.does("whoami").fails(2, &["redirect"]);
    assert!(other.state().seen.is_empty());
}

#[test]
fn a_run_arrives_once_though_every_kind_of_answer_is_lost() {
    let fake = Fake::start();
    let ada = user(&fake);
    fake.state().lose_answers_to = vec!["/runs", "/events", "/events", "/finish"];
    let mut running =
        ada.spawn_run(&["--junit", "report.xml"], "cat; echo '<testsuite><testcase/></testsuite>' >report.xml; exit 3");
    for count in 1..=3 {
        fake.state().lose_answers_to.push("/events");
        running.send("again\n");
        let arrived = || fake.state().runs.first().map_or(0, |run| output_of(&run.events).matches("again").count());
        wait_until("the line arrives", || arrived() >= count);
        ada.kill_uploaders();
    }
    running.finish().exits(3);
    wait_until("the outbox is empty", || ada.waiting_runs() == 0);
    let kinds = column(&list(&ada.json("events")), "type");
    let state = fake.state();
    let [run] = &state.runs[..] else { panic!("{} runs", state.runs.len()) };
    assert_eq!((column(&run.events, "type"), run.finishes), (kinds, 1));
    drop(state);

    assert_eq!(column(&list(&ada.json("history")), "id"), "run_000000000001");
    ada.does("logs run_000000000001").succeeds().prints(&"again\n".repeat(3));
    assert_eq!(output_of(&list(&ada.json("events run_000000000001"))), "again\n".repeat(3));
    assert!(ada.does("results run_000000000001").succeeds().stdout.contains(" files=1 suites=1 tests=1 "));
}

#[test]
fn attach_goes_on_over_http_when_the_socket_drops() {
    for loses_socket in [false, true] {
        let fake = Fake::start();
        let (ada, elsewhere) = (user(&fake), user(&fake));
        fake.state().has_socket = true;
        let mut running = ada.spawn_run(&[], "cat; exit 6");
        running.send("one\n");
        wait_until("the run is there", || !fake.state().runs.is_empty());
        let attached = elsewhere.starts("attach run_000000000001 --poll 20ms");
        attached.await_output("one\n");
        wait_until("events are acknowledged", || fake.has_seen("frame ack"));
        fake.state().has_socket = !loses_socket;
        running.send("two\n");
        attached.await_output("two\n");
        running.finish().exits(6);
        attached.finish().exits(6).prints("one\ntwo\n");
    }
}

#[test]
fn a_lease_needs_no_host_key_no_certificate_and_no_socket() {
    let fake = Fake::start();
    let mut ada = User::new(Testbed::ssh(BINARY, &BoxSpec::default()), &fake.url, TOKEN);
    ada.app = ada.without_env("CRABBOX_STATIC_HOST").with_env("CRABBOX_PROVIDER", "hetzner");
    fake.lease_from(&ada.bed);
    fake.state().lose_answers_to = vec!["cbx_0123456789ab"];
    let id = ada.warmup("--lease-id cbx_0123456789ab --slug big");
    assert!(ada.bed.home().sh(&format!("cat .config/crabbox/testboxes/{id}/known_hosts")).starts_with(&id));
    assert_eq!(field(&ada.does("list").succeeds().stdout, "lease"), id);
    for (has_socket, heartbeat) in [(false, "/heartbeat"), (true, "frame heartbeat")] {
        fake.state().has_socket = has_socket;
        wait_until("a heartbeat arrives", || {
            // A new uploader reports at once.
            ada.kill_uploaders();
            ada.run(&["--id", "big"], "cat a.txt").succeeds().prints("one\n");
            wait_until("the run arrives", || ada.waiting_runs() == 0);
            fake.has_seen(heartbeat)
        });
    }

    ada.does("pool register app --id big").succeeds();
    let elsewhere = ada.with_env("XDG_CONFIG_HOME", ada.bed.root().path().join("other"));
    let elsewhere = elsewhere.with_env("CRABBOX_SSH_KEY", ada.bed.client_key());
    elsewhere.run(&["--pool", "app"], "cat a.txt").succeeds().prints("one\n").says("result=ready");
    ada.does("stop big").succeeds().says(&format!("released lease={id} server=41"));
    assert_eq!(column(&fake.state().leases, "state"), "released");
}

#[test]
fn heartbeats_repeat_while_a_command_runs() {
    let fake = Fake::start();
    let mut ada = User::new(Testbed::ssh(BINARY, &BoxSpec::default()), &fake.url, TOKEN);
    ada.app = ada.without_env("CRABBOX_STATIC_HOST").with_env("CRABBOX_PROVIDER", "hetzner");
    fake.lease_from(&ada.bed);
    let id = ada.warmup("");
    // The timeout is short only once the command runs, and then nothing can idle out.
    let running = ada.spawn_run(&["--id", &id], "printf 'beg%s' un; cat");
    running.await_output("begun");
    let record = format!(".config/crabbox/state/leases/{id}.json");
    ada.bed.home().sh(&format!("sed -i 's/\"idleTimeoutSeconds\": 1800/\"idleTimeoutSeconds\": 1/' {record}"));
    let beats = || fake.state().seen.iter().filter(|seen| seen.ends_with("heartbeat")).count();
    wait_until("heartbeats come one after another", || beats() >= 5);
    running.finish().succeeds();
}
