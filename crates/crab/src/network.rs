//! Real HTTP, for `--live-http` and for a context's rates.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use crab_host::http::{MAX_BODY_BYTES, Request, Responder, Response, headers_as_text};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, AsSendBody};

pub fn agent() -> Agent {
    Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .user_agent(concat!("crab/", env!("CARGO_PKG_VERSION")))
        .allow_non_standard_methods(true)
        .build()
        .into()
}

pub fn live() -> Responder {
    let agent = agent();
    Responder::Live(Arc::new(move |request, timeout| {
        // A body, even an empty one, is announced in a header that a GET should not carry.
        let has_body = !request.body.is_empty() || matches!(&*request.method, "POST" | "PUT" | "PATCH");
        let response =
            if has_body { send(&agent, request, &request.body, timeout) } else { send(&agent, request, (), timeout) };
        response.map_err(|error| format!("the request failed: {error}"))
    }))
}

/// The guest sees each status and redirect as it came, just as it would a fixture's.
fn send(agent: &Agent, request: &Request, body: impl AsSendBody, timeout: Duration) -> Result<Response> {
    let head = http::Request::builder().method(&*request.method).uri(&request.url);
    let head = request.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
    let request = agent.configure_request(head.body(body)?);
    let request = request.http_status_as_error(false).max_redirects(0).timeout_global(Some(timeout)).build();
    let (head, body) = agent.run(request)?.into_parts();
    let body = body.into_with_config().limit(MAX_BODY_BYTES as u64).read_to_vec()?;
    Ok(Response { status: head.status.as_u16(), headers: headers_as_text(&head.headers), body: body.into() })
}
