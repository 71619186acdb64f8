//! The queries for leases and pools. A lease that is read has had its deadlines applied.

use crabbox_api::{Lease, LeaseQuery, LeaseState};
use crabbox_records::sql::{Parameter, Sql, all_of};
use crabbox_records::with;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::rules::{Caller, Held, Pool, Spent, Tally, millionths, month_of};
use crate::{Refusal, Result, text};

/// Whether the caller is the owner or a guest. Its parameter is the caller's name, and the org's is `?2`.
const ADMITS: &str = "(owner = ? OR replace(replace(guests, '\nuser ' || ? || '\n', ''), ?2, '') <> guests)";

pub fn select(sql: &mut Sql, condition: &str, values: &[Parameter]) -> Result<Vec<Held>> {
    // The time that a stalled query takes is no lease's idleness.
    let now = Timestamp::now();
    let mut leases: Vec<Held> = sql.records(&format!("SELECT body FROM leases WHERE {condition}"), values)?;
    leases.iter_mut().for_each(|held| held.advance(now));
    Ok(leases)
}

pub fn by_id(sql: &mut Sql, id: &str) -> Result<Option<Held>> {
    Ok(select(sql, "id = ?1", with![id])?.pop())
}

/// The lease that its owner calls `id`.
pub fn owned(sql: &mut Sql, owner: &str, id: &str) -> Result<Option<Held>> {
    called(sql, owner, id, |held| held.lease.owner == owner)
}

/// The lease that `owner` registered as `id`, and that got its second id.
pub fn renamed(sql: &mut Sql, owner: &str, id: &str) -> Result<Option<Held>> {
    Ok(by_id(sql, &second_id(owner, id))?.filter(|held| held.lease.owner == owner && held.lease.registered_as == id))
}

/// What `user` means by `id`. Once their renamed lease has ended, it hides no other that `counts`.
fn called(sql: &mut Sql, user: &str, id: &str, counts: impl FnOnce(&Held) -> bool) -> Result<Option<Held>> {
    let exact = by_id(sql, id)?.filter(counts);
    let own = renamed(sql, user, id)?.filter(|held| held.lease.state.is_live() || exact.is_none());
    Ok(own.or(exact))
}

/// A static host's id follows from its name, so several users may register the same. All but the first get this one.
pub fn second_id(owner: &str, id: &str) -> String {
    format!("{id}_{}", &text::hash(owner)[..12])
}

/// Among the leases that admit the caller. A slug means a live one if it can, and then the caller's own.
pub fn find(sql: &mut Sql, caller: &Caller, name: &str) -> Result<Held> {
    let slug = crabbox_providers::names::normalize(name);
    if let Some(held) = called(sql, &caller.owner, name, |held| held.admits(caller))? {
        // Whoever registers a box chooses its id, and could share it to stand in for a slug of the caller's.
        let own = match slug == name && held.lease.owner != caller.owner {
            true => select(sql, "gone IS NULL AND slug = ?1 AND owner = ?2", with![&slug, &caller.owner])?.pop(),
            false => None,
        };
        return Ok(own.unwrap_or(held));
    }
    let rank = |Held { lease, .. }: &Held| (lease.state.is_live(), lease.owner == caller.owner, lease.created_at);
    let named = visible(sql, caller, 20, &[("slug = ?", Some(&slug))], "(gone IS NULL) DESC, created DESC")?;
    named.into_iter().max_by_key(rank).ok_or_else(|| Refusal::not_found("lease", name))
}

/// Newest first.
pub fn list(sql: &mut Sql, caller: &Caller, query: &LeaseQuery, limit: usize) -> Result<Vec<Held>> {
    let (owner, org) = (text::optional_name("owner", &query.owner)?, text::optional_name("org", &query.org)?);
    let is_live = query.state.is_some_and(LeaseState::is_live);
    let tests = [
        (if is_live { "gone IS NULL AND state = ?" } else { "state = ?" }, query.state.map(LeaseState::name)),
        ("owner = ?", owner.as_deref()),
        ("org = ?", org.as_deref()),
        ("provider = ?", text::nonempty(&query.provider)),
    ];
    let mut leases = visible(sql, caller, limit, &tests, "created DESC")?;
    leases.retain(|held| query.state.is_none_or(|state| state == held.lease.state));
    Ok(leases)
}

