//! The four resources, what a call used of them, and what it may use.

use std::fmt;
use std::ops::{Index, IndexMut};

use serde::Serialize;

pub const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    Cpu,
    Read,
    Written,
    Memory,
}

impl Resource {
    pub const ALL: [Self; 4] = [Self::Cpu, Self::Read, Self::Written, Self::Memory];

    /// The unit in a budget.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Cpu => "µs",
            Self::Read | Self::Written => "rows",
            Self::Memory => "MiB",
        }
    }
}

/// The resource's key in `crab.toml`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cpu => "cpu",
            Self::Read => "read",
            Self::Written => "written",
            Self::Memory => "memory",
        })
    }
}

/// An amount of each resource. Memory is counted in units of `MEMORY_UNIT` bytes, so that the types keep a
/// measurement and a budget apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct PerResource<const MEMORY_UNIT: u64> {
    /// Microseconds.
    pub cpu: u64,
    pub read: u64,
    pub written: u64,
    pub memory: u64,
}

/// What one invocation used. Memory is its peak, in bytes.
pub type Usage = PerResource<1>;

/// What one invocation may use. Memory is in MiB.
pub type Budget = PerResource<MIB>;

impl<const MEMORY_UNIT: u64> PerResource<MEMORY_UNIT> {
    pub fn from_fn(amount: impl FnMut(Resource) -> u64) -> Self {
        let [cpu, read, written, memory] = Resource::ALL.map(amount);
        Self { cpu, read, written, memory }
    }

    /// The larger amount of each resource.
    pub fn max(self, other: Self) -> Self {
        Self::from_fn(|resource| self[resource].max(other[resource]))
    }
}

impl Budget {
    pub const DEFAULT: Self = Self { cpu: 100_000, read: 1_000_000, written: 10_000, memory: 128 };
    pub const CEILING: Self = Self { written: 1_000_000, ..Self::DEFAULT };
    /// Far past every ceiling, yet small enough that a call which never ends is given up on in seconds.
    pub const LIFTED: Self = Self { cpu: 5_000_000, read: 50_000_000, written: 10_000_000, memory: 2048 };

    /// Half as much again as the largest use, rounded up.
    pub fn suggested_for(max: Usage) -> Self {
        Self::from_fn(|resource| {
            let unit = if resource == Resource::Memory { MIB } else { 1 };
            max[resource].saturating_mul(3).div_ceil(2 * unit).max(1)
        })
    }

    pub fn above(self, ceiling: Self) -> Vec<Resource> {
        Resource::ALL.into_iter().filter(|&resource| self[resource] > ceiling[resource]).collect()
    }
}

impl<const MEMORY_UNIT: u64> Index<Resource> for PerResource<MEMORY_UNIT> {
    type Output = u64;

    fn index(&self, resource: Resource) -> &u64 {
        [&self.cpu, &self.read, &self.written, &self.memory][resource as usize]
    }
}

impl<const MEMORY_UNIT: u64> IndexMut<Resource> for PerResource<MEMORY_UNIT> {
    fn index_mut(&mut self, resource: Resource) -> &mut u64 {
        let amounts = [&mut self.cpu, &mut self.read, &mut self.written, &mut self.memory];
        amounts.into_iter().nth(resource as usize).expect("there is a field for each resource")
    }
}
