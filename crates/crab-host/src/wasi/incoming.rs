//! Calls a `wasi:http` handler as if it were a tool: the arguments describe a request, and the result its response.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;
use wasmtime::Store;
use wasmtime_wasi_http::p2::bindings::Proxy;
use wasmtime_wasi_http::p2::bindings::http::types::Scheme;
use wasmtime_wasi_http::{WasiBody, WasiHttpView};

use super::{collect_body, whole_body};
use crate::http::headers_as_text;
use crate::invocation::Invocation;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Arguments {
    method: Option<String>,
    /// A whole URL, or a path on `http://localhost`.
    #[serde(alias = "path")]
    url: Option<String>,
    headers: BTreeMap<String, String>,
    body: String,
}

pub async fn handle(
    store: &mut Store<Invocation>,
    handler: &Proxy,
    args: &str,
) -> wasmtime::Result<Result<String, String>> {
    let request = match request(args) {
        Ok(request) => request,
        Err(error) => return Ok(Err(format!("invalid arguments: {error}"))),
    };
    let scheme = if request.uri().scheme_str() == Some("https") { Scheme::Https } else { Scheme::Http };
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let request = store.data_mut().http().new_incoming_request(scheme, request)?;
    let response = store.data_mut().http().new_response_outparam(sender)?;
    // The guest blocks once the body's buffer is full, so something has to read while it runs.
    let reader = wasmtime_wasi::runtime::spawn(async {
        let response = receiver.await.map_err(|_| "the handler returned without a response")?;
        reply(response.map_err(|code| format!("the handler failed: {code}"))?).await
    });
    handler.wasi_http_incoming_handler().call_handle(&mut *store, request, response).await?;
    // Closes whatever the handler left open, or the reader would wait for it.
    store.data_mut().wasi = None;
    Ok(reader.await)
}

fn request(args: &str) -> Result<http::Request<WasiBody>, Box<dyn std::error::Error + Send + Sync>> {
    let Arguments { method, url, headers, body } = serde_json::from_str(args)?;
    let url = match url.as_deref().unwrap_or("/") {
        path if path.starts_with('/') => format!("http://localhost{path}"),
        url if url.contains("://") => url.to_owned(),
        other => return Err(format!("`{other}` is neither a URL nor a path that starts with /").into()),
    };
    let head = http::Request::builder().method(&*method.as_deref().unwrap_or("GET").to_ascii_uppercase()).uri(url);
    let head = headers.into_iter().fold(head, |head, (name, value)| head.header(name, value));
    Ok(head.body(whole_body(body.into()))?)
}

/// An error status is the tool's error, so that a mistyped path is not measured as a cheap success.
async fn reply(response: http::Response<WasiBody>) -> Result<String, String> {
    let (head, body) = response.into_parts();
    let body = collect_body(body).await?;
    let (status, body) = (head.status.as_u16(), String::from_utf8_lossy(&body));
    if status >= 400 {
        return Err(format!("status {status}: {body}"));
    }
    let headers: BTreeMap<_, _> = headers_as_text(&head.headers).into_iter().collect();
    Ok(json!({ "status": status, "headers": headers, "body": body }).to_string())
}
