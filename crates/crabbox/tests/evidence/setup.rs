//! `init`, completions and man pages.

use crate::column;
use crate::doctor::check;
use crate::fixture::{Mode, json};

#[test]
fn init_fits_the_project() {
    let bed = Mode::Local.bed();
    let package = r#"printf '\357\273\277{"scripts": {"test": "vitest"}}' >package.json"#;
    let cases = [
        ("put Cargo.toml Makefile", "cargo test"),
        ("put Cargo.toml .config/nextest.toml go.mod", "cargo nextest run && go test ./..."),
        (&format!("{package}; put pnpm-lock.yaml"), "pnpm install --frozen-lockfile && pnpm run test"),
        (package, "npm install && npm run test"),
        ("put pyproject.toml uv.lock", "uv run pytest"),
        ("printf 'all:\\r\\ncheck : all\\r\\n' >Makefile", "make check"),
        ("echo '{' >package.json", ""),
        ("ln -s /dev/zero package.json", ""),
    ];
    for (number, (setup, command)) in cases.into_iter().enumerate() {
        let app = bed.repo(&format!("app{number}"), setup);
        app.crabbox(&["init", "--detect"]).succeeds().omits("warning");
        assert_eq!(column(&json(&app, &["job", "list"]), "command"), command);
    }
}

#[test]
fn what_init_writes_works_at_once_and_is_not_overwritten() {
    let bed = Mode::Local.bed();
    let app = bed.repo("app", r"printf 'test:\n\t@echo passed\n' >Makefile; put src/a");
    app.at("src").crabbox(&["init"]).succeeds().says("crabbox run --preset test");
    bed.root().write_program("bin/make", "echo make $1");
    app.crabbox(&["run", "--preset", "test"]).succeeds().prints("make test\n").omits("warning");
    assert!(app.sh("cat .agents/skills/crabbox/SKILL.md").contains("-- make test\n"));

    app.sh("rm -r .agents; echo 'broken: [' >.crabbox.yaml");
    app.crabbox(&["init"]).fails(2, &[".crabbox.yaml", "--force"]);
    app.crabbox(&["init", "--force", "--skill", "a.md", "--skill", "b.md"])
        .succeeds()
        .prints("wrote .crabbox.yaml\nwrote a.md\nwrote b.md\n");
    assert!(!app.at(".agents").path().exists());
}

#[test]
fn dependencies_outside_the_checkout_are_named() {
    let bed = Mode::Local.bed();
    bed.root().sh("put lib/Cargo.toml ui/package.json mod/go.mod");
    let app = bed.repo("app", "put inner/Cargo.toml");
    app.write(
        "crates/a/Cargo.toml",
        "lib = { path = \"../../../lib\" }\ninner = { path = '../../inner' }\n# path = '../../../ui'",
    );
    app.write("package.json", r#"{"dependencies": {"ui": "file:../ui"}}"#);
    app.write("go.mod", "replace example.com/mod => ../mod\r\n");
    let outcome = app.crabbox(&["init"]).succeeds().says("crates/a/Cargo.toml depends on ../../../lib,");
    assert_eq!(outcome.says("on ../ui,").says("on ../mod,").stderr.matches("warning").count(), 3);
    assert_eq!(check(&app, &[], 0, "dependencies")["status"], "warning");
}

#[test]
fn completions_work_in_a_shell_and_every_command_has_a_page() {
    let bed = Mode::Local.bed();
    let complete = "source <(crabbox completions bash); COMP_WORDS=(crabbox run --junit); COMP_CWORD=2; \
        _crabbox crabbox --junit run; echo ${COMPREPLY[@]}";
    assert_eq!(bed.home().with_env("SCRIPT", complete).sh("bash -c \"$SCRIPT\""), "--junit\n");
    let fish = bed.home().sh("fish -c 'crabbox completions fish | source; complete -C \"crabbox hist\"'");
    assert!(fish.starts_with("history\t"), "{fish}");

    let pages = bed.home().sh("crabbox man new/man1; ls new/man1; cat new/man1/crabbox-run.1");
    assert!(["crabbox.1\n", "crabbox-job-run.1\n", r"emit\-proof"].iter().all(|part| pages.contains(part)), "{pages}");
    bed.home().crabbox(&["man", "/dev/null/x"]).fails(2, &["/dev/null/x"]);
}

#[test]
fn the_next_step_finds_a_config_that_is_elsewhere() {
    let bed = Mode::Local.bed();
    let app = bed.repo("app", "put src/a; printf 'test:\\n\\t@echo tested\\n' >Makefile");
    let init = ["init", "--force", "--config", "x/y.yaml"];
    app.crabbox(&init).succeeds().says("`CRABBOX_CONFIG=x/y.yaml crabbox run");
    let said = app.at("src").crabbox(&init).succeeds().stderr;
    assert_eq!(app.at("src").sh(said.split('`').nth(1).unwrap()), "tested\n");
}
