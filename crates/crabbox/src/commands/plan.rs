//! `sync-plan`: what a sync would send.

use crabbox_client::source_failure;
use crabbox_source::{Amount, Checkout, Hotspot, Limits, Listing, Metric, Settings, human_bytes};
use crabbox_wire::Result;
use serde_json::{Value, json};

use crate::app::App;
use crate::args::PlanArgs;
use crate::output;

const EXAMPLES: usize = 5;

pub fn sync_plan(app: &App, args: &PlanArgs) -> Result<()> {
    crabbox_tree::sys::allow_many_files();
    let settings = Settings { watch: false, ..app.settings()? };
    let directory = settings.directory.then(|| app.context().root.to_string_lossy());
    let mut checkout = Checkout::open(app.root()?, settings).map_err(source_failure)?;
    checkout.refresh().map_err(source_failure)?;
    let plan =
        Plan { listing: checkout.listing(), limits: app.limits(), limit: args.limit, directory: directory.as_deref() };
    let printed = if args.json { output::print_json(&plan.json()) } else { output::print_lines(plan.lines()) };
    // Freeing a large listing piece by piece would take a tenth of the whole time.
    std::mem::forget(checkout);
    printed
}

struct Plan<'a> {
    listing: &'a Listing,
    limits: Limits,
    limit: usize,
    /// The root, if it is a plain directory.
    directory: Option<&'a str>,
}

impl Plan<'_> {
    fn lines(&self) -> Vec<String> {
        let summary = self.listing.summary();
        let count = |amount: Amount| format!("{} files, {}", amount.files, human_bytes(amount.bytes));
        let mut lines = Vec::from_iter(self.directory.map(|root| format!("sync source=directory root={root}")));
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
        let reasons = self.limits.judge(summary).reasons;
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
        let guardrail = self.limits.judge(summary);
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
            "candidate": amount(summary.candidate),
            "dirtyDelta": amount(summary.dirty),
            "deletedTrackedPaths": summary.deleted,
            "protectedTrackedFiles": { "count": self.listing.protected().count(), "examples": examples.collect::<Value>() },
            "guardrail": output::present(json!({
                "scope": if guardrail.on_dirty_delta { "dirty_delta" } else { "candidate" },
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
