//! What a new box runs from its first moment, so that it ends even if no client ever reaches it.

use crabbox_config::{is_made_of, quote};
use crabbox_wire::LEASES;

use crate::Lease;

/// Thousands of years, and well within a shell's arithmetic.
const LONGEST: u64 = 1 << 38;

/// Shell source that returns when the lease has expired. The provider then ends the box.
///
/// As a container's first process it returns on `SIGTERM` too, and then leaves `stopped` set.
///
/// It is the same each time for one lease, and holds no reading of this machine's clock.
pub fn script(lease: &Lease) -> String {
    let (ttl, idle) = (lease.ttl_seconds.unwrap_or(0).min(LONGEST), lease.idle_timeout_seconds.min(LONGEST));
    let path = format!("{}/{LEASES}/{}", lease.work_root.trim_start_matches("~/"), lease.terms().name);
    // The script may run as root, and before the user exists, so the home directory is looked up each time.
    let user = lease.address.user.as_deref().filter(|user| is_made_of(user, "_-.")).unwrap_or_default();
    let home = if path.starts_with('/') { String::new() } else { format!("~{user}/") };
    let mut lines = vec![
        format!("ttl={ttl} idle={idle} id={}", quote(&lease.id)),
        format!("lease_file() {{ file={home}{}; }}", quote(&path)),
    ];
    let code =
        include_str!("watchdog.sh").lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.extend(code.map(Into::into));
    lines.join("\n")
}
