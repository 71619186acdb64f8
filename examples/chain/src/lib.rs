//! One tool that calls another. Each has its own budget, and the cost covers both.

use crab_sdk::{Result, call, json, tool};

/// The share of the numbers under `below` that are prime.
#[tool]
fn density(below: u32) -> Result<f64> {
    if below == 0 {
        return Err("`below` must be at least 1".into());
    }
    let primes: u32 = call("count_primes", json!({ "below": below }))?;
    Ok(f64::from(primes) / f64::from(below))
}

#[tool]
fn count_primes(below: u32) -> usize {
    (2..below).filter(|number| (2..=number.isqrt()).all(|divisor| number % divisor != 0)).count()
}
