//! `doctor`.

use crabbox_testbed::Checkout;
use serde_json::Value;

use crate::fixture::{Mode, json};
use crate::latest;

#[track_caller]
pub fn check(app: &Checkout, flags: &[&str], code: i32, name: &str) -> Value {
    let report: Value =
        serde_json::from_slice(&app.crabbox(&[&["doctor", "--json"], flags].concat()).exits(code).bytes).unwrap();
    assert_eq!(report["ok"], code == 0);
    report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|check| check["check"] == name)
        .unwrap_or_else(|| panic!("{report}"))
        .clone()
}

#[test]
fn doctor_measures_the_link_and_leaves_no_lease() {
    let (_bed, app) = Mode::Ssh.app();
    let link = check(&app, &[], 0, "link");
    assert!(
        ["roundTripMs", "bytesPerSecond"].iter().all(|name| link["details"][name]
            .as_str()
            .unwrap()
            .parse::<f64>()
            .unwrap()
            > 0.0)
    );
    let report = app.sh("crabbox doctor");
    for name in ["config", "checkout", "state", "history", "keeper", "box", "detach"] {
        assert!(report.lines().any(|line| line.starts_with(&format!("ok      {name} "))), "{name}: {report}");
    }
    assert!(report.contains("sandbox") && report.contains(".config/crabbox/state"), "{report}");
    assert_eq!(json(&app, &["list"]), serde_json::json!([]));

    app.run(&["--provider", "local", "--keep"], "true").succeeds();
    assert_eq!(json(&app, &["doctor", "--from-run", latest(&app)["id"].as_str().unwrap()])["provider"], "local");
}

#[test]
fn each_failed_check_comes_with_its_fix() {
    let (bed, app) = Mode::Local.app();
    let fix = |app: &Checkout, flags: &[&str], code, name| {
        check(app, flags, code, name)["details"]["fix"].as_str().unwrap().to_owned()
    };
    assert!(fix(&app, &["--host", "nowhere"], 1, "box").contains("ssh"));
    assert!(fix(&app, &["--id", "absent"], 1, "box").contains("crabbox list"));
    assert!(fix(&app.with_env("XDG_STATE_HOME", "/dev/null"), &[], 1, "state").contains("XDG_STATE_HOME"));
    assert!(fix(&app.with_env("CRABBOX_NO_KEEPER", "1"), &[], 0, "keeper").contains("CRABBOX_NO_KEEPER"));
    assert!(fix(bed.root(), &[], 1, "checkout").contains("git"));
    app.write(".crabbox.yaml", "env: {allow: [HOME]}");
    assert!(fix(&app, &[], 1, "config").contains("crabbox trust"));
}

#[test]
fn other_providers_are_checked_on_request() {
    let (bed, app) = Mode::Ssh.app();
    // No runtime, cluster or cloud is within reach.
    bed.root().sh("ln -s $(which git) $(which sh) bin");
    let app = app.with_env("PATH", bed.root().at("bin").path()).with_env("AWS_EC2_METADATA_DISABLED", "true");
    let states = |app: &Checkout, flags: &[&str], code| {
        let outcome = app.crabbox(&[&["doctor", "--json"], flags].concat()).exits(code);
        let report: Value = serde_json::from_slice(&outcome.bytes).unwrap();
        let of_provider =
            |check: &Value| Some(format!("{}={}", check["provider"].as_str()?, check["status"].as_str()?));
        Vec::from_iter(report["checks"].as_array().unwrap().iter().filter_map(of_provider)).join(" ")
    };
    assert_eq!(
        states(&app, &["--all"], 0),
        "local=ok ssh=ok exec=warning local-container=warning kubernetes=warning hetzner=warning aws=warning"
    );
    assert_eq!(states(&app, &["--providers", "static,hetzner,ssh"], 1), "ssh=ok hetzner=failed");
    app.crabbox(&["doctor", "--providers", "e2b"]).fails(2, &["e2b"]);

    let probe = ["--providers", "ssh,exec", "--doctor-probe-ssh"];
    let broken = app.with_env("CRABBOX_EXEC_CONNECT", r#"["sh", "-c", "exit 1"]"#);
    assert_eq!(states(&broken, &probe[..2], 0), "ssh=ok exec=ok");
    assert_eq!(states(&broken, &probe, 1), "ssh=ok exec=failed");
    assert_eq!(json(&app, &["list"]), serde_json::json!([]));
}

#[test]
fn a_workflow_that_would_stop_a_run_is_found() {
    let (_bed, app) = Mode::Local.app();
    app.write(".crabbox.yaml", "actions: {workflow: ci.yml}");
    assert!(check(&app, &[], 1, "hydration")["message"].as_str().unwrap().contains("ci.yml"));
    app.write(".github/workflows/ci.yml", "on: push\njobs:\n  hydrate:\n    steps: [{run: touch ~/ran}]\n");
    let unapproved = check(&app, &[], 0, "hydration");
    assert!(unapproved["details"]["fix"].as_str().unwrap().contains("crabbox trust"), "{unapproved}");
    app.crabbox(&["trust"]).succeeds();
    assert_eq!(check(&app, &[], 0, "hydration")["status"], "ok");
    app.sh("test ! -e ~/ran");
}

#[test]
fn the_keepers_check_tries_the_folder_that_a_keeper_uses() {
    let (bed, app) = Mode::Local.app();
    let sockets = bed.root().path().join("run/crabbox");
    let outcome = app.crabbox(&["doctor"]);
    assert!(outcome.stdout.contains(&format!("Unix sockets work in {}\n", sockets.display())), "{outcome:?}");
}
