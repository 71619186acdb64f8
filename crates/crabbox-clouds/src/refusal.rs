//! Why a call to a cloud failed, and whether to repeat it.

use std::fmt;
use std::time::{Duration, Instant};

use crabbox_providers::Context;
use crabbox_tree::Shown;
use crabbox_wire::{Cause, Failure, FailureKind};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// Both clouds refill a rate limit within seconds; these tries span about half a minute.
const TRIES_WHEN_BUSY: u32 = 11;
/// Few, so that a laptop with no network is told within about a second.
const TRIES_WHEN_UNANSWERED: u32 = 5;
/// How long a machine may take to start or to go.
const PATIENCE: Duration = Duration::from_secs(10 * 60);

pub type Answer<T> = Result<T, Refusal>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Capacity,
    Quota,
    Policy,
    Credentials,
    /// A rate limit, a lock, or something new that is not visible yet. The call had no effect.
    Busy,
    /// The call may have had its effect.
    Unanswered,
    Other,
}

impl Reason {
    /// Its name in a lease's attempts, if another candidate may fare better.
    pub fn category(self) -> Option<&'static str> {
        match self {
            Self::Capacity => Some("capacity"),
            Self::Quota => Some("quota"),
            Self::Policy => Some("policy"),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub reason: Reason,
    /// The service's own, or empty.
    pub code: String,
    pub message: String,
    pub hint: Option<&'static str>,
}

impl Refusal {
    pub fn new(reason: Reason, message: impl fmt::Display) -> Self {
        Self { reason, code: String::new(), message: message.to_string(), hint: None }
    }

    /// In a service's words, which may be long and may hold anything.
    pub fn by(service: &str, reason: Reason, code: &str, words: &str) -> Self {
        let words: String = words.chars().take(400).collect();
        let message = format!("{service} says: {} ({})", Shown(words.as_bytes()), Shown(code.as_bytes()));
        Self { code: code.to_owned(), ..Self::new(reason, message) }
    }

    #[must_use]
    pub fn hint(self, hint: &'static str) -> Self {
        Self { hint: Some(hint), ..self }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let (kind, usual_hint) = match refusal.reason {
            Reason::Credentials | Reason::Policy => (FailureKind::Credentials, None),
            Reason::Unanswered => (FailureKind::Unreachable, Some("check the network, then try again")),
            Reason::Busy => (FailureKind::Other, Some("try again in a minute")),
            _ => (FailureKind::Other, None),
        };
        // What may pass by itself does not end the wait for a box.
        let cause =
            if matches!(refusal.reason, Reason::Busy | Reason::Unanswered) { Cause::Link } else { Cause::Other };
        Self { hint: refusal.hint.or(usual_hint).map(Into::into), cause, ..kind.because(refusal.message) }
    }
}

/// Takes one error code as a success.
pub fn allowing<T>(code: &str, answer: Answer<T>) -> Answer<Option<T>> {
    match answer {
        Err(refusal) if refusal.code == code => Ok(None),
        answer => answer.map(Some),
    }
}

/// Repeats a call while the service is busy or silent. The call must be safe to repeat.
pub fn retry<T>(context: Context, mut call: impl FnMut() -> Answer<T>) -> Answer<T> {
    let mut tries = 0;
    loop {
        tries += 1;
        match call() {
            Err(Refusal { reason: Reason::Busy, .. }) if tries < TRIES_WHEN_BUSY => {}
            Err(Refusal { reason: Reason::Unanswered, .. }) if tries < TRIES_WHEN_UNANSWERED => {}
            answer => return answer,
        }
        pause(context, backoff(tries, LONGEST_PAUSE))?;
    }
}

/// Looks until there is something to see.
pub fn wait_for<T>(context: Context, what: &str, mut look: impl FnMut() -> Answer<Option<T>>) -> Answer<T> {
    let (start, mut looks) = (Instant::now(), 0);
    while start.elapsed() < PATIENCE {
        if let Some(seen) = look()? {
            return Ok(seen);
        }
        looks += 1;
        pause(context, backoff(looks, Duration::from_secs(2)))?;
    }
    Err(Refusal::new(Reason::Unanswered, format!("gave up waiting for {what}")).hint("try again"))
}

/// Fails once the user has stopped waiting.
pub fn pause(context: Context, duration: Duration) -> Answer<()> {
    context.pause(duration).map_err(|failure| Refusal::new(Reason::Other, failure))
}

/// Twice as long each time, and partly random so that shards do not call in step.
fn backoff(tries: u32, longest: Duration) -> Duration {
    let full = FIRST_PAUSE.saturating_mul(1 << (tries - 1).min(16)).min(longest);
    full.mul_f64(0.5 + fastrand::f64() / 2.0)
}
