//! The report's tables.

use std::collections::BTreeMap;

use crab_host::{MIB, Resource};

use super::format::{at_most, count, dollars, milliseconds, one_line, rest, table};
use crate::bench::report::{CaseReport, Report};
use crate::bench::sample::median;
use crate::output::DIM;

const MAX_CASES: usize = 20;
const MAX_STATEMENTS: usize = 5;

pub fn summary(report: &Report) -> Vec<String> {
    let (middle, most) = (report.statistics.median, report.statistics.max);
    let labels = ["CPU (µs)", "rows read", "rows written", "memory (bytes)"];
    let row = |(resource, label): (Resource, &str)| {
        let budget = report.declared[resource] * if resource == Resource::Memory { MIB } else { 1 };
        [label.into(), count(middle.own[resource]), count(most.own[resource]), count(budget)]
    };
    let mut rows: Vec<_> = Resource::ALL.into_iter().zip(labels).map(row).collect();
    let fuel: Vec<_> = report.cases.iter().flat_map(|case| case.fuel.iter().flatten()).map(|fuel| fuel.own).collect();
    if let Some(&most) = fuel.iter().max() {
        rows.push(["fuel".into(), count(median(fuel)), count(most), String::new()]);
    }
    rows.push(["elapsed (ms)".into(), milliseconds(middle.elapsed_us), milliseconds(most.elapsed_us), String::new()]);
    let mut lines =
        table([if report.complete { "own use" } else { "own use, incomplete" }, "median", "max", "budget"], rows);

    let mut items: Vec<_> = report.cost_by_item.iter().filter(|(_, cost)| **cost > 0.0).collect();
    items.sort_by(|a, b| b.1.total_cmp(a.1));
    let items: Vec<_> = items.into_iter().map(|(item, cost)| format!("{item} {}", dollars(*cost))).collect();
    if !items.is_empty() {
        lines.extend([String::new(), format!("The cost, for whole chains: {}", items.join(", "))]);
    }
    lines
}

pub fn cases(report: &Report) -> Vec<String> {
    let mut cases: Vec<_> = report.cases.iter().collect();
    if cases.len() > MAX_CASES {
        cases.sort_by(|a, b| {
            a.passed().cmp(&b.passed()).then(b.cost_usd_per_million.total_cmp(&a.cost_usd_per_million))
        });
    }
    let row = |case: &&CaseReport| {
        let most = case.statistics.max;
        let matched = case.samples.iter().filter(|sample| sample.matched).count();
        let bound = if case.samples.iter().all(|sample| sample.complete) { "" } else { "≥" };
        [
            one_line(&case.name, 24),
            format!("{matched}/{}", case.samples.len()),
            format!("{bound}{}", count(most.own.cpu)),
            count(most.own.read),
            count(most.own.written),
            format!("{:.1}", most.own.memory as f64 / MIB as f64),
            milliseconds(most.elapsed_us),
            format!("{bound}{}", dollars(case.cost_usd_per_million)),
        ]
    };
    let heading = ["maxima by case", "ok", "CPU µs", "read", "written", "MiB", "ms", "/million"];
    let mut lines = table(heading, cases.iter().take(MAX_CASES).map(row).collect());
    lines.extend(rest(MAX_CASES, cases.len()));
    lines
}

pub fn statements(report: &Report) -> Vec<String> {
    let mut by_sql = BTreeMap::new();
    for statement in report.cases.iter().flat_map(|case| &case.statements) {
        let (totals, _) = by_sql.entry(&statement.sql).or_insert(([0; 3], &statement.plan));
        *totals = [totals[0] + statement.read, totals[1] + statement.written, totals[2] + statement.executions];
    }
    let mut statements: Vec<_> = by_sql.into_iter().collect();
    statements.sort_by_key(|(_, ([read, written, _], _))| std::cmp::Reverse(read + written));
    at_most(MAX_STATEMENTS, &statements, |&(sql, ([read, written, executions], plan))| {
        let [read, written] = [read, written].map(|rows| count(rows.div_ceil(executions)));
        let rows = format!("  {read} rows read and {written} written each time, {} times", count(executions));
        let plan = plan.iter().map(|step| format!("  {DIM}{}{DIM:#}", one_line(step, 116)));
        [one_line(sql, 118), rows].into_iter().chain(plan).collect()
    })
}
