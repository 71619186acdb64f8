//! Times whole `crabbox` commands beside their peers, over a real sshd and on real trees, and prints a Markdown table.
//!
//! `cargo bench -p crabbox -- warm/large output` measures a part; `-- --help` lists the options.

mod boxes;
mod bulk;
mod containers;
mod git;
mod race;
mod report;
mod site;
mod sync;
mod team;
mod trees;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Parser;

use crate::site::Site;
use crate::trees::Size;

type Scenario = fn(&Site);

const BOTH: &[Size] = &[Size::Small, Size::Large];

/// Each runs on its trees, as `NAME/small` and so on.
const ON_A_TREE: [(&str, &[Size], Scenario); 13] = [
    ("plan", BOTH, sync::plan),
    ("first", &[Size::Small, Size::Medium, Size::Large], git::first),
    ("warm", BOTH, sync::warm),
    ("team", BOTH, team::warm),
    ("distant", BOTH, sync::distant),
    ("restart", BOTH, sync::restart),
    ("scan", BOTH, sync::scan),
    ("idle", BOTH, sync::idle),
    ("commit", BOTH, git::commit),
    ("switch", BOTH, git::switch),
    ("status", BOTH, git::status),
    ("fresh", &[Size::Small], boxes::fresh),
    ("shards", &[Size::Medium], boxes::shards),
];
const BULK: [(&str, Scenario); 2] = [("memory", bulk::memory), ("output", bulk::output)];

#[derive(Parser)]
struct Options {
    /// Measure only scenarios whose name contains one of these. The names are memory, output, history, container,
    /// pod, fresh/small, shards/medium, first/medium, and plan, first, warm, team, distant, restart, scan, idle, commit, switch and status followed by /small
    /// or /large
    filters: Vec<String>,
    /// Samples for each figure; slow scenarios take at most 3
    #[arg(long, default_value = "11")]
    runs: NonZeroUsize,
    /// A checkout to clone as the small tree, in place of the kernel's `scripts` folder
    #[arg(long, value_name = "CHECKOUT")]
    small: Option<PathBuf>,
    /// A checkout to clone as the medium tree, in place of the kernel's `drivers/net` folder
    #[arg(long, value_name = "CHECKOUT")]
    medium: Option<PathBuf>,
    /// A checkout to clone as the large tree, in place of the kernel
    #[arg(long, value_name = "CHECKOUT")]
    large: Option<PathBuf>,
    /// Passed by `cargo bench`, and not by `cargo test --benches`
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn wants(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }
}

fn main() {
    let options = Options::parse();
    if !options.bench {
        return;
    }
    report::heading(options.runs.get());
    // These come first, while this thread has all of root's powers.
    for (name, scenario) in [("container", containers::container as fn(&_, _)), ("pod", containers::pod)] {
        if options.wants(name) {
            scenario(&options.small.clone().unwrap_or_else(|| trees::kernel(Size::Small)), options.runs.get());
        }
    }
    for (size, given) in [(Size::Small, &options.small), (Size::Medium, &options.medium), (Size::Large, &options.large)]
    {
        let mut site = None;
        let fitting = ON_A_TREE.iter().filter(|(_, sizes, _)| sizes.contains(&size));
        for (.., scenario) in fitting.filter(|(name, ..)| options.wants(&format!("{name}/{}", size.name()))) {
            scenario(site.get_or_insert_with(|| {
                let source = given.clone().unwrap_or_else(|| trees::kernel(size));
                Site::with_clone_of(&source, size, options.runs.get())
            }));
        }
    }
    if options.wants("history") {
        git::history(options.runs.get());
    }
    for (_, scenario) in BULK.iter().filter(|(name, _)| options.wants(name)) {
        scenario(&Site::empty(options.runs.get()));
    }
}
