//! What brokered leases have cost. Each counts in the UTC month, and on the day, when it began.

use std::collections::BTreeMap;

use crabbox_api::{Group, Lease, Totals, Usage, UsageQuery, UsageReply};
use crabbox_records::sql::Row;
use crabbox_records::with;
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};

use crate::rules::{Caller, dollars, month_of};
use crate::store::leases::start_of;
use crate::{Coordinator, Refusal, Result, text};

const TOTALS: &str = "
    SELECT owner, org, provider, server_type, (created - ?1) / 86400000, count(*), count(*) - count(gone),
        CAST(sum((coalesce(gone, ?3) - created) / 1000) AS BIGINT),
        CAST(sum((coalesce(gone, ?3) - created) / 1000 * hourly / 3600) AS BIGINT),
        CAST(sum(reserved) AS BIGINT)
    FROM leases
    WHERE brokered = 1 AND created >= ?1 AND created < ?2 AND (?4 IS NULL OR owner = ?4) AND (?5 IS NULL OR org = ?5)
    GROUP BY 1, 2, 3, 4, 5";

impl Coordinator {
    /// Whatever they ask for, anyone but the admin gets only their own.
    pub async fn usage(&self, caller: &Caller, query: UsageQuery) -> Result<UsageReply> {
        let now = Timestamp::now();
        let month = text::nonempty(&query.month).map_or(Some(month_of(now)), parse_month);
        let month = month.ok_or_else(|| Refusal::invalid("month must be written as YYYY-MM"))?;
        let (owner, org) = (text::optional_name("owner", &query.owner)?, text::optional_name("org", &query.org)?);
        let (scope, owner, org) = match &*query.scope {
            "" | "user" | "org" | "all" if !caller.is_admin => ("user", Some(caller.owner.clone()), None),
            "" | "user" => ("user", owner.or_else(|| Some(caller.owner.clone())), org),
            "org" => ("org", owner, org.or_else(|| Some(caller.org.clone()))),
            "all" => ("all", owner, org),
            _ => return Err(Refusal::invalid("scope must be user, org or all")),
        };
        let (start, end) = (start_of(month), start_of(month.saturating_add(1.month())));
        let (of_owner, of_org) = (owner.clone(), org.clone());
        let rows = self.store.read(move |sql| {
            Ok(sql.query(TOTALS, with![start, end, now.as_millisecond(), of_owner.as_deref(), of_org.as_deref()])?)
        });
        let rows = rows.await?;
        let by = |column| groups(&rows, |row| row.text(column).to_owned());
        let usage = Usage {
            month: month.strftime("%Y-%m").to_string(),
            scope: scope.into(),
            totals: totals(&rows.iter().collect::<Vec<_>>()),
            by_owner: by(0),
            by_org: by(1),
            by_provider: by(2),
            by_server_type: by(3),
            by_day: groups(&rows, |row| month.saturating_add(row.integer(4).days()).to_string()),
            owner: owner.unwrap_or_default(),
            org: org.unwrap_or_default(),
        };
        let limits = self.settings.budget.limits_for(text::nonempty(&usage.owner).unwrap_or(&caller.owner));
        Ok(UsageReply { usage, limits })
    }
}

/// In dollars.
pub fn cost_so_far(lease: &Lease, now: Timestamp) -> f64 {
    let ran = lease.deleted_at.unwrap_or(now).duration_since(lease.created_at.unwrap_or(now));
    ran.as_secs().max(0) as f64 / 3600.0 * lease.hourly_usd
}

fn parse_month(written: &str) -> Option<Date> {
    format!("{written}-01").parse().ok().filter(|_| written.len() == 7)
}

fn groups(rows: &[Row], key: impl Fn(&Row) -> String) -> Vec<Group> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    rows.iter().for_each(|row| groups.entry(key(row)).or_default().push(row));
    groups.into_iter().map(|(key, rows)| Group { key, totals: totals(&rows) }).collect()
}

fn totals(rows: &[&Row]) -> Totals {
    let sum = |column| rows.iter().map(|row| row.integer(column).max(0) as u64).sum();
    Totals {
        leases: sum(5),
        active_leases: sum(6),
        runtime_seconds: sum(7),
        estimated_usd: dollars(sum(8)),
        reserved_usd: dollars(sum(9)),
    }
}
