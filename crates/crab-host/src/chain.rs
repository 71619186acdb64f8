//! What an entry call shares with the calls beneath it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};

use crate::clock::Clock;
use crate::http::Client;
use crate::image::Image;
use crate::invocation::Invocation;
use crate::{Budget, Call, ChainUsage, Database, Fuel, Outcome, Profile, Seed, Service, Statements, Usage, lock};

/// Past this, the oldest half of the log goes: the reason for a failure is at its end.
const MAX_LOG_BYTES: usize = 256 * 1024;

pub struct Chain {
    pub image: Arc<Image>,
    pub service: Arc<Service>,
    pub database: Option<Database>,
    pub http: Mutex<Client>,
    pub statements: Mutex<Statements>,
    pub clock: Clock,
    pub lifted: bool,
    pub profile: Option<Mutex<Profile>>,
    start_time: Duration,
    random: Mutex<ChaCha8Rng>,
    log: Mutex<Vec<u8>>,
    ledger: Mutex<Ledger>,
}

/// Invocations end innermost first, so the last one entered here is the entry call.
#[derive(Default)]
struct Ledger {
    own: Usage,
    chain: ChainUsage,
    by_tool: BTreeMap<String, Usage>,
    fuel: Fuel,
}

impl Chain {
    /// Leaves the entry call's transaction open.
    pub async fn run(image: &Arc<Image>, call: &Call<'_>) -> Outcome {
        let chain = Arc::new(Self {
            image: image.clone(),
            service: call.service.clone(),
            database: call.database.clone(),
            http: Mutex::new(Client::new(call.responder.clone())),
            statements: Mutex::default(),
            lifted: call.lifted,
            profile: call.profiled.then(Mutex::default),
            start_time: call.seed.time,
            random: Mutex::new(ChaCha8Rng::seed_from_u64(call.seed.random)),
            log: Mutex::default(),
            ledger: Mutex::default(),
            clock: Clock::start(),
        });
        let (result, end) = Invocation::run(&chain, Vec::new(), call.tool, call.args, Default::default()).await;
        let ledger = std::mem::take(&mut *lock(&chain.ledger));
        let (unarranged, exchanges) = lock(&chain.http).finish();
        Outcome {
            result,
            own: ledger.own,
            chain: ledger.chain,
            by_tool: ledger.by_tool,
            statements: std::mem::take(&mut lock(&chain.statements)),
            cpu_spent: end.cpu,
            elapsed: end.elapsed(),
            fuel: image.counts_fuel().then_some(ledger.fuel),
            unarranged,
            exchanges,
            log: String::from_utf8_lossy(&lock(&chain.log)).into_owned(),
            profile: chain.profile.as_ref().map(|profile| std::mem::take(&mut *lock(profile))),
        }
    }

    pub fn budget(&self, tool: &str) -> Budget {
        let declared = self.service.budget(tool);
        if self.lifted { declared.max(Budget::LIFTED) } else { declared }
    }

    pub fn enter_run(&self, tool: &str, used: Usage, reserved_mib_us: u64, fuel: u64) {
        let mut ledger = lock(&self.ledger);
        ledger.own = used;
        ledger.by_tool.entry(tool.into()).and_modify(|most| *most = most.max(used)).or_insert(used);
        ledger.chain.add_run(used, reserved_mib_us);
        ledger.fuel = Fuel { own: fuel, chain: ledger.fuel.chain + fuel };
    }

    /// Since the Unix epoch.
    pub fn guest_time(&self) -> Duration {
        self.start_time + self.clock.read_for_guest()
    }

    /// A generator of its own for one consumer, drawn from the chain's.
    pub fn fork_random(&self) -> ChaCha8Rng {
        ChaCha8Rng::from_rng(&mut *lock(&self.random))
    }

    pub fn fork_seed(&self) -> Seed {
        Seed { time: self.guest_time(), random: lock(&self.random).next_u64() }
    }

    pub fn fill_random(&self, bytes: &mut [u8]) {
        lock(&self.random).fill_bytes(bytes);
    }

    pub fn log(&self, bytes: &[u8]) {
        let mut log = lock(&self.log);
        log.extend_from_slice(bytes);
        if log.len() > MAX_LOG_BYTES {
            let cut = log.len() - MAX_LOG_BYTES / 2;
            log.splice(..cut, "[earlier output dropped]\n".bytes());
        }
    }
}
