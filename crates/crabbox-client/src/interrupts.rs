use std::sync::{Arc, Mutex, OnceLock};

use crabbox_tree::sys;
use crabbox_wire::{Failure, FailureKind, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

type Listener = Box<dyn FnMut(i32) + Send>;

/// Ctrl-C and its relatives, passed to whichever step of a run is under way. The default catches no signal.
#[derive(Clone, Default)]
pub struct Interrupts(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    first: Option<i32>,
    listener: Option<Listener>,
}

impl Interrupts {
    pub fn catch() -> Result<Self> {
        let caught = [SIGINT, SIGQUIT, SIGTERM].into_iter().chain((!is_ignored(SIGHUP)).then_some(SIGHUP));
        let mut signals =
            signal_hook::iterator::Signals::new(caught).map_err(|error| FailureKind::Other.because(error))?;
        let interrupts = Self::default();
        let raiser = interrupts.clone();
        std::thread::spawn(move || signals.forever().for_each(|signal| raiser.raise(signal)));
        Ok(interrupts)
    }

    pub fn raise(&self, signal: i32) {
        let mut state = sys::locked(&self.0);
        state.first.get_or_insert(signal);
        state.listener.iter_mut().for_each(|listener| listener(signal));
    }

    pub fn first(&self) -> Option<i32> {
        sys::locked(&self.0).first
    }

    /// Fails once a signal has come.
    pub fn check(&self) -> Result<(), Failure> {
        self.first().map_or(Ok(()), |_| Err(Failure::interrupted()))
    }

    /// Replaces the listener, which must not block. It hears at once of a signal that has come already.
    pub fn listen(&self, mut listener: impl FnMut(i32) + Send + 'static) {
        let mut state = sys::locked(&self.0);
        state.first.into_iter().for_each(&mut listener);
        state.listener = Some(Box::new(listener));
    }
}

static LAST_DUTY: OnceLock<fn()> = OnceLock::new();

/// Names what [`exit_by`] must do first.
pub fn before_exit(duty: fn()) {
    LAST_DUTY.get_or_init(|| duty);
}

/// Ends the process as a signal would, from any thread.
pub fn exit_by(signal: i32) -> ! {
    LAST_DUTY.get().inspect(|duty| duty());
    std::process::exit(128 + signal)
}

/// As under `nohup`.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: with no new action, this only fills in `current`, for which all zeroes are valid.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
