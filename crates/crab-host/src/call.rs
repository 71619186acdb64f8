//! What goes into a call, and what comes out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use crate::clock::TIME_LIMIT;
use crate::http::{Exchange, Responder, Unarranged};
use crate::{Budget, ChainUsage, Database, Profile, Resource, Statements, Usage};

/// What `crab.toml` tells the host.
#[derive(Clone, Debug, Default)]
pub struct Service {
    pub name: String,
    pub budgets: BTreeMap<String, Budget>,
    pub may_fetch: bool,
}

impl Service {
    pub fn budget(&self, tool: &str) -> Budget {
        self.budgets.get(tool).copied().unwrap_or(Budget::DEFAULT)
    }
}

/// The time at which a call starts and the random numbers that it draws, in the guest and in its SQL.
#[derive(Clone, Copy, Debug)]
pub struct Seed {
    /// Since the Unix epoch.
    pub time: Duration,
    pub random: u64,
}

impl Seed {
    /// 2025-01-01T00:00:00Z.
    pub const FIXED: Self = Self { time: Duration::from_secs(1_735_689_600), random: 0 };

    pub fn fresh() -> Self {
        Self { time: std::time::UNIX_EPOCH.elapsed().unwrap_or_default(), random: rand::random() }
    }

    /// The seed of a later call, whose clock starts after the earlier ones must have ended.
    pub fn after(self, calls: u32) -> Self {
        Self { time: self.time + TIME_LIMIT * calls, random: self.random.wrapping_add(calls.into()) }
    }
}

pub struct Call<'a> {
    pub tool: &'a str,
    /// A JSON object.
    pub args: &'a str,
    pub service: Arc<Service>,
    pub database: Option<Database>,
    pub responder: Responder,
    pub seed: Seed,
    /// Raises every budget to at least [`Budget::LIFTED`], and lets no code lower it.
    pub lifted: bool,
    /// Samples the guest's stacks into [`Outcome::profile`].
    pub profiled: bool,
}

impl<'a> Call<'a> {
    /// A call with the default budget, no database and no HTTP.
    pub fn new(tool: &'a str, args: &'a str) -> Self {
        Self {
            tool,
            args,
            service: Arc::default(),
            database: None,
            responder: Responder::Fixtures(Arc::default()),
            seed: Seed::FIXED,
            lifted: false,
            profiled: false,
        }
    }
}

#[derive(Debug)]
pub struct Outcome {
    /// The tool's JSON result.
    pub result: Result<String, Failure>,
    /// The entry invocation alone.
    pub own: Usage,
    pub chain: ChainUsage,
    /// The most that any one invocation of each tool used.
    pub by_tool: BTreeMap<String, Usage>,
    pub statements: Statements,
    /// The chain's CPU time and its waiting. Time lost to other processes is no part of it.
    pub elapsed: Duration,
    /// The CPU that the guest really took, which is about double for a call that was timed again.
    pub cpu_spent: Duration,
    /// Present with [`Metering::Fuel`](crate::Metering::Fuel).
    pub fuel: Option<Fuel>,
    /// The first request that no fixture answered, whatever the tool made of it.
    pub unarranged: Option<Unarranged>,
    /// The live requests, in order.
    pub exchanges: Vec<Exchange>,
    pub log: String,
    pub profile: Option<Profile>,
}

impl Outcome {
    /// What went wrong. An unarranged request comes first, as it is the likely cause of anything that followed.
    pub fn error(&self) -> Option<String> {
        match (&self.unarranged, &self.result) {
            (Some(request), Err(Failure::Stopped(stop))) => Some(format!("{request}; then {stop}")),
            (Some(request), _) => Some(request.to_string()),
            (None, result) => result.as_ref().err().map(Failure::to_string),
        }
    }

    pub fn stop(&self) -> Option<&Stop> {
        if let Err(Failure::Stopped(stop)) = &self.result { Some(stop) } else { None }
    }
}

/// Wasmtime's count of the instructions executed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Fuel {
    pub own: u64,
    pub chain: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The tool ran to its end and returned this error.
    #[error("{0}")]
    Error(String),
    #[error(transparent)]
    Stopped(#[from] Stop),
}

/// Why a call was cut short. It ends the whole chain, so no caller can pass it off as a cheap success.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Stop {
    #[error("`{tool}` was stopped at the {resource} limit of its budget: {limit} {}", resource.unit())]
    Overrun { tool: String, resource: Resource, limit: u64 },
    #[error("the call was stopped at the time limit of {} s", TIME_LIMIT.as_secs())]
    TimeLimit,
    #[error("trap in `{tool}`: {message}")]
    Trap { tool: String, message: String },
}
