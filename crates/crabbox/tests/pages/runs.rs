//! Runs: the list, a log as it grows, test results and phases.

use std::time::Duration;

use crabbox_testbed::{Api, Coordinator, Testbed};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::browser::Browser;
use crate::{BINARY, MARKUP, assert_sound, sign_in};

/// A run that is uploaded a few events at a time, as the client does it.
struct Upload {
    api: Api,
    run: Value,
    started: Timestamp,
}

impl Upload {
    fn new(api: Api, id: &str, label: &str) -> Self {
        let started = Timestamp::now() - Duration::from_secs(90);
        let run = json!({
            "id": id, "label": label, "command": ["cargo", "nextest", "run", "-E", "not test(slow)"], "startedAt": started,
            "leaseID": "cbx_0123456789ab", "slug": "swift-crab", "provider": "hetzner", "serverType": "ccx33", "eventCount": 0,
        });
        Self { api, run, started }
    }

    /// Each event is its second in the run, its type, and its data or phase.
    fn add(&mut self, events: &[(u64, &str, &str)]) {
        let before = self.run["eventCount"].as_u64().unwrap();
        let event = |(seq, &(second, kind, text)): (u64, &(u64, &str, &str))| {
            let field = if kind.starts_with("std") { "data" } else { "phase" };
            let at = self.started + Duration::from_secs(second);
            json!({"seq": seq, "type": kind, field: text, "createdAt": at, "exitCode": self.run["exitCode"]})
        };
        let events = Vec::from_iter((before + 1..).zip(events).map(event));
        self.run["eventCount"] = (before + events.len() as u64).into();
        let path = format!("/v1/runs/{}/upload", self.run["id"].as_str().unwrap());
        self.api.post(&path, json!({"run": self.run, "events": events})).is(200);
    }

    fn end(&mut self, code: u8, results: Value) {
        (self.run["state"], self.run["exitCode"]) =
            (json!(if code == 0 { "succeeded" } else { "failed" }), code.into());
        (self.run["results"], self.run["endedAt"]) = (results, json!(self.started + Duration::from_secs(80)));
        self.add(&[(80, "command.finished", "")]);
    }
}

#[test]
fn a_run_is_followed_to_its_end() {
    let mut coordinator = Coordinator::start(BINARY);
    let token = coordinator.token("first", "acme");
    let mut run = Upload::new(coordinator.api(&token), "run_00000000000a", "shard 2/8");
    run.add(&[
        (0, "leasing.started", ""),
        (21, "lease.created", ""),
        (21, "sync.started", ""),
        (24, "sync.finished", ""),
    ]);
    run.add(&[(24, "command.started", ""), (25, "command.phase", "build"), (26, "stdout", "\nCompiling \x1b[1")]);
    run.add(&[(26, "stdout", "mapp\x1b[0m\r\n")]);

    let browser = Browser::start();
    sign_in(&browser, &coordinator, "/runs/run_00000000000a", &token);
    assert_eq!((&*browser.text("#log"), &*browser.text(".badge")), ("\nCompiling app\n", "running"));
    run.add(&[(30, "stderr", "warning: unused\n"), (55, "command.phase", "test"), (56, "stdout", MARKUP)]);
    browser.await_text("#log", MARKUP);
    browser.await_text(".timeline", "lease21.0ssync3.0scommand1.0sbuild30.0stest");
    assert_eq!(browser.text("#log .stderr"), "warning: unused\n");

    coordinator.kill();
    browser.await_text("#offline:not([hidden])", "does not answer");
    coordinator.restart();
    // Its connections went with the server.
    run.api = coordinator.api(&token);
    let lines = Vec::from_iter((0..1200).map(|number| format!("\ntest case_{number} ... ok")));
    for lines in lines.chunks(400) {
        run.add(&Vec::from_iter(lines.iter().map(|line| (60, "stdout", line.as_str()))));
    }
    let failed = json!([
        {"suite": "app", "name": "sums_add_up", "file": "src/sum.rs", "message": "assertion failed\n  left: 3\n right: 4"},
        {"suite": MARKUP, "name": MARKUP, "message": MARKUP},
    ]);
    run.end(1, json!({"tests": 1204, "failures": 2, "skipped": 2, "timeSeconds": 24.5, "failed": failed}));
    browser.await_text(".badge", "exit 1");
    browser.await_text("#log", "case_1199");
    assert_eq!(browser.text("#log"), format!("\nCompiling app\nwarning: unused\n{MARKUP}{}", lines.concat()));
    assert_eq!(browser.evaluate("log.scrollHeight - log.scrollTop - log.clientHeight < 2"), true, "it follows the end");
    browser.await_text("#overview", "2 of 1204 failed · 1200 passed · 2 skipped");
    assert_eq!(browser.text(".failure pre"), format!("assertion failed\n  left: 3\n right: 4\n{MARKUP}"));
    assert_eq!(browser.text("#offline:not([hidden])"), "");
    browser.errors();
    assert_sound(&browser, "run");

    browser.click("a[href$='/log']");
    browser.await_text("body > pre", MARKUP);
    assert_eq!(browser.evaluate("document.contentType"), "text/plain");
}

