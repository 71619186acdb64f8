//! The keeper, and the pipeline that every run goes through.
//!
//! The keeper holds a checkout's index and its idle connections. Asked for a [`Job`], it does the job on one of those
//! connections and then lends the pipe to the caller, who speaks to the command directly. So output never passes
//! through the keeper, and a run survives its death.
//!
//! ```no_run
//! # use crabbox_client::{Access, Interrupts, Job, Request, Target};
//! # fn example(access: &Access, target: Target) -> crabbox_wire::Result<()> {
//! let request = Request { target, job: Job::Connect };
//! let mut loan = access.borrow(request, &Interrupts::default(), &mut |event| eprintln!("{event:?}"))?;
//! println!("{} workspaces", loan.workspaces()?.len());
//! loan.give_back();
//! # Ok(())
//! # }
//! ```

mod access;
pub mod askpass;
mod connect;
mod interrupts;
pub mod keeper;
mod loan;
mod mirror;
mod program;
mod request;
mod session;
mod setup_key;
mod snapshot;
mod sync;
mod upload;

pub use access::Access;
pub use connect::spawn_detached;
pub use interrupts::{Interrupts, before_exit, exit_by};
pub use loan::{Loan, Ping, Pulled};
pub use program::{AgentImage, Program};
pub use request::{Change, Done, Event, Job, Phases, Request, Source, Survey, SyncJob, Synced, Target, Tree};
pub use session::{Exit, Follow, Forwards, Notice, stdin_kind, write_stream};
pub use setup_key::SetupInputs;
pub use signal_hook::consts::{SIGINT, SIGTERM};
pub use snapshot::{Lane, Snapshot};

use crabbox_wire::{Failure, FailureKind};

/// A checkout's error as the user will read it.
pub fn source_failure(error: crabbox_source::Error) -> Failure {
    match error {
        crabbox_source::Error::Tree(error) => error.into(),
        error => {
            let kind = if error.is_usage() { FailureKind::Usage } else { FailureKind::Sync };
            Failure { hint: error.hint().map(str::to_owned), ..kind.because(error) }
        }
    }
}
