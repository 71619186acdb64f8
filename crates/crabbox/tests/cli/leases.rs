//! Getting, using, looking at and ending leases.

use crabbox_testbed::{BOX_USER, Checkout, Fault, wait_until};
use serde_json::json;

use crate::fixture::{Mode, json, paused_run, sleepers, tests, timing};

tests!([local, ssh]:
    a_lease_lasts_from_warmup_to_stop,
    flags_decide_whether_a_lease_is_kept,
    a_run_without_a_lease_is_warm_the_second_time,
    stop_ends_runs_and_daemons_but_needs_force_for_anothers,
    inspect_shows_what_differs,
    cleanup_removes_only_our_abandoned_workspaces,
    an_expired_lease_is_not_found,
);

struct Lease {
    id: String,
    slug: String,
}

#[track_caller]
fn warmup(app: &Checkout, flags: &[&str]) -> Lease {
    let printed = app.crabbox(&[&["warmup"], flags].concat()).succeeds().stdout;
    match printed.split(' ').collect::<Vec<_>>()[..] {
        ["leased", id, slug, ..] => Lease { id: id.into(), slug: slug.strip_prefix("slug=").unwrap().into() },
        _ => panic!("warmup printed {printed}"),
    }
}

fn listed(app: &Checkout) -> Vec<String> {
    let list = app.crabbox(&["list"]).succeeds().stdout;
    list.split_whitespace().filter_map(|word| word.strip_prefix("lease=")).map(String::from).collect()
}

fn is_hex_id(id: &str, prefix: &str) -> bool {
    id.strip_prefix(prefix).is_some_and(|hex| hex.len() == 12 && hex.chars().all(|c| "0123456789abcdef".contains(c)))
}

fn a_lease_lasts_from_warmup_to_stop(mode: Mode) {
    let (bed, app) = mode.app();
    let Lease { id, slug } = warmup(&app, &[]);
    assert_eq!(listed(&app), [&*id]);

    // The lease names its own box, and the user cannot forge our variables.
    let app = app.without_env("CRABBOX_STATIC_HOST").with_env("CRABBOX_LEASE_ID", "forged");
    for name in [&id, &slug] {
        let script = "touch built; echo $CRABBOX_LEASE_ID $CRABBOX_SLUG $HOME $CRABBOX_RUN_ID";
        let printed = app.run(&["--id", name, "--allow-env", "CRABBOX_*"], script).succeeds().stdout;
        let prefix = format!("{id} {slug} {} run_", bed.box_home().path().display());
        assert!(is_hex_id(printed.trim_end(), &prefix), "{printed}");
        assert!(app.sh(&format!("crabbox status {name}")).starts_with(&format!("{id} slug={slug} provider=")));
        let status = json(&app, &["status", "--id", name]);
        assert_eq!([&status["id"], &status["ready"]], [&json!(id), &json!(true)]);
    }
    assert_eq!(json(&app, &["list"])[0]["workspaces"].as_array().unwrap().len(), 1);

    app.crabbox(&["stop", &slug]).succeeds();
    assert!(listed(&app).is_empty());
    app.run(&["--id", &id], "echo started").fails(4, &[&id]).prints("");
    assert_eq!(bed.root().at(bed.work_root()).sh("ls */app/built | wc -l"), "1\n");
}

fn flags_decide_whether_a_lease_is_kept(mode: Mode) {
    let (_bed, app) = mode.app();
    // Flags, and whether the lease is left after a success and after a failure.
    let cases = [
        ("", [false, false]),
        ("--keep", [true, true]),
        ("--keep-on-failure", [false, true]),
        ("--keep --stop-after success", [false, true]),
        ("--stop-after failure", [true, false]),
        ("--stop-after never", [true, true]),
        ("--id", [true, true]),
        ("--stop-after always --id", [false, false]),
    ];
    for (line, expected) in cases {
        let kept = [0, 3].map(|code| {
            let lease = line.ends_with("--id").then(|| warmup(&app, &[]).id);
            let flags: Vec<_> = line.split_whitespace().chain(lease.as_deref()).collect();
            app.run(&flags, &format!("exit {code}")).exits(code);
            listed(&app).pop().map(|id| app.crabbox(&["release", &id]).succeeds()).is_some()
        });
        assert_eq!(kept, expected, "run {line}");
    }
}

fn a_run_without_a_lease_is_warm_the_second_time(mode: Mode) {
    let (_bed, app) = mode.app();
    app.output("mkdir build; echo built >build/out");
    let second = app.run(&["--timing-json"], "cat build/out").succeeds().prints("built\n");
    assert_eq!(timing(&second)["syncSkipped"], true);

    let workspace = app.sync();
    assert!(app.sh("crabbox list --all").contains(&*workspace.path().to_string_lossy()));
    app.run(&["--id", &warmup(&app, &[]).id], "cat build/out").succeeds().prints("built\n");
}

