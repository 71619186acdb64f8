//! Interrupts running guests at a steady pace, so that their CPU can be checked and their stacks sampled.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use wasmtime::Engine;

const INTERVAL: Duration = Duration::from_millis(1);
/// The system's timer slack adds some tens of microseconds.
const PROFILING_INTERVAL: Duration = Duration::from_micros(10);

/// Its thread ends within a tick of this being dropped.
pub struct Ticker {
    profiling: Arc<AtomicBool>,
}

impl Ticker {
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let profiling = Arc::new(AtomicBool::new(false));
        let owner = Arc::downgrade(&profiling);
        std::thread::Builder::new().name("ticker".into()).spawn(move || {
            while let Some(profiling) = owner.upgrade().map(|profiling| profiling.load(Relaxed)) {
                std::thread::sleep(if profiling { PROFILING_INTERVAL } else { INTERVAL });
                engine.increment_epoch();
            }
        })?;
        Ok(Self { profiling })
    }

    pub fn set_profiling(&self, profiling: bool) {
        self.profiling.store(profiling, Relaxed);
    }
}
