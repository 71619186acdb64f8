//! `crabbox shard`: one command on several boxes at once. Each is an ordinary run, on a thread of its own.

mod lines;
mod lineup;
mod member;
mod report;

use std::sync::Arc;
use std::time::Instant;

use clap::Args;
use crabbox_client::{Interrupts, SIGINT, Snapshot};
use crabbox_config::keys;
use crabbox_wire::{FailureKind, Result, Stdin, Stream};
use serde_json::json;

use self::lineup::Lineup;
pub use self::member::{Number, Shard};
use self::report::{Ending, Report};
use crate::app::App;
use crate::args::RunArgs;
use crate::lease::Held;
use crate::output;
use crate::run::{self, Outcome, Plan};

const MAX_COUNT: i64 = 256;
const PLACEHOLDERS: [&str; 4] = ["index", "total", "lease", "slug"];

/// The flags of `run` that make no sense for several boxes, besides those that `watch` rejects.
pub const REJECTED: &str = "id timing-json timing-record pull forward";
pub const FOR_CHECKPOINTS: [&str; 3] = ["from", "workdir", "clear"];

#[derive(Args)]
pub struct ShardArgs {
    /// How many boxes
    #[arg(long, value_name = "N", allow_negative_numbers = true,
        value_parser = clap::value_parser!(u16).range(1..=MAX_COUNT))]
    count: u16,
    /// Interrupt the other shards once one has failed
    #[arg(long)]
    fail_fast: bool,
    /// Only show each shard's command
    #[arg(long)]
    dry_run: bool,
    /// Print JSON at the end, and send the commands' stdout to stderr
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    run: RunArgs,
}

/// What all the shards have in common.
struct Group {
    app: App,
    args: ShardArgs,
    plan: Plan,
    is_quiet: bool,
}

/// Returns the exit code.
pub fn shard(mut app: App, mut args: ShardArgs) -> Result<u8> {
    let started = Instant::now();
    if let Some(most) = app.config.get(&keys::SHARD_MAX_COUNT).filter(|most| (1..args.count.into()).contains(most)) {
        let message = format!("--count {} is more than shard.maxCount, which is {most}", args.count);
        return Err(FailureKind::Usage.because(message).hint("use fewer shards, or raise that setting"));
    }
    args.run.seed.apply(&mut app.config)?;
    // A preset leaves these for each shard to fill.
    let flags = &mut args.run.invocation;
    if flags.preset.is_some() {
        flags.preset_var.extend(PLACEHOLDERS.map(|name| (name.into(), format!("{{{{{name}}}}}"))));
    }
    let mut plan = Plan::new(&app, app.root()?.into(), &args.run)?;
    plan.invocation.iter_mut().for_each(|invocation| invocation.command.stdin = Stdin::Empty);

    // What is wrong with the flags is said once, and before anything is made.
    let draft = Held::for_flags(app.clone(), None, &args.run.lease)?;
    let snapshot = run::snapshot(&app, &args.run)?;
    let group = Group { is_quiet: app.is_quiet(&args.run)?, app, args, plan };
    group.say(format_args!("shard count={} provider={}", group.args.count, draft.provider.name()));
    if group.args.dry_run {
        return group.show_commands().map(|()| 0);
    }

    let interrupts = Interrupts::catch()?;
    let shards = group.run_all(&snapshot, !draft.is_made(), &interrupts);
    let report = Report { shards, interrupted_by: interrupts.first(), took: started.elapsed() };
    report.say(group.is_quiet);
    if group.args.json {
        output::print_json(&report.json())?;
    }
    Ok(report.exit_code())
}

impl Group {
    fn numbers(&self) -> impl Iterator<Item = Number> + use<> {
        let total = self.args.count.into();
        (1..=total).map(move |index| Number { index, total })
    }

    fn plan_for(&self, number: Number) -> Plan {
        let mut plan = self.plan.clone();
        plan.fill(&number.values());
        plan
    }

    fn show_commands(&self) -> Result<()> {
        let commands = self.numbers().filter_map(|number| Some((number, self.plan_for(number).invocation?)));
        if self.args.json {
            let shards = commands.map(|(number, command)| json!({ "index": number.index, "command": command.words }));
            return output::print_json(&json!({ "count": self.args.count, "shards": Vec::from_iter(shards) }));
        }
        output::print_lines(commands.map(|(number, command)| number.prefix() + &command.text()))
    }

    fn run_all(&self, snapshot: &Snapshot, shares_box: bool, interrupts: &Interrupts) -> Vec<(Number, Outcome)> {
        let each: Vec<_> = self.numbers().map(|_| Interrupts::default()).collect();
        let to_interrupt = each.clone();
        interrupts.listen(move |signal| to_interrupt.iter().for_each(|shard| shard.raise(signal)));
        let (mut lineup, stdout) = (Lineup::default(), if self.args.json { Stream::Stderr } else { Stream::Stdout });
        std::thread::scope(|threads| {
            let start = |number| {
                let (shard, each) = (Shard::new(number, snapshot.lane(), lineup.add(), stdout, shares_box), &each);
                threads.spawn(move || (number, self.run_one(Arc::new(shard), each)))
            };
            let running: Vec<_> = self.numbers().map(start).collect();
            std::mem::take(&mut lineup).direct(snapshot);
            running.into_iter().map(|thread| thread.join().unwrap_or_else(|it| std::panic::resume_unwind(it))).collect()
        })
    }

    fn run_one(&self, shard: Arc<Shard>, each: &[Interrupts]) -> Outcome {
        let (number, app) = (shard.number, App { shard: Some(shard.clone()), ..self.app.clone() });
        output::prefix_this_thread(number.prefix());
        let outcome = run::as_shard(app, &self.args.run, self.plan_for(number), &each[number.index - 1]);
        self.say(report::describe(&outcome));
        if self.args.fail_fast && Ending::of(&outcome).is_failure() {
            // A second signal would kill, with no time to clean up.
            each.iter().filter(|other| other.first().is_none()).for_each(|other| other.raise(SIGINT));
        }
        // Only now, so that `--fail-fast` stops the others before they start.
        drop(shard.take_place());
        outcome
    }

    fn say(&self, line: impl std::fmt::Display) {
        if !self.is_quiet {
            output::say(line);
        }
    }
}
