//! Starting, the chores that go on by themselves, and stopping.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use crabbox_wire::{FailureKind, Result};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::{App, Clouds, Coordinator, Settings, http};

const SWEEP: Duration = Duration::from_secs(1);
/// For requests and providers' calls to finish. Kubernetes allows 30 s by default.
const GRACE: Duration = Duration::from_secs(25);
/// Calls to providers at once. Others wait their turn.
const PROVIDER_THREADS: usize = 64;
/// Where the system allows it: every WebSocket, and several requests beside each.
const FILES: u64 = 65_536;

/// Serves until SIGTERM or SIGINT. `ready` hears the address once requests will be answered.
pub fn serve(listen: &str, settings: Settings, clouds: Clouds, ready: impl FnOnce(SocketAddr)) -> Result<()> {
    // The libraries' own events are left out, since some quote credentials.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), settings.log_level);
    let lines =
        tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false).log_internal_errors(false);
    let _ = tracing_subscriber::registry().with(lines.with_writer(std::io::stderr)).with(ours).try_init();
    crabbox_tree::sys::allow_many_files();
    crabbox_tree::sys::allow_files(FILES);

    let app = Arc::new(Coordinator::open(settings, clouds)?);
    let listener = TcpListener::bind(listen).map_err(|error| {
        FailureKind::Usage
            .because(format!("cannot listen on {listen}: {error}"))
            .hint("give --listen a free address and port, such as 127.0.0.1:8787")
    })?;
    let failed = |error| FailureKind::Other.because(format!("cannot serve: {error}"));
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.enable_all().max_blocking_threads(PROVIDER_THREADS).build().map_err(failed)?;
    let served = runtime.block_on(run(app, listener, ready));
    // A provider's call that is still going is left. Its claim lapses, and the next coordinator cleans up.
    runtime.shutdown_background();
    served.map_err(failed)
}

async fn run(app: App, listener: TcpListener, ready: impl FnOnce(SocketAddr)) -> std::io::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    listener.set_nonblocking(true)?;
    let (address, listener) = (listener.local_addr()?, tokio::net::TcpListener::from_std(listener)?);
    let failed = |refusal: crate::Refusal| std::io::Error::other(refusal.message);
    if app.store.is_exclusive {
        app.take_over().await.map_err(failed)?;
    }
    let store = if app.store.is_exclusive { "sqlite" } else { "postgres" };
    tracing::info!(%address, store, id = app.store.id, version = env!("CARGO_PKG_VERSION"), "listening");
    if !address.ip().is_loopback() {
        tracing::warn!("this is plain HTTP, so let only a proxy that adds TLS reach it");
    }
    ready(address);

    let mut signalled = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let seldom = app.settings.reconcile_interval;
    tokio::select! {
        () = http::listener::accept(listener, &app, http::router(app.clone())) => {}
        () = every(SWEEP, || app.sweep()) => {}
        () = every(seldom, || app.reconcile()) => {}
        () = every(seldom, || app.prune()) => {}
        () = signalled() => {}
    }
    tracing::info!("stopping");
    app.stop.send_replace(true);
    tokio::select! {
        () = app.stop.closed() => tracing::info!("stopped"),
        () = tokio::time::sleep(GRACE) => tracing::warn!("stopped with work unfinished"),
        () = signalled() => tracing::warn!("stopped at once"),
    }
    Ok(())
}

/// A chore that fails has logged why, and is tried again at its next turn.
async fn every<Chore: Future>(pause: Duration, chore: impl Fn() -> Chore) {
    loop {
        chore().await;
        tokio::time::sleep(pause).await;
    }
}
