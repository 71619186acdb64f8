//! A standard `wasi:http` component, with nothing of crab in it.
//!
//! `/echo` returns the request's body, `/wait/MILLISECONDS` sleeps, and `/relay/HOST/PATH` fetches that page.

#![cfg(target_arch = "wasm32")]

use std::io::{Read, Write};

use wasip2::clocks::monotonic_clock;
use wasip2::exports::http::incoming_handler::Guest;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    Fields, IncomingBody, IncomingRequest, OutgoingBody, OutgoingRequest, OutgoingResponse, ResponseOutparam, Scheme,
};

struct Server;

wasip2::http::proxy::export!(Server);

impl Guest for Server {
    fn handle(request: IncomingRequest, out: ResponseOutparam) {
        let (status, content) = route(&request).unwrap_or_else(|error| (502, error.into_bytes()));
        let response = OutgoingResponse::new(Fields::new());
        response.set_status_code(status).expect("the status is valid");
        let body = response.body().expect("the body is taken once");
        ResponseOutparam::set(out, Ok(response));
        body.write().expect("the stream is taken once").write_all(&content).expect("the client is listening");
        OutgoingBody::finish(body, None).expect("no length was promised");
    }
}

fn route(request: &IncomingRequest) -> Result<(u16, Vec<u8>), String> {
    let path = request.path_with_query().unwrap_or_default();
    if path == "/echo" {
        Ok((200, read(request.consume().expect("the body is taken once"))?))
    } else if let Some(milliseconds) = path.strip_prefix("/wait/").and_then(|text| text.parse::<u64>().ok()) {
        monotonic_clock::subscribe_duration(milliseconds.saturating_mul(1_000_000)).block();
        Ok((200, b"done".to_vec()))
    } else if let Some((host, path)) = path.strip_prefix("/relay/").and_then(|rest| rest.split_once('/')) {
        fetch(host, &format!("/{path}"))
    } else {
        Ok((404, b"no such page".to_vec()))
    }
}

fn fetch(host: &str, path: &str) -> Result<(u16, Vec<u8>), String> {
    let request = OutgoingRequest::new(Fields::new());
    request
        .set_scheme(Some(&Scheme::Https))
        .and_then(|()| request.set_authority(Some(host)))
        .and_then(|()| request.set_path_with_query(Some(path)))
        .map_err(|()| "invalid address")?;
    let pending = outgoing_handler::handle(request, None).map_err(|error| error.to_string())?;
    pending.subscribe().block();
    let response = pending.get().expect("it is ready").expect("it is taken once").map_err(|error| error.to_string())?;
    Ok((response.status(), read(response.consume().expect("the body is taken once"))?))
}

fn read(body: IncomingBody) -> Result<Vec<u8>, String> {
    let mut content = Vec::new();
    body.stream().expect("the stream is taken once").read_to_end(&mut content).map_err(|error| error.to_string())?;
    Ok(content)
}