/// The newest leases that others have shared with the caller.
pub fn shared_with(sql: &mut Sql, caller: &Caller, limit: usize) -> Result<Vec<Held>> {
    let mut leases =
        visible(sql, caller, limit, &[("guests <> '' AND owner <> ?", Some(&caller.owner))], "created DESC")?;
    leases.retain(|held| held.is_shared_with(caller));
    Ok(leases)
}

fn visible(
    sql: &mut Sql,
    caller: &Caller,
    limit: usize,
    tests: &[(&str, Option<&str>)],
    order: &str,
) -> Result<Vec<Held>> {
    let org = format!("\norg {}\n", caller.org);
    let only = |test, value| (test, Some(value).filter(|_| !caller.is_admin));
    let tests = [&[only("? <> ''", &*org), only(ADMITS, &*caller.owner)], tests].concat();
    let (condition, values) = all_of(limit, &tests);
    let mut leases = select(sql, &format!("{condition} ORDER BY {order} LIMIT ?1"), &values)?;
    leases.retain(|held| held.admits(caller));
    Ok(leases)
}

pub fn save(sql: &mut Sql, held: &Held) -> Result<()> {
    let lease = &held.lease;
    let users = lease.share.users.iter().chain(held.borrower()).map(|user| format!("\nuser {user}\n"));
    let guests: String = users.chain(lease.share.org.then(|| format!("\norg {}\n", lease.org))).collect();
    let millis = |time: Option<Timestamp>| time.map(Timestamp::as_millisecond);
    Ok(sql.execute(
        "INSERT INTO leases VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16)
         ON CONFLICT (id) DO UPDATE SET slug = ?2, org = ?4, guests = ?5, state = ?6, provider = ?7, server_type = ?8,
             pool = ?10, created = ?11, due = ?12, gone = ?13, hourly = ?14, reserved = ?15, body = ?16",
        with![
            &lease.id,
            &lease.slug,
            &lease.owner,
            &lease.org,
            &guests,
            lease.state.name(),
            &lease.provider,
            &lease.server_type,
            held.order.is_some(),
            held.entry.as_ref().map(|entry| &*entry.key),
            millis(lease.created_at),
            millis(held.due()),
            millis(lease.deleted_at),
            millionths(lease.hourly_usd),
            held.reserved,
            &serde_json::to_string(held)?,
        ],
    )?)
}

/// What the limits count, other than `lease` itself.
pub fn tally(sql: &mut Sql, lease: &Lease) -> Result<Tally> {
    let rows = sql.query(
        "SELECT CASE WHEN owner = ?1 THEN 1 ELSE 0 END, CASE WHEN org = ?2 THEN 1 ELSE 0 END, count(*) - count(gone),
             CAST(sum(CASE WHEN created >= ?3 THEN reserved ELSE 0 END) AS BIGINT)
         FROM leases WHERE brokered = 1 AND id <> ?4 AND (gone IS NULL OR created >= ?3) GROUP BY 1, 2",
        with![&lease.owner, &lease.org, start_of(month_of(lease.created_at.unwrap_or_default())), &lease.id],
    )?;
    let sum = |column: Option<usize>| {
        let rows = rows.iter().filter(|row| column.is_none_or(|column| row.integer(column) == 1));
        let total = |column| rows.clone().map(|row| row.integer(column) as u64).sum();
        Spent { leases: total(2), reserved: total(3) }
    };
    Ok(Tally { all: sum(None), owner: sum(Some(0)), org: sum(Some(1)) })
}

/// In Unix milliseconds.
pub fn start_of(day: Date) -> i64 {
    TimeZone::UTC.to_timestamp(day.into()).unwrap_or(Timestamp::MAX).as_millisecond()
}

/// The leases in one pool, or in any, until their machines go.
pub fn pooled(sql: &mut Sql, key: Option<&str>) -> Result<Vec<Held>> {
    match key {
        Some(key) => select(sql, "gone IS NULL AND pool = ?1 ORDER BY created", with![key]),
        None => select(sql, "gone IS NULL AND pool IS NOT NULL ORDER BY pool, created", &[]),
    }
}

pub fn pool(sql: &mut Sql, key: &str) -> Result<Pool> {
    Ok(sql.records("SELECT body FROM pools WHERE name = ?1", with![key])?.pop().unwrap_or_default())
}

pub fn save_pool(sql: &mut Sql, key: &str, pool: &Pool) -> Result<()> {
    let save = "INSERT INTO pools VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET body = ?2";
    Ok(sql.execute(save, with![key, &serde_json::to_string(pool)?])?)
}
