//! File systems that fold case. This one is NTFS through FUSE, and it also lists every name in lower case.

use crabbox_testbed::{Outcome, Testbed};

use crate::fixture::Mode;

/// Runs a script for which, and for nothing else, the folder `folded` is such a file system.
fn with_folding(bed: &Testbed, script: &str) -> Outcome {
    let mounted = r#"
        truncate -s 64M image; mkntfs -FQq image 2>/dev/null; mkdir folded
        [ "$(id -u)" = 0 ] || as_root=--map-root-user
        unshare $as_root --mount sh -ec 'lowntfs-3g -o ignore_case,permissions image folded >/dev/null 2>&1; eval "$SCRIPT"'
    "#;
    bed.root().with_env("SCRIPT", script).spawn_sh(mounted).finish()
}

#[test]
fn names_arrive_as_git_spells_them() {
    let bed = Mode::Ssh.bed();
    bed.repo("app", "put Makefile Src/Lib.rs");
    let script = "
        git clone -q app folded/app; cd folded/app; LC_ALL=C ls
        crabbox run -- 'find * -type f | sort; git status --short'
        echo edited >src/lib.rs
        crabbox run -- 'find * -type f | sort; cat Src/Lib.rs'
    ";
    with_folding(&bed, script).succeeds().prints("makefile\nsrc\nMakefile\nSrc/Lib.rs\nMakefile\nSrc/Lib.rs\nedited\n");
}

#[test]
fn a_rename_that_changes_only_case_leaves_the_new_spelling() {
    let bed = Mode::Ssh.bed();
    bed.repo("app", "put Makefile");
    let script =
        "git clone -q app folded/app; cd folded/app; crabbox run -- ls; git mv Makefile MAKEFILE; crabbox run -- ls";
    with_folding(&bed, script).succeeds().prints("Makefile\nMAKEFILE\n");
}

#[test]
fn names_that_collide_here_both_arrive() {
    let bed = Mode::Ssh.bed();
    bed.repo("app", "echo same | tee Util.rs >util.rs; put Doc/a doc/b");
    // The clone replaces one spelling by the other, and FUSE remembers the old file until it is mounted again.
    let script = "
        git clone -q app folded/app; umount folded
        until lowntfs-3g -o ignore_case,permissions image folded >/dev/null 2>&1; do :; done
        cd folded/app; crabbox run -- 'find * -type f | LC_ALL=C sort'
    ";
    with_folding(&bed, script).succeeds().prints("Doc/a\nUtil.rs\ndoc/b\nutil.rs\n");
}

#[test]
fn a_box_that_folds_case_follows_a_rename() {
    let bed = Mode::Local.bed();
    bed.repo("app", "put Util.rs");
    let script = "
        export CRABBOX_WORK_ROOT=$PWD/folded/work; cd app; crabbox run -- true
        git mv Util.rs util.rs; crabbox run -- 'ls; cat util.rs'
    ";
    with_folding(&bed, script).succeeds().prints("util.rs\nUtil.rs\n");
}

#[test]
fn a_box_that_folds_case_names_both_paths_of_a_collision() {
    let bed = Mode::Local.bed();
    bed.repo("app", "put Util.rs util.rs");
    let outcome = with_folding(&bed, "export CRABBOX_WORK_ROOT=$PWD/folded/work; cd app; crabbox run -- echo ran");
    let outcome = outcome.fails(6, &[]).prints("");
    let error = outcome.stderr.split_once("error: ").unwrap_or_default().1;
    assert!(error.contains("Util.rs") && error.contains("util.rs"), "{error}");
}

#[test]
fn a_name_that_the_box_cannot_store_is_named() {
    let bed = Mode::Local.bed();
    bed.repo("app", r#"put "$(printf 'not-utf8-\377')""#);
    let outcome = with_folding(&bed, "export CRABBOX_WORK_ROOT=$PWD/folded/work; cd app; crabbox run -- echo ran");
    outcome.fails(6, &["not-utf8-"]).prints("");
}
