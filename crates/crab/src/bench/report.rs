//! What a benchmark found. Its JSON form is a promise: keys are added, never renamed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crab_host::{Budget, Fuel, Rates, Resource, Statement, Usage};
use serde::Serialize;

use super::baseline::Comparison;
use super::sample::{Sample, Statistics};

#[derive(Serialize)]
pub struct Report {
    pub service: String,
    pub tool: String,
    pub digest: String,
    pub compiler: String,
    pub runs: u32,
    pub http: &'static str,
    pub rates_source: &'static str,
    #[serde(flatten)]
    pub rates: Rates,
    pub declared: Budget,
    pub ceilings: Budget,
    pub cases: Vec<CaseReport>,
    pub statistics: Statistics,
    /// No call was stopped. Otherwise the statistics and the cost are lower bounds.
    pub complete: bool,
    pub cost_usd_per_million: f64,
    pub cost_by_item: BTreeMap<&'static str, f64>,
    pub recommended: Option<Budget>,
    pub exceeds: Vec<Resource>,
    pub passed: bool,
    pub repeat: Option<Repeat>,
    pub baseline: Option<Comparison>,
    pub notes: Vec<String>,
    /// The files that were written, by what they hold.
    pub written: BTreeMap<&'static str, String>,
    /// The guests' CPU in the measured, fuel, lifted and repeat passes together.
    pub guest_cpu_us: u64,
}

#[derive(Serialize)]
pub struct CaseReport {
    pub name: String,
    pub digest: String,
    pub expected_error: Option<String>,
    pub samples: Vec<Sample>,
    pub statistics: Statistics,
    pub cost_usd_per_million: f64,
    /// For each sample, from the fuel pass. A stopped call has none.
    pub fuel: Vec<Option<Fuel>>,
    /// Totals over the samples.
    pub statements: Vec<Statement>,
    /// Tables that a statement looked through, and that were empty when the first run began.
    pub empty_tables: BTreeSet<String>,
    /// The log of the first run that did not match.
    pub log: Option<String>,
    pub lifted: Option<Lifted>,
}

/// The second measurement of a case that overran a budget.
#[derive(Serialize)]
pub struct Lifted {
    /// The least that every budget was raised to.
    pub budget: Budget,
    pub samples: Vec<Sample>,
    /// What each tool of the chain needs; empty if the case failed even so.
    pub needs: BTreeMap<String, Need>,
}

#[derive(Serialize)]
pub struct Need {
    pub max: Usage,
    pub budget: Budget,
}

/// The workload again, under the suggested budget.
#[derive(Serialize)]
pub struct Repeat {
    pub passed: bool,
    pub failed_runs: usize,
    /// The first failure.
    pub error: Option<String>,
    pub cost_usd_per_million: f64,
}

impl Report {
    pub fn add_comparison(&mut self, comparison: Comparison) {
        self.passed &= comparison.regressions.is_empty();
        self.baseline = Some(comparison);
    }

    pub fn wrote(&mut self, what: &'static str, path: &Path) {
        self.written.insert(what, path.display().to_string());
    }
}

impl CaseReport {
    pub fn passed(&self) -> bool {
        self.samples.iter().all(|sample| sample.matched)
    }
}
