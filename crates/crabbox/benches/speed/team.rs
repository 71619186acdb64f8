//! What a coordinator adds to a warm run.

use std::cell::Cell;

use crabbox_testbed::{Coordinator, Fault, HOST, Link, wait_until};

use crate::race::race;
use crate::report::times;
use crate::site::{BINARY, Site};

pub fn warm(site: &Site) {
    let server = Coordinator::start(BINARY);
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
