//! A run behaves like a local command.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crabbox_testbed::noise;

use crate::fixture::{MIB, Mode, tests};

tests!(all: streams_carry_every_byte, the_exit_code_is_the_commands_own);
tests!([local, ssh]:
    arguments_arrive_unchanged,
    a_shell_is_used_only_when_asked_for_or_plainly_meant,
    the_command_starts_in_the_matching_subdirectory,
    stdin_and_stdout_are_live,
    unread_stdin_does_not_hold_the_run_open,
);

fn streams_carry_every_byte(mode: Mode) {
    let (_bed, app) = mode.app();
    let bytes = noise(1, 5 * MIB);
    let mut running = app.spawn_run(&["--quiet"], "cat; printf unfinished >&2");
    running.send(&bytes);
    let outcome = running.finish().succeeds();
    assert!(outcome.bytes == bytes, "{} bytes came back, not the same", outcome.bytes.len());
    assert_eq!(outcome.stderr, "unfinished");
}

fn the_exit_code_is_the_commands_own(mode: Mode) {
    let (_bed, app) = mode.app();
    for (ending, code) in [("exit 1", 1), ("exit 7", 7), ("exit 255", 255), ("kill -TERM $$", 143)] {
        app.run(&[], &format!("echo >>runs; {ending}")).exits(code).omits("error: ");
    }
    assert_eq!(app.output("wc -l <runs"), "4\n");
    app.crabbox(&["run", "--", "no-such-program"]).exits(127).says("no-such-program").prints("");
    app.crabbox(&["run", "--", "./a.txt"]).exits(126).prints("");
}

fn arguments_arrive_unchanged(mode: Mode) {
    let bed = mode.bed();
    let work_root = bed.box_home().path().join("it's a $root");
    let app = bed.repo("my app", "put a").with_env("CRABBOX_WORK_ROOT", &work_root);
    let words: [&[u8]; 11] = [b"x;y", b"$HOME", b"it's", b"*", b"", b"&&", b">", b"a\nb", b"\xff", b"--quiet", b"--"];
    let args = ["run", "--", "printf", "%s|"].map(OsStr::new).into_iter().chain(words.map(OsStr::from_bytes));
    let printed = app.crabbox(&args.collect::<Vec<_>>()).succeeds().bytes;
    assert_eq!(printed, [words.join(&b'|'), b"|".into()].concat());

    let workspace = app.sync();
    assert!(workspace.path().starts_with(work_root) && workspace.path().ends_with("my app"));
}

fn a_shell_is_used_only_when_asked_for_or_plainly_meant(mode: Mode) {
    let (_bed, app) = mode.app();
    let cases: [(&[&str], &str); 5] = [
        (&["--shell", "--", "[[ -f a.txt ]] && echo {1,2}"], "1 2\n"),
        (&["--shell", "--", "echo", "a", "|", "tr", "a", "b"], "b\n"),
        (&["--", "cat *.txt | tr o O"], "One\n"),
        (&["--", "NAME=a b", "printenv", "NAME"], "a b\n"),
        (&["--", "echo", "a", "&&", "echo", "$HOME"], "a && echo $HOME\n"),
    ];
    for (args, printed) in cases {
        app.crabbox(&[&["run"], args].concat()).succeeds().prints(printed);
    }
}

fn the_command_starts_in_the_matching_subdirectory(mode: Mode) {
    let (_bed, app) = mode.app();
    app.sh("printf '#!/bin/sh\\necho tool\\n' >src/tool; chmod +x src/tool");
    assert_eq!(app.at("src/deep").sync().path(), app.sync().path().join("src/deep"));
    app.at("src").crabbox(&["run", "--", "./tool"]).succeeds().prints("tool\n");
    let reported = app.at("src").crabbox(&["run", "--", "printenv", "PWD"]).succeeds().stdout;
    assert!(reported.ends_with("/app/src\n"), "PWD={reported}");
}

fn stdin_and_stdout_are_live(mode: Mode) {
    let (_bed, app) = mode.app();
    let mut running = app.spawn_run(&["--quiet"], "printf 'name? '; read name; echo \"hello $name\"");
    running.await_output("name? ");
    running.send("crab\n");
    running.wait().succeeds().prints("name? hello crab\n");
}

fn unread_stdin_does_not_hold_the_run_open(mode: Mode) {
    let (_bed, app) = mode.app();
    assert_eq!(app.sh("yes | crabbox run -- head -n 1"), "y\n");
}

#[test]
fn with_no_config_the_command_runs_in_a_private_copy() {
    let (bed, app) = Mode::Local.app();
    let before = app.tree();
    app.run(&[], "cat a.txt; rm a.txt; touch new").succeeds().prints("one\n").says("local");
    app.tree().assert_equals(&before);
    assert!(app.sync().path().starts_with(bed.work_root()));
}

#[test]
fn usage_errors_exit_2() {
    let (_bed, app) = Mode::Local.app();
    let cases = [
        ("run", "command"),
        ("run --no-such-flag -- true", "--no-such-flag"),
        ("run --no-sync --full-resync -- true", "--full-resync"),
        ("run --no-sync --git-seed-source local -- true", "--git-seed-source"),
        ("run --sync-only --shell", "--shell"),
        ("run --sync-only --allow-env A", "--allow-env"),
        ("run --id some-lease --slug other -- true", "--slug"),
        ("run --stop-after sometimes -- true", "sometimes"),
        ("run --wait-timeout soon -- true", "soon"),
        ("run --provider nowhere -- true", "nowhere"),
        ("run --provider ssh -- true", "host"),
        ("run --market spot -- true", "--market"),
    ];
    for (line, named) in cases {
        app.crabbox(&line.split(' ').collect::<Vec<_>>()).fails(2, &[named]).prints("");
    }
    app.crabbox(&[] as &[&str]).exits(2);
}

#[test]
fn help_and_version_succeed() {
    let bed = Mode::Local.bed();
    let version = env!("CARGO_PKG_VERSION");
    let cases = [
        ("--help", "sync-plan"),
        ("help run", "--shell"),
        ("version", version),
        ("--version", version),
        ("-v", version),
    ];
    for (line, printed) in cases {
        assert!(bed.root().sh(&format!("crabbox {line}")).contains(printed), "{line}");
    }
}

#[test]
fn flags_take_one_or_two_dashes_and_explicit_booleans() {
    let (_bed, app) = Mode::Local.app();
    app.run(&["-provider", "local", "-quiet", "--no-sync=false"], "cat a.txt").succeeds().prints("one\n").omits("sync");
}
