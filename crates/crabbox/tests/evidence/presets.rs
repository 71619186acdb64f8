//! Presets, profiles and jobs, one rule at a time.

use crate::fixture::{Mode, USER_CONFIG, json};

#[test]
fn a_presets_values_stay_text() {
    let (_bed, app) = Mode::Local.app();
    app.write(
        ".crabbox.yaml",
        r#"presets:
  words: {command: "printf '<%s>' {{ scenario }} x{{n}}"}
  shell:
    shell: true
    command: |
      printf '<%s>' {{scenario}} "$N"
    env: {N: "x{{n}}"}"#,
    );
    let value = "a b'\"; touch $(echo no)";
    for preset in ["words", "shell"] {
        let words = ["run", "--preset", preset, "--scenario", value, "--preset-var", "n=1=2", "--", "more; words"];
        app.crabbox(&words).succeeds().prints(&format!("<{value}><x1=2><more; words>"));
        app.crabbox(&words[..5]).fails(2, &["{{n}}", "--preset-var n="]);
    }
    app.crabbox(&["run", "--preset", "wrods"]).fails(2, &["wrods", "shell, words"]);
    app.run(&["--scenario", "x"], "true").fails(2, &["--preset"]);
}

#[test]
fn mistakes_in_entries_name_their_line() {
    let (_bed, app) = Mode::Local.app();
    let cases: [(&str, &[&str]); 5] = [
        ("jobs:\n  test:\n    stop: later\n", &[".crabbox.yaml:3", "jobs.test.stop", "never"]),
        ("jobs:\n  test: make\n", &[".crabbox.yaml:2", "jobs.test"]),
        ("presets:\n  a:\n    artifactGlobs: [../x]\n", &[".crabbox.yaml:3", "presets.a.artifactGlobs"]),
        ("profiles:\n  a:\n    env: {A B: 1}\n", &[".crabbox.yaml:3", "profiles.a.env.A B"]),
        ("profiles: [a]\n", &[".crabbox.yaml:1", "profiles"]),
    ];
    for (content, words) in cases {
        app.write(".crabbox.yaml", content);
        app.run(&[], "true").fails(2, words);
    }
    app.write(
        ".crabbox.yaml",
        "jobs:\n  test: {comand: make, label: a, class: beast}\n  ci: {command: 'true', hydrate: {actions: true}}",
    );
    app.crabbox(&["job", "run", "test"]).fails(2, &["no command"]).says("did you mean command?").omits("class");
    app.crabbox(&["job", "run", "ci"]).fails(2, &["hydrate.actions", "--no-hydrate"]);
    app.crabbox(&["job", "run", "ci", "--no-hydrate"]).succeeds();
    app.crabbox(&["job", "run", "absent"]).fails(2, &["absent", "ci, test"]);
}

#[test]
fn a_repository_needs_approval_to_forward_more_or_write_locally() {
    let (bed, app) = Mode::Local.app();
    bed.home().write(USER_CONFIG, "profiles: {deploy: {envAllow: ['AWS_*']}}");
    let cases = [
        ("profiles: {ci: {envAllow: [HOME]}}", "profiles.ci.envAllow"),
        ("profiles: {ci: {env: {allow: [HOME]}}}", "profiles.ci.envAllow"),
        ("jobs: {a: {downloads: [a.txt=~/.profile]}}", "jobs.a.downloads"),
        ("profile: deploy", "profile"),
        ("jobs: {a: {profile: deploy}}", "jobs.a.profile"),
    ];
    for (content, key) in cases {
        app.write(".crabbox.yaml", content);
        app.run(&[], "echo started").fails(2, &[key, "crabbox trust"]).prints("");
    }
}

#[test]
fn a_profile_adds_to_the_allowed_names_unless_the_environment_replaces_them() {
    let (bed, app) = Mode::Local.app();
    bed.home().write(USER_CONFIG, "profiles: {ci: {env: {allow: [A], B: 1.10, C: '', CRABBOX_SLUG: mine}}}");
    let (app, show) = (app.with_env("A", "a"), "echo $A/$B/${C-unset}; test $CRABBOX_SLUG != mine");
    app.run(&["--profile", "ci"], show).succeeds().prints("a/1.10/\n");
    app.run(&["--profile", "label"], show).succeeds().prints("//unset\n");
    app.with_env("CRABBOX_ENV_ALLOW", "CI").run(&["--profile", "ci"], show).succeeds().prints("/1.10/\n");
    app.sh("crabbox warmup --profile ci --slug kept");
    app.run(&["--id", "kept"], show).succeeds().prints("a/1.10/\n");
    assert_eq!(json(&app, &["config", "show"])["profiles"]["ci"]["env"]["B"], "set");
}

#[test]
fn a_box_that_lacks_what_the_profile_needs_runs_nothing() {
    let (_bed, app) = Mode::Ssh.app();
    app.write(
        ".crabbox.yaml",
        "profiles: {ci: {doctor: {enabled: true, tools: [sh, 'no such'], minDiskGB: 99999999}}}",
    );
    app.run(&["--profile", "ci"], "echo started")
        .exits(7)
        .prints("")
        .says("error: the profile needs no such")
        .says("99999999 GB");
    let report = app.crabbox(&["doctor", "--profile", "ci"]).exits(1).stdout;
    assert!(report.lines().any(|line| line.starts_with("failed  profile ") && line.contains("no such")), "{report}");
}

#[test]
fn a_job_ends_only_the_lease_that_it_made() {
    let (_bed, app) = Mode::Local.app();
    app.write(".crabbox.yaml", "jobs: {a: {command: 'true', ttl: 1h}, b: {syncOnly: true, stop: never}}");
    let leases = || json(&app, &["list"]).as_array().unwrap().len();
    let steps: [(&[&str], _); 5] = [
        (&["job", "run", "a"], 0),
        (&["warmup", "--slug", "kept"], 1),
        (&["job", "run", "a", "--id", "kept"], 1),
        (&["job", "run", "a", "--id", "kept", "--stop", "success"], 0),
        (&["job", "run", "b"], 1),
    ];
    for (words, expected) in steps {
        app.crabbox(words).succeeds();
        assert_eq!(leases(), expected, "after {words:?}");
    }
}

#[test]
fn comments_and_here_documents_garble_nothing() {
    let (_bed, app) = Mode::Local.app();
    let run = |source: &str, more: &[&str]| {
        app.write(".crabbox.yaml", format!("presets:\n  p: {{shell: true, command: {source:?}}}"));
        app.crabbox(&[&["run", "--preset", "p", "--scenario", "a  '$b", "--"], more].concat())
    };
    run("echo # why", &["x"]).fails(2, &["comment"]);
    run("cat <<END\ntext\nEND\n", &["x"]).fails(2, &["here-document"]);
    run("cat <<'END'\n{{scenario}}\nEND", &[]).fails(2, &["here-document", "unquoted"]);
    let source = "cat <<-END # it's\nit's {{scenario}} $(echo {{scenario}})\n\tEND\n: $((1<<2))\necho {{scenario}} '#'";
    run(source, &["x"]).succeeds().prints("it's a  '$b a  '$b\na  '$b # x\n");
}
