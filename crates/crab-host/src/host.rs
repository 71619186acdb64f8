//! A compiled component, ready to be called.
//!
//! Code that can be stopped runs about 15% slower on a parser, which is too much for a measurement. So a call first
//! runs on such code. If it ends by itself, its writes are undone and it is timed again on plain code, with the same
//! responses, clock and randomness. Given those it does the same work, so it is known to end.

use std::path::Path;
use std::sync::Arc;

use tokio::runtime::Runtime;
use wasmtime::{Cache, CacheConfig, Engine};

use crate::chain::Chain;
use crate::http::Responder;
use crate::image::{Entry, Image, Instrumentation};
use crate::ticker::Ticker;
use crate::{Call, Outcome};

/// Below this many microseconds, a call is mostly instantiation, and the checks vanish in the noise.
const WORTH_TIMING_AGAIN: u64 = 500;

/// What a host is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metering {
    Cpu,
    /// Counting instructions slows the code down, so this host's CPU figures mean nothing.
    Fuel,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the component cannot be compiled: {0:#}")]
    Compile(wasmtime::Error),
    #[error("the component imports something that this host does not have: {0:#}")]
    Link(wasmtime::Error),
    #[error("the component exports no tool and no wasi:http handler; mark a function with #[tool]")]
    NoTools,
    #[error("the host cannot start")]
    Start(#[from] std::io::Error),
}

/// How a component is called.
#[derive(Debug, PartialEq, Eq)]
pub enum Exports {
    Tools(Vec<String>),
    /// One `wasi:http` handler, which answers to any name.
    HttpHandler,
}

pub struct Host {
    stoppable: Arc<Image>,
    plain: Option<Arc<Image>>,
    runtime: Runtime,
    ticker: Ticker,
}

impl Host {
    /// Compiles `component`, or takes its code from `cache`, where it is filed under a digest of it and the compiler.
    pub fn load(component: &[u8], metering: Metering, cache: Option<&Path>) -> Result<Self, LoadError> {
        // The cache only saves time: a directory that cannot be written is no reason to fail.
        let cache = cache.and_then(|directory| Cache::new(CacheConfig::new().with_directory(directory).clone()).ok());
        let compile = |instrumentation| Image::compile(component, instrumentation, cache.clone()).map(Arc::new);
        let (stoppable, plain) = match metering {
            Metering::Cpu => std::thread::scope(|scope| {
                let plain = scope.spawn(|| compile(Instrumentation::None));
                (compile(Instrumentation::Checks), Some(plain.join().expect("compiling does not panic")))
            }),
            Metering::Fuel => (compile(Instrumentation::ChecksAndFuel), None),
        };
        let (stoppable, plain) = (stoppable?, plain.transpose()?);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        Ok(Self { ticker: Ticker::start(stoppable.pre.engine().clone())?, stoppable, plain, runtime })
    }

    pub fn exports(&self) -> Exports {
        match &self.stoppable.entry {
            Entry::Tools(tools) => Exports::Tools(tools.keys().cloned().collect()),
            Entry::HttpHandler(_) => Exports::HttpHandler,
        }
    }

    pub fn call(&self, mut call: Call<'_>) -> Outcome {
        // This thread's trap handling would otherwise be set up inside its first call, and be measured.
        Engine::tls_eager_initialize();
        self.ticker.set_profiling(call.profiled);
        let mut outcome = self.runtime.block_on(Chain::run(&self.stoppable, &call));
        let times_again = outcome.stop().is_none() && outcome.chain.total.cpu >= WORTH_TIMING_AGAIN && !call.profiled;
        if let Some(plain) = self.plain.as_ref().filter(|_| times_again) {
            call.database.iter().for_each(|database| database.undo_call(0));
            if let Responder::Live(_) = call.responder {
                call.responder = Responder::replaying(&outcome.exchanges);
            }
            let timed = self.runtime.block_on(Chain::run(plain, &call));
            outcome = Outcome { exchanges: outcome.exchanges, cpu_spent: outcome.cpu_spent + timed.cpu_spent, ..timed };
        }
        if let Some(database) = &call.database {
            outcome.result = database.end_call(0, outcome.result);
        }
        outcome
    }
}
