//! `usage`: a month's leases and their cost.

use std::time::Duration;

use clap::Args;
use crabbox_api::{Limits, Totals, UsageQuery, UsageReply};
use crabbox_config::format_duration;
use crabbox_wire::Result;

use super::{access, or_dash, report};
use crate::app::App;

#[derive(Args)]
#[command(after_help = "Examples:\n  crabbox usage\n  crabbox usage --scope all --month 2026-09 --json")]
pub struct UsageArgs {
    /// Whose leases to count; only an admin sees those of others
    #[arg(long, value_name = "SCOPE", default_value = "user", ignore_case = true,
        value_parser = ["user", "org", "all"])]
    scope: String,
    /// This user's, in place of yours
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// This organisation's, in place of yours
    #[arg(long, value_name = "NAME")]
    org: Option<String>,
    /// In UTC [default: this month]
    #[arg(long, value_name = "YYYY-MM", value_parser = month)]
    month: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn usage(app: &App, args: &UsageArgs) -> Result<()> {
    let [owner, org, month] = [&args.user, &args.org, &args.month].map(|text| text.clone().unwrap_or_default());
    let query = UsageQuery { scope: args.scope.to_ascii_lowercase(), owner, org, month };
    let is_own = query.scope == "user" && query.owner.is_empty();
    let client = if is_own { access::client(app) } else { access::admin_client(app) }?;
    let reply: UsageReply = client.get(&["usage"], &query)?;

    let usage = &reply.usage;
    let [month, scope, user, org] = [&usage.month, &usage.scope, &usage.owner, &usage.org].map(|text| or_dash(text));
    let mut lines = vec![
        format!("usage month={month} scope={scope} user={user} org={org}"),
        format!("total {}", totals(&usage.totals)),
    ];
    let groupings = [
        ("owner", &usage.by_owner),
        ("org", &usage.by_org),
        ("provider", &usage.by_provider),
        ("type", &usage.by_server_type),
    ];
    for (name, groups) in groupings {
        lines.extend(groups.iter().map(|group| format!("  {name}={} {}", or_dash(&group.key), totals(&group.totals))));
    }
    lines.extend(limits(&reply.limits));
    report(args.json, &reply, lines)
}

fn totals(Totals { leases, active_leases, runtime_seconds, estimated_usd, reserved_usd }: &Totals) -> String {
    let runtime = format_duration(Duration::from_secs(*runtime_seconds));
    format!(
        "leases={leases} active={active_leases} runtime={runtime} \
         estimated=${estimated_usd:.2} reserved=${reserved_usd:.2}"
    )
}

fn limits(limits: &Limits) -> [String; 2] {
    let line = |name, [all, user, org]: [Option<String>; 3]| {
        let [all, user, org] = [all, user, org].map(|limit| limit.unwrap_or("off".into()));
        format!("limit {name} all={all} user={user} org={org}")
    };
    let leases = [limits.max_active_leases, limits.max_active_leases_per_owner, limits.max_active_leases_per_org];
    let dollars = [limits.max_monthly_usd, limits.max_monthly_usd_per_owner, limits.max_monthly_usd_per_org];
    [
        line("active_leases", leases.map(|count| (count > 0).then(|| count.to_string()))),
        line("monthly_cost", dollars.map(|sum| (sum > 0.0).then(|| format!("${sum:.2}")))),
    ]
}

fn month(text: &str) -> Result<String, &'static str> {
    let is_month = text.len() == 7 && format!("{text}-01").parse::<jiff::civil::Date>().is_ok();
    if is_month { Ok(text.into()) } else { Err("expected a month such as 2026-09") }
}
