//! The built-in excludes and the user's rules. A rule that matches a folder matches all that is in it, so a path's
//! verdict is its folder's plus one step.

use crabbox_tree::RelPath;

use crate::pattern::{Line, Pattern};
use crate::{Error, Result, Settings};

pub const IGNORE_FILE: &str = ".crabboxignore";

/// These never drop a tracked file.
const BUILT_IN: [&str; 29] = [
    "._*",
    "node_modules",
    ".ignored",
    ".turbo",
    ".next",
    ".vite",
    ".parcel-cache",
    ".rollup.cache",
    ".cache",
    ".tmp",
    ".local",
    ".swiftpm",
    ".pnpm-store",
    ".npm",
    ".yarn/cache",
    ".venv",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".gradle",
    "dist",
    "dist-runtime",
    "coverage",
    "playwright-report",
    "test-results",
    ".build",
    "apps/*/.build",
    "target",
];

/// Our own output. No rule brings these back, in any letter case.
const RESERVED: [&str; 5] = [".crabbox/env", ".crabbox/scripts", ".crabbox/logs", ".crabbox/captures", ".crabbox/runs"];

pub struct Rules {
    built_in: Vec<Pattern>,
    /// In order; the last match wins. `true` marks a `!` rule.
    user: Vec<(Pattern, bool)>,
    include: Option<Vec<Pattern>>,
    extra: Vec<Pattern>,
}

/// Which rules match a path or a folder above it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Verdict {
    reserved: bool,
    built_in: Option<u8>,
    user: Option<u32>,
    included: bool,
    extra: bool,
}

/// Why a file is in the set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Plain,
    /// It is tracked, and the built-in exclude of this number would have dropped it otherwise.
    Protected(u8),
}

impl Admission {
    pub fn protected_from(self) -> Option<&'static str> {
        match self {
            Self::Plain => None,
            Self::Protected(rule) => Some(BUILT_IN[usize::from(rule)]),
        }
    }
}

impl Rules {
    pub fn new(settings: &Settings, ignore_file: &[u8]) -> Result<Self> {
        if ignore_file.contains(&0) {
            return Err(Error::NotText(IGNORE_FILE));
        }
        let lines = ignore_file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(ignore_file).split(|&byte| byte == b'\n');
        let lines = lines.flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'));
        let from_file = (lines.zip(1..).filter(|(text, _)| !text.trim_ascii().starts_with(b"#")))
            .map(|(text, number)| Line { text: text.to_vec(), origin: format!("{IGNORE_FILE}:{number}") });
        let mut user = Vec::new();
        for Line { text, origin } in settings.exclude.iter().cloned().chain(from_file) {
            let (text, restores) = match text.trim_ascii() {
                [b'!', rest @ ..] => (rest.trim_ascii(), true),
                [b'\\', rest @ ..] if rest.starts_with(b"!") => (rest, false),
                text => (text, false),
            };
            user.extend(Pattern::parse(text, &origin)?.map(|pattern| (pattern, restores)));
        }
        let parse_all = |lines: &[Line]| -> Result<Vec<_>> {
            lines.iter().map(|line| Pattern::parse(line.text.trim_ascii(), &line.origin)).collect()
        };
        let include: Option<Vec<_>> = parse_all(&settings.include)?.into_iter().collect();
        Ok(Self {
            built_in: BUILT_IN
                .iter()
                .filter_map(|text| Pattern::parse(text.as_bytes(), "").transpose())
                .collect::<Result<_>>()?,
            user,
            // An entry of `.` or `/` takes everything, as no entry does.
            include: include.filter(|patterns| !patterns.is_empty()),
            extra: parse_all(&settings.extra)?.into_iter().flatten().collect(),
        })
    }

