//! A guest's outgoing requests, answered by fixtures or by a real upstream.

pub mod credentials;
mod fixtures;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use bytes::Bytes;
pub use fixtures::{Fixture, Fixtures, Unarranged};

use crate::chain::Chain;
use crate::clock::TIME_LIMIT;
use crate::lock;

/// The largest body in either direction. The default memory budget could not hold two.
pub const MAX_BODY_BYTES: usize = 64 << 20;

pub type Headers = Vec<(String, String)>;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Headers,
    pub body: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    pub status: u16,
    /// Names are in lower case.
    pub headers: Headers,
    pub body: Bytes,
}

/// A live request, as the fixture that would replay it.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub request_headers: Headers,
    pub fixture: Fixture,
}

/// Sends a request for real, and gives up after the duration.
pub type Upstream = dyn Fn(&Request, Duration) -> Result<Response, String> + Send + Sync;

#[derive(Clone)]
pub enum Responder {
    Fixtures(Arc<Fixtures>),
    Live(Arc<Upstream>),
}

impl Responder {
    pub fn replaying(exchanges: &[Exchange]) -> Self {
        Self::Fixtures(Arc::new(exchanges.iter().map(|exchange| exchange.fixture.clone()).collect()))
    }
}

pub fn headers_as_text(headers: &http::HeaderMap) -> Headers {
    headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())).collect()
}

/// One chain's requests.
pub(crate) struct Client {
    responder: Responder,
    served: fixtures::Served,
    unarranged: Option<Request>,
    exchanges: Vec<Exchange>,
    time_upstream: Duration,
}

impl Client {
    pub fn new(responder: Responder) -> Self {
        Self {
            responder,
            served: Default::default(),
            unarranged: None,
            exchanges: Vec::new(),
            time_upstream: Duration::ZERO,
        }
    }

    pub fn finish(&mut self) -> (Option<Unarranged>, Vec<Exchange>) {
        let unarranged = match (&self.responder, self.unarranged.take()) {
            (Responder::Fixtures(fixtures), Some(request)) => Some(fixtures.explain(request)),
            _ => None,
        };
        (unarranged, std::mem::take(&mut self.exchanges))
    }

    fn respond(&mut self, request: Request, chain: &Chain) -> (Result<Response, String>, Duration) {
        match &self.responder {
            Responder::Fixtures(fixtures) => match fixtures.serve(&request, &mut self.served) {
                Some(fixture) => (fixture.reply.clone(), fixture.delay),
                None => {
                    let error = format!("no fixture for {} {}", request.method, request.url);
                    self.unarranged.get_or_insert(request);
                    (Err(error), Duration::ZERO)
                }
            },
            Responder::Live(upstream) => {
                // Concurrent requests overlap in virtual time but are sent in turn, so real time needs its own bound.
                let patience = TIME_LIMIT.saturating_sub(chain.clock.now().waited.max(self.time_upstream));
                let start = Instant::now();
                let reply = chain.clock.unbilled(|| upstream(&request, patience));
                let delay = Duration::from_millis(start.elapsed().as_micros().div_ceil(1000) as u64);
                self.time_upstream += delay;
                let fixture = Fixture { method: request.method, url: request.url, reply: reply.clone(), delay };
                self.exchanges.push(Exchange { request_headers: request.headers, fixture });
                (reply, delay)
            }
        }
    }
}

pub(crate) async fn send(chain: &Chain, mut request: Request) -> Result<Response, String> {
    if !chain.service.may_fetch {
        let error = "this service may not send HTTP requests; add `[http] fetch = true` to crab.toml";
        // wasi:http carries only a code, and a tool may swallow the error.
        chain.log(format!("{error}\n").as_bytes());
        return Err(error.into());
    }
    if request.body.len() > MAX_BODY_BYTES {
        return Err(format!("the request's body is larger than {} MiB", MAX_BODY_BYTES >> 20));
    }
    request.method.make_ascii_uppercase();
    let (reply, delay) = lock(&chain.http).respond(request, chain);
    if !delay.is_zero() {
        tokio::time::sleep(delay.min(TIME_LIMIT)).await;
    }
    reply
}
