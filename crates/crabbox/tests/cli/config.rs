//! Where settings come from, and what happens to bad ones.

use crabbox_testbed::{BOX_USER, Checkout, HOST};

use crate::fixture::{Mode, USER_CONFIG, assert_file_set, assert_syncs, json, timing};

fn warn_files(app: &Checkout) -> u64 {
    json(app, &["sync-plan"])["guardrail"]["limits"]["warnFiles"].as_u64().unwrap()
}

#[track_caller]
fn provider(app: &Checkout, flags: &[&str]) -> String {
    let outcome = app.run(&[flags, &["--timing-json"]].concat(), "true").succeeds();
    timing(&outcome)["provider"].as_str().unwrap().to_owned()
}

#[test]
fn each_layer_overrides_the_one_before() {
    let (bed, app) = Mode::Local.app();
    let nested = app.at("src/deep");
    assert_eq!(warn_files(&nested), 50_000);
    for (limit, file) in (101..).zip([bed.home().at(USER_CONFIG), app.at("crabbox.yaml"), app.at(".crabbox.yaml")]) {
        app.write(file.path(), format!("sync:\n  warnFiles: {limit}\n"));
        assert_eq!(warn_files(&nested), limit);
    }
    let from_env = nested.with_env("CRABBOX_SYNC_WARN_FILES", "104");
    assert_eq!(warn_files(&from_env), 104);
    assert!(from_env.sh("crabbox config show").contains("104"));
    assert_eq!(json(&from_env, &["config", "show"])["sync"]["warnFiles"], 104);

    bed.root().write("only.yaml", "sync: {failFiles: 105}");
    assert_eq!(warn_files(&app.with_env("CRABBOX_CONFIG", bed.root().at("only.yaml").path())), 50_000);
}

#[test]
fn each_file_appends_to_the_excludes() {
    let (bed, app) = Mode::Local.app();
    bed.home().write(USER_CONFIG, "sync: {exclude: [src, '.*']}");
    app.write(".crabbox.yaml", "sync: {excludes: [a.txt, '!deep']}");
    assert_file_set(&app, "src/deep/mod.rs");
}

#[test]
fn config_path_names_the_writable_file() {
    let bed = Mode::Local.bed();
    let root = bed.root().path();
    let cases = [
        (bed.home(), "home/.config/crabbox/config.yaml"),
        (bed.home().with_env("XDG_CONFIG_HOME", root.join("xdg")), "xdg/crabbox/config.yaml"),
        (bed.home().with_env("CRABBOX_CONFIG", root.join("only.yaml")), "only.yaml"),
    ];
    for (user, path) in cases {
        user.crabbox(&["config", "path"]).succeeds().prints(&format!("{}\n", root.join(path).display()));
    }
}

#[test]
fn config_show_masks_secrets() {
    let bed = Mode::Local.bed();
    bed.home().write(USER_CONFIG, "broker: {token: sesame}");
    for args in [&["config", "show"][..], &["config", "show", "--json"]] {
        bed.home().crabbox(args).succeeds().omits("sesame");
    }
}

#[test]
fn bad_config_is_one_error_with_its_place() {
    let (_bed, app) = Mode::Local.app();
    let cases: [(&str, &str, &[&str]); 6] = [
        (".crabbox.yaml", "sync:\n  exclude: a: b\n", &[".crabbox.yaml:2"]),
        (".crabbox.yaml", "sync:\n  delete: true\n  warnFiles: many\n", &[".crabbox.yaml:3"]),
        ("crabbox.yaml", "lease:\n  ttl: soon\n", &["crabbox.yaml:2", "soon"]),
        (".crabbox.yaml", "sync:\n  exclude: ['[abc']\n", &["[abc"]),
        (".crabbox.yaml", "sync:\n  include: ['[abc']\n", &["[abc"]),
        (".crabboxignore", "fine\n[abc\n", &[".crabboxignore:2", "[abc"]),
    ];
    for (file, content, words) in cases {
        app.write(file, content);
        app.run(&[], "echo started").fails(2, words).prints("");
        app.crabbox(&["sync-plan"]).fails(2, words).prints("");
        app.write(file, "");
        assert_syncs(&app);
    }
}

