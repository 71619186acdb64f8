//! The table, printed a row at a time.

use std::process::Command;
use std::time::Duration;

use crate::figures::{self, Figure};
use crate::race::{Samples, timed};
use crate::site::binary;
use crate::trees::Tree;

const DESCRIBE_MACHINE: &str = r#"
    echo "- Hardware: $(nproc) cores of$(grep -m1 'model name' /proc/cpuinfo | cut -d: -f2)," \
        "$(awk '/MemTotal/ { printf "%.0f", $2 / 1048576 }' /proc/meminfo) GiB"
    echo "- System: $(. /etc/os-release; echo "$PRETTY_NAME"), $(uname -srm), $(findmnt -no FSTYPE -T "${TMPDIR:-/tmp}")"
    echo "- Versions: $("$0" --version); $(git --version); $(ssh -V 2>&1 | cut -d' ' -f1);" \
        "$(rsync --version | awk 'NR == 1 { print $1, $3 }')"
"#;

pub fn heading(runs: usize) {
    let mut describe = Command::new("sh");
    describe.args(["-c", DESCRIBE_MACHINE]).arg(binary());
    print!("{}", String::from_utf8_lossy(&timed(describe).1));
    println!("- Times: median (least to most) in ms, of {runs} runs taken in turn; at most 3 of what is slow\n");
    println!("| Case | Input | crabbox | Peer | Ratio | At most | Result | Also |");
    println!("|---|---|--:|--:|--:|--:|---|---|");
}

pub struct Row<'a> {
    pub case: &'a str,
    pub tree: Tree,
    pub target: Option<f64>,
    pub also: String,
}

impl Row<'_> {
    /// The target is a multiple of the peer's median.
    pub fn print_times(&self, ours: &Samples, peer_name: &str, peer: &Samples) {
        let ratio = ours.median_ms() / peer.median_ms();
        let [ms, peer_ms] = [ours, peer].map(|samples| (samples.median_ms() * 100.0).round() / 100.0);
        let (case, input, goal) = (self.case.into(), self.tree, self.target);
        figures::note(Figure { case, input, ms, peer: peer_name.into(), peer_ms, goal });
        self.print(&format!("{} | {peer_name} {} | {ratio:.2}", times(ours), times(peer)), ratio, "×");
    }

    /// The target is in `unit`.
    pub fn print_amount(&self, amount: f64, unit: &str) {
        self.print(&format!("{amount:.1} {unit} | |"), amount, unit);
    }

    fn print(&self, figures: &str, judged: f64, unit: &str) {
        let Self { case, tree, target, also } = self;
        let verdict = target.map_or("|".into(), |most| {
            format!("{most} {unit} | {}", if judged <= most { "met" } else { "**missed**" })
        });
        println!("| {case} | {} | {figures} | {verdict} | {also} |", tree.name());
    }
}

pub fn times(samples: &Samples) -> String {
    let ms = |time: Duration| {
        let ms = time.as_secs_f64() * 1000.0;
        format!("{ms:.*}", usize::from(ms < 100.0))
    };
    let (least, most) = samples.spread();
    format!("{} ({} to {})", ms(samples.median()), ms(least), ms(most))
}

/// A memory figure from a process's `status`, such as `VmRSS`, in MiB.
pub fn mebibytes(process: &crabbox_testbed::Process, field: &str) -> f64 {
    let status = process.proc_file("status");
    let kib = status.split_once(field).and_then(|(_, rest)| rest.split_whitespace().nth(1)?.parse::<f64>().ok());
    kib.unwrap_or_else(|| panic!("{process:?} has no {field}")) / 1024.0
}
