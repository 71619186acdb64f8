//! The command that records what it sees, and the judging of those records.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crabbox_testbed::{Checkout, Node, Tree};

const QUESTIONS: &str = "
    git rev-parse HEAD origin/main --symbolic-full-name HEAD
    git ls-files --stage
    git diff --cached --merge-base origin/main";
/// Its answer depends on the working files, so a file that the box made itself may change it.
const STATUS: &str = "echo STATUS; git --no-optional-locks status --porcelain=v2 --untracked-files=no";

/// What a command must see.
pub struct View {
    pub tree: Tree,
    git: String,
}

impl View {
    pub fn of(checkout: &Checkout) -> Self {
        Self { tree: checkout.git_tree(), git: checkout.sh(&ask()) }
    }
}

/// A question that has no answer here must have none there.
fn ask() -> String {
    let questions = QUESTIONS.trim().replace('\n', " || echo failed;");
    format!("{questions} || echo failed; {STATUS}")
}

pub struct Witness {
    folder: PathBuf,
}

impl Witness {
    /// Keeps its records in `folder`, which is on no disk that fills.
    pub fn new(folder: PathBuf) -> Self {
        fs::create_dir(&folder).unwrap();
        Self { folder }
    }

    /// The record gets its name only once it is whole, since the command may be killed.
    pub fn script(&self, round: u64) -> String {
        format!(
            "set -e; at={}; echo {round} >>$at/started; cp -R --preserve=mode ./* .noise $at/{round}
            ({}) >$at/{round}/.answers; : >$at/{round}.whole; echo seen",
            self.folder.display(),
            ask(),
        )
    }

    pub fn prepare(&self, round: u64) {
        fs::create_dir(self.record(round)).unwrap();
    }

    pub fn starts(&self, round: u64) -> usize {
        self.started().iter().filter(|started| **started == round).count()
    }

    pub fn assert_none_ran_twice(&self) {
        let mut seen = BTreeSet::new();
        self.started().into_iter().for_each(|round| assert!(seen.insert(round), "round {round} ran twice"));
    }

    /// Checks the round's record if there is one, and returns what it holds besides `view`, which only `strays` may be.
    pub fn judge(&self, round: u64, view: &View, strays: &BTreeSet<PathBuf>) -> Option<BTreeSet<PathBuf>> {
        let record = self.record(round);
        fs::remove_file(record.with_extension("whole")).ok()?;
        let answers = fs::read(record.join(".answers")).unwrap();
        let mut tree = Tree::read(&record);
        tree.0.remove(Path::new(".answers"));

        let is_stray = |path: &PathBuf, node: &Node| match node {
            Node::EmptyFolder => strays.iter().any(|stray| stray.starts_with(path)),
            _ => strays.contains(path),
        };
        let extra = tree.0.extract_if(.., |path, node| !view.tree.0.contains_key(path) && is_stray(path, node));
        let extra: BTreeSet<_> = extra.map(|(path, _)| path).collect();
        tree.assert_equals(&view.tree);

        let answers = String::from_utf8_lossy(&answers);
        let [there, here] = [&*answers, &*view.git].map(|text| match extra.is_empty() {
            true => text,
            false => text.split("STATUS").next().unwrap_or_default(),
        });
        let only_in = |one: &str, other: &str| {
            one.lines().filter(|line| !other.lines().any(|known| known == *line)).collect::<Vec<_>>().join("\n")
        };
        assert!(
            there == here,
            "Git differs; only there:\n{}\nonly here:\n{}",
            only_in(there, here),
            only_in(here, there)
        );
        fs::remove_dir_all(record).unwrap();
        Some(extra)
    }

    fn record(&self, round: u64) -> PathBuf {
        self.folder.join(round.to_string())
    }

    fn started(&self) -> Vec<u64> {
        let log = fs::read_to_string(self.folder.join("started")).unwrap_or_default();
        log.lines().map(|line| line.parse().unwrap()).collect()
    }
}
