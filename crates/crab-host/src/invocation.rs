//! One run of one tool: a new instance, its meter, and its share of the transaction.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::{Store, StoreContextMut, Trap, UpdateDeadline, WasmBacktrace};

use crate::chain::Chain;
use crate::clock::Moment;
use crate::image::Entry;
use crate::meter::Meter;
use crate::wasi::{self, Wasi};
use crate::{Failure, Stop, lock, profile};

const MAX_CHAIN_DEPTH: usize = 4;

type Reply = Result<String, String>;

/// The data of an instance's store.
pub struct Invocation {
    pub chain: Arc<Chain>,
    /// The tools that led here, outermost first.
    pub callers: Vec<String>,
    pub meter: Meter,
    pub panic_message: Option<String>,
    /// Made on first use, since most tools import nothing of WASI.
    pub wasi: Option<Box<Wasi>>,
    profiled_cpu: Duration,
}

impl Invocation {
    /// Runs `tool` from `start` on, and says when it ended.
    pub async fn run(
        chain: &Arc<Chain>,
        callers: Vec<String>,
        tool: &str,
        args: &str,
        start: Moment,
    ) -> (Result<String, Failure>, Moment) {
        let meter = Meter::start(tool, chain.budget(tool), chain.image.instrumentation, start);
        let this = Self {
            chain: chain.clone(),
            callers,
            meter,
            panic_message: None,
            wasi: None,
            profiled_cpu: Duration::ZERO,
        };
        let mut store = Store::new(chain.image.pre.engine(), this);
        // The innermost timeout is polled first, so each invocation of a chain gets to close its own account.
        let reply = tokio::time::timeout_at(chain.clock.deadline(), execute(&mut store, tool, args)).await;
        let fuel = if chain.image.counts_fuel() { u64::MAX - store.get_fuel().unwrap_or(0) } else { 0 };
        let mut this = store.into_data();

        let end = chain.clock.now();
        let result = match reply {
            Ok(Ok(reply)) => this.meter.check(end).map_err(Failure::from).and_then(|()| reply.map_err(Failure::Error)),
            Ok(Err(error)) => Err(this.explain(&error).into()),
            Err(_) => Err(Stop::TimeLimit.into()),
        };
        this.add_to_profile(end, Vec::new);
        let (used, reserved_mib_us) = this.meter.finish(end);
        chain.enter_run(tool, used, reserved_mib_us, fuel);
        (result, end)
    }

    /// Calls another tool on the guest's behalf.
    pub async fn call(&mut self, target: &str, args: &str) -> Result<Reply, Stop> {
        let service = &self.chain.service.name;
        let tool = match target.split_once('/') {
            Some((named, _)) if named != service => {
                return Ok(Err(format!("service `{named}` is unreachable: this host runs only `{service}`")));
            }
            Some((_, tool)) => tool,
            None => target,
        };
        let callers = [&self.callers[..], &[self.meter.tool().to_owned()]].concat();
        let depth = callers.len();
        if depth >= MAX_CHAIN_DEPTH {
            let path = callers.join(" > ");
            return Ok(Err(format!(
                "call depth exceeded: a chain is at most {MAX_CHAIN_DEPTH} deep ({path} > {tool})"
            )));
        }
        let start = self.check()?;
        let (mut result, end) = Box::pin(Self::run(&self.chain, callers, tool, args, start)).await;
        self.meter.exclude_child(end.cpu - start.cpu);
        if let Some(database) = &self.chain.database {
            result = database.end_call(depth, result);
        }
        match result {
            Ok(json) => Ok(Ok(json)),
            Err(Failure::Error(message)) => Ok(Err(message)),
            Err(Failure::Stopped(stop)) => Err(stop),
        }
    }

    pub fn check(&self) -> Result<Moment, Stop> {
        let now = self.chain.clock.now();
        self.meter.check(now).map(|()| now)
    }

    /// Gives the CPU since the last sample to `frames`, if the call is profiled.
    pub fn add_to_profile(&mut self, now: Moment, frames: impl FnOnce() -> Vec<String>) {
        let Some(profile) = &self.chain.profile else { return };
        let cpu = self.meter.cpu(now);
        let tools = self.callers.iter().map(String::as_str).chain([self.meter.tool()]);
        let stack = tools.map(|tool| format!("tool {tool}"));
        self.chain.clock.unbilled(|| lock(profile).add(stack.chain(frames()), cpu.saturating_sub(self.profiled_cpu)));
        self.profiled_cpu = cpu;
    }

    fn explain(&mut self, error: &wasmtime::Error) -> Stop {
        if let Some(stop) = error.downcast_ref::<Stop>() {
            return stop.clone();
        }
        let message = match (self.panic_message.take(), error.downcast_ref::<Trap>()) {
            (Some(panic), _) => panic.replacen(":\n", ": ", 1),
            (None, Some(trap)) => trap.to_string(),
            (None, None) => error.root_cause().to_string(),
        };
        Stop::Trap { tool: self.meter.tool().into(), message }
    }
}

async fn execute(store: &mut Store<Invocation>, tool: &str, args: &str) -> wasmtime::Result<Reply> {
    let image = store.data().chain.image.clone();
    store.limiter(|invocation| &mut invocation.meter);
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(on_tick);
    if image.counts_fuel() {
        store.set_fuel(u64::MAX)?;
    }
    match &image.entry {
        Entry::HttpHandler(handler) => {
            let instance = image.pre.instantiate_async(&mut *store).await?;
            let handler = handler.load(&mut *store, &instance)?;
            wasi::handle(store, &handler, args).await
        }
        Entry::Tools(tools) => {
            let Some(export) = tools.get(tool) else {
                let known: Vec<_> = tools.keys().map(String::as_str).collect();
                return Ok(Err(format!("no tool `{tool}`; the service has: {}", known.join(", "))));
            };
            let instance = image.pre.instantiate_async(&mut *store).await?;
            let function = instance.get_typed_func::<(&str,), (Reply,)>(&mut *store, export)?;
            Ok(function.call_async(store, (args,)).await?.0)
        }
    }
}

fn on_tick(mut store: StoreContextMut<'_, Invocation>) -> wasmtime::Result<UpdateDeadline> {
    let now = store.data().check()?;
    if store.data().chain.profile.is_some() {
        let backtrace = store.data().chain.clock.unbilled(|| WasmBacktrace::capture(&store));
        store.data_mut().add_to_profile(now, || profile::function_names(&backtrace));
    }
    Ok(UpdateDeadline::Continue(1))
}
