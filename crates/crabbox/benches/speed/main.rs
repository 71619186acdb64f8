//! Times whole `crabbox` commands beside their peers, over a real sshd and on real trees, and prints a Markdown table.
//!
//! `cargo bench -p crabbox -- warm/large output` measures a part; `-- --help` lists the options.

mod bulk;
mod race;
mod report;
mod site;
mod sync;
mod trees;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Parser;

use crate::site::Site;
use crate::trees::Size;

type Scenario = fn(&Site);

/// Each runs on both trees, as `NAME/small` and `NAME/large`.
const ON_A_TREE: [(&str, Scenario); 7] = [
    ("plan", sync::plan),
    ("first", sync::first),
    ("warm", sync::warm),
    ("distant", sync::distant),
    ("restart", sync::restart),
    ("scan", sync::scan),
    ("idle", sync::idle),
];
const BULK: [(&str, Scenario); 2] = [("memory", bulk::memory), ("output", bulk::output)];

#[derive(Parser)]
struct Options {
    /// Measure only scenarios whose name contains one of these. The names are memory, output, and plan, first, warm,
    /// distant, restart, scan and idle followed by /small or /large
    filters: Vec<String>,
    /// Samples for each figure; slow scenarios take at most 3
    #[arg(long, default_value = "11")]
    runs: NonZeroUsize,
    /// A checkout to clone as the small tree, in place of the kernel's `scripts` folder
    #[arg(long, value_name = "CHECKOUT")]
    small: Option<PathBuf>,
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
    for (size, given) in [(Size::Small, &options.small), (Size::Large, &options.large)] {
        let mut site = None;
        for (_, scenario) in ON_A_TREE.iter().filter(|(name, _)| options.wants(&format!("{name}/{}", size.name()))) {
            scenario(site.get_or_insert_with(|| {
                let source = given.clone().unwrap_or_else(|| trees::kernel(size));
                Site::with_clone_of(&source, size, options.runs.get())
            }));
        }
    }
    for (_, scenario) in BULK.iter().filter(|(name, _)| options.wants(name)) {
        scenario(&Site::empty(options.runs.get()));
    }
}
