//! What a coordinator adds to a warm run, and the commands that ask it.

use std::cell::Cell;
use std::time::Duration;

use crabbox_testbed::{ADMIN_TOKEN, Coordinator, Fault, HOST, Link, wait_until};

use crate::race::{printing, race, timed};
use crate::report::times;
use crate::site::{Site, binary};

/// The commands that ask a coordinator. With the large tree, it knows of many leases.
pub fn commands(site: &Site) {
    let server = Coordinator::start(binary());
    let (url, token) = (server.url(), server.token("ada", "acme"));
    // A home of its own keeps the login and the leases from the other scenarios.
    let settings = [
        ("HOME", site.bed.home().path().join("member").into_os_string()),
        ("CRABBOX_COORDINATOR_MODE", "registered".into()),
        ("CRABBOX_ADMIN_TOKEN", ADMIN_TOKEN.into()),
        ("CRABBOX_PROVIDER", "local".into()),
    ];
    let member = site.checkout.without_env("CRABBOX_STATIC_HOST");
    let member = settings.into_iter().fold(member, |member, (name, value)| member.with_env(name, value));
    member.write(site.bed.home().path().join("member/token"), &token);
    let login = || {
        printing(
            member.command("sh", &["-c", &format!("exec crabbox login --url {url} --token-stdin <~/token")]),
            "ada",
            1,
        )
    };
    login();
    let leases = site.by_size(1, 100);
    (0..leases)
        .for_each(|number| drop(timed(member.crabbox_command(&["warmup", "--slug", &format!("lease-{number}")]))));

    let request = ["-fsS", "-H", &format!("Authorization: Bearer {token}"), &format!("{url}/v1/whoami")];
    let curl = || printing(member.command("curl", &request), "ada", 1);
    let measure = |name: &str, crabbox: &dyn Fn() -> Duration| {
        let [ours, curl] = race(site.runs, || {}, [crabbox, &curl]);
        site.row(&format!("`{name}`"), None).print_times(&ours, "`curl`", &curl);
    };
    let crabbox =
        |words: &str, text, times| printing(member.crabbox_command(&Vec::from_iter(words.split(' '))), text, times);
    measure("login", &login);
    measure("whoami", &|| crabbox("whoami", "ada", 1));
    measure("usage", &|| crabbox("usage --json", "leases", 1));
    measure("share", &|| crabbox("share lease-0 --user grace", "grace", 1));
    measure("unshare", &|| crabbox("unshare lease-0 --json", "{", 1));
    measure("pool ready", &|| crabbox("pool ready --json", "[", 1));
    measure("admin leases", &|| crabbox("admin leases", "lease-", leases));
    measure("logout", &|| {
        login();
        crabbox("logout --json", "{", 1)
    });
}

pub fn warm(site: &Site) {
    let server = Coordinator::start(binary());
    let link = Link::to_address(server.address());
    let member = site.checkout.with_env("CRABBOX_COORDINATOR", format!("http://127.0.0.1:{}", link.port()));
    let (member, runs) = (member.with_env("CRABBOX_COORDINATOR_TOKEN", server.token("ada", "acme")), Cell::new(0));
    let recorded = || {
        runs.update(|count| count + 1);
        site.run(&member, &["--id", HOST])
    };
    site.warm_up();
    recorded();
    for (state, fault) in [("up", None), ("down", Some(Fault::Outage)), ("silent", Some(Fault::Silence))] {
        fault.into_iter().for_each(|fault| link.fail(fault));
        let [ours, bare, alone] =
            race(site.runs, || site.edit(), [&recorded, &|| site.bare_ssh(), &|| site.leased_run()]);
        let case = format!("warm run, one edit, coordinator {state}");
        let mut row = site.row(&case, Some(1.5));

        link.restore();
        let restored = std::time::Instant::now();
        let arrived =
            || server.admin().get("/v1/runs?state=succeeded&limit=1000").is(200)["runs"].as_array().map(Vec::len);
        wait_until("every run has reached the coordinator", || arrived() == Some(runs.get()));
        row.also = format!("with none {}; all recorded {:.1?} later", times(&alone), restored.elapsed());
        row.print_times(&ours, "bare ssh", &bare);
    }
}
