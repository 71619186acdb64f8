//! Asking Git the same questions here and on the box.

use crabbox_testbed::{Checkout, Outcome, Testbed};
use serde_json::Value;

use crate::fixture::{Mode, timing};

/// Each is followed by its exit code, so a question that has no answer here must have none there.
pub const QUESTIONS: &str = r#"
    ask() { echo "> git $*"; git "$@" || echo "exit $?"; }
    ask rev-parse HEAD
    ask branch --show-current
    ask status --porcelain=v2
    ask diff
    ask diff --cached
    ask ls-files --stage
    ask diff origin/main...
    ask log origin/main..
    ask describe --tags
"#;

/// Gives the box's account a name to commit under.
pub const IDENTITY: &str = "export GIT_AUTHOR_NAME=Box GIT_COMMITTER_NAME=Box EMAIL=box@example.com";

/// On the branch `topic`, one unpushed commit past the merge base. `origin/main` has moved on, a tag lies two commits
/// before the merge base, and origin itself is gone.
pub const HISTORY: &str = "
    commit() { git add -A; git commit -qm \"$1\"; }
    git tag -a v1 -m first
    echo two >a.txt; commit second
    put old.txt; commit third
    git checkout -qb topic
    git checkout -q main; put upstream.txt; commit upstream
    git remote add origin ../gone/app.git; git update-ref refs/remotes/origin/main main
    git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main
    git checkout -q topic; echo three >a.txt; git mv old.txt moved.txt; commit unpushed
";

pub fn project(mode: Mode) -> (Testbed, Checkout) {
    let (bed, app) = mode.app();
    app.sh(HISTORY);
    (bed, app)
}

/// The box is asked first, since asking here refreshes the index.
#[track_caller]
pub fn assert_same(checkout: &Checkout, flags: &[&str], script: &str) -> Outcome {
    let there = checkout.run(&[flags, &["--timing-json"]].concat(), script).succeeds();
    assert_answers_match(checkout, &there, script);
    there
}

#[track_caller]
pub fn assert_answers_match(checkout: &Checkout, there: &Outcome, script: &str) {
    let here = checkout.sh(script);
    for (expected, found) in here.split("> git ").zip(there.stdout.split("> git ")) {
        assert!(expected == found, "here: git {expected:.1500}\nthere: git {found:.1500}\n{:.2000}", there.stderr);
    }
    assert_eq!(here, there.stdout);
}

#[track_caller]
pub fn assert_git_agrees(checkout: &Checkout) -> Outcome {
    assert_same(checkout, &[], QUESTIONS)
}

/// A phase from `--timing-json`, or null.
pub fn phase(outcome: &Outcome, name: &str) -> Value {
    let phases = timing(outcome)["syncPhases"].take();
    phases.as_array().into_iter().flatten().find(|phase| phase["name"] == name).cloned().unwrap_or_default()
}

#[track_caller]
pub fn has_run(outcome: &Outcome, name: &str) -> bool {
    let phase = phase(outcome, name);
    !phase.is_null() && phase["skipped"] != true
}

/// The files and object stores of the box that hold `text`, be it compressed or unreachable.
pub fn places_holding(bed: &Testbed, text: &str) -> String {
    bed.box_home().with_env("TEXT", text).sh(r#"
        grep -rlaF "$TEXT" .local || true
        find "$PWD" -type d -name objects | while read -r store; do
            for format in sha1 sha256; do
                git init -q --bare --object-format $format ../probe-$format
                GIT_OBJECT_DIRECTORY=$store git -C ../probe-$format cat-file --batch-all-objects --batch 2>/dev/null |
                    grep -qaF "$TEXT" && echo "$store" || true
            done
        done
    "#)
}
