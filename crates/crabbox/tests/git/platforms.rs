//! Agents for boxes of another processor or C library.

use std::io::Write;
use std::path::Path;

use crabbox_testbed::{BoxSpec, Checkout, Role, Running, Testbed};
use flate2::{Compression, GzBuilder};

use crate::fixture::{MIB, Mode, assert_syncs, ssh_bed, with_app};

/// Starts the session again in a user namespace whose own `binfmt_misc` hands arm64 programs to qemu. The machine's is
/// not touched: a kernel before 6.7, which has only that one, refuses the mount.
const EMULATE_ARM64: &str = r#"
    [ -n "$EMULATED" ] || EMULATED=1 exec unshare --map-root-user --mount sh -ec '
        mkdir -p ~/binfmt; mount -nt binfmt_misc none ~/binfmt
        printf %s ":arm64:M:16:\x02\x00\xb7\x00:\xfe\xff\xff\xff:/usr/bin/qemu-aarch64:" >~/binfmt/register
        eval "exec $0"' "$BASH_EXECUTION_STRING"
"#;

/// Makes `uname -sm` on the box print `system`, and runs `more` at the start of each session.
fn disguise(bed: &Testbed, system: &str, more: &str) {
    bed.box_home().write_program("bin/uname", &format!("echo {system}"));
    bed.box_home().write(".bashrc", format!("PATH=~/bin:$PATH\n{more}"));
}

/// Runs `crabbox agent build` with this machine's Rust, and a state folder that lasts, so that cargo repeats no work.
fn build_agent(machine: &str, output: &Path) {
    let tools = crabbox_testbed::tool("cross/bin");
    let mut build = std::process::Command::new(env!("CARGO_BIN_EXE_crabbox"));
    build.args(["agent", "build", machine, "--output"]).arg(output).current_dir("/");
    build.env("PATH", format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()));
    build.env("XDG_STATE_HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cross"));
    Running::start(build).wait_within(std::time::Duration::from_secs(1800)).succeeds();
}

fn installed_agent(bed: &Testbed) -> Vec<u8> {
    bed.root().at(bed.work_root()).spawn_sh("cat .agent-*/*").finish().succeeds().bytes
}

#[track_caller]
fn assert_runs(app: &Checkout) {
    for content in ["first\n", "second\n"] {
        app.write("a.txt", content);
        let mut running = app.spawn_run(&[], "cat a.txt -; exit 3");
        running.send("typed\n");
        running.finish().exits(3).prints(&format!("{content}typed\n")).omits("warning");
    }
    assert_syncs(app);
}

#[test]
fn an_arm64_box_works_after_the_command_that_its_error_names() {
    let (bed, app) = Mode::Ssh.app();
    // The keeper must find this folder without having the variable itself.
    let app = app.with_env("XDG_STATE_HOME", bed.home().path().join("elsewhere"));
    disguise(&bed, "Linux aarch64", EMULATE_ARM64);
    app.run(&[], "echo ran").fails(7, &["Linux aarch64", "`crabbox agent build aarch64`"]).prints("");
    assert!(app.sh("crabbox agent list").contains("aarch64  missing"));

    build_agent("arm64", &bed.root().path().join("agent.gz"));
    app.crabbox(&["agent", "add", "../agent.gz"]).succeeds().prints("added the agent for aarch64\n");
    assert!(app.sh("crabbox agent list").contains("aarch64  added"));
    bed.link().take_traffic();
    assert_runs(&app);
    let (sent, agent) = (bed.link().take_traffic().up, installed_agent(&bed));
    assert_eq!(agent[18..20], [0xb7, 0], "the ELF header names arm64");
    assert!(sent < agent.len() as u64 * 2 / 3 && sent < 2 * MIB as u64, "{sent} bytes went up");
}

#[test]
fn a_box_without_a_c_library_works() {
    let (_bed, app) = with_app(ssh_bed(BoxSpec { busybox_only: true, ..BoxSpec::default() }));
    assert_runs(&app);
    assert_eq!(app.output("ls /lib /lib64 /usr 2>/dev/null | wc -l"), "0\n");
}

#[test]
fn a_box_without_gzip_works() {
    let (bed, app) = Mode::Ssh.app();
    bed.box_home().sh("mkdir bin; ln -s /usr/bin/* bin; rm bin/gzip; echo 'PATH=~/bin' >.bashrc");
    assert_eq!(bed.on_box("command -v gzip || echo none"), "none\n");
    assert_runs(&app);
}

#[test]
fn a_box_that_has_the_agent_is_not_sent_it_again() {
    let (bed, app) = Mode::Ssh.app();
    app.sync();
    bed.kill(Role::Keeper);
    bed.link().take_traffic();
    app.sync();
    assert!(bed.link().take_traffic().up < 50_000);
}

#[test]
fn other_systems_are_refused_by_name() {
    let (bed, app) = Mode::Ssh.app();
    for system in ["Darwin arm64", "Linux s390x"] {
        disguise(&bed, system, "");
        app.run(&[], "echo ran").fails(7, &[system, "Linux on x86-64 or arm64"]).prints("");
    }
}

#[test]
fn only_a_whole_agent_of_the_same_source_is_added() {
    let bed = Mode::Local.bed();
    let mut foreign =
        GzBuilder::new().comment("crabbox-agent 0123456789abcdef aarch64").write(Vec::new(), Compression::fast());
    foreign.write_all(&[7; 5000]).unwrap();
    let foreign = foreign.finish().unwrap();
    let files: [(&[u8], &[&str]); 3] = [
        (&foreign, &["source 0123456789abcdef", "`crabbox agent build aarch64`"]),
        (&foreign[..foreign.len() - 9], &["damaged"]),
        (b"\x7fELF", &["not an agent file"]),
    ];
    for (content, words) in files {
        bed.root().write("agent.gz", content);
        bed.root().crabbox(&["agent", "add", "agent.gz"]).fails(2, words);
    }
    bed.root().crabbox(&["agent", "add", "absent.gz"]).fails(2, &["absent.gz", "no such file"]);
    assert!(bed.root().sh("crabbox agent list").contains("aarch64  missing"));
}

#[test]
fn building_without_rust_says_how_to_get_it() {
    let bed = Mode::Local.bed();
    bed.root().with_env("PATH", "/nowhere").crabbox(&["agent", "build", "arm64"]).fails(1, &["rustc", "rustup.rs"]);
}
