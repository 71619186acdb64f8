//! Accepting connections. axum's own loop would let a silent peer hold one for ever.

use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;

use crate::App;

/// For a request's head to arrive, and so also for an idle connection. Proxies commonly keep theirs for 60 s.
const HEAD_PATIENCE: Duration = Duration::from_secs(95);
const LARGEST_HEAD: usize = 64 << 10;
const RETRY: Duration = Duration::from_millis(100);

/// It never returns. Once the coordinator is stopping, each connection ends after the request that it is serving.
pub async fn accept(listener: TcpListener, app: &App, router: Router) {
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::error!(%error, "cannot accept a connection");
                tokio::time::sleep(RETRY).await;
                continue;
            }
        };
        let _ = stream.set_nodelay(true);
        let (routes, stopper) = (TowerToHyperService::new(router.clone()), app.clone());
        let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
            request.extensions_mut().insert(peer);
            routes.call(request)
        });
        app.spawn(async move {
            let mut builder = http1::Builder::new();
            builder.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE).max_buf_size(LARGEST_HEAD);
            let mut connection =
                std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
            tokio::select! {
                _ = &mut connection => return,
                () = stopper.stopping() => connection.as_mut().graceful_shutdown(),
            }
            let _ = connection.await;
        });
    }
}
