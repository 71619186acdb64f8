//! `sync.source: directory`.

use crabbox_testbed::{Checkout, Testbed};

use crate::fixture::{Mode, assert_file_set, json, tests};

tests!([local, ssh, ssh_without_keeper]: a_plain_folder_syncs_what_is_included);

const CONFIG: &str = "sync: {source: directory, include: [src, notes.txt]}";

fn folder(bed: &Testbed, path: &str) -> Checkout {
    let folder = bed.root().at(path);
    folder.write(".crabbox.yaml", CONFIG);
    folder.sh("put src/a.c src/a.o src/b.log notes.txt other; echo '*.o' >.gitignore");
    folder
}

fn a_plain_folder_syncs_what_is_included(mode: Mode) {
    let bed = mode.bed();
    let site = folder(&bed, "site");
    let before = site.tree();
    assert_file_set(&site, "src/a.c src/b.log notes.txt");
    let workspace = site.sync();
    assert!(workspace.path().ends_with("site"));
    assert_eq!(site.tree(), before);
    assert!(!site.path().join(".git").exists() && !workspace.path().join(".git").exists());

    site.sh("rm notes.txt; put src/new/c.c; printf '*.log\\n!a.o\\n' >src/.gitignore");
    assert_file_set(&site, "src/.gitignore src/a.c src/a.o src/new/c.c");
}

#[test]
fn an_outer_checkout_and_global_ignores_have_no_say() {
    let (bed, app) = Mode::Ssh.app();
    bed.home().write(".config/git/ignore", "*.c\n");
    app.sh("echo notes.txt >>.git/info/exclude");
    let site = folder(&bed, "app/build/site");
    assert_file_set(&site, "src/a.c src/b.log notes.txt");
    assert!(!site.sync().path().join(".git").exists());
    assert_eq!(site.at("src").output("cat a.c"), "src/a.c\n");
    assert_eq!(app.output("ls"), "a.txt\nsrc\n");
}

#[test]
fn the_plan_names_the_root_and_judges_the_whole_candidate() {
    let bed = Mode::Local.bed();
    let site = folder(&bed, "site");
    let (plan, root) = (json(&site, &["sync-plan"]), site.path().to_str().unwrap());
    assert_eq!([&plan["source"], &plan["root"], &plan["guardrail"]["scope"]], ["directory", root, "candidate"]);
    assert_eq!([&plan["dirtyDelta"]["files"], &plan["deletedTrackedPaths"], &plan["guardrail"]["files"]], [0, 0, 3]);
    assert!(site.sh("crabbox sync-plan").starts_with(&format!("sync source=directory root={root}\n")));
    site.with_env("CRABBOX_SYNC_FAIL_FILES", "3").run(&[], "echo ran").fails(6, &["failFiles"]).prints("");
}

#[test]
fn a_nested_repository_is_refused_only_in_scope() {
    let bed = Mode::Local.bed();
    let site = folder(&bed, "site");
    bed.repo("site/vendor", "put file");
    assert_file_set(&site, "src/a.c src/b.log notes.txt");
    bed.repo("site/src/nested", "put file");
    site.run(&[], "echo ran").fails(6, &["src/nested"]).prints("");
    site.crabbox(&["sync-plan"]).fails(6, &["src/nested"]);
}

#[test]
fn a_jujutsu_workspace_is_refused() {
    let bed = Mode::Local.bed();
    let site = folder(&bed, "site");
    site.sh("put .jj/repo/store/type .jj/working_copy/type");
    site.crabbox(&["sync-plan"]).fails(6, &["Jujutsu"]);
}

#[test]
fn settings_that_need_git_are_refused() {
    let bed = Mode::Local.bed();
    let site = folder(&bed, "site");
    site.with_env("CRABBOX_SYNC_SOURCE", "folder").run(&[], "true").fails(2, &["git", "directory"]);
    site.write(".crabbox.yaml", "sync: {source: directory}");
    site.run(&[], "true").fails(2, &["sync.include"]);
    site.write(".crabbox.yaml", CONFIG);
    site.with_env("CRABBOX_SYNC_BASE_REF", "main").run(&[], "true").fails(2, &["sync.baseRef"]);
}
