//! The set-ups and checks that the tests share.

use std::collections::BTreeSet;

use crabbox_testbed::{BoxSpec, Checkout, Outcome, Running, Testbed};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

pub const MIB: usize = 1 << 20;
pub const USER_CONFIG: &str = ".config/crabbox/config.yaml";

const BINARY: &str = env!("CARGO_BIN_EXE_crabbox");

/// A provider, and a way for the client to learn what changed.
#[derive(Clone, Copy, Debug)]
pub enum Mode {
    Local,
    LocalWithoutKeeper,
    Ssh,
    SshWithoutKeeper,
    SshScanning,
}

impl Mode {
    pub fn is_ssh(self) -> bool {
        !matches!(self, Self::Local | Self::LocalWithoutKeeper)
    }

    pub fn bed(self) -> Testbed {
        let mut bed = if self.is_ssh() { ssh_bed(BoxSpec::default()) } else { Testbed::local(BINARY) };
        match self {
            Self::LocalWithoutKeeper | Self::SshWithoutKeeper => bed.set_env("CRABBOX_NO_KEEPER", "1"),
            Self::SshScanning => bed.set_env("CRABBOX_SYNC_WATCH", "0"),
            Self::Local | Self::Ssh => {}
        }
        bed
    }

    pub fn app(self) -> (Testbed, Checkout) {
        with_app(self.bed())
    }
}

/// Makes a test of each function for each mode: `tests!([local, ssh]: first, second)`, or `all` for the list.
macro_rules! tests {
    (all: $($rest:tt)*) => {
        $crate::fixture::tests!([local, local_without_keeper, ssh, ssh_without_keeper, ssh_scanning]: $($rest)*);
    };
    ($modes:tt: $($name:ident),+ $(,)?) => {
        $(mod $name { $crate::fixture::tests!(@each $name $modes); })+
    };
    (@each $name:ident [$($mode:ident),+]) => {
        $(#[test] fn $mode() { super::$name($crate::fixture::tests!(@mode $mode)) })+
    };
    (@mode local) => { super::Mode::Local };
    (@mode local_without_keeper) => { super::Mode::LocalWithoutKeeper };
    (@mode ssh) => { super::Mode::Ssh };
    (@mode ssh_without_keeper) => { super::Mode::SshWithoutKeeper };
    (@mode ssh_scanning) => { super::Mode::SshScanning };
}
pub(crate) use tests;

pub fn ssh_bed(spec: BoxSpec) -> Testbed {
    let bed = Testbed::ssh(BINARY, &spec);
    // The default key exchange costs more than most of these tests do.
    bed.add_ssh_config("KexAlgorithms curve25519-sha256");
    bed
}

/// Adds a small repository that ignores `build` and `*.log`.
pub fn with_app(bed: Testbed) -> (Testbed, Checkout) {
    let app = bed.repo("app", "echo one >a.txt; put src/lib.rs src/deep/mod.rs; printf 'build\\n*.log\\n' >.gitignore");
    (bed, app)
}

/// Syncs, checks that the workspace holds exactly what Git lists, and returns the workspace.
#[track_caller]
pub fn assert_syncs(checkout: &Checkout) -> Checkout {
    let workspace = checkout.sync();
    workspace.tree().assert_equals(&checkout.git_tree());
    workspace
}

/// Checks that `sync-plan` and a sync agree on exactly these paths, separated by spaces.
#[track_caller]
pub fn assert_file_set(checkout: &Checkout, paths: &str) {
    let expected: BTreeSet<_> = paths.split_whitespace().map(String::from).collect();
    assert_eq!(planned_paths(checkout), expected, "in the plan");
    assert_eq!(checkout.sync().tree().paths(), expected, "in the workspace");
}

#[track_caller]
pub fn json(checkout: &Checkout, args: &[&str]) -> Value {
    checkout.crabbox(&[args, &["--json"]].concat()).succeeds().json()
}

#[track_caller]
pub fn planned_paths(checkout: &Checkout) -> BTreeSet<String> {
    let plan = json(checkout, &["sync-plan", "--limit", "100000"]);
    let files = plan["topFiles"].as_array().expect("topFiles is a list");
    assert_eq!(plan["candidate"]["files"], files.len());
    files.iter().map(|file| file["path"].as_str().expect("a path is a string").to_owned()).collect()
}

/// The one line that `--timing-json` adds to stderr.
#[track_caller]
pub fn timing(outcome: &Outcome) -> Value {
    let lines: Vec<_> = outcome.stderr.lines().filter(|line| line.starts_with('{')).collect();
    assert_eq!(lines.len(), 1, "{outcome:?}");
    serde_json::from_str(lines[0]).expect("the timing line is JSON")
}

/// Starts a run that does `before`, waits on the box until its stdin closes, and then does `after`.
#[track_caller]
pub fn paused_run(checkout: &Checkout, flags: &[&str], before: &str, after: &str) -> Running {
    // Spelled so that the status line which quotes the command does not match.
    let running = checkout.spawn_run(flags, &format!("{before}\nprintf 'pau%s\\n' sed >&2; cat >/dev/null\n{after}"));
    running.await_output("paused");
    running
}

/// Starts a detached run, and returns its id.
#[track_caller]
pub fn detached_run(checkout: &Checkout, script: &str) -> String {
    let printed = checkout.run(&["--detach"], script).succeeds().stdout;
    printed.strip_suffix('\n').filter(|id| id.starts_with("run_") && id.len() == 16).expect("only the id").into()
}

/// A script that waits on the box until the file `name` is in the home folder there.
pub fn until_file(name: &str) -> String {
    format!("until [ -e ~/{name} ]; do sleep 0.02; done")
}

/// How many `sleep` commands from this testbed are alive.
pub fn sleepers(bed: &Testbed) -> usize {
    bed.all_processes().iter().filter(|process| process.args.first().is_some_and(|name| name == "sleep")).count()
}

/// The same cases on every run. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` search further.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_time: 30_000,
        failure_persistence: None,
        ..Config::default()
    }
}
