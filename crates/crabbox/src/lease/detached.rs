//! A command that has no client keeps its lease alive on the box, and the record here learns that only by asking.

use std::time::Duration;

use crabbox_client::Loan;
use crabbox_wire::FailureKind;

use super::Held;

impl Held {
    /// Asks the box, if the record alone cannot say whether the lease has idled out.
    pub(super) fn settled(mut self) -> Self {
        if !std::mem::take(&mut self.lease.is_in_doubt) {
            return self;
        }
        let asked = self.briefly(|held| held.ask(Loan::idle_for));
        let idle_for = match asked {
            Ok(idle_for) => idle_for,
            Err(failure) if failure.kind == FailureKind::NotFound => None,
            // The command may well be running. The box is asked again after another idle timeout.
            Err(_) => Some(Duration::ZERO),
        };
        let idle_for = idle_for.unwrap_or(self.lease.idle_timeout());
        self.app.store().settle(&mut self.lease, idle_for);
        self
    }
}
