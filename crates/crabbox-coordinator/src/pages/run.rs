//! One run: its facts, its phases, its test results and its log.

use std::time::Duration;

use axum::Extension;
use axum::extract::{Path, State};
use axum::response::Response;
use crabbox_api::{Event, EventQuery, Results, Run};
use crabbox_evidence::plain;
use futures_util::TryStreamExt;
use jiff::Timestamp;
use maud::{Markup, html};

use super::layout::{self, Page, card, figure};
use super::runs;
use super::timeline::timeline;
use super::words::{ago, dotted, either, span};
use crate::http::input::Asked;
use crate::rules::Caller;
use crate::{App, Result};

/// So many failed tests show their messages without a click.
const OPENED: usize = 3;
const POLL: Duration = Duration::from_millis(500);
/// Finding a run's steps takes reading all its events, so past this much output it waits for a new step.
const LONG_LOG: u64 = 1 << 20;

/// With `after`, the log holds only what follows that event.
pub async fn page(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    Asked(EventQuery { after, .. }): Asked<EventQuery>,
) -> Response {
    super::show(Some(&caller), read(&app, &caller, &id, after).await)
}

async fn read(app: &App, caller: &Caller, id: &str, after: u64) -> Result<Page> {
    // The events are read first, so that if they say that the run has ended, the rest is final too.
    let reply = app.events(caller, id, EventQuery { after, limit: 0 }).await?;
    let (mut events, mut has_ended) = (Vec::from_iter(reply.events.into_iter().map(|it| it.event)), reply.ended);
    let (run, seen) = (app.run(caller, id).await?, events.last().map_or(after, |last| last.seq));
    let has_step = events.iter().any(|event| !event.kind.starts_with("std"));
    let is_due = after == 0 || has_ended || has_step || run.log_bytes < LONG_LOG;
    let outline = if is_due { Some(app.outline(caller, id).await?) } else { None };
    if after == 0 && outline.as_ref().is_some_and(|outline| outline.has_transcript) {
        let data = app.log(caller, id).await?.try_collect().await?;
        (events, has_ended) = (vec![Event { kind: "stdout".into(), data, ..Event::default() }], true);
    }
    let pause = if seen < run.event_count && seen > after { Duration::ZERO } else { POLL };
    let next = (!has_ended).then(|| (format!("/runs/{}?after={seen}", run.id), pause));
    let content = html! {
        @if let Some(outline) = outline { (overview(&outline.run, &outline.steps, Timestamp::now())) }
        (card("Log", html! { a href={ "/runs/" (run.id) "/log" } { "Plain text" } }, html! {
            pre #log tabindex="0" { (output(&events)) }
            @if let Some((more, _)) = &next { p.inset #more { a href=(more) { "What follows" } } }
        }))
    };
    Ok(Page { title: either(&run.label, &run.id).into(), tab: layout::RUNS, content, next })
}

fn overview(run: &Run, steps: &[Event], now: Timestamp) -> Markup {
    let failure = steps.iter().rfind(|event| event.kind == "run.failed" && !event.message.is_empty());
    html! {
        div.stack #overview data-live {
            div.heading {
                h1 { (either(&run.label, &run.id)) @if !run.label.is_empty() { small { (run.id) } } }
                (runs::state(run))
            }
            pre.card.inset #command { (runs::command(run)) }
            @if let Some(failure) = failure { p.notice { (failure.message) } }
            dl.card.figures.facts {
                (figure("Owner", &run.owner))
                (figure("Lease", html! {
                    a href=(runs::url(&run.lease_id, None)) { (either(&run.slug, &run.lease_id)) }
                }))
                (figure("Machine", dotted(&[&run.provider, &run.server_type])))
                (figure("Started", ago(run.started_at, now)))
                (figure("Took", span(runs::duration(run, now))))
            }
            @if let Some(timeline) = timeline(steps, runs::end(run, now)) { (card("Phases", html! {}, timeline)) }
            @if let Some(results) = &run.results { (tests(results)) }
        }
    }
}

fn tests(results: &Results) -> Markup {
    let counts =
        format!("{} passed · {} skipped · {:.1}s", runs::passed(results), results.skipped, results.time_seconds);
    let unlisted = results.bad().saturating_sub(results.failed.len() as u64);
    let failures = html! {
        @for (index, test) in results.failed.iter().enumerate() {
            details.failure open[index < OPENED] {
                summary {
                    span.name { (test.name) } " "
                    span.quiet { (dotted(&[either(&test.classname, &test.suite), &test.file])) }
                }
                pre { (either(&test.message, &test.exception)) }
            }
        }
        @if unlisted > 0 { p.failure.quiet { "and " (unlisted) " more" } }
        @if results.bad() == 0 { p.failure.good { "No test failed." } }
    };
    card("Tests", html! { @if results.bad() > 0 { (runs::verdict(results)) " · " } (counts) }, failures)
}

fn output(events: &[Event]) -> Markup {
    html! {
        // An escape sequence may be cut between two events.
        @for alike in events.chunk_by(|one, next| one.kind == next.kind) {
            @let data = || plain(&alike.iter().map(|event| event.data.as_str()).collect::<String>());
            @match alike[0].kind.as_str() {
                "stdout" => span { (data()) },
                "stderr" => span.stderr { (data()) },
                "output.truncated" => span.note { "\n[Some output is left out here.]\n" },
                _ => {},
            }
        }
    }
}
