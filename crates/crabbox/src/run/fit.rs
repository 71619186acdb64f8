//! How well the box's class fitted the command.

use std::time::Duration;

use crabbox_config::format_duration;
use crabbox_providers::Lease;
use crabbox_source::human_bytes;
use crabbox_wire::Usage;

/// Smallest first. Each has about twice what the one before has.
const CLASSES: [&str; 6] = ["tiny", "small", "standard", "fast", "large", "beast"];
/// A shorter command says little about the next one, and costs little anywhere.
const TELLING: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    /// With the next larger class, if there is one.
    TooSmall(Option<&'static str>),
    MostlyIdle(&'static str),
}

impl Misfit {
    /// `class` is empty on a provider that has none.
    pub fn judge(usage: &Usage, took: Duration, class: &str) -> Option<Self> {
        let rank = CLASSES.iter().position(|known| known.eq_ignore_ascii_case(class));
        if usage.ran_out_of_memory {
            return Some(Self::TooSmall(rank.and_then(|rank| CLASSES.get(rank + 1).copied())));
        }
        // The average hides bursts, so a box of half the size must still have twice what was used.
        let is_idle = took >= TELLING && usage.cores > 1 && usage.cpu < took.saturating_mul(usage.cores) / 4;
        let has_room = usage.memory.is_some_and(|all| usage.peak_memory < all / 4);
        (is_idle && has_room).then_some(Self::MostlyIdle(CLASSES[rank?.checked_sub(1)?]))
    }

    pub fn name(self) -> &'static str {
        if matches!(self, Self::TooSmall(_)) { "too-small" } else { "mostly-idle" }
    }

    pub fn better_class(self) -> Option<&'static str> {
        match self {
            Self::TooSmall(class) => class,
            Self::MostlyIdle(class) => Some(class),
        }
    }

    pub fn advice(self, usage: &Usage, took: Duration) -> String {
        let all = usage.memory.map(|all| format!(" of {}", human_bytes(all))).unwrap_or_default();
        let killed =
            || format!("the command was killed for lack of memory (peak {}{all})", human_bytes(usage.peak_memory));
        match self {
            Self::TooSmall(Some(class)) => format!("the class is too small: {}; try `--class {class}`", killed()),
            Self::TooSmall(None) => {
                format!("the box is too small: {}; run fewer jobs at once, or use a larger box", killed())
            }
            Self::MostlyIdle(class) => {
                let busy = usage.cpu.div_duration_f64(took);
                format!(
                    "the box was mostly idle: {busy:.1} of {} cores were busy on average; try `--class {class}`",
                    usage.cores
                )
            }
        }
    }
}

/// The class of the box that the lease got, or nothing.
pub fn class_of(lease: &Lease) -> &str {
    match crate::providers::is_cloud(&lease.provider) {
        true => crabbox_clouds::class_of(&lease.machine.server_type).unwrap_or_default(),
        false => &lease.machine.class,
    }
}

/// For people.
pub fn in_words(usage: &Usage) -> String {
    format!("CPU {}, peak memory {}, cores {}", format_duration(usage.cpu), human_bytes(usage.peak_memory), usage.cores)
}

/// For the summary line.
pub fn in_fields(usage: &Usage) -> String {
    format!(" cpu={} peak_memory_bytes={} cores={}", format_duration(usage.cpu), usage.peak_memory, usage.cores)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_needs_a_kill_or_a_long_command_that_left_room() {
        // Seconds, seconds of CPU, GiB of 64, whether it was killed, and the class, on 16 cores.
        let cases = [
            (60, 60, 1, false, "beast", Some(Misfit::MostlyIdle("large"))),
            (29, 1, 1, false, "beast", None),
            (60, 240, 1, false, "beast", None),
            (60, 60, 16, false, "beast", None),
            (60, 60, 1, false, "tiny", None),
            (60, 60, 1, false, "", None),
            (60, 60, 1, false, "c7a.large", None),
            (60, 1, 1, true, "Standard", Some(Misfit::TooSmall(Some("fast")))),
            (1, 1, 64, true, "beast", Some(Misfit::TooSmall(None))),
            (1, 1, 64, true, "", Some(Misfit::TooSmall(None))),
        ];
        for case @ (took, cpu, peak, ran_out_of_memory, class, misfit) in cases {
            let cpu = Duration::from_secs(cpu);
            let usage = Usage { cpu, peak_memory: peak << 30, cores: 16, memory: Some(64 << 30), ran_out_of_memory };
            assert_eq!(Misfit::judge(&usage, Duration::from_secs(took), class), misfit, "{case:?}");
        }
    }
}
