use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};

use super::Verdict;
use crate::bench::baseline::Baseline;
use crate::bench::report::Report;
use crate::bench::{self, Workload, flame_graph, record};
use crate::cases::Case;
use crate::manifest::Manifest;
use crate::service::Service;
use crate::{cases, contexts, databases, output};

/// A sample takes about 250 bytes of memory, and as much of the JSON report.
const MAX_SAMPLES: usize = 10_000_000;

const EXAMPLES: &str = r#"Examples:
  crab bench hello hello --cases hello/cases.jsonl --offline
  crab bench hello hello --cases hello/cases.jsonl --write-budget
  crab bench markdown read --cases live.jsonl --live-http --record cases.jsonl
  crab bench markdown read --cases cases.jsonl --baseline --tolerance 2

A case is one line of JSON:
  {"name":"guide","args":{"url":"https://example.com/"},"http":[{"method":"GET","url":"https://example.com/","status":200,"body":"hi","delay_ms":100}]}

Exit codes: 0 passed; 1 usage, build or setup error; 2 a case failed or was stopped, the
suggestion exceeds a ceiling, or a figure grew past the baseline."#;

/// Measure a tool on a file of cases, estimate its cost and suggest a budget
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Bench {
    /// The service's directory
    directory: PathBuf,
    /// The tool to measure
    tool: String,
    /// The workload, as JSON Lines
    #[arg(long, value_name = "FILE")]
    cases: PathBuf,
    /// Repetitions of each case, which share its database
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    runs: u32,
    /// Send real requests, in every repetition, in place of fixtures
    #[arg(long)]
    live_http: bool,
    /// Write the cases again with the live responses as fixtures [default: CASES with the ending .recorded.jsonl]
    #[arg(long, value_name = "FILE", requires = "live_http")]
    record: Option<Option<PathBuf>>,
    /// Use the SDK's default rates, and ask no context
    #[arg(long)]
    offline: bool,
    /// Take the rates from this context, not the selected one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Print JSON, as when stdout is not a terminal
    #[arg(long)]
    json: bool,
    /// Put the suggested budget into crab.toml
    #[arg(long)]
    write_budget: bool,
    /// Save fuel, rows and memory for --baseline [default: DIRECTORY/baselines/TOOL.json]
    #[arg(long, value_name = "FILE")]
    save_baseline: Option<Option<PathBuf>>,
    /// Fail if fuel, rows or memory grew since --save-baseline [default: DIRECTORY/baselines/TOOL.json]
    #[arg(long, value_name = "FILE")]
    baseline: Option<Option<PathBuf>>,
    /// The growth that --baseline allows
    #[arg(long, value_name = "PERCENT", default_value = "5", requires = "baseline", value_parser = percent)]
    tolerance: f64,
    /// Write a flame graph [default: TOOL.svg]
    #[arg(long, value_name = "FILE")]
    profile: Option<Option<PathBuf>>,
}

impl Bench {
    pub fn run(self) -> Result<Verdict> {
        let or_default = |flag: Option<Option<PathBuf>>, default: PathBuf| flag.map(|path| path.unwrap_or(default));
        let default_baseline = self.directory.join(format!("baselines/{}.json", self.tool));
        let save_baseline = or_default(self.save_baseline, default_baseline.clone());
        let record = or_default(self.record, self.cases.with_extension("recorded.jsonl"));
        let profile = or_default(self.profile, format!("{}.svg", self.tool).into());

        // Whatever can be refused is refused before the build.
        let manifest = Manifest::load(&self.directory)?;
        let cases = cases::load(&self.cases, self.live_http)?;
        ensure!(cases.len() * self.runs as usize <= MAX_SAMPLES, "cases × --runs is past the limit of {MAX_SAMPLES}");
        let baseline = or_default(self.baseline, default_baseline);
        let outputs: Vec<_> = [&save_baseline, &record, &profile].into_iter().flatten().collect();
        let mut inputs = inputs(&manifest, &self.cases, &cases)?;
        // Only a new baseline may replace the one that is compared with.
        inputs.extend(baseline.clone().filter(|old| Some(identity(old)) != save_baseline.as_deref().map(identity)));
        check_outputs(&outputs, &inputs)?;
        let baseline = baseline.map(|path| Baseline::load(&path, &self.tool)).transpose()?;
        let pricing = contexts::request_rates(self.context.as_deref(), self.offline)?;

        let (service, fuel_host) = Service::build_with_fuel(manifest)?;
        // Where cargo puts the component is known only now.
        check_outputs(&outputs, std::slice::from_ref(&service.image.source))?;
        let mut workload = Workload::new(&service, &self.tool, &cases, self.runs, self.live_http)?;
        let mut report = bench::run(&mut workload, &fuel_host, pricing())?;
        if let Some(baseline) = baseline {
            report.add_comparison(baseline.compare(&Baseline::of(&report), self.tolerance));
        }

        // A file that cannot be written must not cost the user the measurement, so the report is printed regardless.
        let written = [
            record.map(|path| record::write(&path, &workload, &mut report)),
            profile.map(|path| flame_graph::write(&path, &mut workload, &mut report)),
            save_baseline.map(|path| Baseline::save(&path, &mut report)),
            self.write_budget.then(|| write_budget(&service.manifest, &mut report)),
        ];
        if self.json || !output::stdout_is_terminal() {
            output::json(&report)?;
        } else {
            output::text(&bench::text::render(&report))?;
        }
        written.into_iter().flatten().collect::<Result<()>>()?;
        Ok(if report.passed { Verdict::Passed } else { Verdict::Failed })
    }
}

/// The files that the user wrote, and that the benchmark reads.
fn inputs(manifest: &Manifest, cases_file: &Path, cases: &[Case]) -> Result<Vec<PathBuf>> {
    let mut inputs = vec![cases_file.to_owned(), manifest.path()];
    inputs.extend(cases.iter().flat_map(|case| case.seed_files.iter().chain(&case.body_files)).cloned());
    inputs.extend(manifest.component.iter().map(|file| manifest.directory.join(file)));
    inputs.extend(databases::migrations(manifest)?);
    Ok(inputs)
}

fn check_outputs(outputs: &[&PathBuf], inputs: &[PathBuf]) -> Result<()> {
    let inputs: HashSet<_> = inputs.iter().map(|path| identity(path)).collect();
    let mut taken = HashSet::new();
    for path in outputs {
        let (real, shown) = (identity(path), path.display());
        ensure!(!inputs.contains(&real), "{shown} is an input; name another file to write");
        ensure!(!path.is_dir(), "{shown} is a directory; name a file to write");
        ensure!(taken.insert(real), "two outputs would both go to {shown}; give each its own file");
    }
    Ok(())
}

/// The same for all spellings of one path, whether or not the file and its directories exist.
fn identity(path: &Path) -> PathBuf {
    path.components().fold(std::env::current_dir().unwrap_or_default(), |mut real, part| {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
        }
        real.canonicalize().unwrap_or(real)
    })
}

fn write_budget(manifest: &Manifest, report: &mut Report) -> Result<()> {
    match report.recommended.filter(|_| report.passed) {
        Some(budget) => {
            manifest.write_budget(&report.tool, budget)?;
            report.wrote("budget", &manifest.path());
        }
        None => report.notes.push("crab.toml was not changed, because the benchmark did not pass".into()),
    }
    Ok(())
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse::<f64>().ok();
    number.filter(|number| number.is_finite() && *number >= 0.0).ok_or("expected a percentage, such as 5 or 0.5%")
}
