//! What `doctor` finds out about the coordinator.

use std::time::{Duration, Instant};

use crabbox_api::Identity;
use crabbox_broker::Outbox;
use crabbox_wire::{FailureKind, Result};

use super::{access, or_dash, shown};
use crate::app::App;

const PATIENCE: Duration = Duration::from_secs(10);

/// Each check's name and finding. There are none if no coordinator is set.
pub fn checks(app: &App) -> Vec<(&'static str, Result<String>)> {
    if !access::is_set(&app.config) {
        return Vec::new();
    }
    let started = Instant::now();
    let reached = access::client(app).and_then(|client| Ok((client.within(PATIENCE).has_extras()?, client)));
    let (has_extras, client) = match reached {
        Ok(reached) => reached,
        Err(failure) => return vec![("coordinator", Err(failure)), ("outbox", outbox(app))],
    };
    let kind = if has_extras { "" } else { ", and has only the basic routes" };
    let health = format!("{} answers in {} ms{kind}", client.url(), started.elapsed().as_millis());
    let login =
        client.within(PATIENCE).get(&["whoami"], &()).map(|Identity { owner, org, auth, token_expires_at, .. }| {
            let until = token_expires_at.map(|end| format!(" expires={end:.0}")).unwrap_or_default();
            shown(&format!("user={owner} org={} auth={auth}{until}", or_dash(&org)))
        });
    vec![("coordinator", Ok(health)), ("login", login.map_err(Into::into)), ("outbox", outbox(app))]
}

fn outbox(app: &App) -> Result<String> {
    let Ok(credentials) = access::required(app.context()) else { return Ok("nothing is sent".into()) };
    let outbox = Outbox::of(&app.around.places.state, &credentials);
    match outbox.last_drop() {
        Some(why) => Err(FailureKind::Other.because(why).hint("`crabbox history --local` still has it")),
        None => Ok(format!("{} runs wait to be sent", outbox.waiting().len())),
    }
}
