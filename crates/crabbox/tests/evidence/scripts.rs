//! Scripts, env files and the preflight.

use crate::fixture::{Mode, tests};

tests!([local, ssh]: a_script_runs_in_the_matching_folder, env_files_give_only_allowed_names);

fn a_script_runs_in_the_matching_folder(mode: Mode) {
    let (bed, app) = mode.app();
    bed.root().write("plain.sh", "\u{feff}a=(\"$@\")\r\nprintf '<%s>' \"${a[@]}\"\r\nls\r\nexit 3\r\n");
    bed.root().write("lines", "#!/usr/bin/env -S tail -n 1\rlast\r");
    let nested = app.at("src/deep");
    nested
        .crabbox(&["run", "--script", "../../../plain.sh", "--", "a b", "X=$y"])
        .exits(3)
        .prints("<a b><X=$y>mod.rs\n");
    app.crabbox(&["run", "--script", "../lines"]).succeeds().prints("last\n");
    assert_eq!(nested.sh("echo 'cat; echo $1' | crabbox run --script-stdin -- word"), "word\n");
    app.crabbox(&["run", "--script", "absent.sh"]).fails(2, &["absent.sh"]);
    app.crabbox(&["run", "--script-stdin"]).fails(2, &["empty"]);
}

fn env_files_give_only_allowed_names(mode: Mode) {
    let (bed, app) = mode.app();
    bed.root().write("one.env", "\u{feff}export APP_A=1\r\nAPP_B='it is' # why\r\nOTHER=no\r\nAPP_C=$(id)\r\n");
    bed.root().write("two.env", "APP_A=\"it's 2\"\n");
    let flags = ["--allow-env", "APP_*", "--env-from-profile", "../one.env", "--env-from-profile", "../two.env"];
    let show = "echo \"$APP_A/$APP_B/$APP_C/$OTHER\"";
    app.with_env("APP_B", "ambient").run(&flags, show).succeeds().prints("it's 2/it is//\n").says("one.env:4");
    app.run(&flags[2..], show).succeeds().prints("///\n").says("--allow-env");

    app.run(&[&flags[..], &["--env-helper", "live"]].concat(), "true").succeeds();
    let later =
        format!("stat -c %a ../.crabbox/env/live ../.crabbox/env/live.env; ../.crabbox/env/live sh -c '{show}'");
    assert_eq!(app.at("src").output(&later), "700\n600\nit's 2/it is//\n");
    app.run(&[&flags[..], &["--env-helper", "../up"]].concat(), "true").fails(2, &["--env-helper"]);
}

#[test]
fn the_preflight_names_versions_and_leaves_the_command_alone() {
    let (_bed, app) = Mode::Ssh.app();
    let mut running = app.spawn(&["run", "--preflight", "--preflight-tools", "git,UV", "--", "grep", "-c", "a 'b"]);
    running.send("a 'b\n");
    running.finish().succeeds().prints("1\n").says("remote preflight git=git version").says("uv=missing").omits("npm");
    app.crabbox(&["run", "--preflight", "--", "exit", "4"]).exits(4).says("remote preflight bubblewrap=");
    app.with_env("CRABBOX_PREFLIGHT_TOOLS", "none").run(&["--preflight"], "true").succeeds().omits("remote preflight");
    app.run(&["--preflight-tools", "reboot"], "true").fails(2, &["reboot", "cargo"]);
}

#[test]
fn a_flags_value_need_not_be_text() {
    let (_bed, app) = Mode::Local.app();
    let script = r#"file=../$(printf '\377'); echo 'echo ran' >"$file"; crabbox run --script="$file""#;
    app.spawn_sh(script).finish().succeeds().prints("ran\n");
}
