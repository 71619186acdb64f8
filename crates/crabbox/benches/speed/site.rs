//! A checkout and a box, with each rival's way of running a command there.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use crabbox_testbed::{BoxSpec, Checkout, HOST, Process, Role, Signal, Testbed, wait_until};

use crate::race::timed;
use crate::report::Row;
use crate::trees::Tree;

/// Set if another build than this one is measured.
pub static BINARY: OnceLock<PathBuf> = OnceLock::new();
/// Where rsync keeps its copy, in the box's home.
pub const MIRROR: &str = "mirror";
pub const DISTANT: Duration = Duration::from_millis(50);

const INSTALL: &str = include_str!("trees/install.sh");

pub fn binary() -> &'static Path {
    BINARY.get_or_init(|| env!("CARGO_BIN_EXE_crabbox").into())
}

pub struct Site {
    pub bed: Testbed,
    pub checkout: Checkout,
    pub tree: Tree,
    pub runs: usize,
    /// Tracked regular files that hold no rules. The first is the one that gets edited and read back.
    pub sources: Vec<String>,
    pub files: usize,
}

impl Site {
    pub fn empty(runs: usize) -> Self {
        Self::on(Testbed::ssh(binary(), &BoxSpec::default()), runs)
    }

    pub fn on(bed: Testbed, runs: usize) -> Self {
        let checkout = bed.repo("tree", "put README");
        Self { bed, checkout, tree: Tree::Small, runs, sources: vec!["README".into()], files: 1 }
    }

    pub fn with_clone_of(source: &Path, tree: Tree, runs: usize) -> Self {
        Self::empty(runs).cloning(source, tree)
    }

    /// Works in a clone, so `source` is left as it was.
    pub fn cloning(self, source: &Path, tree: Tree) -> Self {
        let mut site = self;
        let mut clone = site.bed.root().command("git", &["clone", "-q"]);
        clone.arg(source.canonicalize().expect("find the checkout")).arg("clone");
        timed(clone);
        site.checkout = site.bed.root().at("clone");
        // The box shares this disk, and must not find origin there and seed itself.
        site.checkout.sh("git remote set-url origin ../gone/tree.git");
        match tree {
            Tree::Monorepo => drop(timed(site.checkout.command("sh", &["-ec", INSTALL]))),
            Tree::Vast => site.checkout = site.checkout.with_env("CRABBOX_SYNC_ALLOW_LARGE", "1"),
            _ => {}
        }
        site.settle();

        let listed = site.checkout.sh("git ls-files -z");
        let is_source = |path: &&str| {
            let is_file = site.checkout.path().join(path).symlink_metadata().is_ok_and(|found| found.is_file());
            is_file && !path.split('/').any(|name| name.starts_with('.'))
        };
        site.sources = listed.split_terminator('\0').filter(is_source).map(String::from).collect();
        site.files = listed.matches('\0').count();
        site.tree = tree;
        site
    }

    /// Flushes the disk and refreshes Git's index, which rereads files as new as itself on every `git status`.
    pub fn settle(&self) {
        timed(self.checkout.command("sh", &["-ec", "sync; sleep 1; git status"]));
    }

    /// How much of something else goes with this tree.
    pub fn by_size(&self, small: usize, large: usize) -> usize {
        if self.tree == Tree::Small { small } else { large }
    }

    /// The samples to take of what is slow.
    pub fn few_runs(&self) -> usize {
        self.runs.min(3)
    }

    /// The samples to take of what looks at every file.
    pub fn scan_runs(&self) -> usize {
        if self.tree == Tree::Vast { self.few_runs() } else { self.runs }
    }