    pub fn step(&self, above: Verdict, path: &RelPath, is_folder: bool) -> Verdict {
        let name = path.name();
        let includes = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.includes(path, is_folder));
        let built_in = self.built_in.iter().rposition(|pattern| pattern.excludes(path, name));
        let user = self.user.iter().rposition(|(pattern, _)| pattern.excludes(path, name));
        Verdict {
            reserved: above.reserved
                || name == b".git"
                || RESERVED.iter().any(|reserved| reserved.as_bytes().eq_ignore_ascii_case(path.as_bytes())),
            built_in: built_in.map(|at| at as u8).max(above.built_in),
            user: user.map(|at| at as u32).max(above.user),
            included: above.included || self.include.as_deref().is_none_or(includes),
            extra: above.extra || includes(&self.extra),
        }
    }

    /// The verdict for a path whose folder's verdict is not at hand.
    pub fn judge(&self, path: &RelPath, is_folder: bool) -> Verdict {
        match path.parent() {
            Some(folder) => self.step(self.judge(&folder, true), path, is_folder),
            None => Verdict::default(),
        }
    }

    pub fn admit(&self, file: Verdict, is_tracked: bool, is_ignored: impl FnOnce() -> bool) -> Option<Admission> {
        if file.reserved || self.user_excludes(file) || !(file.included || file.extra) {
            return None;
        }
        match self.built_in_exclude(file) {
            _ if file.extra => Some(Admission::Plain),
            Some(rule) => is_tracked.then_some(Admission::Protected(rule)),
            None => (is_tracked || !is_ignored()).then_some(Admission::Plain),
        }
    }

    /// Whether anything below this folder could be admitted.
    pub fn enters(
        &self,
        folder: Verdict,
        path: &RelPath,
        holds_tracked: bool,
        is_ignored: impl FnOnce() -> bool,
    ) -> bool {
        let leads_below = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.leads_below(path));
        let later_rules = &self.user[folder.user.map_or(0, |at| at as usize + 1)..];
        let may_be_restored =
            || later_rules.iter().any(|(pattern, restores)| *restores && pattern.may_exclude_below(path));
        if folder.reserved || (self.user_excludes(folder) && !may_be_restored()) {
            return false;
        }
        if folder.extra || leads_below(&self.extra) {
            return true;
        }
        (folder.included || self.include.as_deref().is_some_and(leads_below))
            && (holds_tracked || ((self.built_in_exclude(folder).is_none() || may_be_restored()) && !is_ignored()))
    }

    pub fn built_in_exclude(&self, verdict: Verdict) -> Option<u8> {
        verdict.built_in.filter(|_| verdict.user.is_none())
    }

    fn user_excludes(&self, verdict: Verdict) -> bool {
        verdict.user.is_some_and(|at| !self.user[at as usize].1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PATTERN: &str = r"(a|b|é|dist|/|/|\*|\?|!|\[a-b\]|\[\^a\]|[\[\]\\^. #\r-]){0,6}";

    fn lines() -> impl Strategy<Value = Vec<Line>> {
        prop::collection::vec(PATTERN.prop_map(|text| Line { text: text.into(), origin: "config:1".into() }), 0..2)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_rules_are_refused_by_line_or_lead_to_every_file_that_they_admit(
            (exclude, include, extra) in (lines(), lines(), lines()),
            file in prop::collection::vec(PATTERN, 0..4),
            paths in prop::collection::vec(r"((a|b|é|dist|\*)/){0,3}(a|b|ab|!a)", 8),
            is_tracked: bool,
        ) {
            let settings = Settings { exclude, include, extra, ..Settings::default() };
            let rules = match Rules::new(&settings, file.join("\n").as_bytes()) {
                Ok(rules) => rules,
                Err(error) => {
                    prop_assert!(matches!(error, Error::Pattern { .. }), "{error}");
                    return Ok(());
                }
            };
            for path in paths.iter().filter_map(|path| RelPath::new(path.as_bytes())) {
                if rules.admit(rules.judge(&path, false), is_tracked, || false).is_some() {
                    for folder in path.ancestors().filter(|folder| !folder.is_root()) {
                        prop_assert!(rules.enters(rules.judge(&folder, true), &folder, is_tracked, || false), "{path}");
                    }
                }
            }
        }
    }
}
