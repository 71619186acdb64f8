//! What happens in one round, drawn at random.

use std::fmt;

use crabbox_testbed::Role;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::edit::{Edit, edit};

const NAMES: &[&str] = &["a", "b", "c", "d é"];

/// Any of these may fail, or stop at a conflict. `scratch` comes and goes with the ignore rules, and is never tracked.
const GIT: &[&str] = &[
    "git add -A '[a-d]*'",
    "git add -A '[ab]*'",
    "git add -N '[cd]*'",
    "git rm -rq --cached '[ac]*'",
    "git add -A '[a-d]*'; git commit -qm work",
    "git add -A '[a-d]*'; git commit -qm more",
    "git commit -qam tracked",
    "git commit -qa --amend --allow-empty -m amended",
    "git checkout -qf main",
    "git checkout -qf topic",
    "git checkout -qB topic",
    "git checkout -q --detach HEAD~",
    "git stash -q",
    "git stash pop -q",
    "git reset -q",
    "git reset -q --soft HEAD~",
    "git reset -q --hard HEAD~",
    "git rebase -q --autostash main",
    "git merge -q --autostash --no-edit topic",
    "git rebase --abort || git merge --abort",
    "git update-ref refs/remotes/origin/main main",
    "git tag -fa v1 -m release",
    "git pack-refs --all; git repack -qd",
    "put scratch/file; : >.git/info/exclude",
    "echo scratch >.git/info/exclude",
];

/// What a command does to the box's repository once it has looked.
const GIT_ON_BOX: &[&str] = &[
    "git add -A; git commit -qm box",
    "git checkout -qb elsewhere",
    "git reset -q --hard",
    "git stash -q",
    "git update-ref -d refs/remotes/origin/main",
    "git gc -q --prune=now",
    ": >.git/index.lock",
    "rm .git/index",
    "rm -rf .git",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blow {
    None,
    KillClient,
    Kill(Role),
    CutLink,
    FillDisk,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    BeforeTheRun,
    /// Once this share of the new bytes has gone up, or would have fitted on the disk.
    Sent(f32),
    /// After this share of the time that a run takes.
    Elapsed(f32),
    InTheCommand,
}

#[derive(Clone, Debug)]
pub enum Step {
    Edit(Edit),
    Git(&'static str),
}

#[derive(Clone, Debug)]
pub struct Round {
    pub drift: Vec<Edit>,
    pub steps: Vec<Step>,
    /// The size of a new file that does not compress.
    pub noise: usize,
    pub blow: Option<(Blow, Moment)>,
    pub git_on_box: Option<&'static str>,
}

pub fn round(blows: &[Blow]) -> impl Strategy<Value = Round> + use<> {
    let drift = prop_oneof![3 => Just(vec![]), 1 => vec(edit(NAMES), 1..4)];
    let step = prop_oneof![4 => edit(NAMES).prop_map(Step::Edit), 1 => select(GIT).prop_map(Step::Git)];
    // The largest is too much to go with the command, and is sent in chunks.
    let noise = prop_oneof![150 => Just(0), 50 => 1..100_000_usize, 1 => Just(5 << 20)];
    let moment = prop_oneof![
        1 => Just(Moment::BeforeTheRun),
        3 => (0.0..1.2_f32).prop_map(Moment::Sent),
        3 => (0.0..1.0_f32).prop_map(Moment::Elapsed),
        1 => Just(Moment::InTheCommand),
    ];
    let blow = option::weighted(0.25, (select(blows.to_vec()), moment));
    let git_on_box = option::weighted(0.06, select(GIT_ON_BOX));
    (drift, vec(step, 0..7), noise, blow, git_on_box).prop_map(|(drift, steps, noise, blow, git_on_box)| {
        let blow = blow.filter(|(blow, _)| *blow != Blow::None);
        // A command that outlives its client would write files after the round has taken stock.
        Round { drift, steps, noise, blow, git_on_box: git_on_box.filter(|_| blow.is_none()) }
    })
}

impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { drift, steps, noise, blow, git_on_box } = self;
        write!(f, "on the box: {drift:?}\nhere: {steps:?}\nnoise: {noise}, blow: {blow:?}, then: {git_on_box:?}")
    }
}
