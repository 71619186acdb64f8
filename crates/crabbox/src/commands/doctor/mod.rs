//! `doctor`: checks each thing that a run depends on, and says how to fix it.

mod providers;
mod report;

use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use crabbox_client::{Job, keeper};
use crabbox_config::{Layer, keys};
use crabbox_records::Store;
use crabbox_source::human_bytes;
use crabbox_tree::{TreeId, sys};
use crabbox_wire::{Failure, FailureKind, Result};

use self::report::Report;
use super::init;
use super::records::History;
use crate::app::{App, Surroundings};
use crate::args::BoxFlags;
use crate::lease::Held;
use crate::{output, run};

#[derive(Args)]
#[command(
    after_help = "Exits 1 if a check fails.\n\nExamples:\n  crabbox doctor\n  crabbox doctor --host build --json"
)]
pub struct DoctorArgs {
    /// Check this lease's box
    #[arg(long, value_name = "LEASE")]
    pub id: Option<String>,
    /// Check the box that this run used
    #[arg(long, value_name = "RUN", conflicts_with = "id")]
    pub from_run: Option<String>,
    /// Also check what every provider needs; one that is not ready is only a warning
    #[arg(long)]
    pub all: bool,
    /// Also check what these providers need, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with = "all")]
    pub providers: Vec<String>,
    /// Also connect to those of them that are hosts of your own, as is always done for the configured box
    #[arg(long)]
    pub doctor_probe_ssh: bool,
    /// Also check what this profile needs on the box
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub place: BoxFlags,
}

/// Returns the exit code, which is 1 if a check failed.
pub fn doctor(around: Result<Surroundings>, args: &DoctorArgs) -> Result<u8> {
    let (mut report, providers) = (Report::default(), providers::wanted(args)?);
    let loaded = around.and_then(App::load).map(|app| ("valid and trusted", app));
    if let Some(app) = report.require("config", loaded, "correct that line") {
        report.client(&app);
        report.coordinator(&app);
        let host = report.remote(app.clone(), args);
        providers.into_iter().for_each(|provider| report.provider(&app, provider, args));
        report.sandbox(&app, host);
    }
    report.print(args.json)
}

impl Report {
    fn client(&mut self, app: &App) {
        let state = &app.around.places.state;
        let writable = sys::make_private(state).map_err(Failure::from).and_then(|()| {
            let trial = state.join("doctor");
            Ok(sys::write_private(&trial, b"trial").and_then(|()| crabbox_tree::remove_all(&trial))?)
        });
        let writable = writable.map(|()| (format!("{} is writable", state.display()), ()));
        self.require("state", writable.map_err(|failure| failure.hint("set XDG_STATE_HOME to a writable folder")), "");
        self.history(app);
        self.keeper(app);

        let scan = app
            .source()
            .and_then(|source| app.access()?.next_tree(&source, TreeId::EMPTY, TreeId::EMPTY, Duration::ZERO));
        let scan = scan.and_then(|tree| Ok((format!("{} can be synced", app.root()?.display()), tree.advice)));
        if let Some(setting) = self.require("checkout", scan, "see `crabbox sync-plan`").flatten() {
            self.warn("events", "the checkout is scanned on every run, which is slower", format!("raise {setting}"));
        }
        for (manifest, path) in app.root.iter().flat_map(|root| init::detect::outside_dependencies(root)) {
            self.warn("dependencies", init::outside(&manifest, &path), init::OUTSIDE_FIX);
        }
    }

    fn history(&mut self, app: &App) {
        let folder = app.around.places.records();
        match Store::open(&folder).trouble() {
            Some(trouble) => self.warn("history", trouble, format!("free some space, or remove {}", folder.display())),
            None if app.config.get(&keys::HISTORY_ENABLED) => {
                self.pass("history", format!("kept in {}", folder.display()))
            }
            None => self.pass("history", "turned off"),
        }
    }

    fn coordinator(&mut self, app: &App) {
        for (check, outcome) in crate::team::checks(app) {
            match outcome {
                // Runs that are lost are no reason to hold back the next.
                Err(failure) if check == "outbox" => {
                    self.warn(check, &failure.message, failure.hint.unwrap_or_default())
                }
                outcome => drop(self.require(check, outcome.map(|found| (found, ())), "ask the coordinator's admin")),
            }
        }
    }

    fn keeper(&mut self, app: &App) {
        let (slow, folder) = ("so every run connects and scans anew", socket_folder(app));
        let try_socket = || {
            let scratch = tempfile::tempdir_in(&folder)?;
            let _listener = UnixListener::bind(scratch.path().join("s"))?;
            UnixStream::connect(scratch.path().join("s"))
        };
        if !app.around.allows_daemons().unwrap_or(false) {
            self.warn("keeper", format!("turned off, {slow}"), "unset CRABBOX_NO_KEEPER");
        } else if let Err(error) = try_socket() {
            self.warn(
                "keeper",
                format!("no socket ({error}), {slow}"),
                format!("allow Unix sockets in {}", folder.display()),
            );
        } else {
            self.pass("keeper", format!("Unix sockets work in {}", folder.display()));
        }
    }

