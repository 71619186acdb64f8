//! Boxes that cannot delete themselves are deleted by whichever command comes after their end.

use crabbox_providers::Store;

use super::Held;
use crate::app::{App, Surroundings};
use crate::output;

/// What goes wrong here is no reason to fail the user's command.
pub fn reap(around: &Surroundings) {
    let mut expired = Store::new(&around.places.state).lingering();
    expired.retain(|lease| lease.has_expired() || lease.is_in_doubt);
    if expired.is_empty() {
        return;
    }
    // A record holds all that a release needs, so a config that is bad or not trusted must not keep a box billed.
    let app = App::load(around.clone()).unwrap_or_else(|_| App::new(around.clone(), Default::default(), None));
    for lease in expired {
        let (id, slug) = (lease.id.clone(), lease.slug.clone());
        // Another command may be reaping it too.
        let _turn = app.store().take_turn(&id);
        if matches!(app.store().get(&id), Ok(None)) {
            let _ = app.store().remove(&lease);
            continue;
        }
        let reaped = Held::of(app.clone(), lease).and_then(|held| held.is_over().then(|| held.discard()).transpose());
        match reaped {
            Ok(Some(())) => output::say(format_args!("deleted expired lease={id} slug={slug}")),
            Ok(None) => {}
            Err(failure) => output::warn(format_args!(
                "lease {id} has expired, and its box may still be billed: {failure}; `crabbox stop {id}` tries again"
            )),
        }
    }
}

impl Held {
    /// Nobody can have a use for its box any more.
    pub fn is_over(&self) -> bool {
        // Seeing to other boxes takes time, in which a lease that is in use would come to look idle.
        let record = self.app.store().get(&self.lease.id).ok().flatten();
        self.lease.machine.is_stopped || record.map_or(self.lease.is_past_ttl(), |lease| lease.has_expired())
    }
}
