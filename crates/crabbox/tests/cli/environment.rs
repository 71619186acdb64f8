//! The variables that a command gets.

use crate::fixture::{Mode, USER_CONFIG, paused_run, tests};

tests!([local, ssh]: only_allowed_variables_are_forwarded, secrets_leave_no_trace);
// The cache lasts as long as the connection, which a keeper keeps open.
tests!([ssh]: the_login_environment_is_cached_until_a_startup_file_changes);

fn only_allowed_variables_are_forwarded(mode: Mode) {
    let (bed, app) = mode.app();
    let names = ["APP_A", "APP_B", "CI", "NODE_OPTIONS", "OTHER"];
    let app = names.iter().fold(app, |app, name| app.with_env(name, "set"));
    // `env.allow`, `CRABBOX_ENV_ALLOW`, flags, and what arrives.
    let cases: [(&str, Option<&str>, &[&str], &str); 6] = [
        ("[]", None, &[], "CI NODE_OPTIONS"),
        ("[]", None, &["--allow-env", "APP_A,other", "--allow-env=APP_B"], "APP_A APP_B CI NODE_OPTIONS"),
        ("[]", None, &["--allow-env", "*"], "CI NODE_OPTIONS"),
        ("['APP_*']", None, &[], "APP_A APP_B"),
        ("['APP_*']", Some("OTHER,CI"), &["--allow-env", "APP_B"], "APP_B CI OTHER"),
        ("[APP]", None, &[], ""),
    ];
    for (configured, from_env, flags, expected) in cases {
        bed.home().write(USER_CONFIG, format!("env: {{allow: {configured}}}"));
        let app = from_env.map_or(app.clone(), |list| app.with_env("CRABBOX_ENV_ALLOW", list));
        app.run(flags, "env | sed -n 's/=set$//p' | sort | xargs").succeeds().prints(&format!("{expected}\n"));
    }
    assert_eq!(app.with_env("APP", "new\n'value'").output("printf %s \"$APP\""), "new\n'value'");
}

fn secrets_leave_no_trace(mode: Mode) {
    const SECRET: &str = "sesame-4417";
    let (bed, app) = mode.app();
    let assert_hidden = || {
        assert!(!format!("{:?}", bed.all_processes()).contains(SECRET), "it is on a command line");
        bed.root().spawn_sh(&format!("grep -rl {SECRET} .")).finish().prints("");
    };
    let flags = ["--allow-env", "API_TOKEN", "--timing-json", "--keep"];
    let running = paused_run(&app.with_env("API_TOKEN", SECRET), &flags, "echo ${#API_TOKEN}", "");
    assert_hidden();
    running.finish().succeeds().prints("11\n").omits(SECRET);
    assert_hidden();
    assert_eq!(app.output("echo ${API_TOKEN-unset}"), "unset\n");
}

fn the_login_environment_is_cached_until_a_startup_file_changes(mode: Mode) {
    let (bed, app) = mode.app();
    let home = bed.box_home();
    home.sh(
        "mkdir tools; printf '#!/bin/sh\\necho $FLAVOUR $(umask) $(wc -l <~/logins)' >tools/show; chmod +x tools/show",
    );
    for (flavour, umask, logins) in [("mild", "0027", 1), ("spicy", "0002", 2)] {
        let profile = format!("echo >>~/logins; export FLAVOUR={flavour} PATH=~/tools:$PATH; umask {umask}");
        home.write(".profile", profile);
        for _ in 0..2 {
            app.crabbox(&["run", "--", "show"]).succeeds().prints(&format!("{flavour} {umask} {logins}\n"));
        }
    }
}