    /// Returns the box's address, unless it is this machine.
    fn remote(&mut self, app: App, args: &DoctorArgs) -> Option<String> {
        let chosen = choose_box(app, args);
        self.provider = chosen.as_ref().map_or("", |held| held.provider.name());
        let address = chosen.as_ref().ok().filter(|held| !held.is_local()).map(Held::endpoint);
        chosen.iter().for_each(|held| self.hydration(held));
        // A box is not made just to be looked at, since it may be billed.
        if let Some(held) = chosen.as_ref().ok().filter(|held| held.is_new && held.is_made()) {
            self.add_provider(held.provider, held.provider.check(held.app.context()));
            self.add("info", "box", "none was made; `crabbox doctor --id LEASE` checks one".into(), None);
            return Some(format!("the boxes of {}", held.provider.name()));
        }
        let reached = chosen.and_then(|held| {
            let (loan, name) = (held.borrow(Job::Connect)?, address.as_deref().unwrap_or("this machine"));
            Ok((format!("the agent answers on {name} (provider {})", held.provider.name()), (held, loan)))
        });
        let Some((held, mut loan)) = self.require("box", reached, "check that the box can be reached without crabbox")
        else {
            return address;
        };

        let measured = loan.ping().map(|ping| {
            let (millis, rate) = (ping.round_trip.as_secs_f64() * 1000.0, ping.bytes_per_second as u64);
            (format!("round trip {millis:.2} ms, {}/s to the box", human_bytes(rate)), (millis, rate))
        });
        if let Some((millis, rate)) = self.require("link", measured, "try again") {
            let details = [("roundTripMs", format!("{millis:.3}")), ("bytesPerSecond", rate.to_string())];
            self.last().details.extend(details);
        }
        match loan.can_detach() {
            Ok(()) => self.pass("detach", "commands can outlive the connection"),
            Err(failure) => {
                self.warn("detach", format!("--detach is refused: {failure}"), failure.hint.unwrap_or_default())
            }
        }
        loan.give_back();
        if let Some(unmet) = run::unmet_needs(&held, args.profile.as_deref()).transpose() {
            let met = unmet.and_then(|unmet| match unmet.trim() {
                "" => Ok(("the box has what the profile needs", ())),
                unmet => Err(FailureKind::Remote.because(unmet)),
            });
            self.require("profile", met, "install it on the box, or choose another box");
        }
        if !held.is_recorded {
            held.release(false).unwrap_or_else(output::warn);
        }
        address
    }

    fn hydration(&mut self, held: &Held) {
        let Some(workflow) = held.app.config.get(&keys::ACTIONS_WORKFLOW) else { return };
        match run::planned_hydration(&held.app).map(|planned| planned.map(|hydration| hydration.check(held).map(drop)))
        {
            Err(failure) => self.add("failed", "hydration", failure.message, failure.hint),
            // A workspace that is hydrated already does without.
            Ok(Some(Err(failure))) => self.add("warning", "hydration", failure.message, failure.hint),
            Ok(_) => self.pass("hydration", format!("the set-up steps of {workflow} can run")),
        }
    }

    fn sandbox(&mut self, app: &App, address: Option<String>) {
        let needs = match address {
            Some(address) if !["ssh", "hetzner", "aws"].contains(&self.provider) => {
                format!("running the program that reaches {address}")
            }
            Some(address) => {
                format!("running ssh, reading ~/.ssh and the ssh agent's socket, and the network to {address}")
            }
            None => {
                let configured = app.config.get(&keys::WORK_ROOT);
                format!("writing to {}", configured.as_deref().unwrap_or("~/.local/share/crabbox/work"))
            }
        };
        let (state, sockets) = (app.around.places.state.display(), socket_folder(app));
        let speed =
            format!("for speed, also Unix sockets in {} and a process that outlives the command", sockets.display());
        self.add("info", "sandbox", format!("a sandbox must allow writing to {state}, and {needs}; {speed}"), None);
    }
}

fn choose_box(mut app: App, args: &DoctorArgs) -> Result<Held> {
    args.place.apply(&mut app.config)?;
    let find_run = |id| History::open(app.around.clone()).find(Some(id)).map(|record| record.run);
    let earlier = args.from_run.as_deref().map(find_run).transpose()?;
    let held = match (earlier, &args.id) {
        (Some(run), _) if app.store().find(&run.lease_id)?.is_some() => Held::find(app, &run.lease_id, None)?,
        (None, Some(id)) => Held::find(app, id, args.place.provider.as_deref())?.alive()?,
        (None, None) => Held::acquire(app, None)?,
        (Some(run), _) => {
            app.config.set(&keys::PROVIDER, &run.provider, Layer::Flag, &run.id)?;
            let held = Held::acquire(app, None)?;
            if held.provider.name() == "ssh" && held.lease.id != run.lease_id {
                let ended =
                    FailureKind::NotFound.because(format!("the lease of {}, {}, has ended", run.id, run.lease_id));
                return Err(ended.hint("name its machine with `--host NAME`"));
            }
            held
        }
    };
    held.check_flags(&args.place).map(|()| held)
}

/// Where the keeper's socket goes, or else where it would like to.
fn socket_folder(app: &App) -> PathBuf {
    keeper::socket_folder(app.around.variable("XDG_RUNTIME_DIR").map(Path::new)).unwrap_or_else(|_| "/tmp".into())
}
