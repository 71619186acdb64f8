//! Which files go to the box.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::fixture::{Mode, USER_CONFIG, assert_file_set, assert_syncs, json, planned_paths, tests};

tests!(all: names_links_and_run_bits_arrive_exactly, force_added_files_survive_small_and_large_changes);
tests!([local, ssh]: submodule_contents_arrive_without_git_pointers, growing_excludes_purge_the_box);

fn names_links_and_run_bits_arrive_exactly(mode: Mode) {
    let (bed, app) = mode.app();
    let longest = [b'n'; 255];
    let names: [&[u8]; 8] = [
        b"\xff/\xfe",
        b"new\nline",
        b"-rf",
        "\u{e9}".as_bytes(),
        "e\u{301}".as_bytes(),
        b"a \"b\" 'c'",
        b"\\*",
        &longest,
    ];
    for name in names {
        app.write(OsStr::from_bytes(name), name);
    }
    bed.root().sh("put outside/private; chmod 0 outside/private");
    app.sh(": >empty; put tool; chmod +x tool; ln -s nowhere dangling; ln -s . here; ln -s \"$PWD/../outside\" out");
    assert_syncs(&app);

    assert_eq!(json(&app, &["sync-plan"])["candidate"]["files"], app.git_tree().0.len());
    let text = String::from_utf8(app.crabbox(&["sync-plan"]).succeeds().bytes).expect("the plan is UTF-8");
    assert!(!text.contains("new\nline"), "a name breaks a line of the plan:\n{text}");
}

fn force_added_files_survive_small_and_large_changes(mode: Mode) {
    let (_bed, app) = mode.app();
    app.sh("put build/forced build/ignored forced.log; git add -f build/forced forced.log");
    assert!(assert_syncs(&app).path().join("build/forced").exists());
    for changes in [1, 1000] {
        (0..changes).for_each(|n| app.write(format!("many/{n}"), changes.to_string()));
        app.write("build/forced", changes.to_string());
        assert_eq!(assert_syncs(&app).tree().paths(), planned_paths(&app));
    }
}

fn submodule_contents_arrive_without_git_pointers(mode: Mode) {
    let bed = mode.bed();
    bed.repo("library", "put lib.c; echo '*.o' >.gitignore");
    let app = bed.repo("app", "put main.c; git submodule -q add ../library vendor/lib");
    let inner = app.at("vendor/lib");
    inner.sh("put new.c lib.o");
    assert_file_set(&app, ".gitmodules main.c vendor/lib/.gitignore vendor/lib/lib.c vendor/lib/new.c");

    inner.sh("git add -f lib.o; rm new.c; echo edited >lib.c");
    assert_eq!(app.output("cat vendor/lib/lib.*; ls vendor/lib"), "edited\nlib.o\nlib.c\nlib.o\n");
    assert!(!assert_syncs(&inner).path().join(".git").is_file());

    app.sh("git submodule -q deinit -f vendor/lib");
    // Its folder stays, empty, as it does here. Without one, Git would report the submodule as deleted.
    assert_eq!(app.sync().tree().paths(), [".gitmodules", "main.c", "vendor/lib"].map(String::from).into());
}

fn growing_excludes_purge_the_box(mode: Mode) {
    let (_bed, app) = mode.app();
    app.sh("put private/key notes.txt");
    assert_syncs(&app);
    app.sh("echo src >.crabboxignore; echo private >>.gitignore; echo notes.txt >>.git/info/exclude");
    assert_file_set(&app, ".crabboxignore .gitignore a.txt");
}

#[test]
fn a_linked_worktree_has_its_own_files_and_the_shared_excludes() {
    let (_bed, app) = Mode::Local.app();
    app.sh("git worktree add -q ../side; echo shared.tmp >>.git/info/exclude; put only-in-main");
    let side = app.at("../side");
    side.sh("put only-in-side shared.tmp");
    let workspace = assert_syncs(&side);
    assert!(!workspace.path().join(".git").is_file());
    assert_ne!(workspace.path(), assert_syncs(&app).path());

    side.sh("put forced.log; git add -f forced.log");
    assert_syncs(&side);
}

