//! `history`, `logs`, `events` and `results`: what earlier runs did.

mod args;

use crabbox_api::RunEvent;
use crabbox_config::format_duration;
use crabbox_records::{Event, Filter, Record, Run, Store};
use crabbox_wire::{FailureKind, Result};
use serde_json::json;

pub use self::args::{EventsArgs, HistoryArgs, LogsArgs, ResultsArgs};
use crate::app::Surroundings;
use crate::output;
use crate::run::digest;
use crate::team::Remote;

/// The store, for a command that reads it. Its trouble is told once, at the end.
pub struct History {
    around: Surroundings,
    store: Store,
    /// Where the run was found, if it was not here.
    remote: Option<Remote>,
}

impl History {
    pub fn open(around: Surroundings) -> Self {
        Self { store: Store::open(&around.places.records()), around, remote: None }
    }

    /// With no id, this checkout's latest run. One that is found at the coordinator comes without its events.
    pub fn find(&mut self, id: Option<&str>) -> Result<Record> {
        let missing = |what| FailureKind::NotFound.because(what).hint("`crabbox history` lists the recorded runs");
        let id = match id.map(|id| id.trim().to_ascii_lowercase()) {
            Some(id) if id.starts_with("run_") => id,
            Some(digits) => format!("run_{digits}"),
            None => {
                let root = self.root()?;
                let latest = self.store.history(&Filter { repo: Some(&root), ..Filter::default() }, 1).pop();
                latest.ok_or_else(|| missing("this checkout has no recorded run".into()))?.id
            }
        };
        if let Some(record) = self.store.record(&id) {
            return Ok(record);
        }
        self.remote = Remote::open(&self.around)?;
        let run = self.remote.as_ref().map(|remote| remote.run(&id)).transpose()?.flatten();
        let record = run.map(|run| Record { run, events: Vec::new() });
        record.ok_or_else(|| missing(format!("there is no run {}", output::shown(&id))))
    }

    fn root(&self) -> Result<String> {
        let missing =
            || FailureKind::Usage.because("this folder is in no checkout").hint("change to one, or name a run");
        Ok(self.around.read_config()?.root.ok_or_else(missing)?.to_string_lossy().into_owned())
    }

    fn log(&self, run: &Run) -> Result<crabbox_records::Log> {
        let log = self.store.log(run).map_err(|error| FailureKind::Other.because(error))?;
        if run.log_bytes > 0 && log.is_empty() {
            output::warn(format_args!("the log of {} is no longer kept", run.id));
        }
        Ok(log)
    }
}

impl Drop for History {
    fn drop(&mut self) {
        if let Some(trouble) = self.store.trouble() {
            output::warn(format_args!("the history in {}: {trouble}", self.around.places.records().display()));
        }
    }
}

pub fn history(around: Surroundings, args: &HistoryArgs) -> Result<()> {
    let mut history = History::open(around);
    let root = args.here.then(|| history.root()).transpose()?;
    let filter = Filter {
        lease: args.lease.as_deref(),
        owner: args.owner.as_deref(),
        org: args.org.as_deref(),
        repo: root.as_deref(),
        state: args.state,
    };
    let remote = if args.here || args.local { None } else { Remote::open(&history.around)? };
    let of_the_team = remote.map(|remote| remote.history(&filter, args.limit)).transpose()?.flatten();
    let runs = of_the_team.unwrap_or_else(|| history.store.history(&filter, args.limit));
    if args.json {
        return output::print_json(&runs);
    }
    if runs.is_empty() {
        output::say("no runs");
    }
    output::print_lines(runs.iter().map(describe_run))
}

pub fn logs(around: Surroundings, args: &LogsArgs) -> Result<()> {
    let mut history = History::open(around);
    let record = history.find(args.choice.id())?;
    if record.is_detached() {
        output::say(format_args!("the output of a detached run is on its box: `crabbox attach {}`", record.run.id));
    }
    let run = record.run;
    let text = match &history.remote {
        Some(remote) => remote.log(&run)?,
        None => history.log(&run)?.text(),
    };
    let text = if args.tail == 0 { text } else { crabbox_records::last_lines(text, args.tail) };
    match args.choice.json {
        true => output::print_json(&json!({ "run": run, "log": String::from_utf8_lossy(&text) })),
        false => output::print(text),
    }
}

pub fn events(around: Surroundings, args: &EventsArgs) -> Result<()> {
    let mut history = History::open(around);
    let Record { run, events } = history.find(args.choice.id())?;
    let is = |wanted: &Option<String>, actual: &str| wanted.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(actual));
    let is_wanted =
        |event: &Event| event.seq > args.after && is(&args.kind, &event.kind) && is(&args.phase, &event.phase);
    let mut events = match &history.remote {
        Some(remote) => remote.events(&run, args.after, args.limit, is_wanted)?,
        None => history.log(&run)?.merge_with(events).into_iter().filter(is_wanted).collect(),
    };
    if events.len() > args.limit {
        events.truncate(args.limit);
        output::say(format_args!("there are more events; go on with --after {}", events[args.limit - 1].seq));
    }
    match args.choice.json {
        true => output::print_json(&events.into_iter().map(|event| RunEvent::of(event, &run)).collect::<Vec<_>>()),
        false => output::print_lines(events.iter().map(describe_event)),
    }
}

pub fn results(around: Surroundings, args: &ResultsArgs) -> Result<()> {
    let run = History::open(around).find(args.choice.id())?.run;
    let failed = run.results.iter().flat_map(|results| &results.failed);
    match &run.results {
        _ if args.choice.json && args.failed_only => output::print_json(&failed.collect::<Vec<_>>()),
        results if args.choice.json => output::print_json(results),
        None => {
            output::say(format_args!("{} has no test results; run with `--junit FILE` or `--results-auto`", run.id));
            Ok(())
        }
        Some(results) => {
            let (format, files, suites, seconds) =
                (&results.format, results.file_count, results.suites, results.time_seconds);
            let counts = digest::counts(results);
            let mut lines = Vec::new();
            if !args.failed_only {
                lines
                    .push(format!("results format={format} files={files} suites={suites} {counts} time={seconds:.3}s"));
            }
            if results.bad() > 0 {
                lines.push("failed:".into());
                lines.extend(digest::failed_tests(results, usize::MAX, usize::MAX));
            }
            output::print_lines(lines)
        }
    }
}

fn describe_run(run: &Run) -> String {
    let code = run.exit_code.map_or("-".into(), |code| code.to_string());
    let took = match run.ended_at {
        Some(_) if run.duration_ms == 0 => "-".into(),
        Some(_) => format_duration(std::time::Duration::from_millis(run.duration_ms)),
        None => run.phase.clone(),
    };
    let label = if run.label.is_empty() { String::new() } else { format!("label={:?} ", run.label) };
    let (id, state, started, slug) = (&run.id, run.state.name(), run.started_at, &run.slug);
    // On a coordinator, others wrote these.
    let [id, took, slug] = [id, &took, slug].map(|text| output::shown(text));
    format!("{id} {state:<9} exit={code:<3} {took:<9} {started:.0} {slug:<16} {label}{}", output::quoted(&run.command))
}

pub fn describe_event(event: &Event) -> String {
    let code = event.exit_code.map(|code| format!("exit={code} ")).unwrap_or_default();
    let text = if event.data.is_empty() { &event.message } else { &event.data };
    let Event { seq, kind, phase, created_at, .. } = event;
    let [kind, phase, text] = [kind, phase, text].map(|text| output::shown(text));
    format!("{seq:04} {created_at:.3} {kind:<17} phase={phase} {code}{text}").trim_end().to_owned()
}
