//! Refs, remotes and Git's other files follow, however they change.

use std::time::Duration;

use crate::answers::{IDENTITY, assert_git_agrees, assert_same, places_holding, project};
use crate::fixture::Mode;

const UPSTREAM: &str = "git status -sb; git rev-parse @{u} 2>/dev/null || true; git tag -l 'rel/*'";

#[test]
fn a_warm_keeper_sees_new_refs() {
    let (_bed, app) = project(Mode::Ssh);
    app.sh("
        git checkout -qb feat/b; mkdir -p .git/refs/tags/rel
        for name in feat/a dev; do git update-ref refs/remotes/origin/$name @~; done
        git config branch.feat/b.remote origin; git config branch.feat/b.merge refs/heads/feat/b
    ");
    for step in ["git update-ref refs/remotes/origin/feat/b @", "git branch -qu origin/dev", "git tag rel/1/a"] {
        // Files that have only just changed are read again anyway.
        std::thread::sleep(Duration::from_millis(200));
        app.sync();
        app.sh(step);
        assert_same(&app, &[], UPSTREAM);
    }
}

#[test]
fn an_upstream_on_another_remote_travels_without_its_url() {
    let (bed, app) = project(Mode::Ssh);
    app.sh("
        git remote add fork ../hunter2.git; git config --add remote.fork.fetch '+refs/pull/*:refs/remotes/pull/*'
        git update-ref refs/remotes/fork/topic @~; git branch -qu fork/topic
    ");
    assert_same(&app, &[], UPSTREAM);
    assert_eq!(places_holding(&bed, "hunter2"), "");
}

#[test]
fn attributes_outside_the_tree_travel_and_keep_their_rank() {
    let (bed, app) = project(Mode::Ssh);
    app.write(".gitattributes", "*.txt b=tree c=tree\n");
    app.sync();
    bed.home().write(".config/git/attributes", "* a=global b=global c=global\n");
    for step in [":", "mkdir -p .git/info; echo '* c=info' >.git/info/attributes", "rm .git/info/attributes"] {
        app.sh(step);
        assert!(assert_same(&app, &[], "cd src; git check-attr a b c ../a.txt").stdout.contains("a: global"));
    }
}

#[test]
fn a_deinitialised_submodule_is_not_deleted() {
    let (bed, app) = project(Mode::Ssh);
    bed.repo("lib", "put lib.txt");
    app.sh("git -c protocol.file.allow=always submodule -q add \"$PWD/../lib\" s; git commit -qm sub");
    app.sync();
    app.sh("git submodule -q deinit s");
    assert_same(&app, &[], "git status --short");
}

#[test]
fn a_commit_on_a_branch_whose_name_is_not_utf8_is_undone() {
    let (_bed, app) = project(Mode::Ssh);
    app.sh(r#"git checkout -qb "$(printf 'caf\351/th\351')""#);
    app.output(&format!("{IDENTITY}; git commit -q --allow-empty -m box"));
    assert_same(&app, &[], "git rev-parse HEAD");
}

#[test]
fn a_sparse_checkout_made_on_the_box_is_undone() {
    let (_bed, app) = project(Mode::Ssh);
    app.output("git sparse-checkout set elsewhere");
    assert_git_agrees(&app);
    assert_same(&app, &[], "git config core.sparseCheckout || true; test ! -e .git/info/sparse-checkout; ls src");
}
