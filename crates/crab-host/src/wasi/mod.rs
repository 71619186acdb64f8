//! WASI for components built without the SDK: the chain's clock, randomness and log, and no files, environment or
//! sockets.

mod incoming;
mod outgoing;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
pub use incoming::handle;
use rand::RngExt;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::chain::Chain;
use crate::http::MAX_BODY_BYTES;
use crate::invocation::Invocation;

const CLOCK_RESOLUTION: Duration = Duration::from_micros(1);
const LOG_WRITE_BYTES: usize = 64 * 1024;

pub struct Wasi {
    context: WasiCtx,
    http: WasiHttpCtx,
    table: ResourceTable,
    world: World,
}

/// The chain, in the roles that WASI asks for.
#[derive(Clone)]
struct World(Arc<Chain>);

impl Invocation {
    fn wasi(&mut self) -> &mut Wasi {
        self.wasi.get_or_insert_with(|| {
            let world = World(self.chain.clone());
            let context = WasiCtx::builder()
                .wall_clock(world.clone())
                .monotonic_clock(world.clone())
                .secure_random(self.chain.fork_random())
                .insecure_random(self.chain.fork_random())
                .insecure_random_seed(self.chain.fork_random().random())
                .stdout(world.clone())
                .stderr(world.clone())
                .allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false)
                .build();
            Box::new(Wasi { context, http: WasiHttpCtx::new(), table: ResourceTable::new(), world })
        })
    }
}

impl WasiView for Invocation {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let wasi = self.wasi();
        WasiCtxView { ctx: &mut wasi.context, table: &mut wasi.table }
    }
}

impl WasiHttpView for Invocation {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let wasi = self.wasi();
        WasiHttpCtxView { ctx: &mut wasi.http, table: &mut wasi.table, hooks: &mut wasi.world }
    }
}

impl HostWallClock for World {
    fn resolution(&self) -> Duration {
        CLOCK_RESOLUTION
    }

    fn now(&self) -> Duration {
        self.0.guest_time()
    }
}

impl HostMonotonicClock for World {
    fn resolution(&self) -> u64 {
        CLOCK_RESOLUTION.as_nanos() as u64
    }

    fn now(&self) -> u64 {
        self.0.clock.read_for_guest().as_nanos() as u64
    }
}

impl IsTerminal for World {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for World {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3, which is not linked, writes through this.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

impl OutputStream for World {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.log(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(LOG_WRITE_BYTES)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for World {
    async fn ready(&mut self) {}
}

fn whole_body(bytes: Bytes) -> WasiBody {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}

async fn collect_body(body: WasiBody) -> Result<Bytes, String> {
    match Limited::new(body, MAX_BODY_BYTES).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) => Err(format!("the body is unfinished or larger than {} MiB: {error}", MAX_BODY_BYTES >> 20)),
    }
}
