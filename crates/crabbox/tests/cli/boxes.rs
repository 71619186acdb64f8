//! Boxes and ssh set-ups that are not plain.

use crabbox_testbed::{BOX_USER, BoxSpec, Role, Testbed};

use crate::fixture::{Mode, assert_syncs, ssh_bed, with_app};

/// A first and a second run sync, and carry all 256 byte values to the command and back.
#[track_caller]
fn assert_works(bed: Testbed, script: &str, printed: &str) {
    let (_bed, app) = with_app(bed);
    let bytes: Vec<u8> = (0..=255).chain(*b"\n~.\r\n").collect();
    for round in ["first", "second"] {
        app.write(round, &bytes);
        let mut running = app.spawn_run(&[], &format!("cat {round} -; {script}"));
        running.send(&bytes);
        assert_eq!(running.finish().succeeds().bytes, [&bytes, &bytes, printed.as_bytes()].concat());
    }
    assert_syncs(&app);
}

#[test]
fn a_box_with_only_busybox_works() {
    let bed = ssh_bed(BoxSpec { busybox_only: true, ..BoxSpec::default() });
    assert_eq!(bed.repo("other", "").sh("crabbox run --shell -- 'echo $((6 * 7))'"), "42\n");
    assert_works(bed, "which git rsync python3 bash || echo bare", "bare\n");
}

#[test]
fn login_shells_that_are_not_posix_work() {
    let shells = [
        ("/usr/bin/tcsh", ".login", "setenv FLAVOUR mild\n"),
        ("/usr/bin/fish", ".config/fish/config.fish", "status is-login; and set -x FLAVOUR mild\n"),
    ];
    for (shell, startup_file, content) in shells {
        let bed = ssh_bed(BoxSpec { shell: Some(shell), ..BoxSpec::default() });
        bed.box_home().write(startup_file, content);
        assert_works(bed, "echo $FLAVOUR", "mild\n");
    }
}

#[test]
fn noisy_startup_files_stay_out_of_stdout() {
    let bed = Mode::Ssh.bed();
    for startup_file in [".bashrc", ".profile"] {
        bed.box_home()
            .write(startup_file, "printf 'welcome\\n\\0\\377no newline'; printf grumble >&2; export SEEN=yes");
    }
    assert_works(bed, "echo $SEEN", "yes\n");
}

#[test]
fn a_forced_tty_and_remote_command_are_overridden() {
    let bed = Mode::Ssh.bed();
    bed.add_ssh_config("RequestTTY force\nRemoteCommand echo hijacked");
    assert_works(bed, "whoami", &format!("{BOX_USER}\n"));
}

#[test]
fn a_failing_logout_script_does_not_change_the_exit_code() {
    let (bed, app) = Mode::Ssh.app();
    bed.box_home().write(".bash_logout", "exit 1");
    app.run(&[], "exit 7").exits(7).omits("error: ");
    app.run(&["--shell"], "true").succeeds();
}

#[test]
fn a_damaged_agent_is_repaired() {
    let (bed, app) = Mode::Ssh.app();
    app.sync();
    for damage in ["head -c 5000 $agent", "head -c -5000 $agent", ":", "cat $agent; mode=600"] {
        println!("{damage}");
        for role in [Role::Keeper, Role::Ssh, Role::Agent] {
            bed.kill(role);
        }
        let replace = format!("mode=700; {{ {damage}; }} >new; chmod $mode new; mv -f new $agent");
        bed.root().at(bed.work_root()).sh(&format!("agent=$(ls .agent-*/crabbox-agent-*); {replace}"));
        app.write("a.txt", damage);
        assert_syncs(&app);
    }
}

#[test]
fn an_unusable_agent_folder_is_named_with_the_cause() {
    for (options, cause) in [("noexec", "noexec"), ("ro", "read-only"), ("size=64k", "space")] {
        let (bed, app) = with_app(ssh_bed(BoxSpec { work_root_mount: Some(options), ..BoxSpec::default() }));
        app.run(&[], "echo started").fails(7, &["crabbox/work", cause]).prints("");
        assert_syncs(&app.with_env("CRABBOX_STATIC_WORK_ROOT", bed.box_home().path().join("elsewhere")));
    }
}
