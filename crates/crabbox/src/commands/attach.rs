//! `attach` and `cancel`: a run that another process started.

use std::io;
use std::time::Duration;

use clap::Args;
use crabbox_client::{Follow, Forwards, Interrupts, Job, write_stream};
use crabbox_config::keys;
use crabbox_records::{Chunk, Store};
use crabbox_wire::{Failure, FailureKind, Result, RunId, Stdin, Stream, Viewer};

use crate::app::App;
use crate::args::checked;
use crate::lease::Held;
use crate::run::settle_detached;
use crate::{output, team};

const POLL: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct RunName {
    /// The run's id, as `run --detach` printed it
    #[arg(value_name = "RUN", required_unless_present = "id")]
    name: Option<RunId>,
    /// The same, as a flag
    #[arg(long, value_name = "RUN", conflicts_with = "name")]
    id: Option<RunId>,
}

#[derive(Args)]
pub struct AttachArgs {
    #[command(flatten)]
    name: RunName,
    /// Read the run from the coordinator, starting past the event with this number [default: 0]
    #[arg(long, value_name = "SEQ")]
    after: Option<u64>,
    /// Read the run from the coordinator, asking this often if its WebSocket fails [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = checked::<Duration>)]
    poll: Option<Duration>,
}

impl RunName {
    fn run(&self) -> RunId {
        self.name.or(self.id).expect("clap requires one of them")
    }
}

/// Returns the run's exit code. Ctrl-C leaves the run alone.
pub fn attach(app: App, args: &AttachArgs) -> Result<u8> {
    let (run, has_team) = (args.name.run(), team::is_set(&app.config));
    let from_team = |missing: Failure| {
        let (after, poll) = (args.after.unwrap_or(0), args.poll.unwrap_or(POLL));
        has_team.then(|| team::attach(app.clone(), run, after, poll, show)).transpose()?.flatten().ok_or(missing)
    };
    if let Some(flag) = args.after.map(|_| "--after").or(args.poll.map(|_| "--poll")) {
        return from_team(match has_team {
            true => FailureKind::NotFound.because(format!("the coordinator has no run {run}")),
            false => FailureKind::Usage
                .because(format!("{flag} is for a run's events at a coordinator, and none is set"))
                .hint("leave it out, and the whole output is replayed from the box as it is written"),
        });
    }
    let code = match follow(app.clone(), run) {
        Err(failure) if failure.kind == FailureKind::NotFound => match replay(&app, run) {
            Some(code) => code,
            None => return from_team(failure),
        },
        followed => followed?,
    };
    settle_detached(&app.around.places, run, Some(code));
    Ok(code)
}

/// A run whose client saw its end is kept in the history alone.
fn replay(app: &App, run: RunId) -> Option<u8> {
    let mut store = Store::open(&app.around.places.records());
    let record = store.record(&run.to_string())?;
    let code = record.events.iter().find(|event| event.kind == "command.finished")?.exit_code?;
    let log = store.log(&record.run).unwrap_or_default();
    if log.is_empty() && (record.run.log_bytes > 0 || record.is_detached()) {
        output::warn(format_args!("the output of {run} is no longer kept"));
    }
    for Chunk { stream, bytes, .. } in log.chunks() {
        let _ = match stream {
            crabbox_records::Stream::Stdout => show(Stream::Stdout, bytes),
            crabbox_records::Stream::Stderr => show(Stream::Stderr, bytes),
            crabbox_records::Stream::Gap => show(Stream::Stderr, &[bytes.trim_ascii(), b"\n"].concat()),
        };
    }
    Some(code)
}

/// A reader that has seen enough, such as `head`, ends this process and not the run.
fn show(stream: Stream, bytes: &[u8]) -> io::Result<()> {
    match write_stream(stream, bytes) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        written => written,
    }
}

fn follow(app: App, run: RunId) -> Result<u8> {
    let held = Held::of_run(app, run)?;
    let (_in_use, viewer) = (held.app.store().mark_in_use(&held.lease), Viewer { run, seen: 0, is_owner: false });
    let mut loan = held.borrow(Job::Attach(viewer, None))?;
    let exit = loan.follow(Follow {
        viewer,
        stdin: Stdin::Empty,
        grace: held.app.config.get(&keys::RUN_LINK_GRACE),
        forwards: &Forwards::default(),
        interrupts: &Interrupts::default(),
        sink: &mut show,
        notify: &mut |notice| crate::run::notice(&held, notice),
        restore: &|| held.restore(),
        feed: None,
    })?;
    loan.give_back();
    Ok(exit.code)
}

pub fn cancel(app: App, name: &RunName) -> Result<()> {
    let run = name.run();
    let held = Held::of_run(app, run)?;
    let hint = format!("`crabbox attach {run}` shows how it ended, and records that");
    held.ask(|loan| loan.cancel(run).map_err(|it| if it.kind == FailureKind::NotFound { it.hint(hint) } else { it }))?;
    output::say(format_args!("canceled {run}"));
    settle_detached(&held.app.around.places, run, None);
    Ok(())
}
