//! The testbed's faults are real, so that a test which survives one has proved something.

use crabbox_testbed::{BoxSpec, Direction, Fault, Role, Testbed, wait_until};

fn bed(spec: BoxSpec) -> Testbed {
    Testbed::ssh("/bin/true", &spec)
}

#[test]
fn the_box_has_its_own_account_shell_and_mounts() {
    let bed = bed(BoxSpec { shell: Some("/usr/bin/tcsh"), work_root_mount: Some("ro"), ..BoxSpec::default() });
    let expected = format!("builder {} 1\n", bed.box_home().path().display());
    assert_eq!(bed.on_box("echo $USER $HOME $?tcsh"), expected);
    assert!(bed.on_box("touch .local/share/crabbox/work/x |& cat; true").contains("Read-only"));
}

#[test]
fn a_busybox_box_has_no_other_tools() {
    let bed = bed(BoxSpec { busybox_only: true, ..BoxSpec::default() });
    assert_eq!(bed.on_box("for tool in git rsync python3 bash cat; do which $tool; done"), "/bin/cat\n");
}

#[test]
fn file_permissions_bind_on_both_sides() {
    let bed = bed(BoxSpec::default());
    bed.box_home().spawn_sh("put secret; chmod 0 secret; cat secret").finish().exits(1);
    assert_eq!(bed.on_box("cat secret || echo denied"), "denied\n");
}

#[test]
fn the_link_holds_counts_and_cuts() {
    let bed = bed(BoxSpec::default());
    let mut session = bed.root().spawn_sh("exec ssh box 'echo ready; read line; touch got; echo $line; cat'");
    session.await_output("ready");
    bed.link().only(Direction::Up);
    bed.link().take_traffic();
    session.send("echoed\n");
    wait_until("the line arrives", || bed.box_home().path().join("got").exists());
    assert_eq!(bed.link().take_traffic().down, 0);
    bed.link().restore();
    session.await_output("echoed");

    bed.link().fail_after(100, Fault::Outage);
    session.send([0; 1000]);
    session.wait().exits(255);
    assert_eq!(bed.link().take_traffic().up, 100);
    bed.root().spawn_sh("ssh box true").finish().exits(255);
}

#[test]
fn killing_spares_other_testbeds() {
    let beds = [bed(BoxSpec::default()), bed(BoxSpec::default())];
    let [killed, spared] = beds.each_ref().map(|bed| {
        let session = bed.root().spawn_sh("exec ssh box 'echo ready; cat'");
        session.await_output("ready");
        session
    });
    assert_eq!(beds[0].kill(Role::Ssh), 1);
    killed.wait().exits(-9);
    spared.finish().succeeds();
}
