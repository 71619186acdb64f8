//! The list of runs.

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use crabbox_api::{Results, Run, RunQuery, RunState};
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

use super::layout::{self, Page, REFRESH, ROWS, choices, cut_note};
use super::words::{ago, dotted, span};
use crate::App;
use crate::http::input::Asked;
use crate::rules::Caller;

pub async fn page(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Asked(asked): Asked<RunQuery>,
) -> Response {
    let query = RunQuery { lease_id: asked.lease_id, state: asked.state, limit: ROWS, ..RunQuery::default() };
    let page = app.runs(&caller, query.clone()).await.map(|runs| Page {
        title: layout::RUNS.into(),
        tab: layout::RUNS,
        content: list(&runs, &query, Timestamp::now()),
        next: Some((url(&query.lease_id, query.state), REFRESH)),
    });
    super::show(Some(&caller), page)
}

fn list(runs: &[Run], query: &RunQuery, now: Timestamp) -> Markup {
    let choice = |(words, state): (&str, _)| (words.into(), url(&query.lease_id, state), state == query.state);
    let states = [
        ("All", None),
        ("Running", Some(RunState::Running)),
        ("Failed", Some(RunState::Failed)),
        ("Succeeded", Some(RunState::Succeeded)),
    ];
    html! {
        div.heading {
            h1 { "Runs" @if !query.lease_id.is_empty() { small { "on " (query.lease_id) } } }
            (choices(states.map(choice)))
        }
        div.stack #runs data-live {
            div.card {
                @if runs.is_empty() {
                    p.empty { "There are no runs here. Each " code { "crabbox run" } " is recorded as it goes." }
                } @else {
                    table.wide {
                        thead { tr {
                            th.widest { "Command" } th { "State" } th { "Tests" } th { "Owner" }
                            th.narrow { "Started" } th.narrow.number { "Took" }
                        } }
                        tbody { @for run in runs { (row(run, now)) } }
                    }
                }
            }
            (cut_note(runs.len()))
        }
    }
}

pub fn url(lease_id: &str, state: Option<RunState>) -> String {
    let fields = [("leaseID", lease_id), ("state", state.map_or("", RunState::name))];
    let fields = fields.into_iter().filter(|(_, value)| !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    if query.is_empty() { "/runs".into() } else { format!("/runs?{query}") }
}

fn row(run: &Run, now: Timestamp) -> Markup {
    html! {
        tr {
            td.whole {
                a.clipped href={ "/runs/" (run.id) } { code { (command(run)) } }
                small.clipped { (dotted(&[&run.label, &run.slug, &run.id])) }
            }
            td { (state(run)) }
            td { @if let Some(results) = &run.results { (verdict(results)) } }
            td data-label="Owner" { (run.owner) }
            td data-label="Started" { (ago(run.started_at, now)) }
            td.number data-label="Took" { (span(duration(run, now))) }
        }
    }
}

/// As it would be typed. One word alone is shell source.
pub fn command(run: &Run) -> String {
    let quote = |word: &String| match word.is_empty() || word.contains(char::is_whitespace) {
        true => shlex::try_quote(word).map_or_else(|_| word.clone(), Into::into),
        false => word.clone(),
    };
    match &run.command[..] {
        [] => "(no command)".into(),
        [source] => source.clone(),
        words => Vec::from_iter(words.iter().map(quote)).join(" "),
    }
}

pub fn state(run: &Run) -> Markup {
    html! {
        @match (run.state, run.exit_code) {
            (RunState::Running, _) => span.badge.busy { "running" },
            (RunState::Succeeded, _) => span.badge.good { "succeeded" },
            (RunState::Failed, Some(code)) => span.badge.bad { "exit " (code) },
            (RunState::Failed, None) => span.badge.bad { "failed" },
        }
    }
}

pub fn verdict(results: &Results) -> Markup {
    html! {
        @match results.bad() {
            0 => span.good { (passed(results)) " passed" },
            bad => span.bad { (bad) " of " (results.tests) " failed" },
        }
    }
}

pub fn passed(results: &Results) -> u64 {
    results.tests.saturating_sub(results.bad()).saturating_sub(results.skipped)
}

pub fn end(run: &Run, now: Timestamp) -> Timestamp {
    if run.state == RunState::Running { now } else { run.ended_at.or(run.last_event_at).unwrap_or(run.started_at) }
}

pub fn duration(run: &Run, now: Timestamp) -> SignedDuration {
    end(run, now).duration_since(run.started_at)
}
