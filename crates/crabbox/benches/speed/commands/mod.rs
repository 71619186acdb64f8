//! Every command that has no scenario of its own, beside what a user would type without it.
//!
//! With the large tree, all else is large too: the history, the leases, the logs, the reports and the caches.

mod evidence;
mod leases;
mod records;

use std::time::Duration;

use crabbox_testbed::HOST;

use crate::race::{printing, race, timed};
use crate::site::Site;

type Rival<'a> = &'a dyn Fn() -> Duration;

pub fn all(site: &Site) {
    // Asking a Docker engine would time the engine.
    site.checkout.write(".crabbox.yaml", "cache: {docker: false}\njobs: {greet: {command: echo hello}}\n");
    site.rsync_and_ssh();
    site.warm_up();
    records::fill(site);
    leases::fill(site);
    starting(site);
    running(site);
    evidence::all(site);
    records::all(site);
    leases::all(site);
    site.checkout.sh("git checkout -q .; git clean -qfd");
    site.forget();
}

/// `words` must print `text`.
fn crabbox(site: &Site, words: &str, text: &str) -> Duration {
    printing(site.checkout.crabbox_command(&shlex::split(words).expect("the quotes match")), text, 1)
}

fn ssh(site: &Site, script: &str) -> Duration {
    timed(site.ssh(&[HOST, script])).0
}

fn compare(site: &Site, runs: usize, (case, ours): (&str, Rival), (name, peer): (&str, Rival)) {
    let [ours, peer] = race(runs, || {}, [ours, peer]);
    site.row(case, None).print_times(&ours, name, &peer);
}

/// Those that need no box.
fn starting(site: &Site) {
    let git = || printing(site.checkout.command("git", &["--version"]), "git version", 1);
    let cases = [
        ("version", "", "crabbox "),
        ("help run", "", "--pull"),
        ("completions", "bash", "sync-plan"),
        ("man", "../man", ""),
        ("providers", "", "local-container"),
        ("agent list", "", "built in"),
        ("config path", "", "config.yaml"),
        ("config show", "", "provider=ssh"),
        ("config set-host", HOST, ""),
        ("trust", "", ""),
        ("job list", "", "greet"),
        ("ssh", HOST, "ssh "),
    ];
    for (name, rest, text) in cases {
        let ours = || crabbox(site, &format!("{name} {rest}"), text);
        compare(site, site.runs, (&format!("`{name}`"), &ours), ("`git --version`", &git));
    }
    // It looks for manifests, tracked or not.
    let init = || crabbox(site, "init --detect --force --config init/config.yaml --skill init/SKILL.md", "config.yaml");
    compare(site, site.runs, ("`init`", &init), ("`git status`", &|| site.git_status()));
}

/// Those that cost the box no more than starting a command does.
fn running(site: &Site) {
    let detach = |words: &[&str]| {
        let (time, id) = timed(site.checkout.crabbox_command(&[&["run", "--detach"], words].concat()));
        (time, String::from_utf8(id).expect("an id is text"))
    };
    site.run(&site.checkout, &["--provider", "local"]);
    site.settle();
    let cases: [(&str, Rival); 10] = [
        ("`run`, with no lease named", &|| site.run(&site.checkout, &[])),
        ("`run --id`", &|| site.leased_run()),
        ("`run --provider local`", &|| site.run(&site.checkout, &["--provider", "local"])),
        ("`run --no-sync`", &|| site.run(&site.checkout, &["--no-sync"])),
        ("`run --sync-only`", &|| crabbox(site, "run --sync-only", "synced")),
        ("`run --detach`", &|| detach(&["true"]).0),
        ("`attach`", &|| crabbox(site, &format!("attach {}", detach(&["echo", "hello"]).1), "hello")),
        ("`cancel`", &|| crabbox(site, &format!("cancel {}", detach(&["sleep", "600"]).1), "")),
        ("`job run`", &|| crabbox(site, "job run greet", "hello")),
        ("`cache warm`", &|| crabbox(site, "cache warm -- echo hello", "hello")),
    ];
    for case in cases {
        compare(site, site.runs, case, ("bare ssh", &|| site.bare_ssh()));
    }
}
