//! Requests to the routes under `/v1`.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use crabbox_api::{EventQuery, EventsReply, Health, MAX_EVENTS, OWNER_HEADER};
use crabbox_config::{BrokerUrl, Scalar};
use crabbox_tree::sys;
use crabbox_wire::FailureKind;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, Request};
use ureq::{Agent, Proxy};

use crate::{Credentials, Error, Result, Token};

pub(crate) const CONNECT_PATIENCE: Duration = Duration::from_secs(3);
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
/// A log is at most 8 MiB, and JSON may spell a byte with six.
pub(crate) const MAX_ANSWER_BYTES: usize = 64 << 20;
/// How often, and after how long at most, a request is repeated for a coordinator that is busy.
const RETRIES: usize = 4;
const LONGEST_PAUSE: u64 = 3;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Clones share connections and the token. A route is given as its parts, which are escaped.
#[derive(Clone)]
pub struct Client {
    pub(crate) agent: Agent,
    shared: Arc<Shared>,
    patience: Duration,
}

struct Shared {
    credentials: Credentials,
    token: Mutex<Option<String>>,
    git_email: OnceLock<Option<String>>,
}

impl Client {
    pub fn new(credentials: Credentials) -> Result<Self> {
        BrokerUrl::parse(&credentials.url).map_err(|expected| FailureKind::Usage.because(expected))?.check_private()?;
        let config = crabbox_http::settings()
            // Plain HTTP is for this machine, and a proxy would take the token elsewhere.
            .proxy(credentials.url.starts_with("https:").then(Proxy::try_from_env).flatten())
            .timeout_connect(Some(CONNECT_PATIENCE))
            .build();
        let shared = Shared { credentials, token: Mutex::default(), git_email: OnceLock::new() };
        Ok(Self { agent: config.into(), shared: shared.into(), patience: PATIENCE })
    }

    /// One that waits this long for each answer.
    #[must_use]
    pub fn within(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    pub fn url(&self) -> &str {
        &self.shared.credentials.url
    }

    pub fn get<T: DeserializeOwned>(&self, route: &[&str], query: &impl Serialize) -> Result<T> {
        self.parse(&self.send(Method::GET, &self.address(route, query), None)?)
    }

    pub fn get_bytes(&self, route: &[&str]) -> Result<Vec<u8>> {
        self.send(Method::GET, &self.address(route, &()), None)
    }

    pub fn post<T: DeserializeOwned>(&self, route: &[&str], body: &impl Serialize) -> Result<T> {
        self.parse(&self.send(Method::POST, &self.address(route, &()), Some(&json(body)))?)
    }

    pub fn put<T: DeserializeOwned>(&self, route: &[&str], body: &impl Serialize) -> Result<T> {
        self.parse(&self.send(Method::PUT, &self.address(route, &()), Some(&json(body)))?)
    }

    pub fn delete<T: DeserializeOwned>(&self, route: &[&str]) -> Result<T> {
        self.parse(&self.send(Method::DELETE, &self.address(route, &()), None)?)
    }

    /// Whether it has more than the routes that every coordinator has.
    pub fn has_extras(&self) -> Result<bool> {
        match self.get(&["health"], &())? {
            Health { ok: true, extras, .. } => Ok(extras > 0),
            _ => Err(Error::of_link(self.url(), "it says that it is not healthy")),
        }
    }

    /// The next page of a run's events. Only an empty one means that there are no more yet.
    pub fn events(&self, run: &str, after: u64) -> Result<EventsReply> {
        let mut page: EventsReply = self.get(&["runs", run, "events"], &EventQuery { after, limit: MAX_EVENTS })?;
        page.events.retain(|it| it.event.seq > after);
        Ok(page)
    }

    pub(crate) fn headers(&self) -> Result<HeaderMap> {
        let Shared { credentials, token, git_email } = &*self.shared;
        let mut token = sys::locked(token);
        if token.is_none() {
            *token = credentials.resolve_token()?;
        }
        let mut pairs = credentials.headers.clone();
        pairs.extend(token.iter().map(|token| ("authorization".into(), format!("Bearer {token}"))));
        if token.is_some() && pairs.iter().all(|(name, _)| name != OWNER_HEADER) {
            let email = git_email.get_or_init(|| credentials.git_email());
            pairs.extend(email.clone().map(|email| (OWNER_HEADER.into(), email)));
        }
        let checked = |(name, value): (String, String)| {
            let bad =
                || FailureKind::Usage.because(format!("the setting for {name} cannot be sent in a header")).into();
            HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value).ok()).ok_or_else(bad)
        };
        pairs.into_iter().map(checked).collect()
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self, answer: &[u8]) -> Result<T> {
        let answer = if answer.is_empty() { b"{}" } else { answer };
        crabbox_api::parse(answer).map_err(|error| {
            let failure = FailureKind::Other.because(format!("cannot read the answer of {}: {error}", self.url()));
            failure.hint("check that this is a coordinator's URL").into()
        })
    }

    fn address(&self, route: &[&str], query: &impl Serialize) -> String {
        let path = Vec::from_iter(route.iter().map(|part| utf8_percent_encode(part, ESCAPED).to_string())).join("/");
        let query = serde_urlencoded::to_string(query).expect("a query serializes");
        format!("{}/v1/{path}{}{query}", self.url(), if query.is_empty() { "" } else { "?" })
    }

    fn send(&self, method: Method, address: &str, body: Option<&[u8]>) -> Result<Vec<u8>> {
        let token = &self.shared.credentials.token;
        // A token that was printed a while ago may have run out.
        let mut may_renew = matches!(token, Token::PrintedBy(_)) && sys::locked(&self.shared.token).is_some();
        let mut retries = 0..RETRIES;
        loop {
            let mut request = Request::new(());
            (*request.method_mut(), *request.headers_mut()) = (method.clone(), self.headers()?);
            *request.uri_mut() = address.parse().map_err(|error| FailureKind::Usage.because(error))?;
            let (head, answer) = self.exchange(request, body).map_err(|cause| Error::of_link(self.url(), cause))?;
            if head.status.is_success() {
                return Ok(answer);
            }
            let error = Error::of_answer(self.url(), head.status.as_u16(), &answer, !matches!(token, Token::Missing));
            let asked = head.headers.get("retry-after").and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
            match head.status.as_u16() {
                401 if std::mem::take(&mut may_renew) => *sys::locked(&self.shared.token) = None,
                429 | 503 if error.code != "cost_limit_exceeded" && retries.next().is_some() => {
                    std::thread::sleep(Duration::from_millis(asked.map_or(250, |it| it.min(LONGEST_PAUSE) * 1000)))
                }
                _ => return Err(error),
            }
        }
    }

    fn exchange(
        &self,
        mut request: Request<()>,
        body: Option<&[u8]>,
    ) -> std::result::Result<(ureq::http::response::Parts, Vec<u8>), ureq::Error> {
        if body.is_some() {
            request.headers_mut().insert("content-type", HeaderValue::from_static("application/json"));
        }
        let request = self.agent.configure_request(request).timeout_global(Some(self.patience)).build();
        let response = match body {
            Some(body) => self.agent.run(request.map(|()| body)),
            None => self.agent.run(request),
        };
        let (head, answer) = response?.into_parts();
        Ok((head, answer.into_with_config().limit(MAX_ANSWER_BYTES as u64).read_to_vec()?))
    }
}

fn json(body: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(body).expect("a request serializes")
}
