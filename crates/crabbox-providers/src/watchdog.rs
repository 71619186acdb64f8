//! What a new box runs from its first moment, so that it ends even if no client ever reaches it.

use crate::Lease;

/// Shell source that returns when the lease has expired. The provider then ends the box.
pub fn script(lease: &Lease) -> String {
    format!("sleep {}", lease.ttl_seconds.unwrap_or(lease.idle_timeout_seconds))
}
