//! The report for a terminal: the verdict, the cost and the budget first, then the evidence.

mod figures;
mod format;

use crab_host::Budget;

use self::format::{at_most, count, counted, dollars, one_line};
use super::baseline::Change;
use super::report::{CaseReport, Lifted, Report};
use crate::manifest::with_budget;
use crate::output::{BAD, BOLD, DIM, GOOD, inert};

const MAX_LISTED: usize = 10;
const MAX_MESSAGE_WIDTH: usize = 600;
const LOG_LINES: usize = 5;

pub fn render(report: &Report) -> String {
    let sections = [
        headline(report),
        suggestion(report),
        failures(report),
        baseline(report),
        figures::summary(report),
        figures::cases(report),
        figures::statements(report),
        footer(report),
    ];
    let sections = sections.into_iter().filter(|lines| !lines.is_empty());
    sections.map(|lines| lines.join("\n")).collect::<Vec<_>>().join("\n\n")
}

fn headline(report: &Report) -> Vec<String> {
    let failed = report.cases.iter().filter(|case| !case.passed()).count();
    let cases = counted(report.cases.len(), "case");
    let (verdict, reason) = if report.passed {
        (format!("{GOOD}PASSED{GOOD:#}"), format!("{cases} × {}", counted(report.runs as usize, "run")))
    } else {
        let reason = match (failed, report.exceeds.is_empty()) {
            (0, true) => "it uses more than the baseline".into(),
            (0, false) => "the suggested budget exceeds a default ceiling".into(),
            _ if report.complete => format!("{failed} of {cases} failed"),
            _ => format!("{failed} of {cases} failed, and the measurement is incomplete"),
        };
        (format!("{BAD}FAILED{BAD:#}"), reason)
    };
    let bound = if report.complete { "" } else { "at least " };
    let cost = dollars(report.cost_usd_per_million);
    vec![
        format!("{verdict}  {} {}: {reason}", inert(&report.service), inert(&report.tool)),
        format!("{bound}{BOLD}{cost} per million calls{BOLD:#} at {}", report.rates_source),
    ]
}

fn suggestion(report: &Report) -> Vec<String> {
    let Some(budget) = report.recommended else {
        return vec!["No budget is suggested until every run ends as its case expects.".into()];
    };
    let mut lines = vec!["Suggested for crab.toml, at 1.5 × the maxima:".into(), String::new()];
    lines.extend(toml_lines(&report.tool, budget).map(|line| format!("  {BOLD}{line}{BOLD:#}")));
    lines.push(String::new());
    for &resource in &report.exceeds {
        let (ceiling, unit) = (count(report.ceilings[resource]), resource.unit());
        lines.push(format!("{BAD}{resource} exceeds the default ceiling{BAD:#} of {ceiling} {unit}."));
    }
    lines.extend(report.repeat.iter().map(|repeat| match &repeat.error {
        None => {
            let (new, old) = (dollars(repeat.cost_usd_per_million), dollars(report.cost_usd_per_million));
            format!("Repeated under it, every run passed, at {new} per million instead of {old}.")
        }
        Some(error) => {
            let error = one_line(error, MAX_MESSAGE_WIDTH);
            format!("Repeated under it, {} failed. {error}", counted(repeat.failed_runs, "run"))
        }
    }));
    lines
}

fn toml_lines(tool: &str, budget: Budget) -> impl Iterator<Item = String> + use<> {
    let toml = inert(&with_budget("", tool, budget).unwrap_or_default());
    toml.lines().map(String::from).collect::<Vec<_>>().into_iter()
}

fn failures(report: &Report) -> Vec<String> {
    let failed: Vec<_> = report.cases.iter().filter(|case| !case.passed()).collect();
    at_most(MAX_LISTED, &failed, |case| failure(case))
}

