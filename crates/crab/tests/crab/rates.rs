//! Contexts, and the rates that they supply. The context here is a stand-in that serves a fixed answer.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::harness::*;
use crate::server::Server;

fn bench(sandbox: &Sandbox, flags: &[&str]) -> Value {
    sandbox.bench(&[steps(json!([child(json!([]))]))], flags).json(0)
}

#[test]
fn the_selected_context_supplies_the_rates_unless_offline() {
    let context = |run: u64| {
        let rates = json!({ "run": run, "cpu": 5, "read": 0, "written": 0, "memory": 0, "storage": 1 });
        Server::serving(json!({ "rates": rates, "included_cpu": 60_000_000 }))
    };
    let (sandbox, first, second) = (Sandbox::probe(""), context(1_000_000_000), context(7));
    sandbox.run(&["context", "add", "first", &format!("{}/", first.url)]).exits(0);
    sandbox.run(&["context", "add", "second", &second.url]).exits(0);

    assert_eq!(bench(&sandbox, &["--offline"])["rates_source"], "SDK defaults (--offline)");
    assert_eq!(first.requests().len(), 0);
    let report = bench(&sandbox, &[]);
    assert_eq!((&report["rates_source"], &report["cost_usd_per_million"]), (&json!("Cloud rates"), &json!(2.0)));
    assert!(first.requests()[0].starts_with("GET /meta/rates "));
    // Far less than a millionth of a dollar a call, and not rounded away.
    assert_eq!(bench(&sandbox, &["--context", "second"])["cost_usd_per_million"], 14e-9);
    sandbox.run(&[&BENCH[..], &["--context", "third"]].concat()).refuses("no context `third`");
}

#[test]
fn a_missing_broken_or_silent_context_falls_back_to_labelled_defaults() {
    let sandbox = Sandbox::probe("");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let contexts = [
        (Server::start(|_| ("500 Oops".into(), String::new())).url, "500"),
        (Server::serving("<html>").url, "gave no rates"),
        (format!("http://{}", silent.local_addr().unwrap()), "time"),
    ];
    let assert_falls_back = |cause| {
        let report = bench(&sandbox, &[]);
        assert_eq!(report["rates_source"], "SDK defaults (Cloud unavailable)");
        assert_eq!(report["rates"]["run"], 150_000_000);
        assert_says(&report["notes"], cause);
    };
    assert_falls_back("no context is selected");
    for (url, cause) in contexts {
        sandbox.run(&["context", "add", "cloud", &url]).exits(0);
        assert_falls_back(cause);
    }
}

#[test]
fn contexts_are_added_selected_and_removed_with_comments_kept() {
    let sandbox = Sandbox::new();
    sandbox.write(".crab/contexts.toml", "# Ours.\n[contexts.a]\nurl = \"https://a.example.com\"\n");
    sandbox.run(&["context", "add", "b.eu", "https://b.example.com"]).exits(0);
    let listing = sandbox.run(&["context", "use", "b.eu"]).exits(0).stdout;
    assert_eq!(listing, "  a  https://a.example.com\n* b.eu  https://b.example.com\n");
    sandbox.run(&["context", "use", "c"]).refuses("no context `c`");
    sandbox.run(&["context", "add", "c", "example.com"]).refuses("is not a URL");
    let left = sandbox.run(&["context", "remove", "b.eu", "--json"]).json(0);
    assert_eq!(left, json!({ "current": null, "contexts": { "a": { "url": "https://a.example.com" } } }));
    assert!(sandbox.read(".crab/contexts.toml").starts_with("# Ours.\n"));
}
