//! The report as a person sees it, through a real pseudo-terminal.

use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::process::Command;
use std::ptr::null_mut;

use serde_json::json;

use crate::harness::*;

/// What the command wrote to its stdout and to its stderr, each a terminal of its own.
fn on_terminal(mut command: Command) -> [String; 2] {
    let open = || {
        let (mut screen, mut program) = (0, 0);
        // SAFETY: `openpty` fills in two new descriptors, which the files then own.
        unsafe {
            assert_eq!(libc::openpty(&mut screen, &mut program, null_mut(), null_mut(), null_mut()), 0);
            // Another test's child must not hold the terminal open.
            libc::fcntl(program, libc::F_SETFD, libc::FD_CLOEXEC);
            (File::from_raw_fd(screen), File::from_raw_fd(program))
        }
    };
    let ((out, stdout), (err, stderr)) = (open(), open());
    let readers = [out, err].map(|mut screen| {
        std::thread::spawn(move || {
            let mut bytes = Vec::new();
            // Linux ends a terminal with an error, not with end-of-file.
            let _ = screen.read_to_end(&mut bytes);
            String::from_utf8(bytes).unwrap().replace("\r\n", "\n")
        })
    });
    command.env("TERM", "xterm").stdout(stdout).stderr(stderr).status().unwrap();
    drop(command);
    readers.map(|reader| reader.join().unwrap())
}

fn assert_report(name: &str, sandbox: &Sandbox, flags: &[&str]) {
    let mut command = sandbox.command(&[&BENCH[..], &["--offline", "--runs", "2"], flags].concat());
    command.env("NO_COLOR", "1");
    let [report, progress] = on_terminal(command);
    assert!(progress.contains("Measuring"), "{progress}");
    // Timings change from run to run, and the columns' widths with them.
    let filters = vec![
        ("sha256:\\w+", "sha256:…"),
        ("Repeated under it.*", "Repeated under it…"),
        ("The cost, for whole chains: .*", "The cost, for whole chains…"),
        ("\\b\\d+([,.]\\d+)*", "N"),
        ("(\\S) +", "$1 "),
    ];
    insta::with_settings!({ filters => filters }, { insta::assert_snapshot!(name, report) });
}

#[test]
fn a_passing_report_leads_with_the_verdict_the_cost_and_the_budget() {
    let sandbox = Sandbox::probe("");
    sandbox.write_cases(&[steps(json!([{ "sql": "SELECT * FROM items" }]))]);
    assert_report("passed", &sandbox, &["--save-baseline"]);

    let [coloured, _] = on_terminal(sandbox.command(&BENCH));
    assert!(coloured.starts_with("\x1b["));
    let [json, _] = on_terminal(sandbox.command(&[&BENCH[..], &["--json"]].concat()));
    assert!(json.starts_with("{\"service\""));
    assert_eq!(sandbox.run(&BENCH).stderr, "");
}

#[test]
fn a_failing_report_says_why_and_keeps_the_guests_text_inert() {
    let sandbox = Sandbox::probe("[tools.run]\nbudget = { memory = 4 }");
    sandbox.bench(&[steps(json!([]))], &["--save-baseline"]).exits(0);
    let noisy = steps(json!([{ "log": "nearly there" }, { "fail": "\u{1b}]0;title\u{7} two\nlines" }]));
    sandbox.write_cases(&[steps(json!([{ "compute": 900_000 }])), steps(json!([{ "grow_to": 1600 }])), noisy]);
    assert_report("failed", &sandbox, &["--baseline", "--write-budget"]);
}
