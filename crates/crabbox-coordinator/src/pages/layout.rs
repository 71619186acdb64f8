//! The frame of every page, and the parts that several have.

use std::time::Duration;

use maud::{DOCTYPE, Markup, html};

use super::words::percent;

pub const LEASES: &str = "Leases";
pub const RUNS: &str = "Runs";
pub const SPENDING: &str = "Spending";

/// How many rows a list has at most, and how often it is fetched again.
pub const ROWS: usize = 200;
pub const REFRESH: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Page {
    pub title: String,
    pub tab: &'static str,
    pub content: Markup,
    /// Where the script finds the page's next state, and how long it waits first.
    pub next: Option<(String, Duration)>,
}

impl Page {
    /// `viewer` is whoever has signed in.
    pub fn render(&self, viewer: Option<&str>) -> Markup {
        let (next, pause) = self.next.as_ref().map(|(url, pause)| (url, pause.as_millis())).unzip();
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Crabbox" }
                    link rel="icon" href="/assets/icon.svg";
                    link rel="stylesheet" href="/assets/pages.css";
                    script type="module" src="/assets/live.js" {}
                }
                body data-next=[next] data-pause=[pause] {
                    header { div {
                        a.brand href="/" { img src="/assets/icon.svg" alt="" width="22" height="22"; "Crabbox" }
                        @if let Some(viewer) = viewer {
                            nav.tabs {
                                @for (tab, path) in [(LEASES, "/leases"), (RUNS, "/runs"), (SPENDING, "/spending")] {
                                    a href=(path) aria-current=[(tab == self.tab).then_some("page")] { (tab) }
                                }
                            }
                            form.account method="post" action="/logout" { span { (viewer) } button { "Sign out" } }
                        }
                    } }
                    main {
                        p.notice #offline role="status" hidden { "The coordinator does not answer. Trying again…" }
                        (self.content)
                    }
                }
            }
        }
    }
}

/// Links of which one is chosen: each is its words, its address, and whether it is that one.
pub fn choices(links: impl IntoIterator<Item = (String, String, bool)>) -> Markup {
    html! {
        nav.choices {
            @for (words, url, is_chosen) in links {
                a href=(url) aria-current=[is_chosen.then_some("true")] { (words) }
            }
        }
    }
}

/// Says so if a list of this length has been cut.
pub fn cut_note(rows: usize) -> Markup {
    html! { @if rows >= ROWS { small { "These are the newest " (rows) "." } } }
}

pub fn card(title: &str, aside: Markup, content: Markup) -> Markup {
    html! { section.card { div.heading { h2 { (title) } span { (aside) } } (content) } }
}

pub fn figure(name: &str, value: impl maud::Render) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

/// `tone` is `good`, `bad`, `busy`, `warn` or `quiet`.
pub fn meter(part: f64, whole: f64, tone: &str) -> Markup {
    html! { svg.meter.(tone) aria-hidden="true" { rect width=(percent(part, whole)) height="100%" rx="2" {} } }
}
