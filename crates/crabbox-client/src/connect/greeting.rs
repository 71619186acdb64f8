//! From a started process to an agent that listens: skip the noise, upload the agent if asked, fall back.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use crabbox_providers::Pipe;
use crabbox_tree::Shown;
use crabbox_wire::{Failure, FailureKind, GREETING, MARK, Result};

use super::Connection;
use crate::keeper::Caller;
use crate::{Event, Program, Target};

/// Without a terminal nobody can be answering a prompt, so a box that stays silent this long is stuck.
const PATIENCE: Duration = Duration::from_secs(120);
/// After this long, what the process prints may be a request to the user, such as a link to sign in at.
const SLOW: Duration = Duration::from_secs(3);
const MAX_NOISE: usize = 1 << 20;
/// sshd drops new connections at random while many are logging in (`MaxStartups`).
const BUSY_SSHD: &str = "exchange_identification";
const RETRIES: u32 = 3;

pub fn script(program: &Program, work_root: &str, is_login: bool) -> Result<Vec<u8>> {
    let root = shlex::try_quote(work_root).map_err(|error| FailureKind::Usage.because(format!("workRoot: {error}")))?;
    let (body, login) = (include_str!("bootstrap.sh"), if is_login { "login" } else { "" });
    Ok(format!("{{ root={root} login={login} build={}\n{body}}}\n", program.agent_build).into_bytes())
}

impl Connection {
    pub fn greet(mut self, program: &Program, target: &Target, caller: &mut Caller) -> Result<Self> {
        let mut retries = 0;
        while !self.is_greeted {
            let mut said = Vec::new();
            self.is_greeted = self.handshake(program, target, caller, &mut said)?;
            if self.is_greeted {
                break;
            }
            said.push(self.last_words());
            let said = said.join("; ");
            let route = match &target.pipe {
                _ if said.contains(BUSY_SSHD) && retries < RETRIES => {
                    retries += 1;
                    caller.wait(None, Some(Duration::from_millis(100 << retries)))?;
                    self.route
                }
                Pipe::Shell { routes, .. } if self.route + 1 < routes.len() => self.route + 1,
                _ => {
                    let why = if said.is_empty() { "the connection closed" } else { &said };
                    return Err(unreachable(target, why));
                }
            };
            self = Self::start(program, target, route)?;
        }
        self.process.grace = Duration::from_secs(2);
        Ok(self)
    }

    /// False if the pipe closed first.
    fn handshake(
        &mut self,
        program: &Program,
        target: &Target,
        caller: &mut Caller,
        said: &mut Vec<String>,
    ) -> Result<bool> {
        let host = target.host();
        while let Some(line) = self.marked_line(target, caller, said)? {
            let remote = |message: String| FailureKind::Remote.because(message);
            match line.split_once(' ') {
                _ if line == GREETING => return Ok(true),
                Some(("needs", wanted)) => {
                    let (form, system) = wanted.split_once(' ').unwrap_or_default();
                    let agent =
                        (program.find_agent)(system, form == "gzipped", &target.variables).map_err(|failure| {
                            Failure { message: format!("cannot install the agent on {host}: {failure}"), ..failure }
                        })?;
                    let sizes = format!("{} {}\n", agent.size, agent.bytes.len());
                    // If the box stops reading, its next line says why.
                    let _ = self.to_box.write_all(sizes.as_bytes()).and_then(|()| self.to_box.write_all(&agent.bytes));
                }
                Some(("failed", why)) => {
                    return Err(remote(format!("cannot install the agent on {host} in {why}"))
                        .hint("it needs a writable folder that is not mounted noexec; set the provider's workRoot, such as static.workRoot, to one"));
                }
                _ => return Err(remote(format!("{host} answered {line:?}, and this crabbox expects {GREETING:?}"))),
            }
        }
        Ok(false)
    }

    /// The next line that is meant for us. It is read a byte at a time, because frames follow it.
    fn marked_line(&mut self, target: &Target, caller: &mut Caller, said: &mut Vec<String>) -> Result<Option<String>> {
        let (started, mut text, mut marked_at) = (Instant::now(), Vec::new(), None);
        while text.len() < MAX_NOISE {
            while !caller.wait(Some(self.from_box.as_fd()), Some(SLOW))? {
                for line in self.lines.try_iter() {
                    caller.tell(Event::Connecting(line.clone()));
                    said.push(line);
                }
                if target.terminal.is_none() && started.elapsed() > PATIENCE {
                    return Err(unreachable(target, &format!("its shell gave no answer in {PATIENCE:?}")));
                }
            }
            let mut byte = [0];
            match (self.from_box.read_exact(&mut byte), byte, marked_at) {
                (Err(_), ..) => return Ok(None),
                (_, [b'\n'], Some(start)) => return Ok(Some(Shown(&text[start..]).to_string())),
                _ => text.extend(byte),
            }
            marked_at = marked_at.or(text.ends_with(MARK.as_bytes()).then_some(text.len()));
        }
        Err(unreachable(target, "its startup files print without end"))
    }
}

fn unreachable(target: &Target, why: &str) -> Failure {
    let failure = FailureKind::Unreachable.because(format!("cannot connect to {}: {why}", target.host()));
    match target.pipe {
        Pipe::Shell { is_login: true, .. } => {
            failure.hint("check the host, port, user and key, and that plain `ssh` reaches it")
        }
        _ => failure,
    }
}
