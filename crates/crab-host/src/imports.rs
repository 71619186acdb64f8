//! The host's side of `service.wit`.

use std::time::Duration;

use self::crab::service::{budget, clock, database, http, log, random, tools};
use crate::clock::{TIME_LIMIT, micros, thread_cpu};
use crate::database::Allowance;
use crate::invocation::Invocation;
use crate::{Resource, Statement, Stop, lock};

wasmtime::component::bindgen!({
    path: "../crab-sdk/wit",
    world: "host",
    imports: { default: async | trappable },
});

pub use self::crab::service::database::{Answer, Value};

const IDENTITY: &str = "local";
const MAX_RANDOM_BYTES: u32 = 64 << 20;
const MAX_PANIC_CHARS: usize = 4096;

type Fallible<T> = wasmtime::Result<Result<T, String>>;

impl database::Host for Invocation {
    async fn run(&mut self, sql: String, params: Vec<Value>) -> Fallible<Answer> {
        let Some(database) = self.chain.database.clone() else {
            return Ok(Err("this service has no database; add `[database] migrations = \"DIR\"` to crab.toml".into()));
        };
        let start = self.check()?;
        self.add_to_profile(start, Vec::new);
        let allowance = Allowance {
            read: self.meter.rows_left(Resource::Read),
            written: self.meter.rows_left(Resource::Written),
            until_thread_cpu: self.meter.cpu_left(start) + thread_cpu(),
        };
        let run = database.run_for_guest(self.callers.len(), &sql, &params, allowance, self.chain.fork_seed());
        self.meter.add_rows(run.read, run.written);
        let (read, written, tables) = (run.read, run.written, run.tables);
        lock(&self.chain.statements)
            .add(&sql, Statement { executions: 1, read, written, tables, ..Default::default() });
        let end = self.check()?;
        self.add_to_profile(end, || vec![format!("SQL {sql}")]);
        match run.answer {
            // The callers' writes went with it, so none of them can be allowed to carry on.
            Err(error) if run.lost_transaction => {
                let message = format!("a statement rolled the whole transaction back: {error}");
                Err(Stop::Trap { tool: self.meter.tool().into(), message }.into())
            }
            answer => Ok(answer),
        }
    }
}

impl http::Host for Invocation {
    async fn send(&mut self, request: http::Request) -> Fallible<http::Response> {
        let http::Request { method, url, headers, body } = request;
        let response = crate::http::send(&self.chain, crate::http::Request { method, url, headers, body }).await;
        self.check()?;
        Ok(response.map(|crate::http::Response { status, headers, body }| http::Response {
            status,
            headers,
            body: body.into(),
        }))
    }
}

impl tools::Host for Invocation {
    async fn call(&mut self, tool: String, args: String) -> Fallible<String> {
        Ok(Invocation::call(self, &tool, &args).await?)
    }

    async fn caller(&mut self) -> wasmtime::Result<tools::Origin> {
        Ok(tools::Origin { identity: IDENTITY.into(), tool: self.callers.last().cloned() })
    }
}

impl clock::Host for Invocation {
    async fn now(&mut self) -> wasmtime::Result<u64> {
        Ok(micros(self.chain.guest_time()))
    }

    async fn sleep(&mut self, milliseconds: u64) -> wasmtime::Result<()> {
        tokio::time::sleep(Duration::from_millis(milliseconds).min(TIME_LIMIT)).await;
        self.check()?;
        Ok(())
    }
}

impl random::Host for Invocation {
    async fn bytes(&mut self, length: u32) -> wasmtime::Result<Vec<u8>> {
        wasmtime::ensure!(length <= MAX_RANDOM_BYTES, "asked for {length} random bytes; at most {MAX_RANDOM_BYTES}");
        let mut bytes = vec![0; length as usize];
        self.chain.fill_random(&mut bytes);
        Ok(bytes)
    }
}

impl log::Host for Invocation {
    async fn write(&mut self, message: String) -> wasmtime::Result<()> {
        self.chain.log(format!("{}: {message}\n", self.meter.tool()).as_bytes());
        Ok(())
    }

    async fn panicked(&mut self, message: String) -> wasmtime::Result<()> {
        self.panic_message = Some(message.chars().take(MAX_PANIC_CHARS).collect());
        Ok(())
    }
}

impl budget::Host for Invocation {
    async fn limit(&mut self, limits: budget::Limits) -> wasmtime::Result<()> {
        let now = self.chain.clock.now();
        for (resource, limit) in Resource::ALL.into_iter().zip([limits.cpu, limits.read, limits.written, limits.memory])
        {
            if let Some(limit) = limit.filter(|_| !self.chain.lifted) {
                self.meter.lower(resource, limit, now);
            }
        }
        Ok(self.meter.check(now)?)
    }
}
