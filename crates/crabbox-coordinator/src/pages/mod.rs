//! What a browser is shown. Each page asks the [`Coordinator`](crate::Coordinator) as the API does, so it holds only
//! what its viewer may see, and nothing here changes a record.

mod layout;
mod leases;
mod run;
mod runs;
mod session;
mod spending;
mod timeline;
mod words;

use axum::Router;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use maud::html;

use self::layout::Page;
use crate::rules::Caller;
use crate::{App, Result};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub fn routes(app: &App) -> Router<App> {
    let asset =
        |kind: &'static str, text: &'static str| get(move || async move { ([(header::CONTENT_TYPE, kind)], text) });
    let home = async || Redirect::to("/leases");
    Router::new()
        .route("/leases", get(leases::page))
        .route("/runs", get(runs::page))
        .route("/runs/{id}", get(run::page))
        .route("/runs/{id}/log", get(crate::http::log))
        .route("/spending", get(spending::page))
        .route_layer(from_fn_with_state(app.clone(), session::admit))
        .route("/", get(home))
        .route("/login", get(home).post(session::sign_in))
        .route("/logout", post(session::sign_out))
        .route("/assets/pages.css", asset("text/css; charset=utf-8", include_str!("assets/pages.css")))
        .route("/assets/live.js", asset("text/javascript; charset=utf-8", include_str!("assets/live.js")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route_layer(map_response(async |mut response: Response| {
            response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
            response
        }))
}

/// The page, or else one that says why there is none.
fn show(viewer: Option<&Caller>, page: Result<Page>) -> Response {
    let (status, page) = page.map(|page| (StatusCode::OK, page)).unwrap_or_else(|refusal| {
        let title = refusal.status.canonical_reason().unwrap_or_default().to_owned();
        let content = html! { h1 { (title) } p.card.empty { (words::sentence(&refusal.message)) } };
        (refusal.status, Page { title, content, ..Page::default() })
    });
    (status, Html(page.render(viewer.map(|caller| &*caller.owner)).into_string())).into_response()
}
