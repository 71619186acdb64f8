//! Moving from one candidate to the next, out loud.

use std::time::Duration;

use crabbox_config::keys;
use crabbox_providers::{Attempt, Context, Machine};
use crabbox_wire::{Failure, FailureKind};

use crate::refusal::{Answer, Refusal, pause};

/// One way to get a machine. The type is empty where a whole region is meant.
#[derive(Clone, Copy, Default)]
pub struct Candidate<'a> {
    pub place: &'a str,
    pub server_type: &'a str,
    pub market: &'a str,
}

impl std::fmt::Display for Candidate<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (self.server_type, self.market) {
            ("", _) => write!(out, "region {}", self.place),
            (server_type, "") => write!(out, "{server_type} in {}", self.place),
            (server_type, market) => write!(out, "{server_type} ({market}) in {}", self.place),
        }
    }
}

pub struct Moves<'a> {
    context: Context<'a>,
    attempts: Vec<Attempt>,
    /// The last refusal, until the next candidate is known.
    unannounced: Option<String>,
    hint: Option<&'static str>,
}

impl<'a> Moves<'a> {
    pub fn new(context: Context<'a>) -> Self {
        Self { context, attempts: Vec::new(), unannounced: None, hint: None }
    }

    /// Makes one attempt. The inner error is one to move on from, and the outer one ends the search.
    pub fn attempt<T>(&mut self, candidate: Candidate, call: impl FnOnce() -> Answer<T>) -> Answer<Answer<T>> {
        pause(self.context, Duration::ZERO)?;
        if let Some(refused) = self.unannounced.take() {
            (self.context.announce)(&format!("{refused}; trying {candidate}"));
        }
        let refusal = match call() {
            Ok(made) => return Ok(Ok(made)),
            Err(refusal) => refusal,
        };
        let Some(category) = refusal.reason.category() else { return Err(refusal) };
        self.note(candidate, category, &refusal);
        Ok(Err(refusal))
    }

    /// Puts the attempts in the lease, and says so if the machine is not the first choice.
    pub fn finish(&self, machine: &mut Machine) {
        machine.attempts.extend_from_slice(&self.attempts);
        let (Some(first), false) = (self.attempts.first(), machine.id.is_empty()) else { return };
        let got = Candidate { place: &machine.region, server_type: &machine.server_type, market: &machine.market };
        let advice = self.advice().map(|advice| format!("; {advice}")).unwrap_or_default();
        (self.context.announce)(&format!("got {got} instead of {}{advice}", candidate(first)));
    }

    /// When every candidate has been refused.
    pub fn exhausted(&self) -> Failure {
        let is_forbidden = self.attempts.iter().all(|attempt| attempt.category == "policy");
        let kind = if is_forbidden { FailureKind::Credentials } else { FailureKind::Other };
        let last = self.unannounced.as_deref().unwrap_or_default();
        let failure = kind.because(match self.attempts.len() {
            1 => last.to_owned(),
            count => format!("all {count} candidates were refused; the last: {last}"),
        });
        failure.hint(self.hint.unwrap_or("try another `--class`, `--type` or region"))
    }

    fn note(&mut self, candidate: Candidate, category: &str, refusal: &Refusal) {
        self.unannounced = Some(format!("{candidate} was refused for {category}: {}", refusal.message));
        self.hint = self.hint.or(refusal.hint);
        self.attempts.push(Attempt {
            region: candidate.place.into(),
            server_type: candidate.server_type.into(),
            market: candidate.market.into(),
            category: category.into(),
            message: refusal.message.clone(),
        });
    }

    fn advice(&self) -> Option<&'static str> {
        self.hint.filter(|_| self.context.config.get(&keys::CAPACITY_HINTS))
    }
}

fn candidate(attempt: &Attempt) -> Candidate<'_> {
    Candidate { place: &attempt.region, server_type: &attempt.server_type, market: &attempt.market }
}
