//! The provider `exec`.

use crabbox_testbed::{BOX_USER, BoxSpec, Testbed};

use crate::fixture::json;
use crate::site::{BINARY, exec_host, exec_leasing};

#[test]
fn commands_inherit_the_environment_that_the_prefix_gives() {
    for site in [exec_host(), exec_leasing()] {
        site.bed.root().write("box/.profile", "export FROM_PIPE=lost\n");
        assert_eq!(site.app.output("echo $FROM_PIPE"), "yes\n");
    }
}

#[test]
fn ssh_itself_is_a_prefix() {
    let bed = Testbed::ssh(BINARY, &BoxSpec::default());
    bed.home().write(".config/crabbox/config.yaml", "exec:\n  connect: [ssh, box, --]\n");
    let app = bed.repo("app", "put a").without_env("CRABBOX_STATIC_HOST");
    app.run(&[], "cat a; whoami").succeeds().prints(&format!("a\n{BOX_USER}\n")).says("provider=exec");
    let lease = json(&app, &["status", &app.warmup(&[])]);
    assert!(lease["labels"]["ttl_secs"].is_null(), "{lease}");
}

#[test]
fn a_repositorys_commands_need_trust_and_run_in_its_root() {
    let bed = Testbed::local(BINARY);
    let app =
        bed.repo("app", r#"put sub/a; printf '#!/bin/sh\necho "$PWD" >~/ran; exec "$@"\n' >enter; chmod +x enter"#);
    app.write(".crabbox.yaml", "provider: exec\nexec:\n  connect: [./enter]\n");
    app.run(&[], "true").fails(2, &["exec.connect", "crabbox trust"]);
    assert!(!bed.home().path().join("ran").exists());
    app.crabbox(&["trust"]).succeeds();
    assert_eq!(app.at("sub").output("cat a"), "sub/a\n");
    assert_eq!(bed.home().sh("cat ran").trim_end(), app.path().to_str().unwrap());
}

#[test]
fn the_service_may_name_the_box() {
    let site = exec_leasing();
    let app = (site.app.with_env("CRABBOX_EXEC_CREATE", "vm,create,vm-42"))
        .with_env("CRABBOX_EXEC_CONNECT", "vm,connect,{{id}}")
        .with_env("CRABBOX_EXEC_DESTROY", "vm,destroy,{{id}}");
    let naming = app.with_env("AFTER_CREATE", "echo making $CRABBOX_SLUG; printf 'vm-42\\r\\n\\n'");
    let id = naming.warmup(&[]);
    let status = json(&app, &["status", &id]);
    assert_eq!([&status["serverId"], &status["labels"]["ttl_secs"]], ["vm-42", "5400"]);
    app.crabbox(&["stop", &id]).succeeds().says("server=vm-42");
    site.assert_released();

    let confused = app.with_env("AFTER_CREATE", "echo 'done; enjoy'").crabbox(&["warmup"]);
    confused.fails(1, &["done; enjoy", "{{id}}"]).says("check that it left no box");
}

#[test]
fn list_asks_all_boxes_at_once() {
    let bed = Testbed::local(BINARY);
    // Once the folder exists, neither box answers until both have been called.
    let enter = r#"cd ~/called 2>&- && touch "$0" && until [ $(ls | wc -l) = 2 ]; do sleep 0.05; done; exec "$@""#;
    let exec =
        serde_json::json!({ "create": ["true"], "destroy": ["true"], "connect": ["sh", "-c", enter, "{{name}}"] });
    bed.home().write(".config/crabbox/config.yaml", format!("exec: {exec}\n"));
    let app = bed.repo("app", "put a").with_env("CRABBOX_NO_KEEPER", "1");
    for slug in ["first", "second"] {
        app.run(&["--keep", "--slug", slug], "true").succeeds();
    }
    bed.home().sh("mkdir called");
    let listed = app.crabbox(&["list"]).succeeds().stdout;
    assert_eq!(listed.matches("  workspace ").count(), 2, "{listed}");
}

#[test]
fn a_box_can_end_itself_with_the_watchdog() {
    let site = exec_leasing();
    let arm = r#"(cd "$box"; HOME=$box TMPDIR=$box sh -c "$CRABBOX_WATCHDOG"; rmdir "$box.exists") &"#;
    let id = site.app.with_env("AFTER_CREATE", arm).warmup(&[]);
    site.app.run(&["--id", &id, "--idle-timeout", "1s"], "true");
    site.await_no_leftovers();
}

#[test]
fn bad_commands_are_refused_with_the_next_step() {
    let bed = Testbed::local(BINARY);
    let app = bed.repo("app", "put a");
    for (settings, code, words) in [
        ("{}", 2, "exec.connect"),
        ("{connect: [env], create: [env]}", 2, "exec.destroy"),
        ("{connect: [env, '{{id}}']}", 2, "{{name}}"),
        ("{connect: [no-such-cli]}", 3, "no-such-cli"),
        ("{connect: limactl shell vm}", 3, "as a list"),
    ] {
        bed.home().write(".config/crabbox/config.yaml", format!("provider: exec\nexec: {settings}\n"));
        app.run(&[], "true").fails(code, &[words]);
    }
}
