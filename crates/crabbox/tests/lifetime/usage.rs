//! What a command used, and whether memory ended it.

use crabbox_testbed::{Checkout, Outcome};
use serde_json::json;

use crate::fixture::{MIB, Mode, tests, timing};

tests!([local, ssh]: cpu_time_counts_every_descendant);

fn cpu_time_counts_every_descendant(mode: Mode) {
    let (_bed, app) = mode.app();
    // Each spins until it has had 0.3 s, by the kernel's count. The second is an orphan.
    app.write("spin", "until read -r _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ </proc/$$/stat; [ $((user + system)) -ge 30 ]; do :; done");
    let script = "(sh spin & echo $! >pid); sh spin; while [ -e /proc/$(cat pid) ]; do sleep 0.02; done";
    let outcome = app.run(&["--timing-json"], script).succeeds();
    let report = timing(&outcome);
    assert!(report["cpuMs"].as_u64().unwrap() >= 590, "{report}");
    assert!(report["classFit"].is_null(), "{report}");
    outcome.says(&format!(" peak_memory_bytes={} cores={}", report["peakMemoryBytes"], report["cores"]));
}

#[test]
fn peak_memory_adds_up_processes_that_run_side_by_side() {
    let (_bed, app) = Mode::Local.app();
    // Each `dd` holds its one block until the pipe is read. Memory is sampled, so they get longer until that is seen.
    let is_seen = [1, 4, 16, 40].into_iter().any(|seconds| {
        let script = format!("for each in 1 2 3; do dd if=/dev/zero bs=40M count=1 | sleep {seconds} & done; wait");
        timing(&app.run(&["--timing-json"], &script))["peakMemoryBytes"].as_u64().unwrap() >= 110 * MIB as u64
    });
    assert!(is_seen);
}

#[test]
fn cores_are_those_that_the_command_may_use() {
    let (_bed, app) = Mode::LocalWithoutKeeper.app();
    let pinned = r"taskset -c $(sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status)";
    let outcome = app.spawn_sh(&format!("{pinned} crabbox run --timing-json -- true")).finish().succeeds();
    assert_eq!(timing(&outcome)["cores"], 1);
}

/// Runs the script behind a private, made-up `/sys/fs/cgroup` of 64 MiB, where `oom` counts a kill as the kernel would.
fn in_small_cgroup(app: &Checkout, script: &str) -> Outcome {
    let mount = "mount -nt tmpfs cgroup /sys/fs/cgroup; mkdir /sys/fs/cgroup/memory
        echo 67108864 | tee /sys/fs/cgroup/memory.max >/sys/fs/cgroup/memory/memory.limit_in_bytes";
    let count = |kills| {
        format!("echo oom_kill {kills} | tee /sys/fs/cgroup/memory.events >/sys/fs/cgroup/memory/memory.oom_control")
    };
    let app = app.with_env("SCRIPT", format!("oom() {{ {}; }}; {script}", count(8)));
    let app = app.with_env("INSIDE", format!("{mount}; {}; crabbox run --timing-json -- sh -c \"$SCRIPT\"", count(7)));
    app.spawn_sh(r#"unshare $([ "$(id -u)" = 0 ] || echo --map-root-user) --mount sh -ec "$INSIDE""#).finish()
}

#[test]
fn memory_is_blamed_only_when_the_kernel_has_killed_for_it() {
    let (_bed, app) = Mode::LocalWithoutKeeper.app();
    let cases = [
        ("oom; kill -9 $$", 137, true),
        // A build tool reports its worker's death with a code of its own.
        ("dd if=/dev/zero of=/dev/null bs=60M count=1; oom; exit 2", 2, true),
        ("kill -9 $$", 137, false),
        ("oom", 0, false),
    ];
    for (script, code, is_blamed) in cases {
        let outcome = in_small_cgroup(&app, script).exits(code);
        let report = timing(&outcome);
        assert_eq!(report["memoryBytes"], 64 * MIB);
        let blame = json!([report["resourceExhaustion"], report["blockedStage"], report["classFit"]]);
        if is_blamed {
            assert_eq!(blame, json!(["memory", "resource_exhaustion", "too-small"]), "{script}");
            outcome.says("killed for lack of memory").says(" blocked_stage=resource_exhaustion retry_likely=false");
        } else {
            assert_eq!(blame, json!([null, null, null]), "{script}");
        }
    }
}
