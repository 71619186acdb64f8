use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use crabbox_agent::tunnel::Tunnels;
use crabbox_tree::sys;
use crabbox_wire::{FailureKind, Result};

/// Loopback ports here that lead to ports on the box, through whichever run is being followed.
#[derive(Default)]
pub struct Forwards {
    /// With their ports on the box. Connections wait in the kernel until there is a run.
    unserved: Mutex<Vec<(TcpListener, u16)>>,
    current: Arc<Mutex<Weak<Tunnels>>>,
}

impl Forwards {
    /// Takes each pair's local port for as long as this process lives.
    pub fn listen(ports: &[(u16, u16)]) -> Result<Self> {
        let bind = |&(local, remote): &(u16, u16)| {
            TcpListener::bind((Ipv4Addr::LOCALHOST, local)).map(|listener| (listener, remote)).map_err(|error| {
                FailureKind::Usage
                    .because(format!("cannot listen on port {local}: {error}"))
                    .hint("choose another local port")
            })
        };
        Ok(Self { unserved: ports.iter().map(bind).collect::<Result<Vec<_>>>()?.into(), ..Self::default() })
    }

    /// A command on this machine needs a port that is the same at both ends for itself.
    pub(crate) fn give_up_same_ports(&self) {
        sys::locked(&self.unserved)
            .retain(|(listener, remote)| listener.local_addr().is_ok_and(|local| local.port() != *remote));
    }

    pub(super) fn lead_to(&self, tunnels: &Arc<Tunnels>) {
        static CONNECTIONS: AtomicU32 = AtomicU32::new(0);
        *sys::locked(&self.current) = Arc::downgrade(tunnels);
        for (listener, remote) in sys::locked(&self.unserved).drain(..) {
            let current = self.current.clone();
            thread::spawn(move || {
                for stream in listener.incoming().flatten() {
                    if let Some(tunnels) = sys::locked(&current).upgrade() {
                        tunnels.offer(CONNECTIONS.fetch_add(1, Ordering::Relaxed), stream, remote);
                    }
                }
            });
        }
    }
}
