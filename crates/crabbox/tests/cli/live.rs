//! `--live`.

use crabbox_testbed::wait_until;

use crate::fixture::{Mode, paused_run, tests};

tests!(all: the_workspace_follows_the_checkout_under_a_running_command);

fn the_workspace_follows_the_checkout_under_a_running_command(mode: Mode) {
    let (bed, app) = mode.app();
    let workspace = app.sync();
    let running = paused_run(&app, &["--live"], "", "cat a.txt");
    let arrives = |text: &str| {
        app.write("a.txt", text);
        wait_until("the edit arrives", || {
            std::fs::read(workspace.path().join("a.txt")).is_ok_and(|now| now == text.as_bytes())
        });
    };
    app.sh("rm -r src/deep; put new/file");
    arrives("two");
    wait_until("the rest arrives", || {
        workspace.path().join("new/file").exists() && !workspace.path().join("src/deep").exists()
    });
    workspace.tree().assert_equals(&app.git_tree());

    app.write("a.txt", "it blocks nobody");
    assert_eq!(app.output("cat a.txt"), "it blocks nobody");

    app.write(".crabbox.yaml", "sync: {exclude: [private]}");
    arrives("under new rules");
    app.write("private", "stays here");
    workspace.write("src/lib.rs", "the box's own");
    if mode.is_ssh() {
        bed.link().cut();
    }
    arrives("last");
    assert!(!workspace.path().join("private").exists());
    running.await_output("reverted src/lib.rs");
    running.finish().succeeds().prints("last");
}
