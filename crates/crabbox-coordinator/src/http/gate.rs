//! What a request passes through before its route: who it is from, and whether its body may be read.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use axum::Extension;
use axum::body::{Body, HttpBody};
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderMap, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use crabbox_api::{MAX_UPLOAD_BYTES, ORG_HEADER, OWNER_HEADER};
use futures_util::StreamExt;
use ipnet::IpNet;
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;

use crate::accounts::Credentials;
use crate::rules::Caller;
use crate::{App, Refusal, Result};

const SMALL_BODY: usize = 64 << 10;
/// It may hold the whole log twice, escaped.
const FINISH_BODY: usize = 24 << 20;
/// What the bodies in memory may come to, each past its first [`SMALL_BODY`].
pub const LARGE_BODIES: usize = 64 << 20;
const BODY_PATIENCE: Duration = Duration::from_secs(120);
/// Most clients read no answer until they have sent their whole body, so this much of a refused one is let through.
const DISCARDED: usize = 32 << 20;
const DISCARD_PATIENCE: Duration = Duration::from_secs(20);

/// The caller's address, from behind any trusted proxies.
#[derive(Clone, Copy)]
pub struct Address(pub IpAddr);

/// For every request: finds its address, and counts and logs it. A path or a query could hold anything, so only the
/// route's pattern is logged.
pub async fn observe(
    State(app): State<App>,
    Extension(peer): Extension<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    let (started, method) = (Instant::now(), request.method().clone());
    let address = origin(peer.ip(), request.headers(), &app.settings.trusted_proxies);
    request.extensions_mut().insert(Address(address));
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let response = next.run(request).await;
    let (route, status) = (matched.as_ref().map_or("other", MatchedPath::as_str), response.status().as_u16());
    app.metrics.note_request(route, status, started.elapsed());
    let (user, ms) =
        (response.extensions().get::<Caller>().map(|caller| &*caller.owner), started.elapsed().as_millis() as u64);
    let is_routine =
        method == Method::GET || ["/upload", "/events", "/heartbeat"].iter().any(|end| route.ends_with(end));
    if status == 429 || status < 400 && is_routine {
        tracing::debug!(%method, route, status, ms, user, %address, "request");
    } else {
        tracing::info!(%method, route, status, ms, user, %address, "request");
    }
    response
}

/// For the routes that need a token. They get the [`Caller`], and a body that has been read.
pub async fn admit(
    State(app): State<App>,
    Extension(Address(address)): Extension<Address>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, mut body) = request.into_parts();
    let (credentials, mut room) = (credentials(&parts.headers), None);
    let admitted = async {
        let caller = app.admit(&credentials, address).await?;
        let limit = match route.as_str().rsplit('/').next() {
            Some("finish") => FINISH_BODY,
            Some("upload" | "events") => MAX_UPLOAD_BYTES,
            _ => SMALL_BODY,
        };
        let read = timeout(BODY_PATIENCE, read(&app, &mut body, limit, &mut room)).await;
        Ok((caller, read.map_err(|_| Refusal::invalid("the body took too long to arrive"))??))
    };
    let admitted: Result<_> = admitted.await;
    match admitted {
        Ok((caller, bytes)) => {
            parts.extensions.insert(caller.clone());
            parts.extensions.insert(credentials);
            (Extension(caller), next.run(Request::from_parts(parts, bytes.into())).await).into_response()
        }
        Err(refusal) => {
            drop(room);
            if !parts.headers.contains_key(header::EXPECT) && body.size_hint().lower() <= DISCARDED as u64 {
                let _ = timeout(DISCARD_PATIENCE, discard(body)).await;
            }
            refusal.into_response()
        }
    }
}

/// Room is taken as the bytes arrive, so that one who announces a large body and sends none holds up nobody.
async fn read<'a>(
    app: &'a App,
    body: &mut Body,
    limit: usize,
    room: &mut Option<SemaphorePermit<'a>>,
) -> Result<Vec<u8>> {
    let (mut bytes, too_large) = (Vec::new(), || Refusal::too_large("the body", limit));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    while let Some(frame) = std::future::poll_fn(|context| std::pin::Pin::new(&mut *body).poll_frame(context)).await {
        let piece = frame.map_err(|_| Refusal::invalid("the body was cut short"))?.into_data().unwrap_or_default();
        if bytes.len() + piece.len() > limit {
            return Err(too_large());
        }
        bytes.extend_from_slice(&piece);
        if bytes.len() > SMALL_BODY {
            let more = app.large_bodies.try_acquire_many(piece.len() as u32).map_err(|_| Refusal::unavailable())?;
            match room {
                Some(room) => room.merge(more),
                None => *room = Some(more),
            }
        }
    }
    Ok(bytes)
}

async fn discard(body: Body) {
    let (mut pieces, mut seen) = (body.into_data_stream(), 0);
    while seen < DISCARDED
        && let Some(Ok(piece)) = pieces.next().await
    {
        seen += piece.len();
    }
}

fn credentials(headers: &HeaderMap) -> Credentials {
    let text = |name: &str| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    let bearer = |written: String| {
        let (scheme, token) = written.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().to_owned())
    };
    let [token, owner, org] =
        [text("authorization").and_then(bearer), text(OWNER_HEADER), text(ORG_HEADER)].map(Option::unwrap_or_default);
    Credentials { token, owner, org }
}

/// Each proxy adds its own peer to the end of the list, so it can be believed only back to the first stranger.
fn origin(peer: IpAddr, headers: &HeaderMap, proxies: &[IpNet]) -> IpAddr {
    let lists = headers.get_all("x-forwarded-for").iter().rev().map(|list| list.to_str().unwrap_or_default());
    let parse = |hop: &str| hop.parse().or_else(|_| hop.parse().map(|socket: SocketAddr| socket.ip())).ok();
    let mut hops = lists.flat_map(|list| list.rsplit(',')).map_while(|hop| parse(hop.trim()));
    let mut address = peer.to_canonical();
    while proxies.iter().any(|proxy| proxy.contains(&address))
        && let Some(hop) = hops.next()
    {
        address = hop.to_canonical();
    }
    address
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_trusted_proxies_are_believed() {
        let from = |peer: &str, lists: &[&str]| {
            let name = header::HeaderName::from_static("x-forwarded-for");
            let headers = lists.iter().map(|list| (name.clone(), list.parse().unwrap())).collect();
            origin(peer.parse().unwrap(), &headers, &["10.0.0.0/8".parse().unwrap()]).to_string()
        };
        assert_eq!(from("192.0.2.1", &["198.51.100.1"]), "192.0.2.1");
        assert_eq!(from("::ffff:10.0.0.1", &["198.51.100.1, 192.0.2.1:5000", "10.0.0.2"]), "192.0.2.1");
        assert_eq!(from("10.0.0.1", &["198.51.100.1, unknown"]), "10.0.0.1");
        assert_eq!(from("10.0.0.1", &[]), "10.0.0.1");
    }
}
