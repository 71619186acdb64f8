//! A supervised shell on the box that is fed one process after another, so that each costs a fork and a round trip.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crabbox_actions::{Ended, Process};
use crabbox_agent::supervisor::Launch;
use crabbox_client::{Exit, Follow, Forwards, Interrupts, Loan, Notice, SIGTERM};
use crabbox_config::is_variable_name;
use crabbox_config::quote;
use crabbox_wire::{FailureKind, Program, Result, Stream, Viewer};

use crate::lease::{Held, Whereabouts};
use crate::run;

/// Beyond these, a slow reader of stderr holds the step back.
const WAITING_CHUNKS: usize = 16;
/// The supervisor points tools at our caches when the shell starts, unless a setting with such a word says otherwise.
const CHOOSES_A_CACHE: [&str; 5] = ["cache", "store", "gopath", "config", "npmrc"];
/// A shell does not let these be assigned.
const RESERVED: [&str; 6] = ["BASHOPTS", "EUID", "OPTIND", "PPID", "SHELLOPTS", "UID"];

pub struct Shell {
    /// The variables that it was started with.
    pub given: BTreeMap<String, String>,
    /// None once it has been told that nothing more will come.
    feed: Option<Sender<Vec<u8>>>,
    news: Receiver<News>,
    interrupts: Interrupts,
    follower: JoinHandle<Result<(Loan, Exit)>>,
    /// Ends a process's output on each stream, and is followed by its exit code in three digits.
    mark: String,
    unread: [Vec<u8>; 2],
}

enum News {
    Output(Stream, Vec<u8>),
    Notice(Notice),
}

/// The variables that a process can get only from the start of its shell.
pub fn given(process: &Process) -> BTreeMap<String, String> {
    let all = process.variables.iter().filter(|(name, _)| !is_assignable(name) || chooses_a_cache(name));
    all.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// dash is quicker, and drops the variables whose names it cannot spell, such as `INPUT_NODE-VERSION`.
pub fn program(given: &BTreeMap<String, String>) -> Program {
    match given.keys().all(|name| is_assignable(name)) {
        true => Program::Words(vec!["sh".into(), "-s".into()]),
        false => Program::Shell(r#"exec "${BASH:-sh}" -s"#.into()),
    }
}

impl Shell {
    pub fn start(held: &Held, mut loan: Loan, launch: Launch, given: BTreeMap<String, String>) -> Self {
        let ((feed, fed), (teller, news)) = (mpsc::channel(), mpsc::sync_channel(WAITING_CHUNKS));
        let interrupts = Interrupts::default();
        let (held, own, mark) = (held.clone(), interrupts.clone(), format!("\u{1}{}", launch.run.id));
        let follower = std::thread::spawn(move || {
            let _whereabouts = Whereabouts::note(&held, launch.run.id).ok();
            loan.next(held.then_run(&launch.run, &launch.command))?;
            let follow = Follow {
                viewer: Viewer { run: launch.run.id, seen: 0, is_owner: true },
                stdin: launch.command.stdin,
                feed: Some(fed),
                grace: launch.command.grace.unwrap_or_default(),
                forwards: &Forwards::default(),
                interrupts: &own,
                sink: &mut |stream, bytes| teller.send(News::Output(stream, bytes.into())).or(Ok(())),
                notify: &mut |notice| drop(teller.send(News::Notice(notice))),
                restore: &|| held.restore(),
            };
            held.follow(&mut loan, &launch, follow).map(|exit| (loan, exit))
        });
        Self { given, feed: Some(feed), news, interrupts, follower, mark, unread: Default::default() }
    }

    /// Whether it takes another process.
    pub fn is_open(&self) -> bool {
        self.feed.is_some()
    }

    /// None if the shell ended before the process did. A signal or a timeout ends the shell and all that it started.
    pub fn run(
        &mut self,
        held: &Held,
        process: &Process,
        interrupts: &Interrupts,
        output: &mut dyn FnMut(Stream, &[u8]),
    ) -> Option<Ended> {
        let own = self.interrupts.clone();
        interrupts.listen(move |signal| own.raise(signal));
        self.send(process);
        let (mut deadline, mut codes) = (process.timeout.map(|timeout| Instant::now() + timeout), [None; 2]);
        while codes.contains(&None) {
            match self
                .news
                .recv_timeout(deadline.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now())))
            {
                Ok(News::Output(stream, bytes)) => {
                    self.unread[stream as usize].extend(bytes);
                    codes[stream as usize] = codes[stream as usize].or_else(|| self.pass_on(stream, output));
                }
                Ok(News::Notice(notice)) => run::notice(held, notice),
                Err(RecvTimeoutError::Timeout) => {
                    (deadline, self.feed) = (None, None);
                    self.interrupts.raise(SIGTERM);
                }
                Err(RecvTimeoutError::Disconnected) => {
                    self.feed = None;
                    break;
                }
            }
        }
        let is_late = process.timeout.is_some() && deadline.is_none();
        if is_late { Some(Ended::TimedOut) } else { codes[Stream::Stdout as usize].map(Ended::Exited) }
    }

    /// Daemons that it started live on. Returns its exit code, with the pipe.
    pub fn end(self) -> Result<(Loan, u8)> {
        drop((self.feed, self.news));
        match self.follower.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))? {
            (_, exit) if exit.ending.has_expired => Err(FailureKind::Unreachable.because("the lease's TTL is over")),
            (loan, exit) => Ok((loan, exit.code)),
        }
    }

    fn send(&mut self, process: &Process) {
        let assigned = process.variables.iter().filter(|(name, _)| !self.given.contains_key(*name));
        let exports = String::from_iter(assigned.map(|(name, value)| format!("export {name}={}\n", quote(value))));
        let (source, mark) = (&process.source, &self.mark);
        let text = format!("(\n{exports}{source}\n) </dev/null; printf '{mark}%03d' $?; printf '{mark}000' >&2\n");
        self.feed.iter().for_each(|feed| drop(feed.send(text.clone().into_bytes())));
        let is_last = process.is_alone
            || !self.given.keys().all(|name| is_assignable(name))
            || process.variables.get(crabbox_actions::SCRIPT).is_some_and(|script| chooses_a_cache(script));
        self.feed.take_if(|_| is_last);
    }

    /// Gives `output` what is known to be the process's, and returns the exit code once that has come.
    fn pass_on(&mut self, stream: Stream, output: &mut dyn FnMut(Stream, &[u8])) -> Option<u8> {
        let (unread, mark) = (&mut self.unread[stream as usize], self.mark.as_bytes());
        let may_be_mark = |&at: &usize| unread[at..].iter().zip(mark).all(|(ours, marks)| ours == marks);
        let start = (0..unread.len()).find(may_be_mark).unwrap_or(unread.len());
        output(stream, unread.drain(..start).as_slice());
        let code = str::from_utf8(unread.get(mark.len()..mark.len() + 3)?).ok().and_then(|code| code.parse().ok());
        unread.drain(..mark.len() + 3);
        code.or(Some(u8::MAX))
    }
}

fn is_assignable(name: &str) -> bool {
    is_variable_name(name.as_bytes()) && !RESERVED.contains(&name)
}

fn chooses_a_cache(text: &str) -> bool {
    let text = text.to_lowercase();
    CHOOSES_A_CACHE.iter().any(|word| text.contains(word))
}
