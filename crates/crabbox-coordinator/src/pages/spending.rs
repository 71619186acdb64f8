//! A month's spending: day by day, against the limit, and by whom and on what.

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use crabbox_api::{Group, Limits, Usage, UsageQuery, UsageReply};
use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp, ToSpan};
use maud::{Markup, html};

use super::layout::{self, Page, card, choices, figure, meter};
use super::words::{dollars, percent, span};
use crate::http::input::Asked;
use crate::rules::{Caller, month_of};
use crate::{App, Refusal};

/// Past this share of a limit, its meter stands out.
const NEAR_LIMIT: f64 = 0.8;

pub async fn page(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Asked(asked): Asked<UsageQuery>,
) -> Response {
    let page = async {
        let reply =
            app.usage(&caller, UsageQuery { scope: "all".into(), month: asked.month, ..UsageQuery::default() }).await?;
        let month = format!("{}-01", reply.usage.month).parse().map_err(Refusal::invalid)?;
        let content = report(&reply, month, month_of(Timestamp::now()));
        Ok(Page { title: layout::SPENDING.into(), tab: layout::SPENDING, content, next: None })
    };
    super::show(Some(&caller), page.await)
}

/// A month is named by its first day.
fn report(UsageReply { usage, limits }: &UsageReply, month: Date, this_month: Date) -> Markup {
    let (totals, limit) = (&usage.totals, monthly_limit(usage, limits));
    let near = [-1, 0, 1].into_iter().filter_map(|step| month.checked_add(step.months()).ok());
    let choice = |day: Date| {
        (day.strftime("%b %Y").to_string(), day.strftime("/spending?month=%Y-%m").to_string(), day == month)
    };
    html! {
        div.heading {
            h1 { "Spending" small { (if usage.scope == "all" { "Everyone's leases" } else { "Your leases" }) } }
            (choices(near.filter(|day| *day <= this_month.max(month)).map(choice)))
        }
        dl.card.figures {
            (figure("Estimated cost", dollars(totals.estimated_usd)))
            (figure("Reserved", html! {
                (dollars(totals.reserved_usd))
                @if limit > 0.0 {
                    small { "of a limit of " (dollars(limit)) }
                    @let is_near = totals.reserved_usd > limit * NEAR_LIMIT;
                    (meter(totals.reserved_usd, limit, if is_near { "warn" } else { "good" }))
                }
            }))
            (figure("Leases", html! { (totals.leases) small { (totals.active_leases) " live" } }))
            (figure("Machine time", runtime(totals.runtime_seconds)))
        }
        (card("Cost by day", html! { "by the UTC day on which a lease began" }, html! {
            @if totals.leases == 0 {
                p.empty { "Nothing was leased in this month." }
            } @else {
                (chart(&usage.by_day, month))
            }
        }))
        @if totals.leases > 0 {
            div.side-by-side {
                @if usage.scope == "all" { (breakdown("Owner", &usage.by_owner)) }
                (breakdown("Provider", &usage.by_provider))
                (breakdown("Machine type", &usage.by_server_type))
            }
        }
    }
}

/// The one that the totals count against. Zero is none.
fn monthly_limit(usage: &Usage, limits: &Limits) -> f64 {
    if usage.scope == "all" { limits.max_monthly_usd } else { limits.max_monthly_usd_per_owner }
}

fn runtime(seconds: u64) -> String {
    if seconds == 0 { "0s".into() } else { span(SignedDuration::from_secs(seconds.try_into().unwrap_or(i64::MAX))) }
}

fn chart(by_day: &[Group], month: Date) -> Markup {
    let days = f64::from(month.days_in_month());
    let top = round_up(by_day.iter().map(|day| day.totals.estimated_usd).fold(0.0, f64::max));
    let bars = by_day.iter().filter_map(|group| Some((group.key.parse::<Date>().ok()?, group.totals.estimated_usd)));
    html! {
        div.chart {
            div.scale { span { (dollars(top)) } span { (dollars(top / 2.0)) } span { (dollars(0.0)) } }
            svg.bars role="group" aria-label="Cost by day" {
                @for y in ["0", "50%", "100%"] { line x1="0" x2="100%" y1=(y) y2=(y) {} }
                @for (day, cost) in bars {
                    @let height = cost.max(top / 100.0);
                    rect x=(percent(f64::from(day.day()) - 0.85, days)) width=(percent(0.7, days))
                        y=(percent(top - height, top)) height=(percent(height, top)) rx="2" {
                        title { (day.strftime("%b %-d")) ": " (dollars(cost)) }
                    }
                }
            }
            svg.days aria-hidden="true" {
                @for day in (1..=month.days_in_month()).filter(|day| *day == 1 || day % 5 == 0) {
                    text x=(percent(f64::from(day) - 0.5, days)) y="12" { (day) }
                }
            }
        }
    }
}

/// To a number whose half is round too.
fn round_up(amount: f64) -> f64 {
    let unit = 10f64.powf(amount.max(0.1).log10().floor());
    [1.0, 2.0, 3.0, 4.0, 6.0, 8.0].map(|step| step * unit).into_iter().find(|top| *top >= amount).unwrap_or(unit * 10.0)
}

fn breakdown(name: &str, groups: &[Group]) -> Markup {
    let mut groups = Vec::from_iter(groups);
    groups.sort_by(|a, b| b.totals.estimated_usd.total_cmp(&a.totals.estimated_usd));
    html! {
        div.card { table {
            thead { tr { th { (name) } th.number { "Leases" } th.number { "Cost" } } }
            tbody {
                @for Group { key, totals } in groups {
                    tr { td { (key) } td.number { (totals.leases) } td.number { (dollars(totals.estimated_usd)) } }
                }
            }
        } }
    }
}
