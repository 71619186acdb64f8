//! The benchmark: one measured pass, and the extra passes that explain it.
//!
//! Only the measured pass sends live requests or decides the verdict. The others replay it on copies of the database.

pub mod baseline;
pub mod flame_graph;
mod passes;
pub mod record;
pub mod report;
mod sample;
mod secrets;
pub mod text;
mod workload;

use std::collections::BTreeSet;

use anyhow::Result;
use crab_host::{Budget, ChainUsage, Host};
pub use workload::Workload;

use self::report::Report;
use self::sample::{Statistics, usd_per_million};
use crate::contexts::Pricing;

pub fn run(workload: &mut Workload<'_>, fuel_host: &Host, pricing: Pricing) -> Result<Report> {
    let Pricing { rates, label, problem } = pricing;
    let cases = passes::measure(workload, fuel_host, &rates)?;
    let samples = cases.iter().flat_map(|case| &case.samples);
    let statistics = Statistics::of(samples.clone());
    let recommended = cases.iter().all(|case| case.passed()).then(|| Budget::suggested_for(statistics.max.own));
    let exceeds = recommended.map_or_else(Vec::new, |budget| budget.above(Budget::CEILING));
    let cost_by_item = rates.itemise(&ChainUsage::default()).into_iter().enumerate().map(|(position, (item, _))| {
        (item, usd_per_million(samples.clone(), |chain| rates.itemise(chain)[position].1))
    });
    let service = workload.service;
    let mut report = Report {
        service: service.manifest.name(),
        tool: workload.tool.into(),
        digest: service.image.digest.clone(),
        compiler: service.image.compiler(),
        runs: workload.runs,
        http: if workload.is_live() { "live" } else { "fixtures" },
        rates_source: label,
        rates,
        declared: workload.as_declared().service.budget(workload.tool),
        ceilings: Budget::CEILING,
        complete: samples.clone().all(|sample| sample.complete),
        cost_usd_per_million: usd_per_million(samples.clone(), |chain| rates.cost(chain)),
        cost_by_item: cost_by_item.collect(),
        passed: recommended.is_some() && exceeds.is_empty(),
        repeat: recommended.map(|budget| passes::repeat(workload, budget, &rates)),
        guest_cpu_us: workload.guest_cpu.as_micros() as u64,
        baseline: None,
        notes: Vec::from_iter(problem.map(|problem| format!("Cloud's rates are unavailable: {problem}"))),
        written: Default::default(),
        cases,
        statistics,
        recommended,
        exceeds,
    };
    report.notes.extend(caveats(&report, workload));
    Ok(report)
}

/// Reasons why the figures may not hold in production.
fn caveats(report: &Report, workload: &Workload<'_>) -> Vec<String> {
    let mut notes = Vec::new();
    let empty_tables: BTreeSet<_> = report.cases.iter().flat_map(|case| &case.empty_tables).collect();
    for table in empty_tables {
        notes.push(format!("the scanned table `{table}` was empty; give cases a `seed` or `setup` for realistic rows"));
    }
    let mut fixtures = workload.cases.iter().flat_map(|case| case.fixtures.iter()).peekable();
    if fixtures.peek().is_some() && fixtures.all(|fixture| fixture.delay.is_zero()) {
        notes.push("no fixture has a `delay_ms`, so the cost leaves out the memory billed while waiting".into());
    }
    for resource in report.declared.above(report.ceilings) {
        let (ceiling, unit) = (report.ceilings[resource], resource.unit());
        notes.push(format!("the declared {resource} budget is above the default ceiling of {ceiling} {unit}"));
    }
    if report.complete && report.statistics.max.own.cpu > report.declared.cpu {
        notes.push("a run went past the cpu budget, by no more than is allowed for timing noise".into());
    }
    notes
}
