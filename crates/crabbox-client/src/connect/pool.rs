use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::Mutex;

use crabbox_providers::Pipe;
use crabbox_tree::sys;

use super::Connection;
use crate::Target;

/// Each idle connection costs an agent's memory on the box.
const IDLE_PER_BOX: usize = 4;

/// Connections that no run is using. One made under another ssh agent is not offered, since it forwards that agent.
#[derive(Default)]
pub struct Pool(Mutex<HashMap<Pipe, Vec<Idle>>>);

/// With the `SSH_AUTH_SOCK` that it was made under.
type Idle = (Option<OsString>, Connection);

impl Pool {
    pub fn take(&self, target: &Target) -> Option<Connection> {
        let mut pool = sys::locked(&self.0);
        let idle = pool.get_mut(&target.pipe)?;
        idle.retain(|(_, connection)| connection.is_usable());
        let newest = idle.iter().rposition(|(agent, _)| agent.as_ref() == target.variable("SSH_AUTH_SOCK"))?;
        Some(idle.remove(newest).1)
    }

    pub fn put(&self, target: &Target, connection: Connection) {
        let mut pool = sys::locked(&self.0);
        // Nobody comes back for the connections to a box that has ended.
        pool.retain(|pipe, idle| *pipe == target.pipe || idle.iter().any(|(_, connection)| connection.is_usable()));
        let idle = pool.entry(target.pipe.clone()).or_default();
        idle.push((target.variable("SSH_AUTH_SOCK").cloned(), connection));
        idle.drain(..idle.len().saturating_sub(IDLE_PER_BOX));
    }

    pub fn close(&self, target: &Target) {
        sys::locked(&self.0).remove(&target.pipe);
    }
}
