//! The files that a run brings back or writes.

use crabbox_testbed::wait_until;
use serde_json::Value;

use crate::fixture::{Mode, json, tests, timing};
use crate::{column, latest};

tests!([local, ssh]: matches_are_packed_and_hidden_from_git, a_download_arrives_whole_and_private, captures_are_exact);

fn matches_are_packed_and_hidden_from_git(mode: Mode) {
    let (_bed, app) = mode.app();
    let name = "n".repeat(120);
    let script = format!(
        "mkdir -p build/a; echo 1 >build/a/{name}.txt; echo 2 >build/b.txt; echo 3 >build/c.bin; ln -s /etc/passwd build/l.txt"
    );
    let flags = ["--artifact-glob", "build/**/*.txt", "--require-artifact", "build/b.*", "--timing-json"];
    let timing = timing(&app.run(&flags, &script).succeeds().says("artifact kind=artifact-glob path="));
    let (run, path) = (timing["runId"].as_str().unwrap(), column(&timing["artifacts"], "path"));
    assert!(path.ends_with(&format!("/app/.crabbox/runs/{run}/{run}-artifacts.tgz")), "{path}");
    assert_eq!(
        app.sh(&format!("tar tzf {path}; tar xzOf {path}; stat -c %a {path} .crabbox/runs; git status --porcelain")),
        format!("build/a/{name}.txt\nbuild/b.txt\n1\n2\n600\n700\n")
    );
}

fn a_download_arrives_whole_and_private(mode: Mode) {
    let (_bed, app) = mode.app();
    let nested = app.at("src");
    let sum =
        nested.run(&["--download", "a [1].log=new/got"], "head -c 3000000 /dev/urandom | tee 'a [1].log' | cksum");
    assert_eq!(
        sum.succeeds().says("bytes=3000000").stdout + "600\n700\n",
        nested.sh("cksum <new/got; stat -c %a new/got new")
    );
    nested.run(&["--download", "absent=new/got"], "true").fails(7, &["absent"]);
    nested.run(&["--download", "link=new/got"], "ln -s /etc/passwd link").fails(7, &["link"]);
    nested.run(&["--download", "lib.rs=new/got"], "false").exits(1);
    assert_eq!(nested.sh("ls -A new; wc -c <new/got"), "got\n3000000\n");
}

fn captures_are_exact(mode: Mode) {
    let (bed, app) = mode.app();
    let script = r"printf 'o\377t'; printf 'e%s' rr >&2";
    app.run(&["--capture-stdout", "../out"], script).succeeds().prints("").says("err\n");
    app.crabbox(&["logs"]).succeeds().prints("err");
    app.run(&["-q", "--capture-stdout", "/dev/null", "--capture-stderr", "../err"], script).succeeds().omits("err");
    assert_eq!(bed.root().spawn_sh("cat out err; stat -c %a out").finish().bytes, b"o\xffterr600\n");
    app.run(&["--capture-stdout", "/dev/full"], "echo").fails(2, &["/dev/full"]);
}

