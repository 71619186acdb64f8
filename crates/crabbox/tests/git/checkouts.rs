//! Checkouts as people have them.

use crabbox_testbed::{Checkout, Testbed, noise, tool};

use crate::answers::{HISTORY, assert_git_agrees, assert_same, project};
use crate::fixture::{Mode, assert_syncs, json, with_app};

/// Files and Git are right as it is, with changes of every kind, and once those are committed.
#[track_caller]
fn assert_works(checkout: &Checkout) {
    for step in
        ["true", "echo staged >a.txt; git add a.txt; echo more >>a.txt; put new", "git add -A; git commit -qm work"]
    {
        println!("{step}");
        checkout.sh(step);
        assert_git_agrees(checkout);
        assert_syncs(checkout);
    }
}

/// Gives the client this Git in place of the machine's.
fn use_git(bed: &Testbed, git: &std::path::Path) {
    bed.root().with_env("GIT", git).sh(r#"ln -s "$GIT" bin/git"#);
}

fn assert_works_from_init(bed: Testbed, option: &str) {
    bed.root().sh(&format!("git init -q {option} app"));
    let (_bed, app) = with_app(bed);
    app.sh(HISTORY);
    assert_works(&app);
}

#[test]
fn sha256() {
    assert_works_from_init(Mode::Ssh.bed(), "--object-format sha256");
}

#[test]
fn reftable() {
    let bed = Mode::Ssh.bed();
    use_git(&bed, &tool("git/bin/git"));
    assert_works_from_init(bed, "--ref-format reftable");
}

#[test]
fn a_split_index_and_a_compressed_one() {
    for change in
        ["git update-index --split-index", "git config feature.manyFiles true; git update-index --index-version 4"]
    {
        let (_bed, app) = project(Mode::Ssh);
        app.sh(change);
        assert_works(&app);
    }
}

#[test]
fn a_linked_worktree() {
    let (_bed, app) = project(Mode::Ssh);
    app.sh("git worktree add -qb side ../side v1");
    assert_works(&app.at("../side"));
    assert_git_agrees(&app);
}

#[test]
fn shallow_partial_and_borrowing_clones() {
    let (bed, app) = project(Mode::Ssh);
    app.sh("git config uploadpack.allowFilter true; git checkout -q main");
    let clones = [
        ("shallow", "--depth 1 file://$PWD/app"),
        ("blobless", "--filter=blob:none file://$PWD/app"),
        ("treeless", "--filter=tree:0 file://$PWD/app"),
        ("borrowing", "--shared app"),
    ];
    for (name, how) in clones {
        println!("{name}");
        bed.root().sh(&format!("git clone -q {how} {name}"));
        assert_works(&bed.root().at(name));
    }
}

#[test]
fn a_partial_clone_that_lacks_the_base_still_runs_offline() {
    // Debian's Git stops at an object that it lacks, where a new one goes on.
    for git in ["/usr/bin/git".into(), tool("git/bin/git")] {
        let (bed, app) = project(Mode::Ssh);
        use_git(&bed, &git);
        app.sh("git config uploadpack.allowFilter true; git checkout -q main");
        bed.root().sh("git clone -q --filter=blob:none -b topic file://$PWD/app partial; mv app gone");
        assert_same(&bed.root().at("partial"), &[], "git rev-parse HEAD; git status --short; git log origin/main..");
    }
}

#[test]
fn an_unborn_branch() {
    let bed = Mode::Ssh.bed();
    bed.root().sh("git init -q -b fresh new; put new/a.txt");
    assert_works(&bed.root().at("new"));
    bed.root().at("new").sh("git checkout -q --orphan again");
    assert_git_agrees(&bed.root().at("new"));
}

#[test]
fn a_merge_in_conflict() {
    let (_bed, app) = project(Mode::Ssh);
    app.sh("git checkout -qb other main; echo other >a.txt; echo other >old.txt; put both; git add -A; git commit -qm other");
    app.sync();
    app.sh("git checkout -q topic; echo mine >both; git add both; git commit -qm both; ! git merge -q other");
    assert!(assert_git_agrees(&app).stdout.contains("u UU"));
    assert_same(&app, &[], "git rev-parse MERGE_HEAD; git show :1:a.txt :2:a.txt :3:a.txt");
    assert_works(&app);
    assert_eq!(app.output("git rev-parse -q --verify MERGE_HEAD || echo merged"), "merged\n");
}

#[test]
fn line_endings_that_git_converts() {
    for conversion in ["git config core.autocrlf true", "echo '*.txt text eol=crlf' >.gitattributes"] {
        let (_bed, app) = project(Mode::Ssh);
        app.sh(&format!("{conversion}; rm *.txt; git checkout -q ."));
        assert_same(
            &app,
            &[],
            "git cat-file blob :a.txt; touch a.txt; git status -s; rm a.txt; git checkout -q .; cat a.txt",
        );
        assert_eq!(app.output("cat a.txt"), "three\r\n");
        assert_works(&app);
    }
}

#[test]
fn large_file_storage() {
    let (_bed, app) = project(Mode::Ssh);
    app.write("model.bin", noise(1, 100_000));
    app.sh("git lfs install --skip-repo; git lfs track '*.bin'; git add -A; git commit -qm model");
    assert!(app.output("git cat-file blob :model.bin").starts_with("version https://git-lfs"));
    assert_works(&app);
}

#[test]
fn submodules_clean_and_dirty() {
    let (bed, app) = project(Mode::Ssh);
    bed.repo("inner", "put inner.c");
    bed.repo("library", "put lib.c; git submodule -q add ../inner");
    app.sh("git submodule -q add $PWD/../library lib; git submodule -q update --init --recursive; git commit -qm lib");
    assert_git_agrees(&app);
    let files =
        "cat lib/*.c lib/inner/*.c; git rev-parse HEAD HEAD:lib; git ls-files --stage; git status -s -- . :!lib";
    for step in ["true", "echo edited >lib/lib.c; put lib/inner/new.c", "git -C lib commit -qam moved", "git add lib"] {
        println!("{step}");
        app.sh(step);
        assert_same(&app, &[], files);
    }
    assert_git_agrees(&app.at("lib/inner"));
}

#[test]
fn git_there_sees_that_a_submodule_is_dirty() {
    let (bed, app) = project(Mode::Ssh);
    bed.repo("library", "put lib.c");
    app.sh("git submodule -q add $PWD/../library lib; git commit -qm lib; echo edited >lib/lib.c");
    assert_git_agrees(&app);
}

#[test]
fn an_untracked_nested_repository() {
    let (bed, app) = project(Mode::Ssh);
    bed.repo("app/nested", "put file; echo '*.o' >.gitignore").sh("put untracked file.o");
    assert_eq!(app.output("ls nested"), "file\nuntracked\n");
    assert_git_agrees(&app);
}

#[test]
fn a_hidden_path_is_named_before_any_lease() {
    let hiding = [
        "git sparse-checkout set other",
        "git sparse-checkout set --sparse-index other",
        "git update-index --skip-worktree src/lib.rs; rm src/lib.rs",
    ];
    for hide in hiding {
        println!("{hide}");
        let (bed, app) = project(Mode::Ssh);
        app.sh(hide);
        app.run(&["--keep"], "echo ran").fails(6, &["src"]).prints("");
        assert_eq!(bed.link().take_traffic().connections, 0);
        assert_eq!(json(&app, &["list"]), serde_json::json!([]));
        app.write(".crabboxignore", "src\n");
        assert_git_agrees(&app);
    }
}

#[test]
fn ignore_rules_outside_the_tree_hold_there_too() {
    let (bed, app) = project(Mode::Ssh);
    bed.home().write(".config/git/ignore", "*.global\n");
    app.sh("echo '*.local' >>.git/info/exclude");
    assert_same(&app, &[], "touch a.global a.local; git status --short");
}

#[test]
fn odd_names_and_modes() {
    let (_bed, app) = project(Mode::Ssh);
    app.sh(r#"put "$(printf 'new\nline')" "$(printf '\377')" ./-dash a.txt.d/x a.txt-; : >empty; ln -s nowhere link; chmod +x a.txt-"#);
    assert_works(&app);
    app.sh("git config core.fileMode false; chmod +x a.txt");
    assert_git_agrees(&app);
}
