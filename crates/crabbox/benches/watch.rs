//! Times `crabbox watch` from a save to the command's start, over a real sshd 50 ms away, beside `watchexec` with rsync
//! and ssh. `cargo bench -p crabbox --bench watch -- CHECKOUT...` measures clones of those checkouts.

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, UNIX_EPOCH};

use clap::Parser;
use crabbox_testbed::{BoxSpec, Checkout, HOST, Process, Running, Testbed, noise, wait_until};

const DEBOUNCE: Duration = Duration::from_millis(250);
const ROUND_TRIP: Duration = Duration::from_millis(50);
const TARGET: Duration = Duration::from_millis(50);
/// Long enough for the work that follows a burst of runs to end.
const SETTLING: Duration = Duration::from_secs(8);
const IDLE: Duration = Duration::from_secs(10);

const SAVED: &str = "saved-file";
/// The box shares this machine's clock. The first line of the saved file shows which save the command saw.
const STAMP: &str = r#"now=$(date +%s%N); read save <saved-file; echo "$save $now" >>~/starts"#;

#[derive(Parser)]
struct Options {
    /// Checkouts to clone and watch [default: this project's own]
    checkouts: Vec<PathBuf>,
    /// Saves for each figure
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// The peer, from `cargo install watchexec-cli`
    #[arg(long, default_value = "watchexec")]
    watchexec: PathBuf,
    /// Passed by `cargo bench`, and not by `cargo test --benches`
    #[arg(long, hide = true)]
    bench: bool,
}

struct Site {
    bed: Testbed,
    checkout: Checkout,
    files: String,
    runs: u16,
    saves: u64,
}

fn main() {
    let mut options = Options::parse();
    if !options.bench {
        return;
    }
    if options.checkouts.is_empty() {
        options.checkouts.push(Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    }
    let on_path = std::env::var_os("PATH").unwrap_or_default();
    let watchexec =
        std::env::split_paths(&on_path).map(|folder| folder.join(&options.watchexec)).find(|path| path.is_file());
    println!("Beyond a debounce of {DEBOUNCE:?}: median (least to most) in ms, of {} saves\n", options.runs);
    println!("| Case | Files | Figure | At most | Result |\n|---|--:|--:|--:|---|");
    for source in &options.checkouts {
        let mut site = Site::with_clone_of(source, options.runs);
        site.measure_crabbox();
        match &watchexec {
            Some(program) => site.measure_peer(program),
            None => println!("| watchexec + rsync + ssh | {} | not installed | | |", site.files),
        }
    }
}

impl Site {
    fn with_clone_of(source: &Path, runs: u16) -> Self {
        let bed = Testbed::ssh(env!("CARGO_BIN_EXE_crabbox"), &BoxSpec::default());
        let root = bed.root().with_env("SOURCE", source.canonicalize().expect("find the checkout"));
        // The box shares this disk, and must not find origin there and seed itself.
        let clone =
            format!("git clone -q \"$SOURCE\" tree; cd tree; git remote set-url origin ../gone; echo 0 >{SAVED}");
        root.spawn_sh(&clone).wait_within(Duration::from_secs(600)).succeeds();
        let checkout = root.at("tree").with_env("STAMP", STAMP);
        Self { files: checkout.sh("git ls-files | wc -l").trim().into(), bed, checkout, runs, saves: 0 }
    }

    fn measure_crabbox(&mut self) {
        self.checkout.spawn(&["run", "--sync-only"]).wait_within(Duration::from_secs(600)).succeeds();
        let debounce = format!("--debounce={}ms", DEBOUNCE.as_millis());
        let watch = self.warm_up(self.checkout.spawn(&["watch", &debounce, "--", STAMP]));
        self.measure_saves("crabbox watch, a small file", 0, Some(TARGET));
        self.measure_saves("crabbox watch, 1 MiB of new bytes", 1 << 20, Some(TARGET));

        sleep(SETTLING);
        let processes = self.bed.all_processes();
        let before: u64 = processes.iter().map(Process::cpu_ticks).sum();
        sleep(IDLE);
        let ticks = processes.iter().map(Process::cpu_ticks).sum::<u64>().saturating_sub(before);
        self.print(
            &format!("CPU of both sides, idle for {IDLE:?}"),
            &format!("{ticks} ticks"),
            Some(("1 tick", ticks <= 1)),
        );
        watch.interrupt();
        watch.wait().succeeds();
    }

    fn measure_peer(&mut self, watchexec: &Path) {
        let ssh = format!(
            "ssh -oControlMaster=auto -oControlPath={}/run/mux -oControlPersist=20",
            self.bed.root().path().display()
        );
        let sync = format!("rsync -az --delete --exclude=/.git -e '{ssh}' ./ {HOST}:mirror");
        self.bed.link().set_round_trip(Duration::ZERO);
        self.checkout
            .spawn_sh(&format!("rsync -a --exclude=/.git ./ {}/mirror", self.bed.box_home().path().display()))
            .wait_within(Duration::from_secs(600))
            .succeeds();
        let (debounce, script) =
            (format!("--debounce={}ms", DEBOUNCE.as_millis()), format!("{sync} && {ssh} {HOST} \"cd mirror; $STAMP\""));
        let args = [&debounce, "--on-busy-update=queue", "--shell=sh", "--", &script];
        let _watch = self.warm_up(Running::start(self.checkout.command(watchexec, &args)));
        self.measure_saves("watchexec + rsync + ssh, a small file", 0, None);
    }

    /// Waits for the first run, and makes the link distant.
    fn warm_up(&self, watch: Running) -> Running {
        self.bed.box_home().write("starts", "");
        self.started();
        self.bed.link().set_round_trip(ROUND_TRIP);
        sleep(SETTLING / 2);
        watch
    }

    fn measure_saves(&mut self, case: &str, size: usize, target: Option<Duration>) {
        let mut times: Vec<_> = (0..self.runs).map(|_| self.save(size).saturating_sub(DEBOUNCE)).collect();
        times.sort();
        let [median, least, most] = [times.len() / 2, 0, times.len() - 1].map(|at| times[at]);
        let figure = format!("{} ({} to {})", median.as_millis(), least.as_millis(), most.as_millis());
        let limit = target.map(|target| (target.as_millis().to_string(), median <= target));
        self.print(case, &figure, limit.as_ref().map(|(limit, is_met)| (&**limit, *is_met)));
    }

    /// Saves as an editor does, and returns the time until a command started on that content.
    fn save(&mut self, size: usize) -> Duration {
        self.saves += 1;
        self.bed.root().write("saving", [format!("{}\n", self.saves).into_bytes(), noise(self.saves, size)].concat());
        sleep(2 * DEBOUNCE);
        let saved = UNIX_EPOCH.elapsed().expect("it is after 1970");
        std::fs::rename(self.bed.root().path().join("saving"), self.checkout.path().join(SAVED))
            .expect("save the file");
        self.started() - saved
    }

    /// When a command started on the latest save.
    fn started(&self) -> Duration {
        let find = || {
            let starts = std::fs::read_to_string(self.bed.box_home().path().join("starts")).ok()?;
            starts.lines().find_map(|line| line.strip_prefix(&format!("{} ", self.saves))?.parse().ok())
        };
        wait_until("the command starts", || find().is_some());
        Duration::from_nanos(find().expect("it was just found"))
    }

    fn print(&self, case: &str, figure: &str, target: Option<(&str, bool)>) {
        let (limit, result) =
            target.map_or(("", ""), |(limit, is_met)| (limit, if is_met { "met" } else { "**missed**" }));
        println!("| {case} | {} | {figure} | {limit} | {result} |", self.files);
    }
}
