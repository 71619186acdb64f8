//! `crabbox watch`.

use crabbox_testbed::{Checkout, Fault, Outcome, Role, Running, Terminal, noise, wait_until};

use crate::fixture::{MIB, Mode, assert_syncs, json, sleepers, tests, until_file};

tests!(all: each_save_gets_one_run_under_the_rules_of_the_moment, a_pull_starts_no_run);
tests!([local, ssh_scanning]: reading_and_ignored_churn_are_no_activity, new_folders_are_followed);
tests!([local, ssh]:
    a_new_lease_ends_with_the_session_and_a_given_one_stays,
    changes_under_a_running_command_queue_one_run,
    restart_interrupts_the_command,
    a_half_typed_config_is_reported_and_the_loop_goes_on,
);

/// It reads stdin to its end, so it would hang if it had one, and it fails, which must not end the loop.
const SHOW: &str = r#"cat; echo "saw $(cat a.txt)."; exit 9"#;

fn start(app: &Checkout, flags: &[&str], script: &str) -> Running {
    let debounce: &[&str] = if flags.contains(&"--debounce") { &[] } else { &["--debounce", "100ms"] };
    app.spawn(&[&["watch"], debounce, flags, &["--", "sh", "-c", script]].concat())
}

#[track_caller]
fn watching(app: &Checkout, flags: &[&str], script: &str) -> Running {
    let watch = start(app, flags, script);
    watch.await_output("saw one.");
    watch
}

/// As an editor does: by renaming a new file over the old one.
fn save(app: &Checkout, path: &str, text: &str) {
    app.write("../saving", text);
    std::fs::rename(app.path().join("../saving"), app.path().join(path)).unwrap();
}

#[track_caller]
fn save_and_see(app: &Checkout, watch: &Running, text: &str) {
    save(app, "a.txt", text);
    watch.await_output(&format!("saw {text}."));
}

#[track_caller]
fn end(watch: Running) -> Outcome {
    watch.interrupt();
    watch.wait().succeeds()
}

fn seen(outcome: &Outcome) -> Vec<&str> {
    outcome.stdout.lines().filter_map(|line| line.strip_prefix("saw ")?.strip_suffix('.')).collect()
}

fn leases(app: &Checkout) -> usize {
    json(app, &["list"]).to_string().matches("\"slug\"").count()
}

