//! A saved measurement, and the gate that compares a new one with it.
//!
//! It holds only figures that repeat exactly: fuel, rows and memory, over the whole chain. CPU time is not in it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::report::{CaseReport, Report};
use crate::files;

/// Later releases must still read every earlier version.
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    version: u32,
    tool: String,
    compiler: String,
    runs: u32,
    cases: BTreeMap<String, Figures>,
}

/// The maxima over a case's runs.
#[derive(Serialize, Deserialize)]
struct Figures {
    digest: String,
    fuel: Option<u64>,
    read: u64,
    written: u64,
    memory: u64,
}

#[derive(Default, Serialize)]
pub struct Comparison {
    pub tolerance_percent: f64,
    pub compared_cases: usize,
    pub regressions: Vec<Change>,
    pub improvements: Vec<Change>,
    /// What differs besides the code: cases, runs or compiler.
    pub differences: Vec<String>,
}

#[derive(Serialize)]
pub struct Change {
    pub case: String,
    pub figure: &'static str,
    pub before: u64,
    pub after: u64,
}

impl Baseline {
    pub fn of(report: &Report) -> Self {
        Self {
            version: FORMAT_VERSION,
            tool: report.tool.clone(),
            compiler: report.compiler.clone(),
            runs: report.runs,
            cases: report.cases.iter().map(|case| (case.name.clone(), Figures::of(case))).collect(),
        }
    }

    pub fn load(path: &Path, tool: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let shown = path.display();
        ensure!(path.exists(), "there is no baseline at {shown}; make one with --save-baseline");
        let text = files::read_text(path)?;
        let not_a_baseline = || format!("{shown} is not a file from --save-baseline");
        let Versioned { version } = serde_json::from_str(&text).with_context(not_a_baseline)?;
        ensure!(version <= FORMAT_VERSION, "{shown} has format version {version}, from a newer crab; upgrade crab");
        let baseline: Self = serde_json::from_str(&text).with_context(not_a_baseline)?;
        ensure!(baseline.tool == tool, "{shown} is the baseline of `{}`, not of `{tool}`", baseline.tool);
        Ok(baseline)
    }

    /// A suggestion above a ceiling does not stop this: the figures are still those of whole calls.
    pub fn save(path: &Path, report: &mut Report) -> Result<()> {
        let regressed = report.baseline.as_ref().is_some_and(|comparison| !comparison.regressions.is_empty());
        if report.recommended.is_none() || regressed {
            report.notes.push("the baseline was not saved, because a case failed or regressed".into());
            return Ok(());
        }
        files::write(path, serde_json::to_string_pretty(&Self::of(report))? + "\n")?;
        report.wrote("baseline", path);
        Ok(())
    }

    /// A case that changed is named and still compared, so that editing it cannot let a regression through.
    pub fn compare(&self, now: &Self, tolerance_percent: f64) -> Comparison {
        let mut comparison = Comparison { tolerance_percent, ..Default::default() };
        let differences = &mut comparison.differences;
        if self.compiler != now.compiler {
            differences.push(format!("the compiler changed from {} to {}", self.compiler, now.compiler));
        }
        if self.runs != now.runs {
            differences.push(format!("--runs changed from {} to {}", self.runs, now.runs));
        }
        let removed = self.cases.keys().filter(|name| !now.cases.contains_key(*name));
        differences.extend(removed.map(|name| format!("case `{name}` was removed")));
        for (name, after) in &now.cases {
            let Some(before) = self.cases.get(name) else {
                differences.push(format!("case `{name}` is new, and was not compared"));
                continue;
            };
            if before.digest != after.digest {
                differences.push(format!("case `{name}` changed"));
            }
            comparison.compared_cases += 1;
            for ((figure, before), (_, after)) in before.named().into_iter().zip(after.named()) {
                let (Some(before), Some(after)) = (before, after) else { continue };
                if before.abs_diff(after) as f64 * 100.0 > before as f64 * tolerance_percent {
                    let list = if after > before { &mut comparison.regressions } else { &mut comparison.improvements };
                    list.push(Change { case: name.clone(), figure, before, after });
                }
            }
        }
        comparison
    }
}

impl Figures {
    fn of(case: &CaseReport) -> Self {
        let most = case.samples.iter().map(|sample| sample.chain.total).fold(Default::default(), crab_host::Usage::max);
        let fuel = case.fuel.iter().flatten().map(|fuel| fuel.chain).max();
        Self { digest: case.digest.clone(), fuel, read: most.read, written: most.written, memory: most.memory }
    }

    fn named(&self) -> [(&'static str, Option<u64>); 4] {
        [("fuel", self.fuel), ("read", Some(self.read)), ("written", Some(self.written)), ("memory", Some(self.memory))]
    }
}
