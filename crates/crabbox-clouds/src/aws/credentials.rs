//! AWS's standard chain of credentials: variables, profiles, SSO, web identity, a container's or an instance's role.

use std::error::Error;

use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use crabbox_providers::Context;
use crabbox_wire::{FailureKind, Result};

use crate::http;

pub const HINT: &str = "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run `aws sso login`";

pub fn load(context: Context, region: &str) -> Result<Credentials> {
    // The chain's first link, which needs no runtime.
    let [id, secret, token] =
        ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].map(|name| context.variable(&[name]));
    if let (Some(id), Some(secret)) = (id, secret) {
        return Ok(Credentials::new(id, secret, token.map(Into::into), None, "environment"));
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let found = runtime.map_err(|error| FailureKind::Other.because(error))?.block_on(async {
        let client = http_client_fn(|settings, _| SharedHttpConnector::new(Blocking(settings.clone())));
        let loader = aws_config::defaults(BehaviorVersion::latest()).region(Region::new(region.to_owned()));
        match loader.http_client(client).load().await.credentials_provider() {
            Some(chain) => chain.provide_credentials().await,
            None => Err(CredentialsError::not_loaded_no_source()),
        }
    });
    found.map_err(|error| {
        let causes = std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string);
        let message = match error {
            CredentialsError::CredentialsNotLoaded(_) => "there are no credentials for AWS".to_owned(),
            _ => format!("cannot load the credentials for AWS: {}", causes.collect::<Vec<_>>().join(": ")),
        };
        FailureKind::Credentials.because(message).hint(HINT)
    })
}

/// Lends the chain our own HTTP client, so that the program holds only one. Nothing else runs while it blocks.
#[derive(Debug)]
struct Blocking(HttpConnectorSettings);

impl Blocking {
    fn send(&self, request: HttpRequest) -> Result<HttpResponse, Box<dyn Error + Send + Sync>> {
        let request = request.try_into_http1x()?.map(|body| body.bytes().unwrap_or_default().to_vec());
        let mut settings = http::settings().timeout_recv_response(self.0.read_timeout());
        if let Some(timeout) = self.0.connect_timeout() {
            settings = settings.timeout_connect(Some(timeout));
        }
        // Only a container's or an instance's own service speaks plain HTTP, and no proxy can reach that.
        if request.uri().scheme_str() == Some("http") {
            settings = settings.proxy(None);
        }
        let agent = settings.build().into();
        let reply = match request.method().as_str() {
            "GET" => http::send(&agent, Ok(request.map(drop))),
            _ => http::send(&agent, Ok(request)),
        };
        Ok(reply.map_err(|refusal| refusal.message)?.map(SdkBody::from).try_into()?)
    }
}

impl HttpConnector for Blocking {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::ready(self.send(request).map_err(ConnectorError::io))
    }
}
