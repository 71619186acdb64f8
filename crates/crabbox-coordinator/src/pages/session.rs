//! Signing in from a browser. A token is sent once, in a form. The cookie then names it and is signed, but does not
//! hold it: a browser offers a cookie to every port of a host, and this one is of no use for the API.

use std::net::IpAddr;
use std::time::Duration;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use crabbox_config::is_made_of;
use jiff::Timestamp;
use maud::html;

use super::layout::Page;
use super::{show, words};
use crate::accounts::{Credentials, token_name};
use crate::http::gate::Address;
use crate::{App, Refusal, Result, Settings};

const COOKIE: &str = "crabbox_session";
const LIFE_SECONDS: i64 = 7 * 86_400;
const MAX_FORM: usize = 8 << 10;
const FORM_PATIENCE: Duration = Duration::from_secs(20);

/// For the pages that need a viewer. They get the caller, and anyone else is asked to sign in.
pub async fn admit(State(app): State<App>, mut request: Request, next: Next) -> Response {
    let headers = request.headers();
    let caller = match signed_name(&app.settings, headers, Timestamp::now()) {
        Some(name) => app.holder_of(&name).await,
        None => Err(Refusal::unauthorized("")),
    };
    match caller.and_then(|caller| app.charge(&caller).map(|()| caller)) {
        Ok(caller) => {
            request.extensions_mut().insert(caller.clone());
            (Extension(caller), next.run(request).await).into_response()
        }
        Err(refusal) if refusal.status == StatusCode::UNAUTHORIZED => {
            form(headers, request.uri().path_and_query().map_or("/", |asked| asked.as_str()), &refusal)
        }
        Err(refusal) => show(None, Err(refusal)),
    }
}

pub async fn sign_in(
    State(app): State<App>,
    Extension(Address(from)): Extension<Address>,
    request: Request,
) -> Response {
    let (parts, body) = request.into_parts();
    let read = tokio::time::timeout(FORM_PATIENCE, axum::body::to_bytes(body, MAX_FORM)).await;
    let Ok(Ok(body)) = read else { return show(None, Err(Refusal::too_large("the form", MAX_FORM))) };
    let field = |wanted| form_urlencoded::parse(&body).find(|(name, _)| name == wanted).unwrap_or_default().1;
    let (headers, next) = (&parts.headers, field("next"));
    let credentials = Credentials { token: field("token").trim().into(), ..Credentials::default() };
    let admitted = async {
        check_origin(headers)?;
        is_private(headers).then_some(()).ok_or_else(|| Refusal::forbidden(""))?;
        app.admit(&credentials, from).await
    };
    match admitted.await {
        Ok(caller) => {
            let claim =
                format!("{}.{}", token_name(&caller, &credentials), Timestamp::now().as_second() + LIFE_SECONDS);
            let value = format!("{claim}.{}", signature(&app.settings, &claim));
            (Extension(caller), with_cookie(headers, &value, LIFE_SECONDS, &next)).into_response()
        }
        Err(refusal) => form(headers, &next, &refusal),
    }
}

pub async fn sign_out(headers: HeaderMap) -> Response {
    check_origin(&headers).map_or_else(|refusal| show(None, Err(refusal)), |()| with_cookie(&headers, "", 0, "/"))
}

fn form(headers: &HeaderMap, next: &str, refusal: &Refusal) -> Response {
    let content = html! {
        form.card.sign-in method="post" action="/login" {
            h1 { "Sign in" }
            @if !refusal.message.is_empty() { p.notice role="alert" { (words::sentence(&refusal.message)) } }
            @if is_private(headers) {
                label { "Token" input type="password" name="token" autocomplete="current-password" required autofocus; }
                input type="hidden" name="next" value=(next);
                button { "Sign in" }
                small { "It is the one that " code { "crabbox login" } " takes. The coordinator's admin issues it." }
            } @else {
                p { "A token must not cross a network in plain HTTP." }
                p {
                    "Come through an SSH tunnel to localhost, or through an HTTPS proxy that sets "
                    code { "X-Forwarded-Proto" } "."
                }
            }
        }
    };
    (refusal.status, show(None, Ok(Page { title: "Sign in".into(), content, ..Page::default() }))).into_response()
}

/// `Lax`, so that a link to a run opens it.
fn with_cookie(headers: &HeaderMap, value: &str, seconds: i64, next: &str) -> Response {
    let secure = if is_https(headers) { "; Secure" } else { "" };
    let cookie = format!("{COOKIE}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
    let is_ours = is_made_of(next, "/_-.?=&%") && next.starts_with('/') && !next.contains("//");
    ([(header::SET_COOKIE, cookie)], Redirect::to(if is_ours { next } else { "/" })).into_response()
}

/// Every replica has the same key, and a new admin's or shared token ends every session.
fn signature(settings: &Settings, claim: &str) -> blake3::Hash {
    let secrets = format!("{} {}", settings.admin_token, settings.shared_token.as_deref().unwrap_or_default());
    blake3::keyed_hash(
        &blake3::derive_key("crabbox coordinator browser session 1", secrets.as_bytes()),
        claim.as_bytes(),
    )
}

/// The name of the token that the browser signed in with.
fn signed_name(settings: &Settings, headers: &HeaderMap, now: Timestamp) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let cookies = Vec::from_iter(lines).join(";");
    cookies.split(';').find_map(|cookie| {
        let (claim, signed) = cookie.trim().strip_prefix(COOKIE)?.strip_prefix('=')?.rsplit_once('.')?;
        let (name, ends) = claim.split_once('.')?;
        // Hashes are compared in constant time.
        let is_ours = blake3::Hash::from_hex(signed).ok()? == signature(settings, claim);
        (is_ours && now.as_second() < ends.parse().ok()?).then(|| name.to_owned())
    })
}

/// Another site's form may not sign anyone in or out.
fn check_origin(headers: &HeaderMap) -> Result<()> {
    match text(headers, "sec-fetch-site") {
        "" | "none" | "same-origin" => Ok(()),
        _ => Err(Refusal::forbidden("that form came from another site")),
    }
}

/// Whether what the browser sends stays on its machine, or is encrypted. A false header harms only its sender.
fn is_private(headers: &HeaderMap) -> bool {
    let is_loopback = |host: &str| {
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    is_https(headers) || text(headers, "host").parse().is_ok_and(|asked: Authority| is_loopback(asked.host()))
}

fn is_https(headers: &HeaderMap) -> bool {
    text(headers, "x-forwarded-proto").split(',').next().is_some_and(|first| first.trim().eq_ignore_ascii_case("https"))
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_counts_only_as_it_was_signed_and_until_its_end() {
        let under =
            |token: &str| Settings::read(&[("CRABBOX_ADMIN_TOKEN".into(), token.repeat(32).into())].into()).unwrap();
        let signed = signature(&under("a"), "tok_1.100");
        let name = |settings, claim, now| {
            let cookie = format!("other=1; {COOKIE}={claim}.{signed}").parse().unwrap();
            signed_name(
                &settings,
                &HeaderMap::from_iter([(header::COOKIE, cookie)]),
                Timestamp::from_second(now).unwrap(),
            )
        };
        assert_eq!(name(under("a"), "tok_1.100", 99).as_deref(), Some("tok_1"));
        assert_eq!(name(under("a"), "tok_1.100", 100), None);
        assert_eq!(name(under("a"), "admin.100", 99), None);
        assert_eq!(name(under("b"), "tok_1.100", 99), None);
    }
}
