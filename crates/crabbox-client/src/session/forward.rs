use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use crabbox_agent::tunnel::Tunnels;
use crabbox_tree::sys;
use crabbox_wire::{FailureKind, Result};

/// Loopback ports here that lead to ports on the box, through whichever run is being followed.
#[derive(Clone, Default)]
pub struct Forwards(Arc<Mutex<Weak<Tunnels>>>);

impl Forwards {
    /// Takes each pair's local port for as long as this process lives.
    pub fn listen(ports: &[(u16, u16)]) -> Result<Self> {
        static CONNECTIONS: AtomicU32 = AtomicU32::new(0);
        let forwards = Self::default();
        for &(local, remote) in ports {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, local)).map_err(|error| {
                FailureKind::Usage
                    .because(format!("cannot listen on port {local}: {error}"))
                    .hint("choose another local port")
            })?;
            let current = forwards.0.clone();
            thread::spawn(move || {
                for stream in listener.incoming().flatten() {
                    if let Some(tunnels) = sys::locked(&current).upgrade() {
                        tunnels.offer(CONNECTIONS.fetch_add(1, Ordering::Relaxed), stream, remote);
                    }
                }
            });
        }
        Ok(forwards)
    }

    pub(super) fn lead_to(&self, tunnels: &Arc<Tunnels>) {
        *sys::locked(&self.0) = Arc::downgrade(tunnels);
    }
}
