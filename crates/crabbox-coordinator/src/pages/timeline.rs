//! A run's phases, worked out from its events.

use crabbox_api::Event;
use jiff::Timestamp;
use maud::{Markup, html};

use super::words::{percent, span};

#[derive(Debug, PartialEq)]
struct Phase<'a> {
    name: &'a str,
    tone: &'static str,
    start: Timestamp,
    end: Timestamp,
}

/// None if the events mark no phase.
pub fn timeline(events: &[Event], end: Timestamp) -> Option<Markup> {
    let phases = phases(events, end);
    let start = phases.first()?.start;
    let whole = phases.iter().map(|phase| phase.end).max()?.duration_since(start).as_secs_f64();
    // Even the briefest phase can be seen.
    let least = whole / 200.0;
    Some(html! {
        div.timeline.inset {
            @for phase in &phases {
                @let took = phase.end.duration_since(phase.start);
                @let offset = phase.start.duration_since(start).as_secs_f64().min(whole - least);
                span.clipped { (phase.name) }
                svg.(phase.tone) aria-hidden="true" {
                    rect x=(percent(offset, whole)) width=(percent(took.as_secs_f64().max(least), whole))
                        height="100%" rx="3" {}
                }
                span.number { (span(took)) }
            }
        }
    })
}

/// Each lasts until the next starts, or an event ends it.
fn phases(events: &[Event], end: Timestamp) -> Vec<Phase<'_>> {
    let (mut phases, mut open) = (Vec::new(), None::<Phase>);
    for event in events {
        let next = match event.kind.as_str() {
            "leasing.started" | "lease.replace.started" => Some(("lease", "quiet")),
            "bootstrap.waiting" => Some(("boot", "quiet")),
            "sync.started" => Some(("sync", "quiet")),
            "actions.hydrate.started" => Some(("hydrate", "quiet")),
            "command.started" => Some(("command", "busy")),
            "command.phase" => Some((event.phase.as_str(), "busy")),
            "lease.created" => None,
            kind if kind.ends_with(".finished") || kind.ends_with(".failed") => None,
            _ => continue,
        };
        let (at, has_failed) = (event.created_at, event.kind.ends_with(".failed") || event.exit_code > Some(0));
        let tone = |phase: &Phase| if has_failed { "bad" } else { phase.tone };
        phases.extend(open.take().map(|phase| Phase { end: at, tone: tone(&phase), ..phase }));
        open = next.map(|(name, tone)| Phase { name, tone, start: at, end });
    }
    phases.into_iter().chain(open).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phase_lasts_until_the_next_and_the_open_one_until_now() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let kinds = ["run.started", "sync.started", "sync.finished", "command.started", "stdout", "command.phase"];
        let event = |(second, kind): (i64, &str)| Event {
            kind: kind.into(),
            phase: "build".into(),
            created_at: at(second),
            ..Event::default()
        };
        let events = Vec::from_iter((0..).zip(kinds).map(event));
        let phases = phases(&events, at(9));
        let spans = Vec::from_iter(phases.iter().map(|it| (it.name, it.start.as_second(), it.end.as_second())));
        assert_eq!(spans, [("sync", 1, 2), ("command", 3, 5), ("build", 5, 9)]);
    }
}