#[test]
fn what_is_required_must_be_there_and_fit_its_schema() {
    let (_bed, app) = Mode::Local.app();
    app.run(&["--require-artifact", "build/*.json", "--download", "a.txt=got"], "true").fails(7, &["build/*.json"]);
    assert!(!app.at("got").path().exists());

    app.write(
        "schema.json",
        "\u{feff}{\"required\": [\"ok\"],\r\n\"properties\": {\"count\": {\"type\": \"integer\"}}}",
    );
    let flags = ["--require-artifact-schema", "out.log=schema.json", "--timing-json"];
    let passed = app.run(&flags, r#"echo '{"ok": 1, "count": 2}' >out.log"#).succeeds();
    assert_eq!(timing(&passed)["schemaValidations"][0]["valid"], true);
    let failed = app.run(&flags, r#"echo '{"count": "two"}' >out.log"#).fails(7, &["out.log", "/count", "\"ok\""]);
    assert_eq!(timing(&failed)["schemaValidations"][0]["violations"].as_array().map(Vec::len), Some(2));
    app.run(&flags, "echo oops >out.log").fails(7, &["not JSON"]);
    app.run(&flags, "head -c 6000000 /dev/zero >out.log").fails(7, &["5.0 MiB"]);
    for schema in [r#"{"type": 5}"#, r#"{"$ref": "other.json"}"#, "{"] {
        app.write("schema.json", schema);
        app.run(&flags, "echo started").fails(2, &["schema.json"]).prints("");
    }
}

#[test]
fn a_failure_is_bundled_only_on_request() {
    let (_bed, app) = Mode::Local.app();
    app.run(&[], "false").exits(1);
    app.run(&["--capture-on-fail"], "true").succeeds();
    assert!(!app.at(".crabbox").path().exists());
    let flags = ["--capture-on-fail", "--artifact-glob", "*.log"];
    app.run(&flags, "echo broke; echo shot >a.log; false").exits(1).says("failure-bundle local=");
    assert_eq!(
        app.sh(
            "tar tzf .crabbox/captures/*.tar.gz; tar xzOf .crabbox/captures/*.tar.gz output.log; git status --porcelain"
        ),
        "run.json\noutput.log\nartifacts/a.log\nbroke\n"
    );
}

#[test]
fn a_proof_quotes_the_log_without_breaking_out_of_its_fence() {
    let (_bed, app) = Mode::Local.app();
    app.run(&["--emit-proof", "../proof.md"], r"printf '\033[32mok\033[0m\n\140\140\140\n'").succeeds();
    let proof = app.sh("cat ../proof.md");
    assert!(proof.starts_with("## Real behavior proof\n\nBehavior addressed: "), "{proof}");
    assert!(proof.contains("Evidence:\n\n````text\nok\n```\n````\n") && !proof.contains("Additional"), "{proof}");
    app.run(&["--emit-proof", "never.md"], "false").exits(1);
    assert!(!app.at("never.md").path().exists());
}

#[test]
fn the_lease_and_the_timing_go_to_files() {
    let (bed, app) = Mode::Local.app();
    let path = bed.root().at("lease.json").path().display().to_string();
    let seen = app.run(&["--keep", "--lease-output", &path, "--timing-record", "../t.jsonl"], &format!("cat {path}"));
    let handle: Value = serde_json::from_str(&seen.succeeds().stdout).unwrap();
    assert_eq!(
        [&handle["runId"], &handle["kept"], &handle["reused"]],
        [&latest(&app)["id"], &true.into(), &false.into()]
    );
    assert_eq!(json(&app, &["status", handle["leaseId"].as_str().unwrap()])["ready"], true);
    app.sh(handle["cleanupCommand"].as_str().unwrap());

    for place in ["../t.jsonl", "default", "off"] {
        app.run(&["--timing-record", place], "exit 4").exits(4);
    }
    let codes =
        bed.root().sh("cat t.jsonl home/.config/crabbox/state/timings.jsonl | grep -o '\"exitCode\":[0-9]*'; ls app");
    assert_eq!(codes, "\"exitCode\":0\n\"exitCode\":4\n\"exitCode\":4\na.txt\nsrc\n");
}

#[test]
fn flags_that_cannot_work_stop_the_run_before_it_connects() {
    let (bed, app) = Mode::Ssh.app();
    let cases: [(&[&str], &str); 9] = [
        (&["--capture-stdout", "x", "--download", "a=src/../x"], "both"),
        (&["--capture-stdout", "src"], "src"),
        (&["--download", "a.txt=src"], "folder"),
        (&["--download", "a.txt"], "REMOTE=LOCAL"),
        (&["--artifact-glob", "a;b"], "glob"),
        (&["--artifact-glob", "/etc/*"], "relative"),
        (&["--lease-output", "lease.json"], "--keep"),
        (&["--emit-proof", "p.md", "--proof-template", "absent"], "absent"),
        (&["--detach", "--download", "a=b"], "--detach"),
    ];
    for (flags, word) in cases {
        app.run(flags, "true").fails(2, &[word]);
    }
    app.crabbox(&["run", "--sync-only", "--artifact-glob", "a"]).fails(2, &["--sync-only"]);
    app.sh("mkdir ../elsewhere; ln -s ../elsewhere .crabbox");
    app.run(&["--artifact-glob", "a.txt"], "true").fails(2, &["symlink"]);
    assert_eq!(bed.link().take_traffic().connections, 0);
}

#[test]
fn ctrl_c_ends_a_download_and_leaves_no_part_of_it() {
    let (bed, app) = Mode::Ssh.app();
    app.sync();
    bed.link().set_rate(Some(100_000));
    let running = app.spawn_run(&["--download", "big.log=../got/big"], "head -c 50000000 /dev/urandom >big.log");
    let files = || bed.root().at("got").path().read_dir().map_or(0, Iterator::count);
    wait_until("the download has begun", || files() == 1);
    running.interrupt();
    running.wait().exits(130);
    assert_eq!(files(), 0);
}

#[test]
fn a_capture_is_left_alone_until_the_command_starts() {
    let (_bed, app) = Mode::Local.app();
    let flags = ["--capture-stdout", "a.txt", "--capture-stderr", "new/err", "--timing-record", "t.jsonl"];
    app.run(&[&flags[..4], &["--id", "missing"]].concat(), "true").exits(4);
    assert_eq!(app.sh("git status --porcelain"), "");
    app.run(&flags, "cat a.txt; ls").succeeds();
    assert_eq!(app.sh("cat a.txt new/err"), "one\na.txt\nsrc\n");
    app.run(&["--capture-stdout", "a.txt/x"], "true").fails(2, &["a.txt/x"]);
}
