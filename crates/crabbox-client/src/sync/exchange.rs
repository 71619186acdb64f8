use std::collections::VecDeque;
use std::io::Write;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use crabbox_providers::Pipe;
use crabbox_wire::{Cause, Failure, FailureKind, Part, Reply, Request, frame};

use crate::connect::Connection;
use crate::keeper::Caller;
use crate::{Event, Target};

/// Less than this waits for more, so that a small round leaves in one packet.
const BUFFER: usize = 64 << 10;
const NEARBY: Duration = Duration::from_millis(5);
/// For this much content, it pays to learn whether the box is nearby.
const WORTH_A_PING: u64 = 16 << 20;

pub enum Stop {
    /// The connection is of no more use, but another may do.
    Lost,
    Failed(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Stop {
    pub fn into_failure(self, target: &Target) -> Failure {
        match self {
            Self::Lost => Failure::of_link(format!("lost the link to {}", target.host())),
            Self::Failed(failure) => failure,
        }
    }
}

/// Requests to an agent and its replies, for as long as the caller waits.
pub struct Exchange<'a, 'c> {
    pub caller: &'a mut Caller<'c>,
    pub is_remote: bool,
    connection: &'a mut Connection,
    deadline: Instant,
    unsent: Vec<u8>,
    /// Replies that came while the round was still being sent.
    early: VecDeque<Reply>,
}

impl<'a, 'c> Exchange<'a, 'c> {
    pub fn new(
        connection: &'a mut Connection,
        target: &Target,
        caller: &'a mut Caller<'c>,
        patience: Duration,
    ) -> Self {
        let is_remote = !matches!(target.pipe, Pipe::Local { .. });
        Self {
            caller,
            is_remote,
            connection,
            deadline: Instant::now() + patience,
            unsent: Vec::new(),
            early: VecDeque::new(),
        }
    }

    pub fn send(&mut self, request: &Request) -> Result<(), Stop> {
        self.send_frame(&frame::encode(request, if self.is_remote { frame::FAST } else { frame::PLAIN }))
    }

    /// Whether there is much to send, to a box that answers at once. A round must follow, and it passes over the answer.
    pub fn is_nearby_for(&mut self, bytes: u64) -> Result<bool, Stop> {
        if !self.is_remote || bytes < WORTH_A_PING {
            return Ok(false);
        }
        self.send(&Request::Ping(Vec::new())).and_then(|()| self.flush())?;
        Ok(self.caller.wait(Some(self.connection.from_box.as_fd()), Some(NEARBY))?)
    }

    pub fn send_part(&mut self, part: Part) -> Result<(), Stop> {
        self.send(&Request::Part(part))
    }

    /// Whether the agent has asked for the rest of this round's content to be left out.
    pub fn has_had_enough(&mut self) -> Result<bool, Stop> {
        self.hear_early()?;
        Ok(self.early.iter().any(|reply| matches!(reply, Reply::Enough)))
    }

    pub fn send_frame(&mut self, frame: &[u8]) -> Result<(), Stop> {
        self.unsent.extend(frame);
        if self.unsent.len() < BUFFER { Ok(()) } else { self.hear_early().and_then(|()| self.flush()) }
    }

    pub fn flush(&mut self) -> Result<(), Stop> {
        self.time_left()?;
        self.caller.wait(None, Some(Duration::ZERO))?;
        let written = self.connection.to_box.write_all(&self.unsent);
        self.unsent.clear();
        // An agent that has stopped reading may have left a reason.
        written.or_else(|_| {
            loop {
                self.receive()?;
            }
        })
    }

    /// Sends a request, and returns the first reply that is more than news of the working folder.
    pub fn ask(&mut self, request: &Request) -> Result<Reply, Stop> {
        self.send(request).and_then(|()| self.flush())?;
        loop {
            match self.receive()? {
                Reply::Opened(_) => {}
                reply => return Ok(reply),
            }
        }
    }

    pub fn receive(&mut self) -> Result<Reply, Stop> {
        loop {
            if let Some(reply) = self.early.pop_front() {
                return Ok(reply);
            }
            if self.caller.wait(Some(self.connection.from_box.as_fd()), Some(self.time_left()?))? {
                self.hear()?;
            }
        }
    }

    /// An agent that cannot write would stop reading.
    fn hear_early(&mut self) -> Result<(), Stop> {
        while self.caller.wait(Some(self.connection.from_box.as_fd()), Some(Duration::ZERO))? {
            self.hear()?;
        }
        Ok(())
    }

    fn hear(&mut self) -> Result<(), Stop> {
        let heard = frame::read(&mut self.connection.from_box).inspect_err(|_| self.connection.is_lost = true);
        match heard.map_err(|_| Stop::Lost)? {
            Reply::Failed(failure) => return Err(failure.into()),
            Reply::Notice(notice) => self.caller.tell(Event::Warning(notice)),
            Reply::Opened(workdir) => {
                self.early.push_back(Reply::Opened(self.connection.workdir.insert(workdir).clone()))
            }
            reply => self.early.push_back(reply),
        }
        Ok(())
    }

    fn time_left(&self) -> Result<Duration, Failure> {
        let left = self.deadline.checked_duration_since(Instant::now());
        left.ok_or_else(|| {
            FailureKind::Sync
                .because("the sync timed out")
                .hint("run again to resume, or raise sync.timeout")
                .caused_by(Cause::Timeout)
        })
    }
}
