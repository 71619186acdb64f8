//! A repository's config needs the user's approval for anything that could do harm.

use crate::fixture::{Mode, assert_file_set, json};

#[test]
fn risky_keys_are_refused_by_name() {
    let (bed, app) = Mode::Ssh.app();
    let cases = [
        ("static: {host: direct}", "static.host"),
        ("static: {user: other}", "static.user"),
        ("static: {workRoot: /dev/null}", "static.workRoot"),
        ("ssh: {key: ./key}", "ssh.key"),
        ("workRoot: /dev/null", "workRoot"),
        ("sync: {extra: [.env]}", "sync.extra"),
        ("provider: exec", "provider"),
        ("provider: ssh", "provider"),
        ("broker: {provider: exec}", "broker.provider"),
        ("jobs: {test: {provider: local}}", "jobs.test.provider"),
        ("env: {allow: [CI, 'AWS_*']}", "env.allow"),
    ];
    for file in ["crabbox.yaml", ".crabbox.yaml"] {
        for (content, key) in cases {
            app.write(file, content);
            app.run(&[], "echo started").fails(2, &[key, "crabbox trust"]).prints("");
        }
        // Naming a file does not make it the user's own.
        app.with_env("CRABBOX_CONFIG", file).run(&[], "echo started").fails(2, &["env.allow"]);
        app.write(file, "");
    }
    assert_eq!(bed.link().take_traffic().connections, 0);
}

#[test]
fn harmless_keys_need_no_approval() {
    let (_bed, app) = Mode::Local.app();
    app.write(".crabbox.yaml", "sync: {exclude: ['.*'], include: [a.txt], warnFiles: 99}\nenv: {allow: [CI]}");
    assert_file_set(&app, "a.txt");
}

#[test]
fn approval_covers_worktrees_and_lapses_when_the_values_change() {
    let bed = Mode::Local.bed();
    let app = bed.repo("app", "echo '*.env' >.gitignore; echo 'sync: {extra: [test.env]}' >.crabbox.yaml");
    app.sh("put test.env prod.env; git worktree add -q ../side; cp -a . ../copy");
    let before = app.tree();
    let approved = app.sh("crabbox trust 2>&1");
    assert!(approved.contains("sync.extra") && approved.contains("test.env"), "{approved}");
    app.tree().assert_equals(&before);

    assert_eq!(app.output("ls"), "test.env\n");
    app.at("../side").run(&[], "true").succeeds();
    app.at("../copy").run(&[], "true").fails(2, &["sync.extra"]);

    app.write(".crabbox.yaml", "# reworded\nsync: {warnFiles: 99, extra: [test.env]}");
    assert_eq!(app.output("ls"), "test.env\n");
    app.write(".crabbox.yaml", "sync: {extra: [test.env, prod.env]}");
    app.run(&[], "ls").fails(2, &["sync.extra"]).prints("");
}

#[test]
fn a_value_is_harmless_only_if_it_leaves_the_users_own_choice_standing() {
    let (bed, app) = Mode::Local.app();
    let cases = [
        ("", "provider: local\nclass: beast\nlease: {ttl: 9h}", None),
        ("provider: local\nsync: {extra: [a, b]}", "provider: local\nsync: {extra: [a]}", None),
        ("provider: exec", "provider: local", Some("provider")),
        ("static: {host: box}", "provider: local", Some("provider")),
        ("aws: {region: us-east-1}", "aws: {region: eu-west-1}", Some("aws.region")),
        ("provider: local\nexec: {connect: [env, sh]}", "exec: {connect: [env, sh]}", None),
        ("provider: local\nexec: {connect: [env, sh]}", "exec: {connect: [env]}", Some("exec.connect")),
        ("provider: local\nexec: {connect: [env, sh]}", "exec: {connect: [sh, env]}", Some("exec.connect")),
        ("kubernetes: {nodeSelector: {a: b, c: d}}", "kubernetes: {nodeSelector: {a: b}}", Some("nodeSelector")),
    ];
    for (own, repositorys, refused) in cases {
        bed.home().write(".config/crabbox/config.yaml", own);
        app.write(".crabbox.yaml", repositorys);
        match refused {
            Some(key) => app.run(&[], "true").fails(2, &[key, "crabbox trust"]),
            None => app.run(&[], "true").succeeds(),
        };
    }
}

#[test]
fn a_repeated_value_outranks_nothing() {
    let (bed, app) = Mode::Local.app();
    let app = app.without_env("CRABBOX_PROVIDER");
    let own =
        "provider: local\nstatic: {host: box}\nclass: beast\nserverType: cx22\nsync: {extra: ['*.env', '!a.env']}";
    bed.home().write(".config/crabbox/config.yaml", own);
    let before = app.sh("crabbox config show");
    app.write(".crabbox.yaml", "static: {host: box}\nclass: beast\nsync: {extra: ['*.env']}");
    assert_eq!(app.sh("crabbox config show"), before);

    // It still overrides the repository's other file, and holds off the repository's own host.
    app.write("crabbox.yaml", "class: tiny");
    assert_eq!(json(&app, &["config", "show"])["class"], "beast");
    app.write(".crabbox.yaml", "provider: local\nstatic: {host: other}");
    app.crabbox(&["trust"]).succeeds();
    assert_eq!(json(&app, &["config", "show"])["provider"], "local");

    bed.home().write(".config/crabbox/config.yaml", "");
    app.write(".crabbox.yaml", "provider: local");
    assert_eq!(json(&app.with_env("CRABBOX_EXEC_CONNECT", "env"), &["config", "show"])["provider"], "exec");
}
