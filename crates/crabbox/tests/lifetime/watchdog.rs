//! The script that ends a new box, under each shell that a box may have.

use crabbox_providers::{Lease, watchdog};
use crabbox_testbed::{Checkout, Running, Testbed};
use crabbox_wire::LEASES;

use crate::fixture::Mode;

const SHELLS: [&str; 3] = ["dash", "bash --posix", "busybox sh"];

/// Each `sleep` moves a made-up clock on by a second at once, and then does what `events` says for that tick.
const SIMULATION: &str = r#"
date() { if [ "$1" = -r ]; then command date "$@"; else read -r now <clock; echo "$now"; fi; }
terms() { echo "$@" >"$FILE"; touch -d "@$tick" "$FILE"; }
sleep() {
  read -r tick <ticks; read -r now <clock; tick=$((tick + 1)) now=$((now + 1))
  eval "case $tick in $EVENTS ;; 200) kill -9 \$\$ ;; esac"
  echo $tick >ticks; echo $now >clock
}
"#;

fn lease(bed: &Testbed, app: &Checkout, flags: &[&str]) -> Lease {
    let id = app.warmup(flags);
    let record = bed.home().sh(&format!("find . -name {id}.json -exec cat {{}} +"));
    serde_json::from_str(&record).unwrap()
}

/// How many seconds the script lasts if the box's clock starts at `start`.
fn lasts(place: &Checkout, shell: &str, lease: &Lease, start: u64, events: &str) -> u64 {
    let file = format!("{}/{LEASES}/{}", lease.work_root, lease.id);
    let source = format!("set -eu\n{SIMULATION}\n{}\ncat ticks", watchdog::script(lease));
    let place = place.with_env("SOURCE", source).with_env("EVENTS", events).with_env("TMPDIR", place.path());
    let script = format!("echo 0 >ticks; echo {start} >clock; mkdir -p \"${{FILE%/*}}\"; {shell} -c \"$SOURCE\"");
    place.with_env("FILE", file).sh(&script).trim().parse().unwrap()
}

#[test]
fn it_returns_at_the_idle_timeout_or_the_ttl_whatever_else_happens() {
    let (bed, app) = Mode::Local.app();
    let lease = lease(&bed, &app, &["--idle-timeout", "12s", "--ttl", "40s"]);
    let cases = [
        ("no client ever comes", "0) :", 13),
        ("activity ends", "[1-5]) terms 1 12 40 1000000", 18),
        ("the file goes", "5) terms 1 12 40 1000000 ;; 9) rm \"$FILE\"", 18),
        ("the idle timeout is shortened", "2) terms 1 3 40 1000000", 6),
        ("a pool keeps it until its TTL", "2) terms 1 40 40 1000000", 43),
        ("the lease began before the boot", "*) terms 1 12 40 990000", 33),
        ("the file asks for more than the TTL", "*) terms 1 12 9999 1000000", 43),
        ("the clock is set back", "20) now=5 ;; *) terms 1 12 40 1000000", 43),
        ("the machine sleeps past the TTL", "4) now=5000 ;; *) terms 1 12 40 1000000", 4),
        ("the file is damaged", "2) terms 1 08 '$(false)' 99999999999999999999999", 15),
    ];
    for (number, (shell, (case, events, seconds))) in
        SHELLS.iter().flat_map(|shell| cases.map(|case| (shell, case))).enumerate()
    {
        let place = bed.root().at(format!("it's case {number}"));
        place.write("clock", "");
        let lease = Lease { work_root: place.path().join("work $HOME").to_string_lossy().into(), ..lease.clone() };
        assert_eq!(lasts(&place, shell, &lease, 1000, events), seconds, "{shell}: {case}");
    }
}

#[test]
fn a_reboot_does_not_restart_the_ttl() {
    let (bed, app) = Mode::Local.app();
    let lease = Lease { work_root: bed.root().path().to_string_lossy().into(), ..lease(&bed, &app, &["--ttl", "20s"]) };
    for shell in SHELLS {
        let place = bed.root().at(shell);
        place.write("clock", "");
        assert_eq!([1000, 1015, 2000].map(|start| lasts(&place, shell, &lease, start, "0) :")), [23, 8, 0], "{shell}");
    }
}

#[test]
fn it_follows_what_the_real_agent_writes_with_only_busybox() {
    let (bed, app) = Mode::Local.app();
    // A work root may be relative to the home directory.
    let lease = Lease { work_root: ".local/share/crabbox/work".into(), ..lease(&bed, &app, &["--ttl", "1h"]) };
    bed.root().sh("mkdir applets; busybox --install -s applets");
    let applets = bed.root().path().join("applets");
    let place = bed.root().with_env("PATH", &applets).with_env("TMPDIR", bed.root().path());
    let script =
        Running::start(place.command(applets.join("sh"), &["-c", &format!("{}; echo over", watchdog::script(&lease))]));
    app.run(&["--id", &lease.id, "--idle-timeout", "3s"], "true").succeeds();
    script.wait().succeeds().prints("over\n");
}

/// Forbids the script to fork until it has spent 0.1 s trying, and then ends its lease. No such limit binds root.
const STARVATION: &str = r#"
as=$([ "$(id -u)" != 0 ] || echo setpriv --reuid=65534 --regid=65534 --clear-groups)
ticks() { read -r _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ </proc/$!/stat && echo $((user + system)); }
chmod -R 777 .
TMPDIR=. $as $INTERPRETER -c "$SOURCE; echo over" &
until [ -s crabbox-*.born ]; do sleep 0.02; done
$as prlimit --pid $! --nproc=1:
first=$(ticks)
while last=$(ticks) && [ "$last" -lt $((first + 10)) ]; do sleep 0.02; done
$as prlimit --pid $! --nproc="$(prlimit --nproc --output SOFT --noheadings --raw):"
echo 1 9999 1 1000 >"$FILE"
wait $!
"#;

#[test]
fn it_outlasts_a_box_that_has_run_out_of_processes() {
    let (bed, app) = Mode::Local.app();
    // The folders above the script's own are closed to its user.
    let lease = Lease { work_root: "/proc/self/cwd".into(), ..lease(&bed, &app, &["--ttl", "1h"]) };
    let file = format!("{LEASES}/{}", lease.id);
    // Bash tries again by itself.
    for shell in ["dash", "busybox sh"] {
        let place = bed.root().at(shell).with_env("SOURCE", watchdog::script(&lease)).with_env("FILE", &file);
        place.write(&file, "");
        assert_eq!(place.with_env("INTERPRETER", shell).sh(STARVATION), "over\n", "{shell}");
    }
}
