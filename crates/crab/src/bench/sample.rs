//! One measured call, and the statistics over many.

use crab_host::{ChainUsage, Cost, Failure, Outcome, Rates, Usage};
use serde::Serialize;

/// A tool can return megabytes as its error, in every one of its runs.
const MAX_ERROR_CHARS: usize = 2000;

#[derive(Serialize)]
pub struct Sample {
    pub own: Usage,
    pub chain: ChainUsage,
    pub elapsed_us: u64,
    pub error: Option<String>,
    /// The call ended as the case says it should.
    pub matched: bool,
    /// The call was not stopped, so the figures are those of a whole call.
    pub complete: bool,
    pub cost_usd_per_million: f64,
}

impl Sample {
    pub fn new(outcome: &Outcome, expected_error: Option<&str>, rates: &Rates) -> Self {
        let mut error = outcome.error().map(|error| error.chars().take(MAX_ERROR_CHARS).collect());
        let matched = outcome.unarranged.is_none()
            && match (&outcome.result, expected_error) {
                (Ok(_), None) => true,
                (Ok(_), Some(expected)) => {
                    error = Some(format!("expected an error containing `{expected}`, but the call succeeded"));
                    false
                }
                (Err(Failure::Error(message)), Some(expected)) => message.contains(expected),
                (Err(_), _) => false,
            };
        Self {
            own: outcome.own,
            chain: outcome.chain.clone(),
            elapsed_us: outcome.elapsed.as_micros() as u64,
            error,
            matched,
            complete: outcome.stop().is_none(),
            cost_usd_per_million: rates.cost(&outcome.chain).usd_per_million(1),
        }
    }
}

/// Each figure is taken on its own, so they need not come from one sample.
#[derive(Serialize)]
pub struct Statistics {
    pub median: Figures,
    pub max: Figures,
}

#[derive(Clone, Copy, Serialize)]
pub struct Figures {
    #[serde(flatten)]
    pub own: Usage,
    pub elapsed_us: u64,
}

impl Statistics {
    pub fn of<'a>(samples: impl Iterator<Item = &'a Sample> + Clone) -> Self {
        let figures = |statistic: fn(Vec<u64>) -> u64| Figures {
            own: Usage::from_fn(|resource| statistic(samples.clone().map(|sample| sample.own[resource]).collect())),
            elapsed_us: statistic(samples.clone().map(|sample| sample.elapsed_us).collect()),
        };
        Self { median: figures(median), max: figures(|values| values.into_iter().max().unwrap_or(0)) }
    }
}

/// Of an even number of values, the mean of the middle two, rounded down.
pub fn median(mut values: Vec<u64>) -> u64 {
    values.sort_unstable();
    match values.len() {
        0 => 0,
        count => values[(count - 1) / 2].midpoint(values[count / 2]),
    }
}

/// The price of a million calls like these.
pub fn usd_per_million<'a>(
    samples: impl Iterator<Item = &'a Sample> + Clone,
    cost: impl Fn(&ChainUsage) -> Cost,
) -> f64 {
    samples.clone().map(|sample| cost(&sample.chain)).sum::<Cost>().usd_per_million(samples.count())
}