#[test]
fn a_likely_typo_warns_but_another_providers_keys_do_not() {
    let (_bed, app) = Mode::Local.app();
    app.write(".crabbox.yaml", "sync: {exlude: [a.txt]}\nproxmox: {node: one}\n");
    app.run(&[], "true").succeeds().says("warning").says("exlude").says("exclude").omits("proxmox");
}

#[test]
fn a_host_can_be_remembered_for_one_checkout() {
    let (bed, app) = Mode::Ssh.app();
    let [app, other] = [app, bed.repo("other", "")].map(|checkout| checkout.without_env("CRABBOX_STATIC_HOST"));
    let before = app.tree();
    assert_eq!([provider(&app, &["--host", HOST]), provider(&app, &[])], ["ssh", "local"]);

    app.crabbox(&["config", "set-host", HOST]).succeeds();
    assert_eq!([provider(&app.at("src"), &[]), provider(&other, &[])], ["ssh", "local"]);
    assert_eq!(provider(&app, &["--provider", "local"]), "local");
    app.tree().assert_equals(&before);

    app.crabbox(&["config", "set-host", "--unset"]).succeeds();
    assert_eq!(provider(&app, &[]), "local");
}

#[test]
fn a_static_host_is_described_by_file_environment_or_flags() {
    let (bed, app) = Mode::Ssh.app();
    let app = app.without_env("CRABBOX_STATIC_HOST");
    let (port, key, home) = (bed.sshd_port().to_string(), bed.client_key(), bed.box_home());
    let assert_lands_in = |app: &Checkout, flags: &[&str], folder| {
        let workdir = app.run(flags, "pwd").succeeds().stdout;
        assert!(home.at(workdir.trim()).path().starts_with(home.at(folder).path()), "{workdir}");
    };

    // For any name but its own two, the ssh config gives no user or key, and the link's port.
    let host = format!("host: 127.0.0.1, port: {port}, workRoot: {:?}", home.at("file").path());
    bed.home().write(USER_CONFIG, format!("static: {{{host}}}\nssh: {{user: {BOX_USER}, key: {key:?}}}"));
    assert_lands_in(&app, &[], "file");

    bed.home().write(USER_CONFIG, "static: {host: wrong, user: wrong, workRoot: /dev/null}");
    let app = (app.with_env("CRABBOX_PROVIDER", "static").with_env("CRABBOX_SSH_KEY", key))
        .with_env("CRABBOX_STATIC_HOST", "127.0.0.1")
        .with_env("CRABBOX_STATIC_USER", BOX_USER)
        .with_env("CRABBOX_STATIC_PORT", &port)
        .with_env("CRABBOX_STATIC_WORK_ROOT", home.at("env").path());
    assert_lands_in(&app, &[], "env");

    let app =
        app.with_env("CRABBOX_STATIC_USER", "wrong").with_env("CRABBOX_STATIC_PORT", bed.link().port().to_string());
    let root = home.at("flag").path().display().to_string();
    let flags =
        ["--static-host=127.0.0.1", "--static-user", BOX_USER, "--static-port", &port, "--static-work-root", &root];
    assert_lands_in(&app, &flags, "flag");
    assert_eq!(bed.link().take_traffic().connections, 0);
}

#[test]
fn a_setting_that_means_nothing_here_is_warned_of() {
    let (_bed, app) = Mode::Local.app();
    app.write(".crabbox.yaml", "sync: {gitOverlay: true}");
    let outcome = app.with_env("CRABBOX_SYNC_GIT_OVERLAY", "1").crabbox(&["sync-plan"]).succeeds();
    outcome.says("sync.gitOverlay has no effect").says("CRABBOX_SYNC_GIT_OVERLAY has no effect");
}
