//! On random trees and rules, the file set is what Git lists, filtered by a model of our own rules.

use std::path::PathBuf;

use crabbox_testbed::{Checkout, Node, Testbed, Tree};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::edit::{Edit, Existing, edit, existing, make_way, path};
use crate::fixture::{Mode, USER_CONFIG, planned_paths, seeded};

const NAMES: &[&str] = &["a", "b", "x.log", "y z", "dist", "node_modules"];
const BUILT_IN: &[&str] = &["dist", "node_modules"];
const GIT_PATTERNS: &[&str] = &[
    "a",
    "/a",
    "b/",
    "*.log",
    "!*.log",
    "!a",
    "!b/",
    "a/b",
    "**/b/a",
    "a/**",
    "!a/**/x.log",
    "/*",
    "!*/",
    "y\\ z ",
    "[ab]/*",
    "dist",
    "# a",
    ".gitignore",
];
const EXCLUDES: &[&str] =
    &["a", "!a", "/b/", "*.log", "!*.log", "a/b", "!b/*", "*/x.log", "**/a", "y?z", "dist", "!dist"];
const INCLUDES: &[&str] = &["a", "/b/", "a/b", "*.log", "*/*", "b/*", "dist", "y z"];

type Patterns = Vec<&'static str>;

#[derive(Clone, Debug)]
enum Step {
    Edit(Edit),
    /// Writes `.gitignore` beside this path.
    GitIgnore(PathBuf, Patterns),
    InfoExclude(Patterns),
    GlobalExclude(Patterns),
    ForceAdd(Existing),
    Untrack(Existing),
    Commit,
    CrabboxIgnore(Patterns),
    Settings(Settings),
}

#[derive(Clone, Debug, Default)]
struct Settings {
    exclude: Patterns,
    include: Patterns,
    extra: Patterns,
}

fn step() -> impl Strategy<Value = Step> {
    let some = |patterns: &'static [&'static str], most: usize| vec(select(patterns), 0..=most);
    let include = prop_oneof![3 => Just(vec![]), 1 => some(INCLUDES, 3)];
    prop_oneof![
        14 => edit(NAMES).prop_map(Step::Edit),
        3 => (path(NAMES), some(GIT_PATTERNS, 3)).prop_map(|(path, patterns)| Step::GitIgnore(path, patterns)),
        1 => some(GIT_PATTERNS, 2).prop_map(Step::InfoExclude),
        1 => some(GIT_PATTERNS, 2).prop_map(Step::GlobalExclude),
        2 => existing().prop_map(Step::ForceAdd),
        1 => existing().prop_map(Step::Untrack),
        1 => Just(Step::Commit),
        1 => some(EXCLUDES, 3).prop_map(Step::CrabboxIgnore),
        1 => (some(EXCLUDES, 2), include, some(INCLUDES, 1))
            .prop_map(|(exclude, include, extra)| Step::Settings(Settings { exclude, include, extra })),
    ]
}

struct World {
    bed: Testbed,
    app: Checkout,
    settings: Settings,
    crabbox_ignore: Patterns,
}

impl World {
    fn take(&mut self, step: &Step) {
        let Self { bed, app, .. } = self;
        let git = |command, path: &Existing| {
            if let Some(path) = path.pick(app.path()) {
                app.with_env("PICKED", path).sh(&format!("git {command} -- \"$PICKED\""));
            }
        };
        match step {
            Step::Edit(edit) => edit.apply(app.path()),
            Step::GitIgnore(beside, patterns) => {
                app.write(make_way(app.path(), &beside.with_file_name(".gitignore")), patterns.join("\n"));
            }
            Step::InfoExclude(patterns) => app.write(".git/info/exclude", patterns.join("\n")),
            Step::GlobalExclude(patterns) => bed.home().write(".config/git/ignore", patterns.join("\n")),
            Step::ForceAdd(path) => git("add -f", path),
            Step::Untrack(path) => git("rm -qrf --cached --ignore-unmatch", path),
            Step::Commit => drop(app.sh("git add -A; git commit -q --allow-empty -m next")),
            Step::CrabboxIgnore(patterns) => {
                app.write(".crabboxignore", patterns.join("\n"));
                self.crabbox_ignore = patterns.clone();
            }
            Step::Settings(settings @ Settings { exclude, include, extra }) => {
                let config = format!("sync: {{exclude: {exclude:?}, include: {include:?}, extra: {extra:?}}}");
                bed.home().write(USER_CONFIG, config);
                self.settings = settings.clone();
            }
        }
    }

    fn expected(&self) -> Tree {
        let (listed, tracked) = (self.app.git_tree(), self.app.sh("git ls-files"));
        let Settings { exclude, include, extra } = &self.settings;
        let mut tree = self.app.tree();
        tree.0.retain(|path, node| {
            let name = path.to_str().unwrap();
            let last_rule =
                exclude.iter().chain(&self.crabbox_ignore).rfind(|rule| excludes(rule.trim_start_matches('!'), name));
            if *node == Node::EmptyFolder || last_rule.is_some_and(|rule| !rule.starts_with('!')) {
                return false;
            }
            let is_built_in = BUILT_IN.iter().any(|rule| excludes(rule, name));
            let passes_built_ins = !is_built_in || last_rule.is_some() || tracked.lines().any(|line| line == name);
            let is_included = include.is_empty() || includes(include, name);
            includes(extra, name) || listed.0.contains_key(path) && is_included && passes_built_ins
        });
        tree
    }
}

fn excludes(rule: &str, path: &str) -> bool {
    let rule = rule.trim_matches('/');
    if rule.contains('/') {
        path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]).any(|prefix| globs(rule, prefix))
    } else {
        path.split('/').any(|segment| globs(rule, segment))
    }
}

fn includes(entries: &[&str], path: &str) -> bool {
    let mut entries = entries.iter().map(|entry| entry.trim_matches('/'));
    entries.any(|entry| globs(entry, path) || path.starts_with(&format!("{entry}/")))
}

fn globs(pattern: &str, text: &str) -> bool {
    let next = text.bytes().next();
    let is_wild = next.is_some_and(|byte| byte != b'/');
    match pattern.bytes().next() {
        None => text.is_empty(),
        Some(b'*') => globs(&pattern[1..], text) || is_wild && globs(pattern, &text[1..]),
        Some(byte) => (next == Some(byte) || byte == b'?' && is_wild) && globs(&pattern[1..], &text[1..]),
    }
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn the_file_set_follows_git_and_the_rules(start in vec(step(), 0..50), rounds in vec(vec(step(), 1..6), 0..8)) {
        let bed = Mode::Local.bed();
        let app = bed.repo("app", "");
        let mut world = World { bed, app: app.clone(), settings: Settings::default(), crabbox_ignore: vec![] };
        for steps in [start].iter().chain(&rounds) {
            steps.iter().for_each(|step| world.take(step));
            let expected = world.expected();
            app.sync().tree().assert_equals(&expected);
            prop_assert_eq!(planned_paths(&app), expected.paths());
            prop_assert_eq!(planned_paths(&app.with_env("CRABBOX_NO_KEEPER", "1")), expected.paths());
        }
    }
}
