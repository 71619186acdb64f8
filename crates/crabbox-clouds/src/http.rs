//! Blocking HTTP, with limits on time and size.

use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::http::{Request, Response};
use ureq::typestate::AgentScope;
use ureq::{Agent, AsSendBody};

use crate::refusal::{Answer, Reason, Refusal};

const LARGEST_REPLY: u64 = 32 << 20;

pub fn settings() -> ConfigBuilder<AgentScope> {
    crabbox_http::settings().timeout_global(Some(Duration::from_secs(90)))
}

pub fn send(agent: &Agent, request: ureq::http::Result<Request<impl AsSendBody>>) -> Answer<Response<String>> {
    let request = request.map_err(|error| Refusal::new(Reason::Other, format!("cannot make a request: {error}")))?;
    let host = request.uri().host().unwrap_or_default().to_owned();
    let unanswered = |error| Refusal::new(Reason::Unanswered, format!("no answer from {host}: {error}"));
    let (head, mut body) = agent.run(request).map_err(unanswered)?.into_parts();
    let text = body.with_config().limit(LARGEST_REPLY).lossy_utf8(true).read_to_string().map_err(unanswered)?;
    Ok(Response::from_parts(head, text))
}

/// For a reply that is not in the service's own form, as from a proxy or a load balancer.
pub fn unexpected(service: &str, reply: &Response<String>) -> Refusal {
    let reason = match reply.status().as_u16() {
        429 => Reason::Busy,
        500.. => Reason::Unanswered,
        _ => Reason::Other,
    };
    Refusal::new(reason, format!("cannot read the answer from {service}, whose status is {}", reply.status()))
}
