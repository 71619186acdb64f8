//! What gigabytes cost, going up as a file and coming back as output.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crabbox_testbed::{DIRECT_HOST, Process, Role, noise};

use crate::race::{race, timed};
use crate::report::mebibytes;
use crate::site::Site;

const GIB: usize = 1 << 30;
/// Larger than a compressor's window, so that repeating it gives nothing away.
const BLOCK: usize = 64 << 20;

pub fn memory(site: &Site) {
    let mut file = File::create(site.checkout.path().join("large.bin")).expect("create the file");
    for seed in 0..2 * GIB / BLOCK {
        file.write_all(&noise(seed as u64, BLOCK)).expect("write the file");
    }
    let checksum = site.checkout.sh("cksum large.bin");

    // The command waits on its stdin, so that every process is still there to be asked for its peak.
    let running = site.checkout.spawn_run(&[], "cksum large.bin; cat");
    running.await_output(&checksum);
    let is_client =
        |process: &Process| process.role() == Role::Keeper || process.args.get(1).is_some_and(|arg| arg == "run");
    let is_box = |process: &Process| matches!(process.role(), Role::Agent | Role::Supervisor);
    let processes = site.bed.all_processes();
    for (side, is_ours) in [("CLI and keeper", is_client as fn(&Process) -> bool), ("agent and supervisor", is_box)] {
        let peaks: Vec<_> =
            processes.iter().filter(|process| is_ours(process)).map(|each| mebibytes(each, "VmHWM")).collect();
        assert!(!peaks.is_empty(), "found no {side}");
        site.row(&format!("syncing a 2 GiB file, peak of {side}"), Some(200.0)).print_amount(peaks.iter().sum(), "MiB");
    }
    running.finish().succeeds();
}

/// Both rivals bypass the relay, which would otherwise take its share of the processor.
pub fn output(site: &Site) {
    let script = format!("for n in $(seq {}); do cat ~/block; done", GIB / BLOCK);
    let crabbox = |script: &str| {
        site.checkout.crabbox_command(&["run", "--quiet", "--host", DIRECT_HOST, "--shell", "--", script])
    };
    let ssh = |script: &str| site.ssh(&[DIRECT_HOST, script]);
    timed(crabbox("true"));
    timed(ssh("true"));
    for (kind, block) in [("text", build_log(BLOCK)), ("incompressible", noise(0, BLOCK))] {
        site.bed.box_home().write("block", &block);
        let rivals: [&dyn Fn() -> Duration; 2] = [&|| drain(crabbox(&script), &block), &|| drain(ssh(&script), &block)];
        let [ours, plain] = race(site.runs, || {}, rivals);
        site.row(&format!("1 GiB of output, {kind}"), Some(1.2)).print_times(&ours, "plain ssh", &plain);
    }
}

/// Times a command that must print 1 GiB, all of it repeats of `block`.
fn drain(mut command: Command, block: &[u8]) -> Duration {
    let start = Instant::now();
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().expect("start the command");
    let mut stdout = child.stdout.take().expect("stdout is piped");
    let mut buffer = vec![0; 256 * 1024];
    for expected in block.chunks(buffer.len()).cycle().take(GIB / buffer.len()) {
        stdout.read_exact(&mut buffer).expect("read the output");
        assert!(buffer == expected, "the output is damaged");
    }
    assert_eq!(stdout.read(&mut buffer).expect("read the end"), 0, "the output is too long");
    assert!(child.wait().expect("wait for the command").success());
    start.elapsed()
}

/// Lines that repeat in shape but not in detail, as a test runner's do.
pub fn build_log(bytes: usize) -> Vec<u8> {
    const WORDS: [&str; 8] = ["parser", "network", "storage", "index", "session", "cache", "render", "config"];
    let mut log = Vec::with_capacity(bytes);
    for random in noise(1, bytes / 8).chunks_exact(4) {
        let [module, subject] = [random[0], random[0] >> 3].map(|pick| WORDS[usize::from(pick % 8)]);
        let (case, ms) = (u16::from_le_bytes([random[1], random[2]]), random[3]);
        writeln!(log, "test {module}::{subject}::case_{case} ... ok ({ms} ms)").expect("write to memory");
    }
    log.truncate(bytes);
    log
}
