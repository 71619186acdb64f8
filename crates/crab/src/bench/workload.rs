//! Plays cases on a host: first for real, then any number of times again from what was recorded.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use crab_host::http::{Exchange, Responder};
use crab_host::{Budget, Call, Database, Host, Outcome, Seed};

use crate::cases::Case;
use crate::databases::Databases;
use crate::network;
use crate::service::Service;

pub struct Workload<'a> {
    pub service: &'a Service,
    pub tool: &'a str,
    pub cases: &'a [Case],
    pub runs: u32,
    /// With live HTTP: for each case, its setup calls and then its runs.
    pub tapes: Vec<Vec<Take>>,
    /// Over every pass.
    pub guest_cpu: Duration,
    declared: Arc<crab_host::Service>,
    databases: Databases,
    live: Option<Responder>,
}

/// What it takes to replay one live call.
#[derive(Clone)]
pub struct Take {
    seed: Seed,
    pub exchanges: Vec<Exchange>,
}

/// How to play a case.
#[derive(Clone)]
pub struct Pass<'a> {
    pub host: &'a Host,
    pub service: Arc<crab_host::Service>,
    pub lifted: bool,
    pub profiled: bool,
}

impl Pass<'_> {
    pub fn with_budget(self, tool: &str, budget: Budget) -> Self {
        let mut service = Arc::unwrap_or_clone(self.service);
        service.budgets.insert(tool.into(), budget);
        Self { service: Arc::new(service), ..self }
    }
}

impl<'a> Workload<'a> {
    pub fn new(service: &'a Service, tool: &'a str, cases: &'a [Case], runs: u32, live: bool) -> Result<Self> {
        service.require_tool(tool)?;
        for case in cases {
            let context = || format!("{}: in `setup`", case.location);
            case.setup.iter().try_for_each(|call| service.require_tool(&call.tool)).with_context(context)?;
        }
        let seed = if live { Seed::fresh() } else { Seed::FIXED };
        Ok(Self {
            service,
            tool,
            cases,
            runs,
            tapes: vec![Vec::new(); cases.len()],
            guest_cpu: Duration::ZERO,
            declared: Arc::new(service.manifest.for_host()),
            databases: Databases::migrate(&service.manifest, seed)?,
            live: live.then(network::live),
        })
    }

    pub fn is_live(&self) -> bool {
        self.live.is_some()
    }

    pub fn calls(&self) -> usize {
        self.cases.len() * self.runs as usize
    }

    /// The pass that is measured.
    pub fn as_declared(&self) -> Pass<'a> {
        Pass { host: &self.service.host, service: self.declared.clone(), lifted: false, profiled: false }
    }

    /// The case's database as its first run finds it: migrated, seeded, and after the setup calls.
    pub fn prepare(&mut self, index: usize) -> Result<Option<Database>> {
        let case = &self.cases[index];
        let database = self.databases.fresh(&case.seed_files).with_context(|| case.location.clone())?;
        // Setup may load far more than one call is allowed to.
        let pass = Pass { lifted: true, ..self.as_declared() };
        for (position, call) in case.setup.iter().enumerate() {
            if let Some(error) = self.call(&pass, index, position, &call.tool, call.args.get(), &database).error() {
                bail!("{}: setup call {} to `{}` failed: {error}", case.location, position + 1, call.tool);
            }
        }
        Ok(database)
    }

    pub fn play(&mut self, pass: &Pass<'_>, index: usize, run: u32, database: &Option<Database>) -> Outcome {
        let case = &self.cases[index];
        self.call(pass, index, case.setup.len() + run as usize, self.tool, case.args.get(), database)
    }

    fn call(
        &mut self,
        pass: &Pass<'_>,
        index: usize,
        position: usize,
        tool: &str,
        args: &str,
        database: &Option<Database>,
    ) -> Outcome {
        let tape = &mut self.tapes[index];
        let is_recording = self.live.is_some() && position == tape.len();
        let (responder, seed) = match (&self.live, tape.get(position)) {
            (None, _) => (Responder::Fixtures(self.cases[index].fixtures.clone()), Seed::FIXED.after(position as u32)),
            // A real upstream checks timestamps and remembers nonces.
            (Some(live), None) => (live.clone(), Seed::fresh()),
            (Some(_), Some(take)) => (Responder::replaying(&take.exchanges), take.seed),
        };
        let (service, database, &Pass { lifted, profiled, .. }) = (pass.service.clone(), database.clone(), pass);
        let mut outcome = pass.host.call(Call { tool, args, service, database, responder, seed, lifted, profiled });
        self.guest_cpu += outcome.cpu_spent;
        if is_recording {
            let mut exchanges = std::mem::take(&mut outcome.exchanges);
            if let Some(previous) = tape.last() {
                share_equal_responses(&mut exchanges, &previous.exchanges);
            }
            tape.push(Take { seed, exchanges });
        }
        outcome
    }
}

/// Repetitions mostly get the same bodies, which then take memory once.
fn share_equal_responses(exchanges: &mut [Exchange], previous: &[Exchange]) {
    for (exchange, previous) in exchanges.iter_mut().zip(previous) {
        if let (Ok(response), Ok(earlier)) = (&mut exchange.fixture.reply, &previous.fixture.reply)
            && response.body == earlier.body
        {
            response.body = earlier.body.clone();
        }
    }
}
