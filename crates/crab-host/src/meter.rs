//! One invocation's account: what it has used, against what it may use. The time is always passed in.

use std::time::Duration;

use crate::clock::{Moment, TIME_LIMIT, micros};
use crate::image::Instrumentation;
use crate::{Budget, MIB, Resource, Stop, Usage};

/// A few page faults can double a very short call's CPU, so the limit is enforced late by three times the budget, up
/// to this many microseconds.
const MAX_CPU_GRACE: u64 = 1000;

/// Tables live outside linear memory. Real programs have tens of thousands of elements.
const MAX_TABLE_ELEMENTS: usize = 10_000_000;

pub struct Meter {
    tool: String,
    budget: Budget,
    instrumentation: Instrumentation,
    used: Usage,
    /// The chain's CPU that is not this invocation's: what came before it, and its children's.
    others_cpu: Duration,
    reserved_until: Duration,
    reserved_mib_us: u64,
    table_elements: usize,
}

impl Meter {
    pub fn start(tool: &str, budget: Budget, instrumentation: Instrumentation, now: Moment) -> Self {
        Self {
            tool: tool.into(),
            budget,
            instrumentation,
            used: Usage::default(),
            others_cpu: now.cpu,
            reserved_until: now.elapsed(),
            reserved_mib_us: 0,
            table_elements: 0,
        }
    }

    pub fn tool(&self) -> &str {
        &self.tool
    }

    pub fn cpu(&self, now: Moment) -> Duration {
        now.cpu.saturating_sub(self.others_cpu)
    }

    pub fn exclude_child(&mut self, cpu: Duration) {
        self.others_cpu += cpu;
    }

    pub fn add_rows(&mut self, read: u64, written: u64) {
        self.used.read += read;
        self.used.written += written;
    }

    pub fn rows_left(&self, resource: Resource) -> u64 {
        self.budget[resource].saturating_sub(self.used[resource])
    }

    pub fn cpu_left(&self, now: Moment) -> Duration {
        self.cpu_limit().saturating_sub(self.cpu(now)).min(TIME_LIMIT.saturating_sub(now.elapsed()))
    }

    pub fn lower(&mut self, resource: Resource, limit: u64, now: Moment) {
        self.bill_reservation(now);
        self.budget[resource] = self.budget[resource].min(limit);
    }

    pub fn check(&self, now: Moment) -> Result<(), Stop> {
        let is_over = |resource| match resource {
            Resource::Cpu => self.cpu(now) > self.cpu_limit(),
            Resource::Memory => self.used.memory > self.memory_limit(),
            rows => self.used[rows] > self.budget[rows],
        };
        // CPU comes last: when a query is over on both counts, its rows are the cause that repeats.
        match Resource::ALL.into_iter().rev().find(|&resource| is_over(resource)) {
            Some(resource) => Err(self.overrun(resource)),
            None if now.elapsed() > TIME_LIMIT => Err(Stop::TimeLimit),
            None => Ok(()),
        }
    }

    /// What was used, and the MiB-microseconds reserved.
    pub fn finish(&mut self, now: Moment) -> (Usage, u64) {
        self.bill_reservation(now);
        (Usage { cpu: micros(self.cpu(now)), ..self.used }, self.reserved_mib_us)
    }

    fn bill_reservation(&mut self, now: Moment) {
        let held = micros(now.elapsed().saturating_sub(self.reserved_until));
        self.reserved_mib_us = self.reserved_mib_us.saturating_add(held.saturating_mul(self.budget.memory));
        self.reserved_until = now.elapsed();
    }

    fn cpu_limit(&self) -> Duration {
        // Instrumented code gets room for its own overhead; the run on plain code then holds it to the real limit.
        let overhead = if self.instrumentation == Instrumentation::None { 0 } else { self.budget.cpu / 4 };
        let grace = self.budget.cpu.saturating_mul(3).min(MAX_CPU_GRACE);
        Duration::from_micros(self.budget.cpu.saturating_add(overhead + grace))
    }

    fn memory_limit(&self) -> u64 {
        self.budget.memory.saturating_mul(MIB)
    }

    fn overrun(&self, resource: Resource) -> Stop {
        Stop::Overrun { tool: self.tool.clone(), resource, limit: self.budget[resource] }
    }
}

impl wasmtime::ResourceLimiter for Meter {
    /// Linear memory never shrinks, so the sum of what was granted is the peak.
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        let total = self.used.memory.saturating_add((desired - current) as u64);
        if total > self.memory_limit() {
            // A guest that was merely refused would abort or limp on, and hide the cause either way.
            return Err(self.overrun(Resource::Memory).into());
        }
        let fits = maximum.is_none_or(|maximum| desired <= maximum);
        if fits {
            self.used.memory = total;
        }
        Ok(fits)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(desired - current);
        wasmtime::ensure!(self.table_elements <= MAX_TABLE_ELEMENTS, "tables outgrew {MAX_TABLE_ELEMENTS} elements");
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(cpu: u64, waited: u64) -> Moment {
        Moment { cpu: Duration::from_micros(cpu), waited: Duration::from_micros(waited) }
    }

    #[test]
    fn a_lower_reservation_is_billed_from_that_moment_and_cannot_be_raised() {
        let mut meter = Meter::start("tool", Budget::DEFAULT, Instrumentation::None, at(50, 0));
        meter.lower(Resource::Memory, 8, at(150, 900));
        meter.lower(Resource::Memory, 64, at(150, 1900));
        let (used, reserved) = meter.finish(at(250, 2800));
        assert_eq!((used.cpu, reserved), (200, 128 * 1000 + 8 * 2000));
    }

    #[test]
    fn cpu_is_stopped_just_past_its_grace_and_without_the_childrens() {
        for (cpu, allowed) in [(1, 4), (100, 400), (500, 1500), (100_000, 101_000)] {
            let mut meter = Meter::start("tool", Budget { cpu, ..Budget::DEFAULT }, Instrumentation::None, at(0, 0));
            meter.exclude_child(Duration::from_micros(9000));
            assert!(meter.check(at(9000 + allowed, 0)).is_ok());
            assert!(matches!(meter.check(at(9001 + allowed, 0)), Err(Stop::Overrun { resource: Resource::Cpu, .. })));
        }
    }
}
