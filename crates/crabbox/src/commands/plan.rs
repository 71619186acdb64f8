//! `sync-plan`: what a sync would send.

use clap::Args;
use crabbox_client::source_failure;
use crabbox_source::{Amount, Guardrail, Hotspot, Limits, Listing, Metric, Seed, WholeHistory, human_bytes};
use crabbox_wire::Result;
use serde_json::{Map, Value, json};

use crate::app::App;
use crate::args::{SeedFlag, positive};
use crate::output;

const EXAMPLES: usize = 5;

#[derive(Args)]
#[command(after_help = "Examples:\n  crabbox sync-plan --limit 10\n  crabbox sync-plan --json")]
pub struct PlanArgs {
    /// How many of the largest files and folders to show
    #[arg(long, value_name = "N", default_value_t = 20, allow_negative_numbers = true, value_parser = positive)]
    pub limit: usize,
    #[command(flatten)]
    pub seed: SeedFlag,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

pub fn sync_plan(mut app: App, args: &PlanArgs) -> Result<()> {
    args.seed.apply(&mut app.config)?;
    let settings = app.settings()?;
    let directory = settings.directory.then(|| app.context().root.to_string_lossy());
    let is_whole = settings.clone_as.as_ref().is_some_and(|clone| clone.seed == Seed::Local);
    let mut checkout = app.open_checkout(settings)?;
    checkout.refresh().map_err(source_failure)?;
    if is_whole {
        checkout.git_state().map_err(source_failure)?;
    }
    let seed = checkout.whole_history().map(describe_seed).transpose()?;
    let (listing, limits, directory) = (checkout.listing(), app.limits(), directory.as_deref());
    let plan = Plan { listing, limits, guardrail: checkout.guardrail(&limits), seed, limit: args.limit, directory };
    let printed = if args.json { output::print_json(&plan.json()) } else { output::print_lines(plan.lines()) };
    // Freeing a large listing piece by piece would take a tenth of the whole time.
    std::mem::forget(checkout);
    printed
}

/// Packs and verifies the history, as a run would.
fn describe_seed(whole: &WholeHistory) -> Result<Map<String, Value>> {
    let pack = whole.pack(&[]).map_err(source_failure)?;
    let (base_ref, base) = whole.base.clone().unzip();
    Ok(output::present(json!({
        "source": "local",
        "head": whole.head.to_string(),
        "base": base.map(|id| id.to_string()),
        "baseRef": base_ref,
        "objectFormat": if whole.head.as_bytes().len() == 32 { "sha256" } else { "sha1" },
        "objects": whole.objects,
        "objectBytes": whole.bytes,
        "seedBytes": pack.bytes,
        "sha256": pack.sha256().map_err(source_failure)?,
        "historyIncludesExcludedPaths": true,
    })))
}

struct Plan<'a> {
    listing: &'a Listing,
    limits: Limits,
    guardrail: Guardrail,
    seed: Option<Map<String, Value>>,
    limit: usize,
    /// The root, if it is a plain directory.
    directory: Option<&'a str>,
}

impl Plan<'_> {
    fn lines(&self) -> Vec<String> {
        let summary = self.listing.summary();
        let count = |amount: Amount| format!("{} files, {}", amount.files, human_bytes(amount.bytes));
        let mut lines = Vec::from_iter(self.directory.map(|root| format!("sync source=directory root={root}")));
        lines.extend(self.seed.as_ref().map(|seed| {
            let [head, base] = ["head", "base"].map(|name| seed.get(name).and_then(Value::as_str).unwrap_or("absent"));
            let [objects, bytes, packed] = ["objects", "objectBytes", "seedBytes"].map(|name| &seed[name]);
            format!("Git seed source=local head={head} base={base} objects={objects} object_bytes={bytes} seed_bytes={packed}")
        }));
        lines.push(format!("sync candidate: {}", count(summary.candidate)));
        lines.extend((summary.deleted > 0).then(|| format!("deleted tracked paths: {}", summary.deleted)));
        lines.extend((summary.dirty.files > 0).then(|| format!("dirty delta: {}", count(summary.dirty))));
        let examples: Vec<_> =
            self.listing.protected().take(EXAMPLES).map(|(path, pattern)| format!("{path} ({pattern})")).collect();
        if !examples.is_empty() {
            let count = self.listing.protected().count();
            let more = if count > EXAMPLES { ", ..." } else { "" };
            lines.push(format!(
                "warning: protected {count} tracked files from built-in excludes: {}{more}",
                examples.join(", ")
            ));
        }
        let reasons = &self.guardrail.reasons;
        lines.extend(
            reasons
                .iter()
                .map(|reason| format!("guardrail {}: {reason}", json!(reason.status).as_str().unwrap_or_default())),
        );
        for (title, hotspots) in [("top files:", self.files()), ("top dirs:", self.folders())] {
            lines.push(title.into());
            lines.extend(
                hotspots.iter().map(|hotspot| format!("  {:<10} {}", human_bytes(hotspot.amount.bytes), hotspot.path)),
            );
        }
        lines
    }

    fn json(&self) -> impl serde::Serialize {
        let (summary, Limits { warn, fail, allow_large }) = (self.listing.summary(), self.limits);
        let guardrail = &self.guardrail;
        let amount = |amount: Amount| json!({ "files": amount.files, "bytes": amount.bytes, "humanBytes": human_bytes(amount.bytes) });
        let hotspots = |hotspots: Vec<Hotspot>| -> Value {
            let row = |Hotspot { path, amount }| json!({ "path": path, "bytes": amount.bytes, "humanBytes": human_bytes(amount.bytes) });
            hotspots.into_iter().map(row).collect()
        };
        let examples = self
            .listing
            .protected()
            .take(EXAMPLES)
            .map(|(path, pattern)| json!({ "path": path.to_string(), "pattern": pattern }));
        output::present(json!({
            "source": self.directory.map(|_| "directory"),
            "root": self.directory,
            "localGitSeed": self.seed,
            "candidate": amount(summary.candidate),
            "dirtyDelta": amount(summary.dirty),
            "deletedTrackedPaths": summary.deleted,
            "protectedTrackedFiles": { "count": self.listing.protected().count(), "examples": examples.collect::<Value>() },
            "guardrail": output::present(json!({
                "scope": guardrail.scope,
                "files": guardrail.amount.files,
                "bytes": guardrail.amount.bytes,
                "humanBytes": human_bytes(guardrail.amount.bytes),
                "limits": { "warnFiles": warn.files, "warnBytes": warn.bytes, "failFiles": fail.files, "failBytes": fail.bytes },
                "allowLarge": allow_large,
                "status": guardrail.status(),
                "reasons": (!guardrail.reasons.is_empty()).then_some(&guardrail.reasons),
            })),
            "topFiles": hotspots(self.files()),
            "topDirs": hotspots(self.folders()),
        }))
    }

    fn files(&self) -> Vec<Hotspot> {
        self.listing.largest_files(self.limit)
    }

    fn folders(&self) -> Vec<Hotspot> {
        self.listing.largest_folders(Metric::Bytes, false, self.limit)
    }
}
