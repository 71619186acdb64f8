//! `providers`, and which lease flags each provider takes.

use crabbox_testbed::Testbed;
use serde_json::json;

use crate::fixture::json;
use crate::site::BINARY;

#[test]
fn every_provider_is_listed_and_syncs() {
    let bed = Testbed::local(BINARY);
    let listed = json(bed.root(), &["providers"]);
    let names = Vec::from_iter(listed.as_array().unwrap().iter().map(|row| row["provider"].as_str().unwrap()));
    assert_eq!(names, ["local", "ssh", "exec", "local-container", "kubernetes", "hetzner", "aws"]);
    assert!(
        listed
            .as_array()
            .unwrap()
            .iter()
            .all(|row| row["features"].as_array().unwrap().contains(&json!("crabbox-sync")))
    );

    let chosen = |filters| bed.root().sh(&format!("crabbox providers {filters} | cut -d ' ' -f 1 | xargs"));
    assert_eq!(chosen("--kind container --kind Cloud --feature classes --target linux"), "kubernetes hetzner aws\n");
    assert_eq!(chosen("--reachability ssh --workspace temporary --evidence results,proof"), "hetzner aws\n");
    assert_eq!(chosen("--runtime vm,machine --lifecycle self-deleting"), "aws\n");
    assert_eq!(json(bed.root(), &["providers", "describe", "docker"])["provider"], "local-container");
    assert_eq!(json(bed.root(), &["providers", "filters"])["kind"], json!(["cloud", "container", "host"]));
    let sizes = bed.root().sh("crabbox providers sizes | grep standard | tr -s ' '");
    assert!(
        sizes.starts_with("kubernetes standard cpu=4 memory=8Gi\nhetzner standard ccx33 cpx62 cx53\naws "),
        "{sizes}"
    );
}

#[test]
fn what_no_provider_has_is_refused_by_name() {
    let bed = Testbed::local(BINARY);
    let app = bed.repo("app", "put a");
    for (line, words) in [
        ("run --provider e2b true", "exec.connect"),
        ("watch --provider modal true", "exec.connect"),
        ("providers describe gcp", "exec.connect"),
        ("providers --kind quantum", "quantum"),
        ("providers --reachability public", "--reachability"),
        ("providers recommend --json", "recommend"),
        ("providers sizes local", "classes"),
        ("run --class beast true", "--class"),
        ("warmup --host box --type ccx33", "--type"),
        ("warmup --provider exec --arch arm64", "--arch"),
        ("warmup --provider kubernetes --market spot", "--market"),
        ("warmup --provider docker --ssh-port 22", "--ssh-port"),
        ("watch --local-container-image alpine true", "--local-container-image"),
        ("warmup --target windows", "--target"),
        ("warmup --network tailscale", "--network"),
        ("warmup --network public", "--network"),
        ("warmup --pond a", "--pond"),
        ("ssh mine --show-secret", "holds no secret"),
        ("doctor --prepare-check", "--prepare-check is not supported"),
        ("run --expose 80 true", "--expose"),
        ("run --cache-volume k:/p true", "--cache-volume"),
    ] {
        app.crabbox(&Vec::from_iter(line.split(' '))).fails(2, &[words]);
    }
    app.run(&["--target", "linux", "--network", "auto"], "true").succeeds();
}

#[test]
fn a_jobs_machine_keys_become_the_flags_that_its_provider_takes() {
    let bed = Testbed::local(BINARY);
    let app = bed.repo("app", "put a");
    let job = "{command: 'true', class: fast, type: c7g.large, architecture: arm64, capacity: {market: on-demand}}";
    app.write(".crabbox.yaml", format!("jobs:\n  ci: {job}\n"));
    let words = |provider| app.with_env("CRABBOX_PROVIDER", provider).sh("crabbox job run ci --dry-run");
    assert!(words("aws").contains("--class fast --type c7g.large --arch arm64 --market on-demand"));
    assert!(!words("local").contains("--class"));
    app.crabbox(&["job", "run", "ci"]).succeeds().omits("warning");
}