fn stop_ends_runs_and_daemons_but_needs_force_for_anothers(mode: Mode) {
    let (bed, app) = mode.app();
    let other = bed.repo("other", "put b");
    for (runner, stop) in [(&app, "stop"), (&other, "stop --force")] {
        let id = warmup(&app, &[]).id;
        app.run(&["--id", &id], "setsid sleep 600 &").succeeds();
        wait_until("the daemon starts", || sleepers(&bed) == 1);
        let mut running = paused_run(runner, &["--id", &id], "", "echo finished");
        if stop.ends_with("--force") {
            app.crabbox(&["stop", &id]).fails(2, &["--force"]);
            assert!(!running.has_exited());
        }
        app.sh(&format!("crabbox {stop} {id}"));
        assert_ne!(running.wait().prints("").code, Some(0));
        wait_until("the daemon ends", || sleepers(&bed) == 0);
    }
}

fn inspect_shows_what_differs(mode: Mode) {
    let (_bed, app) = mode.app();
    let id = warmup(&app, &[]).id;
    let workspace = app.sync();
    let sync = json(&app, &["inspect", &id])["sync"].take();
    assert_eq!([&sync["inSync"], &sync["localFingerprint"]], [&json!(true), &sync["remoteFingerprint"]]);

    app.sh("put new; rm src/deep/mod.rs; echo two >a.txt");
    workspace.sh("echo box >src/lib.rs; put build/out");
    let before = workspace.tree();
    let printed = app.sh(&format!("crabbox inspect {id} | grep -E '^(id|in_sync|differs)=' | LC_ALL=C sort"));
    let differences =
        "differs=added new\ndiffers=modified a.txt\ndiffers=modified src/lib.rs\ndiffers=removed src/deep/mod.rs";
    assert_eq!(printed, format!("{differences}\nid={id}\nin_sync=false\n"));
    let sync = json(&app, &["inspect", &id])["sync"].take();
    assert_ne!(sync["localFingerprint"], sync["remoteFingerprint"]);
    assert!(sync["differences"].as_array().unwrap().contains(&json!({"path": "new", "change": "added"})));
    workspace.tree().assert_equals(&before);
}

fn cleanup_removes_only_our_abandoned_workspaces(mode: Mode) {
    let (bed, app) = mode.app();
    let (live, abandoned) = (app.sync(), bed.repo("doomed", "put b").sync());
    let foreign = bed.root().at(bed.work_root().join("0123456789ab"));
    foreign.write("app/precious", "");
    bed.root().sh("rm -rf doomed");

    assert!(app.sh("crabbox cleanup --dry-run 2>&1").contains("doomed"));
    assert!(abandoned.path().exists());
    app.crabbox(&["cleanup"]).succeeds();
    assert_eq!([live, abandoned, foreign.at("app/precious")].map(|each| each.path().exists()), [true, false, true]);
}

fn an_expired_lease_is_not_found(mode: Mode) {
    let (_bed, app) = mode.app();
    let id = warmup(&app, &["--ttl", "1s"]).id;
    wait_until("the lease expires", || app.run(&["--id", &id], "true").code != Some(0));
    app.run(&["--id", &id], "echo started").fails(4, &[&id, "warmup"]).prints("");
}

#[test]
fn local_leases_get_an_id_and_the_slug_that_follows_from_it() {
    let (_bed, app) = Mode::Local.app();
    let Lease { id, slug } = warmup(&app, &[]);
    assert!(is_hex_id(&id, "cbx_"), "{id}");
    let hash =
        id.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)) as usize;
    let adjectives = "amber blue brisk coral crimson golden harbor jade pearl quick silver swift tidal violet";
    let nouns = "barnacle crab crayfish hermit krill lobster prawn shrimp";
    let pick = |words: &'static str, n| words.split(' ').nth(n).unwrap();
    assert_eq!(slug, format!("{}-{}", pick(adjectives, hash % 14), pick(nouns, hash / 14 % 8)));

    assert_eq!(warmup(&app, &["--slug", "_My  Box!"]).slug, "my-box");
    let colliding = warmup(&app, &["--slug", "my-box"]).slug;
    assert!(colliding.starts_with("my-box-") && colliding.len() == 11, "{colliding}");
    app.crabbox(&["warmup", "--slug", "!!"]).fails(2, &["slug"]);
}

#[test]
fn a_static_lease_is_named_after_its_host() {
    let (_bed, app) = Mode::Ssh.app();
    let Lease { id, slug } = warmup(&app, &[]);
    assert_eq!([id, slug], ["static_box", "box"]);
    assert_eq!(app.sh("echo whoami | eval \"$(crabbox ssh box)\" | tail -n 1"), format!("{BOX_USER}\n"));

    let named = app.with_env("CRABBOX_STATIC_ID", "static_lab").with_env("CRABBOX_STATIC_NAME", "Big Iron");
    let Lease { id, slug } = warmup(&named, &[]);
    assert_eq!([id, slug], ["static_lab", "big-iron"]);
}

#[test]
fn a_failed_warmup_leaves_no_lease() {
    let (bed, app) = Mode::Ssh.app();
    bed.link().fail(Fault::Outage);
    app.crabbox(&["warmup"]).fails(5, &["box"]).omits("leased");
    assert!(listed(&app).is_empty());
}

#[test]
fn an_unknown_lease_exits_4() {
    let (_bed, app) = Mode::Local.app();
    for command in ["status", "inspect", "ssh", "stop"] {
        app.crabbox(&[command, "swift-crab"]).fails(4, &["swift-crab"]).prints("");
    }
}
