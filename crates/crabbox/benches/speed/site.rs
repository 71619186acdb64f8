//! A checkout and a box, with each rival's way of running a command there.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crabbox_testbed::{BoxSpec, Checkout, DIRECT_HOST, HOST, Process, Role, Signal, Testbed, wait_until};

use crate::race::timed;
use crate::report::Row;
use crate::trees::Size;

pub const BINARY: &str = env!("CARGO_BIN_EXE_crabbox");
/// Where rsync keeps its copy, in the box's home.
const MIRROR: &str = "mirror";
pub const DISTANT: Duration = Duration::from_millis(50);

pub struct Site {
    pub bed: Testbed,
    pub checkout: Checkout,
    pub size: Size,
    pub runs: usize,
    /// Tracked regular files that hold no rules. The first is the one that gets edited and read back.
    pub sources: Vec<String>,
    pub files: usize,
}

impl Site {
    pub fn empty(runs: usize) -> Self {
        Self::on(Testbed::ssh(BINARY, &BoxSpec::default()), runs)
    }

    pub fn on(bed: Testbed, runs: usize) -> Self {
        let checkout = bed.repo("tree", "put README");
        Self { bed, checkout, size: Size::Small, runs, sources: vec!["README".into()], files: 1 }
    }

    pub fn with_clone_of(source: &Path, size: Size, runs: usize) -> Self {
        Self::empty(runs).cloning(source, size)
    }

    /// Works in a clone, so `source` is left as it was.
    pub fn cloning(self, source: &Path, size: Size) -> Self {
        let mut site = self;
        let mut clone = site.bed.root().command("git", &["clone", "-q"]);
        clone.arg(source.canonicalize().expect("find the checkout")).arg("clone");
        timed(clone);
        site.checkout = site.bed.root().at("clone");
        // The box shares this disk, and must not find origin there and seed itself.
        site.checkout.sh("git remote set-url origin ../gone/tree.git");
        site.settle();

        let listed = site.checkout.sh("git ls-files -z");
        let is_source = |path: &&str| {
            let is_file = site.checkout.path().join(path).symlink_metadata().is_ok_and(|found| found.is_file());
            is_file && !path.split('/').any(|name| name.starts_with('.'))
        };
        site.sources = listed.split_terminator('\0').filter(is_source).map(String::from).collect();
        site.files = listed.matches('\0').count();
        site.size = size;
        site
    }

    /// Flushes the disk and refreshes Git's index, which rereads files as new as itself on every `git status`.
    pub fn settle(&self) {
        timed(self.checkout.command("sh", &["-ec", "sync; sleep 1; git status"]));
    }

    pub fn row<'a>(&self, case: &'a str, target: Option<f64>) -> Row<'a> {
        Row { case, files: self.files, target, also: String::new() }
    }

    /// A row whose target was set for the large tree.
    pub fn large_row<'a>(&self, case: &'a str, target: f64) -> Row<'a> {
        self.row(case, (self.size == Size::Large).then_some(target))
    }

    pub fn append_to(&self, path: &str) {
        let file = fs::File::options().append(true).create(true).open(self.checkout.path().join(path));
        file.and_then(|mut file| file.write_all(b"/* edited */\n")).expect("edit a file");
    }

    pub fn edit(&self) {
        self.append_to(&self.sources[0]);
    }

    fn checked(&self, (time, printed): (Duration, Vec<u8>)) -> Duration {
        let newest = fs::read(self.checkout.path().join(&self.sources[0])).expect("read the edited file");
        assert!(printed == newest, "the command did not see the newest edit");
        time
    }

    /// `crabbox run`, printing the edited file.
    pub fn run(&self, checkout: &Checkout, flags: &[&str]) -> Duration {
        self.checked(timed(checkout.crabbox_command(&[&["run"], flags, &["--", "cat", &self.sources[0]]].concat())))
    }

    /// The same on the lease from [`Site::warm_up`].
    pub fn leased_run(&self) -> Duration {
        self.run(&self.checkout, &["--id", HOST])
    }

    /// Leaves a lease, a keeper, and a box that holds the tree.
    pub fn warm_up(&self) {
        timed(self.checkout.crabbox_command(&["warmup"]));
        self.leased_run();
        self.settle();
        self.leased_run();
        self.bare_ssh();
    }

    pub fn end_keeper(&self) {
        let ours = [Role::Keeper, Role::Agent].map(|role| self.bed.processes(role));
        ours[0].iter().for_each(|keeper| keeper.signal(Signal::TERM));
        wait_until("the keeper and its agents end", || !ours.iter().flatten().any(Process::is_alive));
    }

    /// Leaves no keeper, no index, and a box with no agent and no copy of anything.
    pub fn forget(&self) {
        self.end_keeper();
        // Neither side has met the box, so both must connect. It fails if there is no connection to end.
        let _ = self.ssh(&["-O", "exit", HOST]).output();
        let wipe = format!("rm -rf home/.config/crabbox box/.local box/.cache box/{MIRROR}; sync");
        timed(self.bed.root().command("sh", &["-ec", &wipe]));
        self.bed.link().take_traffic();
    }

    /// Multiplexed ssh, less the host and command.
    fn ssh_words(&self) -> [String; 5] {
        let socket = self.bed.root().path().join("run/mux-%n");
        [
            "/usr/bin/ssh".into(),
            format!("-F{}", self.bed.ssh_config().display()),
            format!("-oControlPath={}", socket.display()),
            "-oControlMaster=auto".into(),
            "-oControlPersist=10m".into(),
        ]
    }

    pub fn ssh(&self, args: &[&str]) -> Command {
        let [program, options @ ..] = self.ssh_words();
        let mut command = self.checkout.command(program, &options);
        command.args(args);
        command
    }

    pub fn bare_ssh(&self) -> Duration {
        timed(self.ssh(&[HOST, "true"])).0
    }

    /// `rsync -az`, then ssh printing the edited file.
    pub fn rsync_and_ssh(&self) -> Duration {
        let (shell, mirror) = (self.ssh_words().join(" "), format!("{HOST}:{MIRROR}"));
        let rsync =
            self.checkout.command("rsync", &["-az", "--delete", "--exclude=/.git", "-e", &shell, "./", &mirror]);
        timed(rsync).0 + self.checked(timed(self.ssh(&[HOST, &format!("cat '{MIRROR}/{}'", self.sources[0])])))
    }

    pub fn git_status(&self) -> Duration {
        timed(self.checkout.command("git", &["status", "--porcelain"])).0
    }
}

impl Drop for Site {
    /// ssh's masters overwrite their environment, so the testbed cannot recognise them.
    fn drop(&mut self) {
        for host in [HOST, DIRECT_HOST] {
            let _ = self.ssh(&["-Oexit", host]).output();
        }
    }
}