fn failure(case: &CaseReport) -> Vec<String> {
    // Neighbouring runs that ended alike share a line.
    let numbered: Vec<_> = (1..).zip(&case.samples).collect();
    let alike = numbered.chunk_by(|(_, a), (_, b)| (a.matched, &a.error) == (b.matched, &b.error));
    let failed: Vec<_> = alike.filter(|runs| !runs[0].1.matched).collect();
    let mut lines = vec![format!("{BAD}✗{BAD:#} {BOLD}{}{BOLD:#}", one_line(&case.name, MAX_MESSAGE_WIDTH))];
    lines.extend(at_most(3, &failed, |runs| {
        let ((first, sample), (last, _)) = (runs[0], runs[runs.len() - 1]);
        let runs = if first == last { format!("run {first}") } else { format!("runs {first}-{last}") };
        let mark = if sample.complete { "" } else { ", incomplete" };
        vec![format!("  {runs}{mark}: {}", one_line(sample.error.as_deref().unwrap_or_default(), MAX_MESSAGE_WIDTH))]
    }));
    lines.extend(case.expected_error.iter().map(|error| format!("  expected_error: {}", one_line(error, 200))));
    let log: Vec<_> = case.log.iter().flat_map(|log| log.lines()).collect();
    let last_lines = &log[log.len().saturating_sub(LOG_LINES)..];
    lines.extend(last_lines.iter().map(|line| format!("  {DIM}log: {}{DIM:#}", one_line(line, 200))));
    lines.extend(case.lifted.iter().flat_map(lifted));
    lines
}

fn lifted(lifted: &Lifted) -> Vec<String> {
    if let Some(failed) = lifted.samples.iter().find(|sample| !sample.matched) {
        let error = one_line(failed.error.as_deref().unwrap_or_default(), MAX_MESSAGE_WIDTH);
        return vec![format!("  With the budget lifted, it still fails: {error}")];
    }
    let mut lines = Vec::new();
    for (tool, need) in &lifted.needs {
        let [cpu, read, written, memory] = crab_host::Resource::ALL.map(|resource| count(need.max[resource]));
        lines.push(format!(
            "  With the budget lifted, `{}` used {cpu} µs, {read} rows read, {written} written and {memory} bytes:",
            inert(tool)
        ));
        lines.extend(toml_lines(tool, need.budget).map(|line| format!("    {line}")));
        let above = need.budget.above(Budget::CEILING);
        lines.extend(above.iter().map(|resource| format!("    # {resource} exceeds the default ceiling")));
    }
    lines
}

fn baseline(report: &Report) -> Vec<String> {
    let Some(comparison) = &report.baseline else { return Vec::new() };
    let change = |mark: String| {
        move |Change { case, figure, before, after }: &Change| {
            let percent = (*after as f64 / *before as f64 - 1.0) * 100.0;
            let percent = if *before == 0 { String::new() } else { format!(" ({percent:+.1}%)") };
            vec![format!("  {mark} {}: {figure} {} → {}{percent}", one_line(case, 40), count(*before), count(*after))]
        }
    };
    let heading = format!(
        "Baseline: {} past {}% in {}",
        counted(comparison.regressions.len(), "regression"),
        comparison.tolerance_percent,
        counted(comparison.compared_cases, "compared case"),
    );
    [
        vec![heading],
        at_most(MAX_LISTED, &comparison.regressions, change(format!("{BAD}✗{BAD:#}"))),
        at_most(MAX_LISTED, &comparison.improvements, change(format!("{GOOD}✓{GOOD:#}"))),
        at_most(MAX_LISTED, &comparison.differences, |text| vec![format!("  {}", one_line(text, MAX_MESSAGE_WIDTH))]),
    ]
    .concat()
}

fn footer(report: &Report) -> Vec<String> {
    let mut lines = at_most(MAX_LISTED, &report.notes, |note| vec![format!("{BOLD}Note:{BOLD:#} {}", inert(note))]);
    lines.extend(report.written.iter().map(|(what, path)| format!("Wrote the {what} to {}", inert(path))));
    lines.push(format!("{DIM}{}{DIM:#}", report.digest));
    lines.push(format!("{DIM}HTTP: {}. Costs are estimates from this machine's timing.{DIM:#}", report.http));
    lines
}