    pub fn row<'a>(&self, case: &'a str, target: Option<f64>) -> Row<'a> {
        Row { case, tree: self.tree, target, also: String::new() }
    }

    /// A row whose target was set for the large tree, and does not allow for the fixed costs of a smaller one.
    pub fn large_row<'a>(&self, case: &'a str, target: f64) -> Row<'a> {
        self.row(case, matches!(self.tree, Tree::Large | Tree::Vast).then_some(target))
    }

    pub fn append_to(&self, path: &str) {
        append(&self.checkout, path);
    }

    pub fn edit(&self) {
        self.append_to(&self.sources[0]);
    }

    fn checked(&self, checkout: &Checkout, (time, printed): (Duration, Vec<u8>)) -> Duration {
        let newest = fs::read(checkout.path().join(&self.sources[0])).expect("read the edited file");
        assert!(printed == newest, "the command did not see the newest edit");
        time
    }

    /// `crabbox run`, printing the edited file.
    pub fn run(&self, checkout: &Checkout, flags: &[&str]) -> Duration {
        self.checked(
            checkout,
            timed(checkout.crabbox_command(&[&["run"], flags, &["--", "cat", &self.sources[0]]].concat())),
        )
    }

    /// The same on the lease from [`Site::warm_up`].
    pub fn leased_run(&self) -> Duration {
        self.run(&self.checkout, &["--id", HOST])
    }

    /// Leaves a lease, a keeper, and a box that holds the tree.
    pub fn warm_up(&self) {
        timed(self.checkout.crabbox_command(&["warmup"]));
        self.leased_run();
        if self.tree == Tree::Monorepo {
            timed(self.checkout.crabbox_command(&["run", "--id", HOST, "--", "sh", "-ec", INSTALL]));
        }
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
        // Neither side has met the box, so both must connect.
        self.disconnect();
        self.remove(&format!("home/.config/crabbox home/.local box/.local box/.cache box/{MIRROR}*"));
        self.bed.link().take_traffic();
    }

    /// Takes shell words, from the testbed's root. Many files go at once, since a disk may make each removal wait.
    pub fn remove(&self, paths: &str) {
        let script = format!("find {paths} -depth -print0 | xargs -0r -P32 -n500 rm -rf; rm -rf {paths} && sync");
        timed(self.bed.root().command("sh", &["-c", &script]));
    }

    /// Ends ssh's masters. They overwrite their environment, so the testbed cannot recognise them.
    fn disconnect(&self) {
        let sockets = fs::read_dir(self.bed.root().path().join("run")).into_iter().flatten().flatten();
        for socket in sockets.filter(|socket| socket.file_name().as_encoded_bytes().starts_with(b"mux-")) {
            let _ = self.ssh(&["-S", &socket.path().to_string_lossy(), "-Oexit", HOST]).output();
        }
    }

    /// Multiplexed ssh, less the host and command. Each checkout has a connection of its own.
    fn ssh_words(&self, checkout: &Checkout) -> [String; 5] {
        let socket = self.bed.root().path().join(format!("run/mux-%n-{}", name(checkout)));
        [
            "/usr/bin/ssh".into(),
            format!("-F{}", self.bed.ssh_config().display()),
            format!("-oControlPath={}", socket.display()),
            "-oControlMaster=auto".into(),
            "-oControlPersist=10m".into(),
        ]
    }

    pub fn ssh(&self, args: &[&str]) -> Command {
        self.ssh_from(&self.checkout, args)
    }

    pub fn ssh_from(&self, checkout: &Checkout, args: &[&str]) -> Command {
        let [program, options @ ..] = self.ssh_words(checkout);
        let mut command = checkout.command(program, &options);
        command.args(args);
        command
    }

    pub fn scp(&self, args: &[&str]) -> Command {
        let mut command = self.checkout.command("scp", &self.ssh_words(&self.checkout)[1..]);
        // The box has no SFTP server.
        command.arg("-O").args(args);
        command
    }

    pub fn rsync(&self, checkout: &Checkout, args: &[&str]) -> Command {
        let shell = self.ssh_words(checkout).join(" ");
        checkout.command("rsync", &[&["-az", "--exclude=/.git", "--exclude=node_modules", "-e", &shell], args].concat())
    }

    pub fn bare_ssh(&self) -> Duration {
        timed(self.ssh(&[HOST, "true"])).0
    }

    /// `rsync -az`, then ssh printing the edited file.
    pub fn rsync_and_ssh(&self) -> Duration {
        self.rsync_and_ssh_from(&self.checkout, MIRROR)
    }

    pub fn rsync_and_ssh_from(&self, checkout: &Checkout, mirror: &str) -> Duration {
        let rsync = self.rsync(checkout, &["--delete", "./", &format!("{HOST}:{mirror}")]);
        let ssh = self.ssh_from(checkout, &[HOST, &format!("cat '{mirror}/{}'", self.sources[0])]);
        timed(rsync).0 + self.checked(checkout, timed(ssh))
    }

    pub fn git_status(&self) -> Duration {
        timed(self.checkout.command("git", &["status", "--porcelain"])).0
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.disconnect();
        if self.tree != Tree::Small && !std::thread::panicking() {
            self.forget();
            self.remove("clone box/boxes");
        }
    }
}

pub fn append(checkout: &Checkout, path: &str) {
    let file = fs::File::options().append(true).create(true).open(checkout.path().join(path));
    file.and_then(|mut file| file.write_all(b"/* edited */\n")).expect("edit a file");
}

pub fn name(checkout: &Checkout) -> String {
    checkout.path().file_name().expect("a checkout is not the root").to_string_lossy().into_owned()
}
