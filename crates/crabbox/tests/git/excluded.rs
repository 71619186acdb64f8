//! Excluded content is in no file and no Git object on the box.

use crate::answers::{IDENTITY, assert_git_agrees, assert_same, places_holding, project};
use crate::fixture::{Mode, USER_CONFIG, tests};

tests!([ssh, ssh_without_keeper]: what_the_box_has_is_purged_when_the_excludes_grow);

/// `private/key` has one secret at the merge base, one in an unpushed commit, one staged and one on disk.
const SECRETS: &str = "
    mkdir private; keep() { echo $1 >private/key; git add private; }
    keep hunter2-base; git commit -qm base; git update-ref refs/remotes/origin/main HEAD
    keep hunter2-commit; echo four >a.txt; git commit -qam unpushed
    keep hunter2-staged; echo hunter2-disk >private/key
";
const IN_SCOPE: &str = "git rev-parse HEAD; git ls-files; git log origin/main..; git diff origin/main... -- a.txt src";

#[test]
fn an_excluded_file_keeps_its_name_and_loses_its_content() {
    for rule in ["sync: {exclude: [private]}", "sync: {include: [a.txt, src, moved.txt, .gitignore]}"] {
        let (bed, app) = project(Mode::Ssh);
        app.sh(SECRETS);
        bed.home().write(USER_CONFIG, rule);
        assert_same(&app, &[], IN_SCOPE);
        assert_eq!(places_holding(&bed, "hunter2"), "", "{rule}");
        assert_eq!(app.output("git diff --name-status"), "", "it must not look deleted");
        let commit = format!("{IDENTITY}; echo box >a.txt; git commit -qam box && git ls-tree --name-only @ private/");
        assert_eq!(app.output(&commit), "private/key\n");
    }
}

#[test]
fn an_ignored_file_that_was_once_committed_stays_home() {
    let (bed, app) = project(Mode::Ssh);
    app.sh("
        echo hunter2 >.env; git add .env; git commit -qm oops
        git rm -q --cached .env; echo .env >>.gitignore; git commit -qam fixed
    ");
    assert_git_agrees(&app);
    assert_eq!(places_holding(&bed, "hunter2"), "");
}

#[test]
fn a_file_renamed_into_an_excluded_folder_sends_none_of_its_later_content() {
    let (bed, app) = project(Mode::Ssh);
    app.write(".crabboxignore", "private\n");
    app.sync();
    app.sh("mkdir private; git mv a.txt private/; echo hunter2 >>private/a.txt; git commit -qam hidden");
    assert_same(&app, &[], "git rev-parse HEAD; git status --short");
    assert_eq!(places_holding(&bed, "hunter2"), "");
}

fn what_the_box_has_is_purged_when_the_excludes_grow(mode: Mode) {
    let (bed, app) = project(mode);
    app.sh(SECRETS);
    assert_git_agrees(&app);
    assert!(places_holding(&bed, "hunter2-base").contains("objects"), "the search finds what is there");
    // What the box's own Git has stored must go too.
    app.output(&format!("{IDENTITY}; git commit -qam box; git repack -qd"));

    app.write(".crabboxignore", "private\n");
    assert_same(&app, &[], IN_SCOPE);
    assert_eq!(places_holding(&bed, "hunter2"), "");

    app.sh("rm .crabboxignore");
    assert_git_agrees(&app);
}

#[test]
fn a_withheld_file_is_not_read_in_search_of_renames() {
    let (bed, app) = project(Mode::Ssh);
    app.sh("echo hunter2 >.env; git add .env; git commit -qm oops; git update-ref refs/remotes/origin/main HEAD");
    let questions = "git status --short; git diff --name-only origin/main...";
    for step in ["git rm -q --cached .env; echo .env >>.gitignore; put new; git add .", "git commit -qm fixed"] {
        app.sh(step);
        assert_same(&app, &[], questions);
        assert_eq!(places_holding(&bed, "hunter2"), "");
    }
    app.sh("git update-ref refs/remotes/origin/main HEAD; git mv a.txt b.txt");
    assert_git_agrees(&app);
}

#[test]
fn ignoring_a_deleted_file_purges_it_and_ignoring_another_does_not() {
    let (bed, app) = project(Mode::Ssh);
    for step in ["echo hunter2 >k.pem; git add k.pem; git commit -qm key", "git rm -q k.pem; git commit -qm gone"] {
        app.sh(step);
        app.sync();
    }
    app.sh("echo other >>.gitignore");
    app.output("touch .git/kept");
    app.sh("echo another >>.gitignore");
    app.output("test -e .git/kept");
    assert_ne!(places_holding(&bed, "hunter2"), "");
    app.sh("echo k.pem >>.gitignore");
    assert_git_agrees(&app);
    assert_eq!(places_holding(&bed, "hunter2"), "");
}

#[test]
fn an_ignore_file_may_end_its_lines_with_carriage_returns() {
    let (bed, app) = project(Mode::Ssh);
    app.write(".crabboxignore", "# keys\rone\rtwo\r");
    app.sh("echo hunter2 | tee one >two");
    app.sync();
    assert_eq!(places_holding(&bed, "hunter2"), "");
}