fn each_save_gets_one_run_under_the_rules_of_the_moment(mode: Mode) {
    let (_bed, app) = mode.app();
    app.sh("put x.log y.txt z.txt; echo >.crabboxignore; echo {} >.crabbox.yaml");
    let watch = start(&app, &[], r#"echo saw $(cat a.txt; ls [xyz].*)."#);
    let steps = [
        ("", "", "one y.txt z.txt"),
        ("a.txt", "two", "twoy.txt z.txt"),
        (".gitignore", "build", "twox.log y.txt z.txt"),
        (".crabboxignore", "y.txt", "twox.log z.txt"),
        (".crabbox.yaml", "sync: {exclude: [z.txt]}", "twox.log"),
    ];
    for (path, text, shown) in steps {
        if !path.is_empty() {
            save(&app, path, text);
        }
        watch.await_output(&format!("saw {shown}."));
    }
    let outcome = end(watch).says(&format!("watch root={} debounce=100ms idle_exit=", app.path().display()));
    let outcome = outcome.says("watch run=2 changes=1\n").says("watch run=3 changes=2\n").omits("run=6");
    assert_eq!(seen(&outcome), steps.map(|(.., shown)| shown));
}

fn reading_and_ignored_churn_are_no_activity(mode: Mode) {
    let (_bed, app) = mode.app();
    app.sh("ln -s ../outside link; mkdir ../outside; echo 'sync: {exclude: [private]}' >.crabbox.yaml");
    let mut watch = watching(&app, &["--idle-exit", "1s"], SHOW);
    let churn = "put build/$$ node_modules/$$ $$.log private/$$ link/$$; grep -r one .; git status; touch a.txt";
    wait_until("the session ends", || (app.sh(churn), watch.has_exited()).1);
    watch.wait().succeeds().says("watch idle_exit=1s runs=1\n");
    assert_eq!(leases(&app), 0);
}

fn new_folders_are_followed(mode: Mode) {
    let (_bed, app) = mode.app();
    let watch = watching(&app, &[], "echo saw $(cat a.txt; grep -r . top moved 2>/dev/null).");
    let steps = [
        ("mkdir -p top/mid/low; echo 1 >top/mid/low/file", "top/mid/low/file:1"),
        ("echo 2 >top/mid/low/file", "top/mid/low/file:2"),
        ("mv top moved", "moved/mid/low/file:2"),
        ("echo 3 >moved/mid/low/file", "moved/mid/low/file:3"),
    ];
    for (change, shown) in steps {
        app.sh(change);
        watch.await_output(&format!("saw one {shown}."));
    }
}

fn a_new_lease_ends_with_the_session_and_a_given_one_stays(mode: Mode) {
    let (bed, app) = mode.app();
    let busy = watching(&app, &["--slug", "mine"], "echo saw $(cat a.txt).; exec sleep 600");
    assert_eq!(leases(&app), 1);
    assert!(end(busy).omits("error").stdout.starts_with("leased "));
    assert_eq!((leases(&app), sleepers(&bed)), (0, 0));

    let failing = watching(&app.with_env("CRABBOX_SYNC_FAIL_FILES", "5"), &[], SHOW);
    app.sh("put 1 2 3 4 5");
    failing.wait().fails(6, &["too large"]);
    assert_eq!(leases(&app), 0);

    end(watching(&app, &["--keep", "--slug", "mine"], SHOW));
    end(watching(&app, &["--id", "mine"], SHOW));
    let orphaned = watching(&app, &["--id", "mine"], SHOW);
    app.crabbox(&["stop", "mine"]).succeeds();
    save(&app, "a.txt", "two");
    orphaned.wait().fails(4, &["no lease"]);
}

fn changes_under_a_running_command_queue_one_run(mode: Mode) {
    let (bed, app) = mode.app();
    let script = format!("echo saw $(cat a.txt).; {}; echo saw $(cat a.txt; ls large).", until_file("go"));
    let watch = watching(&app, &[], &script);
    app.write("../large", noise(1, MIB));
    app.sh("mv ../large .; echo two >a.txt");
    let staged = format!("find {} -path '*/stage/*' -size +1000k", bed.work_root().display());
    wait_until("the content is staged", || !app.sh(&format!("{staged} || true")).is_empty());
    save(&app, "a.txt", "three\n");
    if mode.is_ssh() {
        bed.link().take_traffic();
    }
    bed.box_home().write("go", "");
    watch.await_output("saw three large.");
    assert!(!mode.is_ssh() || bed.link().take_traffic().up < MIB as u64 / 2);
    assert_eq!(seen(&end(watch).says("watch run=2 changes=2")), ["one", "one", "three", "three large"]);
}

fn restart_interrupts_the_command(mode: Mode) {
    let (bed, app) = mode.app();
    let watch = watching(&app, &["--restart"], "echo saw $(cat a.txt).; exec sleep 600");
    for text in ["two", "three"] {
        save_and_see(&app, &watch, text);
        wait_until("one command is left", || sleepers(&bed) == 1);
    }
    end(watch).omits("error");
}

fn a_half_typed_config_is_reported_and_the_loop_goes_on(mode: Mode) {
    let (_bed, app) = mode.app();
    let watch = watching(&app, &[], SHOW);
    save(&app, ".crabbox.yaml", "sync: {exclude: [");
    watch.await_output("error: ");
    save(&app, "a.txt", "two");
    save(&app, ".crabbox.yaml", "sync: {exclude: []}");
    watch.await_output("saw two.");
    end(watch).says(".crabbox.yaml");
}

fn a_pull_starts_no_run(mode: Mode) {
    let (_bed, app) = mode.app();
    let script = "echo saw $(cat a.txt).; echo more >>src/lib.rs; mkdir -p new; echo more >>new/file";
    let watch = watching(&app, &["--pull", "--idle-exit", "3s"], script);
    watch.await_output("pulled");
    save(&app, "a.txt", "two");
    watch.wait().succeeds().says("runs=2").omits("changes=0");
    assert_eq!(app.sh("cat new/file"), "more\nmore\n");
}

#[test]
fn a_burst_that_overflows_the_event_queue_ends_in_a_run_on_the_final_tree() {
    let (bed, app) = Mode::Local.app();
    let watch = watching(&app, &[], SHOW);
    crate::changes::while_stopped(&bed, Role::Keeper, || crate::changes::flood_then_edit(&app, "burst"));
    watch.await_output("watch run=2");
    watch.await_repeats("saw one.", 2);
    end(watch);
    app.at(app.run(&["--no-sync"], "pwd").stdout.trim()).tree().assert_equals(&app.git_tree());
}

#[test]
fn a_file_that_never_rests_does_not_put_a_run_off_for_ever() {
    let (_bed, app) = Mode::Local.app();
    let watch = watching(&app, &["--debounce", "2s"], SHOW);
    let _writer = app.spawn_sh("while echo more >>restless; do sleep 0.05; done");
    save_and_see(&app, &watch, "two");
}

#[test]
fn at_the_limit_of_watches_it_polls_and_names_the_setting() {
    let (_bed, app) = Mode::Local.app();
    // The limit belongs to the new user namespace, not to the machine.
    let script =
        r#"echo 2 >/proc/sys/user/max_inotify_watches; exec crabbox watch -- 'echo saw $(cat src/deep/mod.rs).'"#;
    let watch = app.with_env("SCRIPT", script).spawn_sh(r#"exec unshare -r sh -ec "$SCRIPT""#);
    watch.await_output("saw src/deep/mod.rs.");
    app.write("src/deep/mod.rs", "two");
    watch.await_output("saw two.");
    end(watch).says("max_user_watches");
}

#[test]
fn a_lost_link_ends_the_loop_only_after_the_grace() {
    let (bed, app) = Mode::Ssh.app();
    for grace in ["5m", "1s"] {
        let watch = watching(&app.with_env("CRABBOX_LINK_GRACE", grace), &[], SHOW);
        watch.await_output("remote command exited");
        bed.link().fail(Fault::Outage);
        save(&app, "a.txt", "two");
        watch.await_output("watch run=2");
        if grace == "1s" {
            watch.wait().says("box").exits(5);
        } else {
            wait_until("it tries again", || bed.link().take_traffic().connections > 0);
            bed.link().restore();
            watch.await_output("saw two.");
            end(watch);
        }
        save(&app, "a.txt", "one");
        assert_eq!(leases(&app), 0);
    }
}

#[test]
fn the_loop_outlives_its_keeper_and_another_session_on_the_same_host() {
    let (bed, app) = Mode::Ssh.app();
    let other = watching(&bed.repo("other", "echo one >a.txt"), &[], SHOW);
    let watch = watching(&app, &[], SHOW);
    watch.await_output("remote command exited");
    end(other);
    bed.kill(Role::Keeper);
    save_and_see(&app, &watch, "two");
    end(watch);
    assert_syncs(&app);
}

#[test]
fn flags_reach_every_run_and_each_run_is_labelled() {
    let (_bed, app) = Mode::Local.app();
    let app = app.with_env("FLAVOUR", "mild");
    let watch = watching(&app, &["--allow-env", "FLAVOUR"], "echo saw $(cat a.txt). $FLAVOUR");
    save(&app, "a.txt", "two");
    watch.await_output("saw two. mild");
    end(watch);
    let history = json(&app, &["history"]);
    assert_eq!([&history[0]["label"], &history[1]["label"]], ["watch #2", "watch #1"]);
}

#[test]
fn clear_empties_the_terminal_before_each_run() {
    let ((_bed, app), terminal) = (Mode::Local.app(), Terminal::default());
    let mut watch = terminal.spawn_sh(&app.with_env("SHOW", SHOW), r#"exec crabbox watch --clear -- "$SHOW""#);
    watch.await_output("saw one.");
    save_and_see(&app, &watch, "two");
    watch.send("\x03");
    assert_eq!(watch.wait().succeeds().stdout.matches("\x1b[2J").count(), 2);
}

#[test]
fn flags_that_do_not_fit_a_session_are_refused_before_any_lease() {
    let (_bed, app) = Mode::Local.app();
    let rejected = "pool pool-return sync-only no-sync apply-local-patch fresh-pr script script-stdin stop-after lease-output \
        keep-on-failure capture-stdout capture-stderr download emit-proof proof-template label detach live";
    for flag in rejected.split(' ').map(|name| format!("--{name}")) {
        start(&app, &[&flag], SHOW).finish().fails(2, &[&flag]);
    }
    start(&app, &["--idle-exit", "2h", "--idle-timeout", "1h"], SHOW).finish().fails(2, &["--idle-timeout"]).prints("");
    app.crabbox(&["watch"]).fails(2, &["no command"]);
    assert_eq!(leases(&app), 0);
}

#[test]
fn a_timing_record_must_not_be_synced() {
    let (_bed, app) = Mode::Local.app();
    start(&app, &["--timing-record", "new/t.jsonl"], SHOW).wait().fails(2, &["t.jsonl", ".crabboxignore"]);
    end(watching(&app, &["--timing-record", "t.log"], SHOW));
}
