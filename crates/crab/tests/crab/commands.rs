//! Starting out, building, and the command line itself.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::json;

use crate::guests;
use crate::harness::*;

#[test]
fn a_new_service_works_from_a_clone_that_knows_nothing_of_this_checkout() {
    let sandbox = Sandbox::new();
    let shell = |script| Run::of(guests::command("sh", sandbox.path()).args(["-ec", script])).exits(0).stdout;
    sandbox.write("Cargo.toml", "[workspace]\n");
    sandbox.run(&["new", "first/hello"]).exits(0);
    sandbox.run(&["new", "first/hello"]).refuses("already exists");
    sandbox.run(&["new", "9 lives"]).refuses("cannot name a service");
    let committed = shell(
        "cd first/hello; git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm new
         git show; git clone -q . ../../hello; cd ../..; rm -rf first",
    );
    assert!(!committed.contains(guests::repository().to_str().unwrap()));

    let report = sandbox.run(&["bench", "hello", "hello", "--cases", "hello/cases.jsonl", "--offline"]).json(0);
    assert_eq!([&report["service"], &report["tool"]], ["hello"; 2]);
    assert_eq!(sandbox.run(&["call", "hello", "hello", r#"{"name":"crab"}"#]).json(0)["message"], "Hello, crab!");
    assert_says(&json!(sandbox.run(&["call", "hello", "hello", r#"{"nmae":1}"#]).exits(2).stderr), "unknown field");

    let awkward_names = "use crab_sdk::tool;
        #[tool] fn log(args: u8, r#type: u8) -> u8 { args + r#type }
        #[tool] fn r#use() -> std::io::Result<()> { Err(std::io::Error::other(\"no\")) }
        #[tool] fn sha_256(mut text: String) -> String { text.push('!'); text }
        mod inner { #[crab_sdk::tool] pub fn memory() {} }
        #[tool] fn hello() {}";
    sandbox.write("hello/src/lib.rs", awkward_names);
    let built = sandbox.run(&["build", "hello", "--json"]).json(0);
    assert_eq!(built["tools"], json!(["hello", "log", "memory", "sha_256", "use"]));
    assert_eq!(sandbox.run(&["call", "hello", "log", r#"{"args":1,"type":2}"#]).json(0), 3);
    assert_eq!(sandbox.run(&["call", "hello", "use", "--json"]).json(2)["error"], "no");

    sandbox.write("hello/src/lib.rs", "#[crab_sdk::tool] fn hello(_name: &str) {}");
    sandbox.run(&["build", "hello"]).refuses("a tool owns its arguments");
    sandbox.write("hello/src/lib.rs", "");
    sandbox.run(&["build", "hello"]).refuses("mark a function with #[tool]");
}

#[test]
fn a_missing_wasm_target_gives_the_command_that_installs_it() {
    let sandbox = Sandbox::new();
    sandbox.write("crab.toml", "");
    sandbox.write("Cargo.toml", "[package]\nname = 'bare'\nedition = '2024'\n[lib]\ncrate-type = ['cdylib']\n");
    sandbox.write("src/lib.rs", "");
    // The real compiler, with no target installed.
    let rustc =
        sandbox.write("rustc", format!("#!/bin/sh\nexec rustc --sysroot '{}' \"$@\"\n", sandbox.path().display()));
    std::fs::set_permissions(&rustc, PermissionsExt::from_mode(0o755)).unwrap();
    Run::of(sandbox.command(&["build"]).env("RUSTC", rustc).env_remove("CARGO_TARGET_DIR"))
        .refuses("target is not installed; run: rustup target add wasm32-unknown-unknown");
    Run::of(sandbox.command(&["build"]).env("PATH", "")).refuses("cannot run `cargo`");
}

#[test]
fn usage_errors_exit_1() {
    let sandbox = Sandbox::probe("");
    sandbox.write_cases(&[steps(json!([]))]);
    let bench = |flags: &[&str]| sandbox.run(&[&BENCH[..], flags].concat());
    sandbox.run(&[]).refuses("Usage");
    sandbox.run(&BENCH[..3]).refuses("--cases");
    bench(&["--runs", "0"]).refuses("--runs");
    bench(&["--record"]).refuses("--live-http");
    bench(&["--tolerance", "3"]).refuses("--baseline");
    bench(&["--baseline", "--tolerance", "nan"]).refuses("percentage");
    sandbox
        .run(&["bench", ".", "walk", "--cases", "cases.jsonl"])
        .refuses("no tool `walk`; it has: child, nothing, run");
    sandbox.run(&["call", ".", "run", "{"]).refuses("not JSON");
    assert!(bench(&["--help"]).exits(0).stdout.contains("Examples:"));
}

#[test]
fn a_closed_pipe_keeps_the_verdict_and_says_nothing() {
    let sandbox = Sandbox::probe("");
    sandbox.write_cases(&[steps(json!([{ "fail": "no" }]))]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(Run::of(sandbox.command(&BENCH).stdout(Stdio::from(writer))).exits(2).stderr, "");
}

#[test]
fn a_damaged_or_unusable_cache_only_costs_time() {
    let sandbox = Sandbox::probe("");
    let call =
        |cache| Run::of(sandbox.command(&["call", ".", "nothing"]).env("XDG_CACHE_HOME", sandbox.path().join(cache)));
    call("cache").exits(0);
    let truncate = ["cache", "-type", "f", "-size", "+20", "-print", "-exec", "cp", "crab.toml", "{}", ";"];
    assert_ne!(Run::of(guests::command("find", sandbox.path()).args(truncate)).exits(0).stdout, "");
    assert_eq!(call("cache").exits(0).stdout, "null\n");
    assert_eq!(call("crab.toml").exits(0).stdout, "null\n");
}

#[test]
fn completions_and_man_pages_know_the_flags() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run(&["completions", "bash"]).exits(0).stdout.contains("--cases"));
    sandbox.run(&["man", "pages"]).exits(0);
    assert!(std::fs::read_to_string(sandbox.path().join("pages/crab-bench.1")).unwrap().contains("cases"));
}
