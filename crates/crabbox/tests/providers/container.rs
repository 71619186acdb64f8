//! The provider `local-container`, on Podman.

use crabbox_testbed::containers::{IMAGE, IMAGE_OF_NOBODY, IMAGE_WITHOUT_SHELL};
use crabbox_testbed::wait_until;

use crate::fixture::{json, paused_run};
use crate::site::podman;

#[test]
fn the_images_environment_survives_and_orphans_are_reaped() {
    let site = podman();
    let id = site.app.warmup(&["--provider", "docker"]);
    site.app
        .run(&["--id", &id], "greet; echo $FROM_PIPE ${PWD%/*/*}")
        .succeeds()
        .prints("from the image\nyes /work/crabbox\n");
    let orphan = site.app.sh(&format!("podman exec {} sh -c 'sleep 0.1 & echo $!'", site.boxes.leftovers()[0]));
    let is_there = format!("test -e /proc/{}", orphan.trim());
    wait_until("the orphan is reaped", || site.app.run(&["--id", &id], &is_there).code == Some(1));
    assert_eq!(
        site.app.sh(&format!("crabbox ssh {id}")),
        format!("podman exec -i -t {} sh\n", site.boxes.leftovers()[0])
    );
}

#[test]
fn flags_shape_the_container() {
    let site = podman();
    site.bed.root().write("shared/note", "mounted\n");
    let socket = site.bed.root().path().join("engine.sock");
    let _engine = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    let app = site.app.with_env("DOCKER_HOST", format!("unix://{}", socket.display()));
    let flags = "--local-container-user nobody --local-container-work-root /srv/deep/work --local-container-cpus 0.5 \
        --local-container-memory 256m --local-container-network none --local-container-volume ../shared:/shared:ro,z \
        --local-container-docker-socket";
    let id = app.warmup(&Vec::from_iter(flags.split(' ')));
    let script = "whoami; cat /shared/note; echo ${PWD%/*/*}; test -S /var/run/docker.sock; ! touch /shared/x";
    app.run(&["--id", &id], &format!("set -e; {script}")).succeeds().prints("nobody\nmounted\n/srv/deep/work\n");
    let limits = "podman inspect --format '{{.HostConfig.NanoCpus}} {{.HostConfig.Memory}}' $(podman ps -q)";
    assert_eq!(app.sh(limits), "500000000 268435456\n");

    app.run(&["--id", &id, "--local-container-cpus", "1"], "true").fails(2, &["--local-container-cpus", "new lease"]);
    for (flag, value) in [("cpus", "many"), ("memory", "lots"), ("volume", "nowhere"), ("work-root", "relative")] {
        let flag = format!("--local-container-{flag}");
        app.crabbox(&["warmup", &flag, value]).fails(2, &[&flag, value]);
    }
}

#[test]
fn any_image_with_a_shell_works_and_one_without_is_named() {
    let site = podman();
    site.app.run(&["--local-container-image", IMAGE_OF_NOBODY], "id -u").succeeds().prints("65534\n");
    site.app.run(&["--local-container-image", IMAGE_WITHOUT_SHELL], "true").fails(1, &[IMAGE_WITHOUT_SHELL, "\"sh\""]);
    site.app.run(&["--os", "ubuntu:24.04"], "true").fails(1, &["docker.io/library/ubuntu:24.04"]);
    site.assert_released();
}

#[test]
fn a_container_that_is_removed_ends_its_run_without_the_link_grace() {
    let site = podman();
    let running = paused_run(&site.app, &["--keep", "--slug", "doomed"], "", "");
    // The container also removes itself, which Podman can stumble over.
    site.app.sh("until podman rm --all --force; do :; done");
    running.wait().fails(7, &["crabbox-doomed", "outcome is unknown"]);
    site.app.run(&["--id", "doomed"], "true").fails(4, &["is gone"]);
    assert_eq!(
        [json(&site.app, &["list"]), json(&site.app, &["list", "--refresh"])].map(|list| list[0].is_null()),
        [false, true]
    );
    site.app.crabbox(&["stop", "doomed"]).succeeds();
    site.assert_released();
}

#[test]
fn cleanup_goes_by_our_labels_and_by_what_cannot_be_stale() {
    let site = podman();
    let ours = "-l crabbox=true -l created_by=crabbox";
    for (name, id, labels) in [
        ("overdue", 1, format!("{ours} -l ttl_secs=60")),
        ("busy", 2, format!("{ours} -l ttl_secs=9999999999 -l expires_at=1060")),
        ("foreign", 3, "-l crabbox=true -l ttl_secs=60".into()),
    ] {
        let lease = format!("-l lease=cbx_{id:012} -l slug={name} -l created_at=1000 -l idle_timeout_secs=60");
        site.app.sh(&format!("podman create --name {name} {labels} {lease} {IMAGE}"));
    }
    let removal = "lease=cbx_000000000001 slug=overdue reason=expired\n";
    site.app.crabbox(&["cleanup", "--dry-run"]).succeeds().prints(&format!("would remove {removal}"));
    assert_eq!(site.boxes.leftovers().len(), 3);
    site.app.crabbox(&["cleanup"]).succeeds().prints(&format!("removed {removal}"));

    site.app.crabbox(&["warmup", "--lease-id", "cbx_000000000002"]).fails(4, &["lease_id_conflict"]);
    site.app.crabbox(&["stop", "busy"]).fails(2, &["--force"]);
    site.app.crabbox(&["stop", "busy", "--force"]).succeeds();
    site.app.crabbox(&["stop", "foreign", "--force"]).fails(4, &["foreign"]);
    assert_eq!(site.boxes.leftovers(), ["foreign"]);
}

#[test]
fn the_runtime_is_found_and_checked_without_making_a_container() {
    let site = podman();
    let bin = site.bed.root().path().join("bin");
    site.bed.root().sh("ln -s $(command -v git) bin/git");
    let app = site.app.without_env("CRABBOX_LOCAL_CONTAINER_RUNTIME").with_env("PATH", &bin);
    assert!(app.crabbox(&["doctor"]).succeeds().stdout.contains(&format!("podman answers, and {IMAGE} is here")));

    site.bed.root().write_program("bin/docker", "echo Cannot connect to the daemon >&2; exit 1");
    assert!(app.crabbox(&["doctor"]).exits(1).stdout.contains("Cannot connect to the daemon"));
    app.crabbox(&["warmup"]).fails(3, &["docker does not answer"]).omits("was kept");
    app.with_env("PATH", "/nonexistent").crabbox(&["warmup"]).fails(3, &["docker or podman"]);
    site.assert_released();
}

#[test]
fn a_kill_at_the_containers_memory_limit_is_reported() {
    let flags = ["--timing-json", "--local-container-memory", "128m", "--local-container-cpus", "1"];
    let site = podman();
    let outcome = site.app.run(&flags, "dd if=/dev/zero of=/dev/null bs=1G count=1").exits(137);
    let report = crate::fixture::timing(&outcome.says("killed for lack of memory"));
    assert_eq!(report["resourceExhaustion"], "memory");
    assert_eq!([&report["memoryBytes"], &report["cores"]], [128 << 20, 1]);
}
