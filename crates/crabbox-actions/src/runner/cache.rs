//! `actions/cache`, kept in a folder on the box.

use crabbox_tree::Digest;
use crabbox_wire::{FailureKind, Result};

use super::process::Launch;
use super::script::BASH_OR_SH;
use super::steps::Outputs;
use super::uses::{Post, PostWork};
use super::{Frame, Job};
use crate::workflow::Step;

const SCRIPT: &str = include_str!("cache.sh");

pub struct Entry {
    key: String,
    /// A glob on each line.
    paths: String,
}

impl Job<'_> {
    pub(super) fn cache(
        &mut self,
        step: &Step,
        frame: &Frame,
        (restores, saves): (bool, bool),
        outputs: &mut Outputs,
    ) -> Result<()> {
        let (key, paths) = (self.input(step, frame, "key", true)?, self.input(step, frame, "path", true)?);
        let inside = format!("{}/", self.site.workspace);
        let paths = Vec::from_iter(paths.lines().map(|line| line.trim().replacen(&inside, "", 1))).join("\n");
        // The key is stored, and must stay on one line.
        let entry = Entry { key: self.log.mask(&key).replace('\n', " "), paths };
        if !restores {
            return self.save(&entry, frame);
        }
        let mut is_on = |name| self.input(step, frame, name, false).map(|text| text.eq_ignore_ascii_case("true"));
        let (only_looks, must_hit) = (is_on("lookup-only")?, is_on("fail-on-cache-miss")?);
        let prefixes =
            Vec::from_iter(self.input(step, frame, "restore-keys", false)?.lines().map(|it| it.trim().to_owned()));
        let matched = self.on_entry(if only_looks { "look" } else { "restore" }, &entry, &prefixes, frame)?;
        let is_exact = matched.as_ref() == Some(&entry.key);
        outputs.push(("cache-primary-key".into(), entry.key.clone()));
        match matched {
            Some(key) => {
                outputs.extend([("cache-hit".into(), is_exact.to_string()), ("cache-matched-key".into(), key)])
            }
            None if must_hit => return Err(FailureKind::Remote.because(format!("nothing is cached for {key}"))),
            None => {}
        }
        if saves && !is_exact {
            self.posts.push(Post { step: step.clone(), frame: frame.clone(), work: PostWork::Save(entry) });
        }
        Ok(())
    }

    pub(super) fn save(&mut self, entry: &Entry, frame: &Frame) -> Result<()> {
        self.on_entry("save", entry, &[], frame).map(drop)
    }

    /// Returns the key that matched. As on GitHub, an entry belongs to one repository and one list of paths.
    fn on_entry(&mut self, verb: &str, entry: &Entry, prefixes: &[String], frame: &Frame) -> Result<Option<String>> {
        let name = |text: &str| Digest::of(text.as_bytes()).short();
        let shelf = name(&format!("{:?}{}", self.facts.github.get("repository"), entry.paths));
        let mut launch: Launch = self.script(&format!("{BASH_OR_SH} '{{0}}' {verb}"), SCRIPT.into());
        let variables = [
            ("SHELF", format!("{}/{shelf}", self.site.saved)),
            ("ENTRY", name(&entry.key)),
            ("KEY", entry.key.clone()),
            ("PREFIXES", format!("{}\n{}", entry.key, prefixes.join("\n"))),
            ("PATHS", entry.paths.clone()),
        ];
        launch.variables.extend(variables.map(|(name, value)| (format!("CACHE_{name}"), value)));
        let mut outputs = Outputs::new();
        match self.launch(launch, frame, &mut outputs) {
            Err(failure) if self.is_lost => return Err(failure),
            Err(failure) => self.log.say(&format!("warning: going on without the cache: {failure}")),
            Ok(()) => {}
        }
        Ok(outputs.pop().map(|(_, key)| key))
    }
}
