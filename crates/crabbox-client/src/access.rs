//! Gets a job done: by the checkout's keeper, or inside this process where there can be none.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc;

use crabbox_wire::{Failure, FailureKind, Result, frame};

use crate::keeper::socket::{self, Message};
use crate::keeper::{Caller, Keeper};
use crate::loan::Lender;
use crate::{Event, Interrupts, Job, Loan, Program, Request};

pub struct Access {
    pub program: Program,
    /// The checkout whose keeper to use. None does the work inside this process.
    pub keeper_for: Option<PathBuf>,
    pub runtime_dir: Option<PathBuf>,
    pub state: PathBuf,
}

impl Access {
    /// Does the job, and lends the pipe that it was done on.
    pub fn borrow(&self, request: Request, interrupts: &Interrupts, listener: &mut dyn FnMut(Event)) -> Result<Loan> {
        // A keeper that dies is replaced once. Asking again is safe, since a box lets a run in only once.
        for root in self.keeper_for.iter().cycle().take(2) {
            let Ok(stream) = socket::connect(&self.program, self.runtime_dir.as_deref(), root, &self.state) else {
                break;
            };
            match ask_keeper(stream, &request, interrupts, listener) {
                Ok(answer) => return answer,
                Err(_) if interrupts.first().is_some() => return Err(interrupted()),
                Err(_) => {}
            }
        }
        self.work_here(request, interrupts, listener)
    }

    fn work_here(
        &self,
        mut request: Request,
        interrupts: &Interrupts,
        listener: &mut dyn FnMut(Event),
    ) -> Result<Loan> {
        match &mut request.job {
            Job::Sync(job) => job.source.settings.watch = false,
            Job::Survey(source) => source.settings.watch = false,
            Job::Connect => {}
        }
        enum Step {
            Event(Event),
            Worked(Box<Result<(crate::connect::Connection, crate::Done)>>),
            Interrupted,
        }
        // The work has a thread of its own, so that Ctrl-C need not wait for a large file to be read.
        let ((sender, steps), keeper) = (mpsc::channel(), Keeper::new(self.program.clone()));
        let (hangup, _waiting) = io::pipe().map_err(|error| FailureKind::Other.because(error))?;
        let interrupter = sender.clone();
        interrupts.listen(move |_| drop(interrupter.send(Step::Interrupted)));
        let worker = std::thread::spawn(move || {
            let mut listener = |event| drop(sender.send(Step::Event(event)));
            let work = || keeper.work(request, &mut Caller { listener: &mut listener, hangup: hangup.as_fd() });
            let worked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            let worked =
                worked.unwrap_or_else(|_| Err(FailureKind::Other.because("the sync stopped on an internal error")));
            let _ = sender.send(Step::Worked(Box::new(worked)));
            keeper.save();
        });
        for step in steps {
            match step {
                Step::Event(event) => listener(event),
                Step::Worked(worked) => {
                    let (connection, done) = (*worked)?;
                    let files =
                        connection.to_box.try_clone().and_then(|to_box| Ok([to_box, connection.from_box.try_clone()?]));
                    let files = files.map_err(|error| FailureKind::Other.because(error))?;
                    return Ok(Loan::new(done, files, Lender::Here(Box::new(connection), worker)));
                }
                Step::Interrupted => break,
            }
        }
        Err(interrupted())
    }
}

/// The outer error is the socket's, and the inner one the job's.
fn ask_keeper(
    mut stream: UnixStream,
    request: &Request,
    interrupts: &Interrupts,
    listener: &mut dyn FnMut(Event),
) -> io::Result<Result<Loan>> {
    let hangup = stream.try_clone()?;
    interrupts.listen(move |_| drop(hangup.shutdown(Shutdown::Both)));
    frame::write(&mut stream, request)?;
    loop {
        match frame::read(&mut stream)? {
            Message::Event(event) => listener(event),
            Message::Failed(failure) => return Ok(Err(failure)),
            Message::Lent(done) => {
                interrupts.listen(|_| {});
                return Ok(Ok(Loan::new(done, socket::receive_files(&stream)?, Lender::Keeper(stream))));
            }
        }
    }
}

fn interrupted() -> Failure {
    FailureKind::Other.because("interrupted")
}