#[test]
fn built_in_excludes_spare_tracked_files_but_the_users_do_not() {
    let bed = Mode::Local.bed();
    let app = bed.repo("app", "put web/dist/page.html node_modules/patched.js");
    app.sh("put web/dist/out.js node_modules/dep.js target/debug/app .venv/python ._fork .yarn/cache/x");
    assert_file_set(&app, "web/dist/page.html node_modules/patched.js");
    let protected = &json(&app, &["sync-plan"])["protectedTrackedFiles"];
    assert_eq!(protected["count"], 2);
    assert_eq!(protected["examples"][1], serde_json::json!({"path": "web/dist/page.html", "pattern": "dist"}));

    bed.home().write(USER_CONFIG, "sync: {exclude: [dist]}");
    assert_file_set(&app, "node_modules/patched.js");
}

#[test]
fn reserved_paths_stay_home_whatever_the_rules_say() {
    let bed = Mode::Local.bed();
    let app = bed.repo("app", "put .crabbox/env/x .Crabbox/LOGS/y .crabbox/notes; echo '!*' >.crabboxignore");
    assert_file_set(&app, ".crabbox/notes .crabboxignore");
}

#[test]
fn rules_follow_their_own_syntax() {
    let bed = Mode::Local.bed();
    let app = bed.repo("app", "put a.go '!b' doc/a.go doc/x/c; echo .env >>.git/info/exclude");
    app.sh("put .env dist/d; echo .crabboxignore >>.git/info/exclude");
    // The `sync` settings, `.crabboxignore`, and what is left.
    let cases = [
        ("{}", "# doc\n\n  a.go  \n", "!b doc/x/c"),
        ("{}", "/x/", "a.go !b doc/a.go"),
        ("{}", "doc\n!doc/x", "a.go !b doc/x/c"),
        ("{}", "doc/**", "a.go !b"),
        ("{}", "**/c\nx/c", "a.go !b doc/a.go doc/x/c"),
        ("{}", "\\!b\n[^a]\nA.GO", "a.go doc/a.go"),
        ("{}", "?.[a-h]o\n!dist\n!.env", "!b dist/d doc/x/c"),
        ("{exclude: [doc, '!c']}", "!a.go", "a.go !b doc/a.go doc/x/c"),
        ("{include: ['*.go']}", "", "a.go"),
        ("{include: ['doc/*']}", "", "doc/a.go"),
        ("{include: [/doc/]}", "x", "doc/a.go"),
        ("{include: [a.go], extra: [.env, dist]}", "", "a.go .env dist/d"),
        ("{include: [a.go], extra: [.env, dist]}", ".env", "a.go dist/d"),
    ];
    for (settings, ignore, expected) in cases {
        println!("sync: {settings}, .crabboxignore: {ignore:?}");
        bed.home().write(USER_CONFIG, format!("sync: {settings}"));
        app.write(".crabboxignore", ignore);
        assert_file_set(&app, expected);
    }
}

#[test]
fn hidden_tracked_paths_stop_the_run_unless_excluded() {
    for hide in ["git sparse-checkout set other", "git update-index --skip-worktree src/lib.rs; rm src/lib.rs"] {
        let (_bed, app) = Mode::Local.app();
        let workspace = assert_syncs(&app);
        let before = workspace.tree();
        app.sh(&format!("{hide}; echo two >a.txt"));
        app.run(&[], "echo started").fails(6, &["src/lib.rs"]).prints("");
        app.crabbox(&["sync-plan"]).fails(6, &["src/lib.rs"]);
        workspace.tree().assert_equals(&before);

        app.write(".crabboxignore", "src");
        assert_eq!(json(&app, &["sync-plan"])["deletedTrackedPaths"], 0);
        assert_file_set(&app, ".crabboxignore .gitignore a.txt");
    }
}

#[test]
fn a_repository_with_no_commit_syncs() {
    let bed = Mode::Local.bed();
    bed.root().sh("git init -q new; put new/a");
    assert_file_set(&bed.root().at("new"), "a");
}
