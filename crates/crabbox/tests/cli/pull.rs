//! `--pull`, and the hint that is given without it.

use crate::fixture::{Mode, assert_syncs, paused_run, tests};

tests!(all: what_the_command_changed_comes_back, without_the_flag_the_changes_are_only_named);
tests!([local, ssh]: ignored_files_stay_on_the_box, a_file_edited_here_is_never_overwritten);

fn what_the_command_changed_comes_back(mode: Mode) {
    let (bed, app) = mode.app();
    app.sh("chmod 600 a.txt");
    let twin = bed.repo("twin", "cp -r ../app/* ../app/.gitignore .");
    let scripts = [
        "echo two >a.txt; rm src/deep/mod.rs; rmdir src/deep; mkdir -p new/nested; echo new >new/nested/file",
        "chmod +x src/lib.rs; ln -s ../nowhere link; : >empty; seq 500000 >large",
        "rm -r new large; echo now a file >new; mkdir large; echo now a folder >large/file",
    ];
    for script in scripts {
        app.run(&["--pull"], &format!("{script}; exit 9")).exits(9).says("pulled").omits("warning");
        twin.sh(script);
        app.git_tree().assert_equals(&twin.git_tree());
    }
    assert_eq!(app.sh("stat -c %a a.txt; ls src; ls .crabbox/runs"), "600\nlib.rs\n");
    app.sh("echo edited again >new; rm -r large");
    app.run(&["--pull"], "true").succeeds().omits("pulled").omits("warning");
    assert_syncs(&app);
}

fn without_the_flag_the_changes_are_only_named(mode: Mode) {
    let (_bed, app) = mode.app();
    app.run(&[], "mkdir build; touch build/out run.log").succeeds().omits("--pull");
    let outcome = app.run(&[], "echo two >a.txt; rm src/lib.rs; mkdir new; touch new/file new/run.log");
    outcome.succeeds().says("changed a.txt, new/file, src/lib.rs on the box; --pull");
    assert_eq!(app.sh("git status --porcelain"), "");
}

fn ignored_files_stay_on_the_box(mode: Mode) {
    let (_bed, app) = mode.app();
    app.write(".crabboxignore", "private\n");
    app.sh("git add -A");
    let script = "mkdir -p build node_modules new/cache new/.git out src/out
        touch build/a run.log private node_modules/a new/cache/a new/.git/config new/kept.log new/file out/a src/out/a src/a.o
        printf 'cache\\n!kept.log\\n' >new/.gitignore; echo '*.o' >src/.gitignore; printf 'out\\n*.log\\n' >.gitignore";
    app.run(&["--pull"], script).succeeds();
    let untracked = app.sh("git ls-files --others | grep -v ^.crabbox/");
    assert_eq!(untracked, "new/.gitignore\nnew/file\nnew/kept.log\nsrc/.gitignore\n");
}

fn a_file_edited_here_is_never_overwritten(mode: Mode) {
    let (bed, app) = mode.app();
    let script = "echo theirs | tee a.txt new same src/deep/mod.rs >src/other; rm src/lib.rs";
    let running = paused_run(&app, &["--pull"], script, "");
    app.sh("echo ours | tee a.txt new >src/lib.rs; echo theirs >same; mv src/deep ../outside; ln -s ../../outside src/deep");
    let outcome = running.finish().succeeds().says("pulled src/other\n").says(".crabbox/runs/run_");
    outcome.says("a.txt, new, src/deep/mod.rs, src/lib.rs");
    assert_eq!(app.sh("cat a.txt new src/lib.rs"), "ours\n".repeat(3));
    assert_eq!(bed.root().sh("cat outside/mod.rs"), "src/deep/mod.rs\n");
    assert_eq!(app.sh("cd .crabbox/runs/*/pull; cat a.txt new src/deep/mod.rs"), "theirs\n".repeat(3));
    assert!(!app.sh("git status --porcelain").contains(".crabbox"));
}

#[test]
fn a_new_run_bit_widens_nothing() {
    let (_bed, app) = Mode::Local.app();
    app.sh("chmod 600 a.txt; chmod 750 src/lib.rs");
    app.run(&["--pull"], "chmod +x a.txt; chmod a-x src/lib.rs").succeeds();
    assert_eq!(app.sh("stat -c %a a.txt src/lib.rs"), "700\n640\n");
}
