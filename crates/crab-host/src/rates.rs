//! What a chain of calls costs. All sums are integers; only the figure for display is rounded.

use std::iter::Sum;

use serde::{Deserialize, Serialize};

use crate::Usage;

/// What an entry call and every call beneath it used.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ChainUsage {
    pub runs: u64,
    /// Sums over the runs.
    #[serde(flatten)]
    pub total: Usage,
    /// Budgeted MiB times the microseconds for which they were held.
    pub reserved_mib_us: u64,
    /// The CPU that a run includes is its own: a short run's remainder does not pay for a long one.
    #[serde(skip)]
    cpu_per_run: Vec<u64>,
}

impl ChainUsage {
    pub fn add_run(&mut self, used: Usage, reserved_mib_us: u64) {
        self.runs += 1;
        self.total = Usage::from_fn(|resource| self.total[resource] + used[resource]);
        self.reserved_mib_us = self.reserved_mib_us.saturating_add(reserved_mib_us);
        self.cpu_per_run.push(used.cpu);
    }
}

/// The body of a context's `GET /meta/rates`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rates {
    pub rates: UnitRates,
    /// Microseconds of CPU that the price of a run includes.
    pub included_cpu: u64,
}

/// Millionths of a US dollar per 10⁹ units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnitRates {
    pub run: u64,
    pub cpu: u64,
    pub read: u64,
    pub written: u64,
    /// For one MiB held for one microsecond.
    pub memory: u64,
}

impl Default for Rates {
    fn default() -> Self {
        let rates = UnitRates { run: 150_000_000, cpu: 20_000, read: 1_000_000, written: 1_000_000_000, memory: 12 };
        Self { rates, included_cpu: 100 }
    }
}

impl Rates {
    pub fn cost(&self, chain: &ChainUsage) -> Cost {
        self.itemise(chain).into_iter().map(|(_, cost)| cost).sum()
    }

    pub fn itemise(&self, chain: &ChainUsage) -> [(&'static str, Cost); 5] {
        let billed_cpu = chain.cpu_per_run.iter().map(|cpu| cpu.saturating_sub(self.included_cpu)).sum();
        [
            ("run", chain.runs, self.rates.run),
            ("cpu", billed_cpu, self.rates.cpu),
            ("read", chain.total.read, self.rates.read),
            ("written", chain.total.written, self.rates.written),
            ("memory", chain.reserved_mib_us, self.rates.memory),
        ]
        .map(|(item, units, rate)| (item, Cost(u128::from(units) * u128::from(rate))))
    }
}

/// In 10⁻¹⁵ US dollars: one unit at a rate of one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost(pub u128);

impl Cost {
    /// The price of a million calls, where this was the price of `calls`.
    pub fn usd_per_million(self, calls: usize) -> f64 {
        self.0 as f64 / (1e9 * calls.max(1) as f64)
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        Self(costs.fold(0, |total, cost| total.saturating_add(cost.0)))
    }
}
