//! Times whole `crabbox` commands beside their peers, over a real sshd, prints a Markdown table, and draws the chart.
//!
//! `cargo bench -p crabbox --bench speed -- warm/large output` measures a part; `-- --list` names the parts.

mod boxes;
mod bulk;
mod chart;
mod commands;
mod containers;
mod figures;
mod git;
mod race;
mod report;
mod site;
mod sync;
mod team;
mod trees;
mod worktrees;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Parser;

use crate::site::Site;
use crate::trees::Tree::{self, Flat, Large, Medium, Monorepo, Small, Vast};

#[derive(Clone, Copy)]
enum Scenario {
    /// Runs on each of its trees, as `NAME/small` and so on. Those on one tree share a site.
    OnTrees(&'static [Tree], fn(&Site)),
    /// Needs all of root's powers, and is given the small tree and the number of samples.
    AsRoot(fn(&Path, usize)),
    /// Makes its own input.
    Alone(fn(usize)),
}

use Scenario::{Alone, AsRoot, OnTrees};

const BOTH: &[Tree] = &[Small, Large];

/// In the order of the chart.
const SCENARIOS: [(&str, Scenario); 24] = [
    ("plan", OnTrees(&Tree::ALL, sync::plan)),
    ("first", OnTrees(&[Small, Medium, Large], git::first)),
    ("first", OnTrees(&[Monorepo, Flat, Vast], git::arrive)),
    ("warm", OnTrees(&[Small, Large, Monorepo, Flat, Vast], sync::warm)),
    ("idle", OnTrees(&[Large, Monorepo, Flat, Vast], sync::idle)),
    ("team", OnTrees(BOTH, team::warm)),
    ("distant", OnTrees(BOTH, sync::distant)),
    ("container", AsRoot(containers::container)),
    ("pod", AsRoot(containers::pod)),
    ("restart", OnTrees(&[Large, Monorepo, Flat, Vast], sync::restart)),
    ("scan", OnTrees(&[Large, Monorepo, Flat, Vast], sync::scan)),
    ("blind", OnTrees(&[Large], sync::blind)),
    ("commit", OnTrees(&[Large], git::commit)),
    ("switch", OnTrees(&[Large], git::switch)),
    ("status", OnTrees(&[Large], git::status)),
    ("history", Alone(git::history)),
    ("fresh", OnTrees(&[Small], boxes::fresh)),
    ("shards", OnTrees(&[Medium], boxes::shards)),
    ("worktrees", OnTrees(&[Medium], worktrees::all)),
    ("memory", Alone(|runs| bulk::memory(&Site::empty(runs)))),
    ("output", Alone(|runs| bulk::output(&Site::empty(runs)))),
    ("commands", OnTrees(BOTH, commands::all)),
    ("fleet", OnTrees(&[Small], boxes::fleet)),
    ("member", OnTrees(BOTH, team::commands)),
];

#[derive(Parser)]
struct Options {
    /// Measure only the parts whose name contains one of these
    filters: Vec<String>,
    /// Name those parts, and measure nothing
    #[arg(long)]
    list: bool,
    /// Samples for each figure; what is slow takes at most 3
    #[arg(long, default_value = "11")]
    runs: NonZeroUsize,
    /// Where the chart, performance.svg, and its figures, performance.jsonl, are brought up to date
    #[arg(long, value_name = "FOLDER", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs"))]
    chart: PathBuf,
    /// Another build of crabbox to measure
    #[arg(long, value_name = "PROGRAM")]
    binary: Option<PathBuf>,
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

    fn repository(&self, tree: Tree) -> PathBuf {
        let given = [&self.small, &self.medium, &self.large].get(tree as usize).and_then(|&given| given.clone());
        given.unwrap_or_else(|| tree.repository())
    }
}

/// A scenario on one of its trees.
struct Part {
    name: String,
    scenario: Scenario,
    tree: Tree,
}

fn parts() -> Vec<Part> {
    let of = |(name, scenario): (&str, Scenario)| match scenario {
        OnTrees(trees, _) => {
            trees.iter().map(|&tree| Part { name: format!("{name}/{}", tree.name()), scenario, tree }).collect()
        }
        _ => vec![Part { name: name.into(), scenario, tree: Small }],
    };
    SCENARIOS.into_iter().flat_map(of).collect()
}

fn main() {
    let options = Options::parse();
    if !options.bench {
        return;
    }
    let (mut parts, runs) = (parts(), options.runs.get());
    let names: Vec<_> = parts.iter().map(|part| part.name.clone()).collect();
    parts.retain(|part| options.wants(&part.name));
    if options.list {
        return parts.iter().for_each(|part| println!("{}", part.name));
    }
    assert!(!parts.is_empty(), "no part has such a name; `--list` names them");
    // An ordinary testbed takes away some of root's powers for good.
    parts.sort_by_key(|part| (!matches!(part.scenario, AsRoot(_)), matches!(part.scenario, Alone(_)), part.tree as u8));
    options.binary.iter().for_each(|binary| drop(site::BINARY.set(binary.clone())));
    report::heading(runs);

    let mut site = None::<Site>;
    for Part { name, scenario, tree } in parts {
        let began = Instant::now();
        site.take_if(|site| site.tree != tree);
        match scenario {
            OnTrees(_, measure) => {
                measure(site.get_or_insert_with(|| Site::with_clone_of(&options.repository(tree), tree, runs)))
            }
            AsRoot(measure) => measure(&options.repository(tree), runs),
            Alone(measure) => {
                site = None;
                measure(runs)
            }
        }
        let figures = figures::update(&options.chart.join("performance.jsonl"), &name, &names);
        if !figures.is_empty() {
            chart::draw(&options.chart.join("performance.svg"), &figures).expect("draw the chart");
        }
        eprintln!("{name} took {:.0?}", began.elapsed());
    }
}
