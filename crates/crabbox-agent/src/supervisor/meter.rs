//! What a command uses, and what it has to use.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crabbox_wire::Usage;

use super::processes;

/// Samples start this far apart, and spread out to the second as the command goes on.
const OFTEN: Duration = Duration::from_millis(100);
const SELDOM: Duration = Duration::from_secs(1);
/// On a box with very many processes, sampling still takes no more than one part in this many of a core.
const THRIFT: u32 = 50;
const KILLED: u8 = 128 + libc::SIGKILL as u8;

pub struct Meter {
    /// This process's memory cgroup, and those above it.
    groups: Vec<PathBuf>,
    kills_before: Option<u64>,
    started: Instant,
    usage: Usage,
    pub next_sample: Instant,
}

impl Meter {
    /// Call it before the command starts.
    pub fn start() -> Self {
        let groups = memory_groups(&std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default());
        let (kills_before, started) = (kills(&groups), Instant::now());
        Self { groups, kills_before, started, usage: Usage::default(), next_sample: started + OFTEN }
    }

    /// Call it once the command has started, which need not wait for this.
    pub fn size_up_box(&mut self) {
        // This respects both the affinity mask and a cgroup's quota.
        self.usage.cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        // SAFETY: `sysconf` only reads.
        let pages = u64::try_from(unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }).ok();
        let limit = |group: &PathBuf| read_either(group, ["memory.max", "memory.limit_in_bytes"])?.trim().parse().ok();
        self.usage.memory = self.groups.iter().filter_map(limit).chain(pages.map(|pages| pages * page_size())).min();
    }

    /// Adds up the whole tree's memory, if it is time to. The kernel keeps only the peak of the largest process.
    pub fn sample(&mut self) {
        let now = Instant::now();
        if now >= self.next_sample {
            self.usage.peak_memory = self.usage.peak_memory.max(resident_pages() * page_size());
            self.next_sample = now + (self.started.elapsed() / 10).clamp(OFTEN, SELDOM).max(now.elapsed() * THRIFT);
        }
    }

    pub fn finish(self, code: u8) -> Usage {
        // SAFETY: all zeros are a valid `rusage`, and `getrusage` writes only to it.
        let reaped = unsafe {
            let mut reaped: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut reaped);
            reaped
        };
        let span = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        let largest = reaped.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 };
        let peak_memory = self.usage.peak_memory.max(largest);
        // The count may include others' processes, so this command must look like the victim too.
        let is_suspect = code == KILLED || code != 0 && self.usage.memory.is_some_and(|all| peak_memory >= all / 2);
        let ran_out_of_memory =
            is_suspect && self.kills_before.is_some_and(|before| kills(&self.groups) > Some(before));
        Usage { cpu: span(reaped.ru_utime) + span(reaped.ru_stime), peak_memory, ran_out_of_memory, ..self.usage }
    }
}

/// In a container, the first few may not exist, since the mount starts further down.
fn memory_groups(memberships: &str) -> Vec<PathBuf> {
    let of = |controller: &str| {
        let mut lines = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        lines.find(|(controllers, _)| controllers.split(',').any(|each| each == controller)).map(|(_, path)| path)
    };
    let found =
        of("memory").map(|path| ("/sys/fs/cgroup/memory", path)).or(of("").map(|path| ("/sys/fs/cgroup", path)));
    let Some((mount, path)) = found else { return Vec::new() };
    Path::new(path.trim_start_matches('/')).ancestors().map(|group| Path::new(mount).join(group)).collect()
}

/// How many processes the kernel has killed for memory, in the nearest group that counts them.
fn kills(groups: &[PathBuf]) -> Option<u64> {
    let count = |text: String| text.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok());
    let in_group = |group: &PathBuf| count(read_either(group, ["memory.events", "memory.oom_control"])?);
    groups.iter().find_map(in_group).or_else(|| count(std::fs::read_to_string("/proc/vmstat").ok()?))
}

/// The two versions of cgroups have different names for a file.
fn read_either(group: &Path, names: [&str; 2]) -> Option<String> {
    names.iter().find_map(|name| std::fs::read_to_string(group.join(name)).ok())
}

/// Workers mostly map the same programs and libraries, so only the largest share of those is counted.
fn resident_pages() -> u64 {
    let pages = |id: u32| {
        let text = std::fs::read_to_string(format!("/proc/{id}/statm")).ok()?;
        let mut fields = text.split(' ').skip(1).map(|field| field.parse::<u64>().ok());
        fields.next()?.zip(fields.next()?)
    };
    let all = processes::descendants().into_iter().filter_map(pages);
    let (own, shared) =
        all.fold((0, 0), |(own, most), (resident, shared)| (own + resident.saturating_sub(shared), shared.max(most)));
    own + shared
}

fn page_size() -> u64 {
    // SAFETY: `sysconf` only reads.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_memory_controller_is_found_in_either_version() {
        let cases: [(&str, &[&str]); 4] = [
            ("0::/a/b:c\n", &["/sys/fs/cgroup/a/b:c", "/sys/fs/cgroup/a", "/sys/fs/cgroup"]),
            ("0::/\n", &["/sys/fs/cgroup"]),
            ("0::/x\n5:cpu:/y\n4:blkio,memory:/a\n", &["/sys/fs/cgroup/memory/a", "/sys/fs/cgroup/memory"]),
            ("", &[]),
        ];
        for (memberships, groups) in cases {
            assert_eq!(memory_groups(memberships), Vec::from_iter(groups.iter().map(PathBuf::from)));
        }
    }
}
