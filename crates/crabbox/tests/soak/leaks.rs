//! Bounds on what the long-lived processes hold. The trees are tiny, so anything that grows with the rounds meets one.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::{fmt, fs};

use crabbox_testbed::{Process, Role, Testbed, wait_until};

const MOST_PROCESSES: usize = 12;
const MOST: Holdings = Holdings { descriptors: 40, threads: 32, children: 6, memory_kib: 32 << 10 };

#[derive(Clone, Copy, Debug)]
struct Holdings {
    descriptors: usize,
    /// Beyond one for each core, which a pool may have.
    threads: usize,
    /// Zombies too.
    children: usize,
    memory_kib: usize,
}

impl Holdings {
    fn of(process: &Process) -> Self {
        let list = |folder| fs::read_dir(format!("/proc/{}/{folder}", process.pid)).into_iter().flatten().flatten();
        let children = |task: fs::DirEntry| fs::read_to_string(task.path().join("children")).unwrap_or_default();
        let status = process.proc_file("status");
        let memory = status.split_whitespace().skip_while(|word| *word != "RssAnon:").nth(1);
        Self {
            descriptors: list("fd").count(),
            threads: list("task").count().saturating_sub(std::thread::available_parallelism().unwrap().get()),
            children: list("task").map(|task| children(task).split_whitespace().count()).sum(),
            memory_kib: memory.map_or(0, |kib| kib.parse().unwrap()),
        }
    }

    fn are_within(self, most: Self) -> bool {
        self.descriptors <= most.descriptors
            && self.threads <= most.threads
            && self.children <= most.children
            && self.memory_kib <= most.memory_kib
    }
}

/// What each keeper and agent held, at every look.
#[derive(Default)]
pub struct Leaks(BTreeMap<(String, i32), Vec<Holdings>>);

impl Leaks {
    pub fn check(&mut self, bed: &Testbed) {
        let is_modest = |process: &Process| Holdings::of(process).are_within(MOST);
        let processes = settle(bed, |all| all.len() <= MOST_PROCESSES && all.iter().all(is_modest));
        for process in processes.iter().filter(|process| matches!(process.role(), Role::Keeper | Role::Agent)) {
            self.0.entry((format!("{:?}", process.role()), process.pid)).or_default().push(Holdings::of(process));
        }
    }
}

pub fn await_none(bed: &Testbed) {
    settle(bed, <[Process]>::is_empty);
}

/// What a crash leaves takes a moment to go, so only what stays is a leak.
fn settle(bed: &Testbed, is_settled: impl Fn(&[Process]) -> bool) -> Vec<Process> {
    let mut processes = vec![];
    let waited = panic::catch_unwind(AssertUnwindSafe(|| {
        wait_until("the processes settle", || {
            processes = bed.all_processes();
            is_settled(&processes)
        });
    }));
    let describe = |process: &Process| format!("{:?} {:?} {:?}\n", process.role(), Holdings::of(process), process.args);
    assert!(waited.is_ok(), "something leaks:\n{}", processes.iter().map(describe).collect::<String>());
    processes
}

/// The first, middle and last look at the two longest lives.
impl fmt::Display for Leaks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut lives: Vec<_> = self.0.iter().collect();
        lives.sort_by_key(|(_, looks)| looks.len());
        for ((role, _), looks) in lives.iter().rev().take(2) {
            for look in [0, looks.len() / 2, looks.len() - 1] {
                writeln!(f, "{role} at look {}: {:?}", look + 1, looks[look])?;
            }
        }
        Ok(())
    }
}
