//! The WebSocket at `/v1/control`.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crabbox_api::{CONTROL_PROTOCOL, ClientFrame, ServerFrame};
use tungstenite::client::{IntoClientRequest, client_with_config};
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{Message, WebSocket};
use ureq::unversioned::resolver::{DefaultResolver, Resolver};
use ureq::unversioned::transport::time::Instant;
use ureq::unversioned::transport::{ConnectionDetails, Connector, DefaultConnector, NextTimeout, TransportAdapter};

use crate::client::{CONNECT_PATIENCE, MAX_ANSWER_BYTES};
use crate::{Client, Error, Result};

/// After any error it is dropped, and its owner goes on over HTTP.
pub(crate) struct Control {
    socket: WebSocket<TransportAdapter>,
    client: Client,
}

impl Control {
    pub fn open(client: &Client) -> Result<Self> {
        let (address, lost) =
            (format!("{}/v1/control", client.url()), |cause: String| Error::of_link(client.url(), cause));
        let mut request = address.replacen("http", "ws", 1).into_client_request().map_err(|it| lost(it.to_string()))?;
        request.headers_mut().extend(client.headers()?);
        let mut stream = connect(client, &address).map_err(|it| lost(it.to_string()))?;
        stream.set_timeout(after(CONNECT_PATIENCE));
        let config = WebSocketConfig::default().max_message_size(Some(MAX_ANSWER_BYTES));
        let (socket, _) = client_with_config(request, stream, Some(config)).map_err(|it| lost(it.to_string()))?;
        let mut control = Self { socket, client: client.clone() };
        match control.receive(CONNECT_PATIENCE)? {
            Some(ServerFrame::Hello { protocol: CONTROL_PROTOCOL, .. }) => Ok(control),
            _ => Err(lost("its WebSocket speaks another protocol".into())),
        }
    }

    pub fn send(&mut self, frame: &ClientFrame) -> Result<()> {
        self.socket.get_mut().set_timeout(after(CONNECT_PATIENCE));
        let text = serde_json::to_string(frame).expect("a frame serializes");
        self.socket.send(Message::text(text)).map_err(|cause| Error::of_link(self.client.url(), cause))
    }

    /// None if no frame comes in time.
    pub fn receive(&mut self, patience: Duration) -> Result<Option<ServerFrame>> {
        self.socket.get_mut().set_timeout(after(patience));
        loop {
            match self.socket.read() {
                Ok(Message::Text(text)) => return self.client.parse(text.as_bytes()).map(Some),
                Ok(_) => {}
                Err(tungstenite::Error::Io(error)) if is_timeout(&error) => return Ok(None),
                Err(cause) => return Err(Error::of_link(self.client.url(), cause)),
            }
        }
    }
}

/// A connection like those of the client's requests, with the same proxy and the same trust.
fn connect(client: &Client, address: &str) -> std::result::Result<TransportAdapter, ureq::Error> {
    let uri = address.parse().map_err(|_| ureq::Error::BadUri(address.into()))?;
    let (config, resolver, timeout) = (client.agent.config(), DefaultResolver::default(), after(CONNECT_PATIENCE));
    let is_proxied = config.proxy().is_some_and(|proxy| !proxy.is_no_proxy(&uri));
    let connector = DefaultConnector::new();
    let details = ConnectionDetails {
        uri: &uri,
        addrs: if is_proxied { resolver.empty() } else { resolver.resolve(&uri, config, timeout)? },
        config,
        request_level: false,
        resolver: &resolver,
        now: Instant::now(),
        timeout,
        current_time: Arc::new(Instant::now),
        run_connector: Arc::new(move |details| connector.connect(details, None)?.ok_or(ureq::Error::ConnectionFailed)),
        register_shutdown: Arc::new(|_| Ok(())),
    };
    Ok(TransportAdapter::new((details.run_connector)(&details)?, details.current_time.clone()))
}

fn after(patience: Duration) -> NextTimeout {
    NextTimeout { after: patience.into(), ..NextTimeout::default() }
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.get_ref().and_then(|inner| inner.downcast_ref()), Some(ureq::Error::Timeout(_)))
}