#[test]
fn the_list_holds_the_viewers_runs_as_they_come() {
    let coordinator = Coordinator::start(BINARY);
    let token = coordinator.token("first", "acme");
    let (user, browser) = (coordinator.api(&token), Browser::start());
    browser.open(&coordinator.url());
    browser.errors();
    assert_sound(&browser, "sign-in");
    sign_in(&browser, &coordinator, "/runs", &token);
    browser.await_text("main", "There are no runs");

    Upload::new(coordinator.user("second"), "run_00000000000b", "hidden").add(&[]);
    Upload::new(user.clone(), "run_00000000000c", "watch #3").end(0, json!({"tests": 312}));
    Upload::new(user.clone(), "run_00000000000d", MARKUP).add(&[]);
    // A plain client sends its log whole, at the end.
    let id = user.post("/v1/runs", json!({"command": [MARKUP]})).is(201)["run"]["id"].take();
    let finish = json!({"exitCode": 2, "log": "all at once", "results": {"tests": 9, "errors": 1}});
    user.post(&format!("/v1/runs/{}/finish", id.as_str().unwrap()), finish).is(200);
    browser.await_text(".badge", "exit 2\nrunning\nsucceeded");
    assert_eq!(browser.text("tbody tr").matches(MARKUP).count(), 2);
    assert!(!browser.text("main").contains("hidden"));
    assert_sound(&browser, "runs");

    browser.click(".choices a[href$=failed]");
    browser.await_text(".choices [aria-current]", "Failed");
    assert_eq!(browser.text(".badge"), "exit 2");
    browser.click("td a");
    browser.await_text("#log", "all at once");
    for path in ["run_00000000000b", "run_00000000000b/log"] {
        browser.open(&format!("{}/runs/{path}", coordinator.url()));
        browser.await_text("body", "is no run");
    }

    let cookie = &browser.cookies()[0];
    assert_eq!((&cookie["httpOnly"], &cookie["sameSite"]), (&json!(true), &json!("Lax")));
    browser.open(&format!("{}/runs", coordinator.url()));
    let revoked = coordinator.admin().send("DELETE", &format!("/v1/admin/tokens/tok_{}", &token[5..17]), "");
    revoked.is(200);
    browser.await_text(".notice", "The token has been revoked.");
}

#[test]
fn a_real_run_can_be_watched() {
    let (coordinator, bed) = (Coordinator::start(BINARY), Testbed::local(BINARY));
    let token = coordinator.token("first", "acme");
    let app = bed.repo("app", "put README");
    let app = app.with_env("CRABBOX_COORDINATOR", coordinator.url()).with_env("CRABBOX_COORDINATOR_TOKEN", &token);
    let script = r#"echo CRABBOX_PHASE:check; echo "part {{index}}"; until [ -e ~/go ]; do sleep 0.05; done
        echo '<testsuite><testcase name="only"/></testsuite>' >junit.xml; echo over >&2"#;
    let running = app.spawn(&["shard", "--count=2", "--provider=local", "--results-auto", "sh", "-c", script]);

    let browser = Browser::start();
    sign_in(&browser, &coordinator, "/runs", &token);
    browser.await_text(".badge", "running\nrunning");
    browser.click("td a");
    browser.await_text("#log", "part ");
    browser.await_text(".timeline", "check");
    bed.home().write("go", "");
    running.finish().succeeds();
    browser.await_text("#overview", "1 passed");
    browser.await_text("#log .stderr", "over");
    assert_sound(&browser, "real-run");
}
