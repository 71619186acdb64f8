//! Which coordinator, and as whom.

use std::ffi::OsString;
use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crabbox_config::TOKEN_COMMAND;
use crabbox_wire::{FailureKind, Result};
use serde::{Deserialize, Serialize};

const MAX_TOKEN_BYTES: usize = 16 << 10;
/// Time enough to unlock a password manager.
const COMMAND_PATIENCE: Duration = Duration::from_secs(60);

/// Making this starts no process and reads no file. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub url: String,
    pub token: Token,
    /// For a gateway in front of the coordinator, and the owner and org that an admin acts as.
    pub headers: Vec<(String, String)>,
    /// Where the token command and `git` are run, and with what.
    pub here: OsString,
    pub variables: Vec<(OsString, OsString)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Token {
    Missing,
    Given(String),
    PrintedBy(Vec<String>),
}

impl Token {
    /// One word, less the space and the byte order mark around it.
    pub fn read(source: impl Read, from: &str) -> Result<String> {
        let mut text = String::new();
        let is_read = source.take(MAX_TOKEN_BYTES as u64 + 1).read_to_string(&mut text).is_ok();
        let token = text.trim_start_matches('\u{feff}').trim();
        if is_read
            && text.len() <= MAX_TOKEN_BYTES
            && !token.is_empty()
            && token.bytes().all(|it| it.is_ascii_graphic())
        {
            return Ok(token.to_owned());
        }
        Err(FailureKind::Usage.because(format!("{from} must give one token: a word of at most 16 KiB of ASCII")))
    }
}

impl Credentials {
    pub(crate) fn resolve_token(&self) -> Result<Option<String>> {
        match &self.token {
            Token::Missing => Ok(None),
            Token::Given(token) => Token::read(token.as_bytes(), "the token setting").map(Some),
            Token::PrintedBy(words) => {
                self.run_token_command(words).map(Some).map_err(|failure| failure.of_kind(FailureKind::Credentials))
            }
        }
    }

    pub(crate) fn git_email(&self) -> Option<String> {
        let printed = self.command("git").args(["config", "user.email"]).stderr(Stdio::null()).output().ok()?;
        Token::read(&printed.stdout[..], "git").ok()
    }

    fn run_token_command(&self, words: &[String]) -> Result<String> {
        let fail = |why: &dyn std::fmt::Display| FailureKind::Credentials.because(format!("{TOKEN_COMMAND} {why}"));
        let (program, arguments) = words.split_first().ok_or_else(|| fail(&"names no program"))?;
        let started = self.command(program).args(arguments).stdout(Stdio::piped()).spawn();
        let mut child = started.map_err(|error| fail(&format_args!("cannot start {program}: {error}")))?;
        let ((sender, printed), stdout) = (mpsc::channel(), child.stdout.take().expect("it was piped"));
        std::thread::spawn(move || sender.send(Token::read(stdout, TOKEN_COMMAND)));
        let Ok(token) = printed.recv_timeout(COMMAND_PATIENCE) else {
            let _ = (child.kill(), child.wait());
            return Err(fail(&"did not end within a minute"));
        };
        match child.wait().map_err(|error| fail(&error))? {
            status if status.success() => token,
            status => Err(fail(&format_args!("failed ({status})")).hint("run it by hand to see why")),
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables.iter().cloned()).stdin(Stdio::null());
        // An uploader may outlive the folder that it was started from.
        if std::path::Path::new(&self.here).is_dir() {
            command.current_dir(&self.here);
        }
        command
    }
}
