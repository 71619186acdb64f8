//! One project's config, with profiles, presets and jobs, taken through everything.

use crate::fixture::{Mode, json, tests};
use crate::results::with_reports;
use crate::{column, latest};

const CHECK: &str = r#"
echo CRABBOX_PHASE:check
mkdir -p build
echo "$1 $NODE_ENV $REGION ${#SHOP_TOKEN}" | tee build/summary.txt
"#;

tests!([local, ssh]: a_real_config_works_from_trust_to_history);

fn a_real_config_works_from_trust_to_history(mode: Mode) {
    let (_bed, app) = with_reports(mode);
    // As an editor on Windows saves it.
    app.write(".crabbox.yaml", format!("\u{feff}{}", include_str!("project.yaml").replace('\n', "\r\n")));
    app.write("check.sh", CHECK);
    let nested = app.at("src").with_env("SHOP_TOKEN", "sesame");

    nested.crabbox(&["job", "list"]).fails(2, &["profiles.ci.envAllow", "jobs.test.downloads"]).omits("warning");
    assert_eq!(nested.sh("crabbox trust").lines().count(), 6);
    assert_eq!(column(&json(&nested, &["job", "list"]), "name"), "lint test");
    assert_eq!(json(&nested, &["doctor"])["ok"], true);

    let preset = ["run", "--preset", "smoke", "--scenario", "gift cards", "--preset-var", "region=eu"];
    let outcome = nested.crabbox(&[&preset[..], &["--emit-proof", "../../proof.md"]].concat()).succeeds();
    outcome.prints("CRABBOX_PHASE:check\ngift cards test eu 6\n").says("remote preflight git=").omits("sesame");
    let (proof, run) = (app.sh("cat ../proof.md"), latest(&app));
    let environment =
        format!("tested: {} in eu, run {}\n", run["provider"].as_str().unwrap(), run["id"].as_str().unwrap());
    for part in
        ["works for gift cards.", &environment, "sh check.sh 'gift cards'", "test eu 6", "-artifacts.tgz", "Refunds."]
    {
        assert!(proof.contains(part), "{part:?} is not in {proof}");
    }

    let plan = nested.sh("crabbox job run test --dry-run");
    assert!(plan.starts_with("crabbox run --profile ci --stop-after always --label nightly --junit "), "{plan}");
    nested.crabbox(&["job", "run", "test"]).succeeds().says("tests=3 failures=1").says("lease cleanup stopped=true");
    assert_eq!(app.sh("cat build/latest.txt; rm build/latest.txt"), "all test  6\n");
    assert_eq!(column(&json(&nested, &["results", "--failed-only"]), "name"), "cart applies a discount");
    assert_eq!(app.sh(&format!("{plan}cat build/latest.txt")), "CRABBOX_PHASE:check\nall test  0\nall test  0\n");

    nested.crabbox(&["job", "run", "lint"]).succeeds().prints("clean tree\n");
    assert_eq!(column(&json(&app, &["history"]), "label"), "job lint nightly nightly -");
}
