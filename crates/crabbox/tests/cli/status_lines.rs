//! What a run says about itself, to scripts and to people.

use crabbox_testbed::{Checkout, Fault, Running, Testbed, noise};
use insta::{Settings, assert_snapshot};
use serde_json::json;

use crate::fixture::{MIB, Mode, tests, timing};

tests!([local, ssh]: scripts_get_the_documented_lines, quiet_leaves_only_the_commands_output);

/// Replaces what differs from one run of a test to the next.
fn steady(bed: &Testbed) -> Settings {
    let mut settings = Settings::clone_current();
    settings.add_filter(&bed.root().path().to_string_lossy(), "[ROOT]");
    settings.add_filter(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[TIME]");
    settings.add_filter(r"(peak_memory_bytes|cores)=\d+", "$1=[N]");
    settings.add_filter(r"_at=\d+", "_at=[TIME]");
    settings.add_filter(r"(\b|_)[0-9a-f]{12}\b", "$1[ID]");
    settings.add_filter(r"\b[0-9a-f]{16,}\b", "[DIGEST]");
    settings.add_filter(r"\b(\d+m)?[\d.]+m?s\b", "[DURATION]");
    settings.add_filter(r"\b[a-z]+-(barnacle|crab|crayfish|hermit|krill|lobster|prawn|shrimp)\b", "[SLUG]");
    settings.add_filter(" {2,}", "  ");
    settings
}

fn scripts_get_the_documented_lines(mode: Mode) {
    let (bed, app) = mode.app();
    let mut transcript = String::new();
    let lines = [
        "crabbox run -- cat a.txt",
        "crabbox warmup --slug demo",
        "crabbox run --id demo -- true",
        "echo two >a.txt; crabbox run --id demo -- sh -c 'exit 3'",
        "crabbox status demo",
        "crabbox inspect demo",
        "crabbox stop demo",
        "crabbox run --keep-on-failure -- false",
    ];
    for line in lines {
        let outcome = app.spawn_sh(line).finish();
        transcript += &format!("$ {line}\n");
        transcript.extend(outcome.stdout.lines().map(|line| format!("1| {line}\n")));
        transcript.extend(outcome.stderr.lines().map(|line| format!("2| {line}\n")));
        transcript += &format!("exit {}\n\n", outcome.code.unwrap());
    }
    steady(&bed).bind(|| assert_snapshot!(format!("{mode:?}").to_lowercase(), transcript));
}

fn quiet_leaves_only_the_commands_output(mode: Mode) {
    let (_bed, app) = mode.app();
    let script = "echo out; echo err >&2; exit 3";
    for outcome in [app.run(&["--quiet"], script), app.with_env("CRABBOX_QUIET", "1").run(&[], script)] {
        assert_eq!(outcome.exits(3).prints("out\n").stderr, "err\n");
    }
}

#[test]
fn timing_json_is_one_line_however_the_run_ends() {
    let (bed, app) = Mode::Ssh.app();
    let flags = ["--timing-json", "--quiet"];
    let first = app.run(&flags, "echo $CRABBOX_RUN_ID; pwd").succeeds();
    let report = timing(&first);
    assert_eq!(
        first.stdout,
        format!("{}\n{}\n", report["runId"].as_str().unwrap(), report["workdir"].as_str().unwrap())
    );
    assert!(report["syncPhases"].as_array().unwrap().iter().any(|phase| phase["name"] == "rsync"), "{report}");

    let failed = app.run(&flags, "printf 'no newline' >&2; exit 3");
    let guarded = app.with_env("CRABBOX_SYNC_FAIL_FILES", "1").run(&flags, "true");
    bed.link().fail(Fault::Outage);
    let unreachable = app.with_env("CRABBOX_NO_KEEPER", "1").run(&flags, "true");
    assert_eq!(timing(&failed)["errorKind"], "command-exit");
    for (outcome, code, status) in
        [(first, 0, "succeeded"), (failed, 3, "failed"), (guarded, 6, "failed"), (unreachable, 5, "failed")]
    {
        let report = timing(&outcome.exits(code));
        assert_eq!(json!([report["provider"], report["exitCode"], report["runStatus"]]), json!(["ssh", code, status]));
        assert!(["syncMs", "commandMs", "totalMs", "endToEndMs"].iter().all(|key| report[key].is_u64()), "{report}");
        assert!(report["syncSkipped"].is_boolean(), "{report}");
    }
    assert_eq!(timing(&app.crabbox(&["warmup", "--provider=local", "--timing-json"]))["provider"], "local");
}

/// Runs `true` with a terminal for stderr. What the terminal receives comes back as stdout.
fn run_on_terminal(app: &Checkout) -> Running {
    let line = "stty cols 200 rows 50; crabbox run -- true </dev/null >/dev/null";
    Running::start(app.with_env("TERM", "xterm").command("script", &["-qec", line, "/dev/null"]))
}

#[test]
fn a_terminal_gets_two_lines() {
    let (_bed, app) = Mode::Ssh.app();
    app.sync();
    let shown = run_on_terminal(&app).wait().succeeds();
    assert_eq!(shown.stdout.matches('\n').count(), 2, "{shown:?}");
}

#[test]
fn a_long_sync_shows_progress_on_a_terminal() {
    let (bed, app) = Mode::Ssh.app();
    app.sync();
    app.write("large.bin", noise(1, 8 * MIB));
    bed.link().set_rate(Some(MIB as u64));
    let running = run_on_terminal(&app);
    // The bar shows the size, and redraws by erasing its line.
    running.await_output("MiB");
    running.await_output("\x1b[2K");
    bed.link().set_rate(None);
    running.wait().succeeds();
}
