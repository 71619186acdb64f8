//! Times hydration over a real sshd: the second against the first, a step beside `act` on the host, and a warm run with
//! a workflow against one without. `cargo bench -p crabbox --bench hydrate` needs scripts/setup/actions.

#[path = "speed/race.rs"]
mod race;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/actions/tools.rs"]
mod tools;

use std::cell::Cell;
use std::time::Duration;

use clap::Parser;
use crabbox_testbed::{BoxSpec, Checkout, DIRECT_HOST, Testbed, noise};

use crate::race::{Samples, race, timed};

const HYDRATE: [&str; 2] = ["actions", "hydrate"];
const MORE_STEPS: u32 = 50;
const PACKAGES: usize = 60;
const FILES_IN_A_PACKAGE: usize = 50;

#[derive(Parser)]
struct Options {
    /// Samples for each figure; a warm run gets ten times as many
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// Files in the tree of the warm runs
    #[arg(long, default_value_t = 78_000)]
    files: usize,
    /// Passed by `cargo bench`, and not by `cargo test --benches`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let Options { runs, files, bench: true } = Options::parse() else { return };
    let mut bed = Testbed::ssh(env!("CARGO_BIN_EXE_crabbox"), &BoxSpec::default());
    bed.set_env("CRABBOX_STATIC_HOST", DIRECT_HOST);
    println!("Median (least to most) in ms, of {runs} runs taken in turn, over SSH on loopback\n");
    println!("| Case | Time | Against | Ratio |\n|---|--:|--:|--:|");
    second_against_first(&bed, runs.into());
    step_beside_act(&bed, runs.into());
    warm_run(&bed, usize::from(runs) * 10, files);
}

/// The first hydration is of an empty workspace with empty caches. The second follows a change of the lock file.
fn second_against_first(bed: &Testbed, runs: usize) {
    let bin = tools::installed("bin");
    tools::set_node(bed, &tools::real_node());
    let main = format!("import * as core from '@actions/core'\ncore.addPath({bin:?})");
    let files = [("action.yml", "runs: {using: node24, main: main.mjs}"), ("main.mjs", &main)];
    tools::publish_with_toolkit(bed, "actions/setup-node", &files);
    let app =
        bed.repo("shop", "echo node_modules >.gitignore; printf 'offline=true\\nupdate-notifier=false\\n' >.npmrc");
    let mut dependencies = serde_json::Map::new();
    for package in 0..PACKAGES {
        let (name, folder) = (format!("p{package}"), bed.root().at("package"));
        folder.write("package.json", format!(r#"{{"name": "{name}", "version": "1.0.0"}}"#));
        for file in 0..FILES_IN_A_PACKAGE {
            folder.write(format!("{file}.js"), noise((package * FILES_IN_A_PACKAGE + file) as u64, 2000));
        }
        app.sh(&format!("mkdir -p vendor; tar czf vendor/{name}.tgz -C .. package"));
        dependencies.insert(name.clone(), format!("file:vendor/{name}.tgz").into());
    }
    app.write("package.json", serde_json::json!({ "dependencies": dependencies }).to_string());
    app.with_env("BIN", &bin).sh("PATH=$BIN:$PATH pnpm install --lockfile-only");
    set_steps(&app, "[uses: actions/checkout@v4, uses: actions/setup-node@v1, run: pnpm install --frozen-lockfile]");

    let check = ["run", "--", "test", "-f", "node_modules/p0/0.js"];
    let first = || {
        app.sh("crabbox cache purge --force; crabbox run --sync-only --full-resync");
        timed(app.crabbox_command(&check)).0
    };
    let second = || {
        app.sh("echo '#' >>pnpm-lock.yaml");
        timed(app.crabbox_command(&check)).0
    };
    let [first, second] = race(runs, || {}, [&first, &second]);
    row(&format!("Second hydration of {PACKAGES} pnpm packages"), &second, "the first", &first);
}

/// What each side takes for the further steps, less what bash alone takes for them.
fn step_beside_act(bed: &Testbed, runs: usize) {
    let with_steps = |count: u32| {
        let app = bed.repo(&format!("steps{count}"), "echo true >step");
        set_steps(&app, &format!("[{}]", vec!["run: 'true'"; count as usize].join(", ")));
        timed(app.crabbox_command(&HYDRATE));
        app
    };
    let (few, many) = (with_steps(1), with_steps(1 + MORE_STEPS));
    let each = |time: &dyn Fn(&Checkout) -> Duration| time(&many).saturating_sub(time(&few)) / MORE_STEPS;
    let bash = || timed(few.command("bash", &["-e", "step"])).0;
    let ours = || each(&|app| timed(app.crabbox_command(&HYDRATE)).0).saturating_sub(bash());
    let theirs = || each(&|app| timed(tools::act(app)).0).saturating_sub(bash());
    let [ours, theirs] = race(runs, || {}, [&ours, &theirs]);
    row("Overhead of a step", &ours, "act on the host", &theirs);
}

fn warm_run(bed: &Testbed, runs: usize, files: usize) {
    let app = bed.root().at("large");
    (0..files).for_each(|file| app.write(format!("d{}/e{}/f{file}.c", file % 50, file % 5000), file.to_string()));
    let app = bed.repo("large", "put Cargo.lock d0/yarn.lock");
    set_steps(&app, "[run: \"echo HASH=${{ hashFiles('**/*.lock') }} >>$GITHUB_ENV\"]");
    let with = app.with_env("CRABBOX_ACTIONS_WORKFLOW", "ci.yml");
    app.sh("rm .crabbox.yaml");
    let run = |app: &Checkout| timed(app.crabbox_command(&["run", "--", "printenv", "HASH"])).0;
    run(&with);
    // The work that follows a first sync.
    std::thread::sleep(Duration::from_secs(8));
    let edits = Cell::new(0);
    let edit = || app.write("d0/e0/f0.c", edits.replace(edits.get() + 1).to_string());
    for (case, before) in [("nothing", &(|| {}) as &dyn Fn()), ("one file", &edit)] {
        let [with, without] = race(runs, before, [&|| run(&with), &|| run(&app)]);
        row(&format!("Warm run of {files} files, {case} changed"), &with, "no workflow", &without);
    }
}

fn set_steps(app: &Checkout, steps: &str) {
    app.write(
        ".github/workflows/ci.yml",
        format!("on: push\njobs: {{hydrate: {{runs-on: ubuntu-latest, steps: {steps}}}}}"),
    );
    app.write(".crabbox.yaml", "actions: {workflow: ci.yml}");
    app.sh("crabbox trust");
}

fn row(case: &str, ours: &Samples, name: &str, other: &Samples) {
    let ms = |time: Duration| format!("{:.1}", time.as_secs_f64() * 1000.0);
    let times = |all: &Samples| format!("{} ({} to {})", ms(all.median()), ms(all.spread().0), ms(all.spread().1));
    let ratio = ours.median().as_secs_f64() / other.median().as_secs_f64();
    println!("| {case} | {} | {name} {} | {ratio:.2} |", times(ours), times(other));
}
