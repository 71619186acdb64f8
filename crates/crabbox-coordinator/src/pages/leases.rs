//! The list of leases, with the time that each has left and what it has cost.

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use crabbox_api::{Lease, LeaseQuery, LeaseState};
use jiff::Timestamp;
use maud::{Markup, html};

use super::layout::{self, Page, REFRESH, ROWS, choices, cut_note, figure, meter};
use super::words::{ago, dollars, dotted, either, span};
use crate::fleet::cost_so_far;
use crate::http::input::Asked;
use crate::rules::Caller;
use crate::{App, LONGEST_LIST};

/// With fewer seconds left, a lease stands out.
const ENDING_SOON: f64 = 300.0;

#[derive(serde::Deserialize)]
pub struct Wanted {
    #[serde(default)]
    all: bool,
}

pub async fn page(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Asked(Wanted { all }): Asked<Wanted>,
) -> Response {
    let page = async {
        let newest =
            async |state, limit| app.leases(&caller, LeaseQuery { state, limit, ..LeaseQuery::default() }).await;
        let mut live = newest(Some(LeaseState::Provisioning), LONGEST_LIST).await?;
        live.extend(newest(Some(LeaseState::Active), LONGEST_LIST).await?);
        let listed = if all { newest(None, ROWS).await? } else { live.iter().take(ROWS).cloned().collect() };
        let (content, next) = (list(&live, &listed, all, Timestamp::now()), url(all));
        Ok(Page { title: layout::LEASES.into(), tab: layout::LEASES, content, next: Some((next, REFRESH)) })
    };
    super::show(Some(&caller), page.await)
}

fn url(all: bool) -> String {
    if all { "/leases?all=true" } else { "/leases" }.into()
}

fn list(live: &[Lease], leases: &[Lease], shows_ended: bool, now: Timestamp) -> Markup {
    let choice = |(words, all): (&str, bool)| (words.into(), url(all), all == shows_ended);
    html! {
        div.heading { h1 { "Leases" } (choices([("Live", false), ("All", true)].map(choice))) }
        div.stack #leases data-live {
            dl.card.figures {
                (figure("Live leases", live.len()))
                (figure("Cost per hour", dollars(live.iter().map(|lease| lease.hourly_usd).sum())))
                (figure("Their cost so far", dollars(live.iter().map(|lease| cost_so_far(lease, now)).sum())))
            }
            div.card {
                @if leases.is_empty() {
                    p.empty { "There are no leases here. " code { "crabbox warmup" } " makes one." }
                } @else {
                    table.wide {
                        thead { tr {
                            th { "Lease" } th { "State" } th { "Owner" } th { "Machine" }
                            th { "Time left" } th.number { "Cost" }
                        } }
                        tbody { @for lease in leases { (row(lease, now)) } }
                    }
                }
            }
            (cut_note(leases.len()))
        }
    }
}

fn row(lease: &Lease, now: Timestamp) -> Markup {
    let tone = match lease.state {
        LeaseState::Active => "good",
        LeaseState::Provisioning => "busy",
        LeaseState::Failed => "bad",
        LeaseState::Released | LeaseState::Expired => "quiet",
    };
    let problem = dotted(&[&lease.failure_error, &lease.cleanup_error]);
    html! {
        tr {
            td {
                a.name href=(super::runs::url(&lease.id, None)) { (either(&lease.slug, &lease.id)) }
                small { (lease.id) }
            }
            td {
                span.badge.(tone) { (lease.state.name()) }
                @if !problem.is_empty() { small.bad.clipped title=(problem) { (problem) } }
            }
            td data-label="Owner" { (lease.owner) small { (lease.org) } }
            td data-label="Machine" {
                (lease.server_type) small { (dotted(&[&lease.provider, &lease.region, &lease.market])) }
            }
            td data-label="Time left" { (time_left(lease, now)) }
            td.number data-label="Cost" {
                @if lease.registered {
                    span.quiet { "not counted" }
                } @else {
                    (dollars(cost_so_far(lease, now))) small { (dollars(lease.hourly_usd)) " an hour" }
                }
            }
        }
    }
}

fn time_left(lease: &Lease, now: Timestamp) -> Markup {
    if !lease.state.is_live() {
        let ended = lease.deleted_at.or(lease.updated_at);
        return html! { span.quiet { "ended " @if let Some(ended) = ended { (ago(ended, now)) } } };
    }
    let left = lease.expires_at.duration_since(now);
    let whole = lease.expires_at.duration_since(lease.last_touched_at.or(lease.created_at).unwrap_or(now));
    let lived = lease.created_at.map_or(0, |created| lease.expires_at.duration_since(created).as_secs());
    let is_ttl = lease.ttl_seconds > 0 && lived.unsigned_abs() >= lease.ttl_seconds;
    html! {
        (span(left)) " " span.quiet { (if is_ttl { "at most" } else { "if idle" }) }
        (meter(left.as_secs_f64(), whole.as_secs_f64(), if left.as_secs_f64() < ENDING_SOON { "warn" } else { "good" }))
    }
}
