//! The passes over the cases.

use std::collections::BTreeMap;

use anyhow::Result;
use crab_host::{Budget, Cost, Database, Fuel, Host, Rates, Statements, Stop, Usage};
use indicatif::ProgressBar;

use super::report::{CaseReport, Lifted, Need, Repeat};
use super::sample::{Sample, Statistics, usd_per_million};
use super::workload::{Pass, Workload};
use crate::output;

/// The measured pass, with each case's fuel and lifted passes straight after it, while its database is at hand.
pub fn measure(workload: &mut Workload<'_>, fuel_host: &Host, rates: &Rates) -> Result<Vec<CaseReport>> {
    let progress = output::progress("Measuring", workload.calls());
    let indices = 0..workload.cases.len();
    let measure_case = |index| {
        let prepared = workload.prepare(index)?;
        CasePasses { workload, index, prepared, rates }.measure(fuel_host, &progress)
    };
    indices.map(measure_case).collect()
}

struct CasePasses<'a, 'w> {
    workload: &'a mut Workload<'w>,
    index: usize,
    prepared: Option<Database>,
    rates: &'a Rates,
}

impl CasePasses<'_, '_> {
    fn copy_database(&self) -> Result<Option<Database>> {
        Ok(self.prepared.as_ref().map(Database::copy).transpose()?)
    }

    fn measure(mut self, fuel_host: &Host, progress: &ProgressBar) -> Result<CaseReport> {
        let case = &self.workload.cases[self.index];
        let (pass, database) = (self.workload.as_declared(), self.copy_database()?);
        let (mut samples, mut statements, mut log, mut overran) = (Vec::new(), Statements::default(), None, false);
        for run in 0..self.workload.runs {
            let outcome = self.workload.play(&pass, self.index, run, &database);
            let sample = Sample::new(&outcome, case.expected_error.as_deref(), self.rates);
            overran |= matches!(outcome.stop(), Some(Stop::Overrun { .. }));
            if !sample.matched && !outcome.log.is_empty() {
                log.get_or_insert(outcome.log);
            }
            statements.merge(outcome.statements);
            samples.push(sample);
            progress.inc(1);
        }
        let statements = database.map_or_else(Vec::new, |database| database.explain(&statements));
        let was_empty = |table: &&String| self.prepared.as_ref().is_some_and(|start| start.is_empty_table(table));
        Ok(CaseReport {
            name: case.name.clone(),
            digest: case.digest.clone(),
            expected_error: case.expected_error.clone(),
            statistics: Statistics::of(samples.iter()),
            cost_usd_per_million: usd_per_million(samples.iter(), |chain| self.rates.cost(chain)),
            empty_tables: statements
                .iter()
                .flat_map(|statement| &statement.tables)
                .filter(was_empty)
                .cloned()
                .collect(),
            fuel: self.count_fuel(fuel_host, &samples)?,
            lifted: overran.then(|| self.lift()).transpose()?,
            samples,
            statements,
            log,
        })
    }

    /// A stopped call left nothing in the database, so skipping it keeps the later runs the same.
    fn count_fuel(&mut self, host: &Host, samples: &[Sample]) -> Result<Vec<Option<Fuel>>> {
        // Counting makes the code slower, which must not look like an overrun.
        let (pass, database) = (Pass { host, lifted: true, ..self.workload.as_declared() }, self.copy_database()?);
        let count = |(sample, run): (&Sample, u32)| {
            let outcome = sample.complete.then(|| self.workload.play(&pass, self.index, run, &database))?;
            outcome.fuel.filter(|_| outcome.stop().is_none())
        };
        Ok(samples.iter().zip(0..).map(count).collect())
    }

    fn lift(&mut self) -> Result<Lifted> {
        let expected_error = self.workload.cases[self.index].expected_error.as_deref();
        let (pass, database) = (Pass { lifted: true, ..self.workload.as_declared() }, self.copy_database()?);
        let (mut samples, mut most, mut cpu) = (Vec::new(), BTreeMap::<String, Usage>::new(), 0);
        for run in 0..self.workload.runs {
            let outcome = self.workload.play(&pass, self.index, run, &database);
            let mut sample = Sample::new(&outcome, expected_error, self.rates);
            if outcome.unarranged.is_some() && self.workload.is_live() {
                let cause = "it needs a request that the stopped call never sent; raise the budget and run again";
                sample.error = Some(cause.into());
            }
            for (tool, used) in outcome.by_tool {
                most.entry(tool).and_modify(|most| *most = most.max(used)).or_insert(used);
            }
            let failed = !sample.matched;
            cpu += sample.chain.total.cpu;
            samples.push(sample);
            if failed {
                most.clear();
            }
            // Runs that take seconds each are so far past the ceiling that more of them would say nothing new.
            if failed || cpu > Budget::LIFTED.cpu {
                break;
            }
        }
        let needs = most.into_iter().map(|(tool, max)| (tool, Need { max, budget: Budget::suggested_for(max) }));
        Ok(Lifted { budget: Budget::LIFTED, samples, needs: needs.collect() })
    }
}

pub fn repeat(workload: &mut Workload<'_>, budget: Budget, rates: &Rates) -> Repeat {
    let pass = workload.as_declared().with_budget(workload.tool, budget);
    let progress = output::progress("Repeating under the suggested budget", workload.calls());
    let (mut cost, mut failed_runs, mut error) = (Cost::default(), 0, None);
    for (index, case) in workload.cases.iter().enumerate() {
        let mut fail = |runs, cause: String| {
            failed_runs += runs;
            error.get_or_insert(format!("{}: {cause}", case.name));
        };
        let database = match workload.prepare(index) {
            Ok(database) => database,
            Err(cause) => {
                fail(workload.runs as usize, format!("{cause:#}"));
                continue;
            }
        };
        for run in 0..workload.runs {
            let outcome = workload.play(&pass, index, run, &database);
            cost = [cost, rates.cost(&outcome.chain)].into_iter().sum();
            let sample = Sample::new(&outcome, case.expected_error.as_deref(), rates);
            if !sample.matched {
                fail(1, sample.error.unwrap_or_default());
            }
            progress.inc(1);
        }
    }
    Repeat {
        passed: failed_runs == 0,
        failed_runs,
        error,
        cost_usd_per_million: cost.usd_per_million(workload.calls()),
    }
}
