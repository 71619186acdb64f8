//! `wasi:http` requests from the guest, sent the same way as the SDK's.

use std::time::Duration;

use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use super::{World, collect_body, whole_body};
use crate::chain::Chain;
use crate::http::{Request, headers_as_text, send};

type Done = Box<dyn Future<Output = Result<(), Error>> + Send>;
type Sent = Result<(http::Response<WasiBody>, Done), Error>;

impl WasiHttpHooks for World {
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _response_read: Done,
    ) -> Box<dyn Future<Output = Sent> + Send> {
        let chain = self.0.clone();
        let patience = options.and_then(|options| options.first_byte_timeout).unwrap_or(Duration::MAX);
        Box::new(async move {
            let response = exchange(&chain, request, patience).await?;
            Ok((response, Box::new(async { Ok(()) }) as Done))
        })
    }
}

async fn exchange(
    chain: &Chain,
    request: http::Request<WasiBody>,
    patience: Duration,
) -> Result<http::Response<WasiBody>, Error> {
    let failed = |message: String| Error::InternalError(Some(message));
    let (head, body) = request.into_parts();
    let request = Request {
        method: head.method.to_string(),
        url: head.uri.to_string(),
        headers: headers_as_text(&head.headers),
        body: collect_body(body).await.map_err(failed)?.into(),
    };
    let response = tokio::time::timeout(patience, send(chain, request)).await;
    let response = response.map_err(|_| Error::ConnectionReadTimeout)?.map_err(failed)?;
    let head = http::Response::builder().status(response.status);
    let head = response.headers.into_iter().fold(head, |head, (name, value)| head.header(name, value));
    head.body(whole_body(response.body)).map_err(|error| failed(error.to_string()))
}
