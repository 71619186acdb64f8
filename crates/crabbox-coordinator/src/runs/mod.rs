//! Reading runs. A user sees their own, and those that a lease's owner has made on a lease that is shared with them.

mod bounds;
mod outline;
mod retention;
mod writing;

use std::cmp::Reverse;
use std::sync::Arc;

use crabbox_api::{Event, EventQuery, EventsReply, MAX_EVENTS, Run, RunEvent, RunQuery, RunState};
use crabbox_records::sql::Sql;
use crabbox_records::tables::{self, Stored};
use crabbox_records::{Filter, with};
use futures_util::{Stream, stream};

use crate::rules::Caller;
use crate::store::{Watch, leases};
use crate::{Coordinator, Refusal, Result, page_size, text};

/// A page ends with the event that brings it to this, which bounds what a slow reader holds in memory.
const PAGE_BYTES: u64 = 256 << 10;
/// A list of runs looks at this many of the newest leases that are shared with the caller.
const SHARED_LEASES: usize = 50;
/// A thousand runs with a hundred failures each would be more than a client reads.
const LIST_BYTES: u64 = 16 << 20;

impl Coordinator {
    pub async fn run(&self, caller: &Caller, id: &str) -> Result<Run> {
        self.read_run(caller, id, |_, stored| Ok(stored.run)).await
    }

    /// Newest first.
    pub async fn runs(&self, caller: &Caller, query: RunQuery) -> Result<Vec<Run>> {
        let (owner, org) = (text::optional_name("owner", &query.owner)?, text::optional_name("org", &query.org)?);
        let (caller, limit) = (caller.clone(), page_size(query.limit, 50));
        let found = self.store.read(move |sql| {
            let (lease, owner, org) = (text::nonempty(&query.lease_id), owner.as_deref(), org.as_deref());
            let renamed = lease.map(|id| leases::by_id(sql, id)).transpose()?.flatten();
            let renamed = renamed.filter(|held| held.admits(&caller) && !held.lease.registered_as.is_empty());
            let (lease, owner) = match &renamed {
                Some(held) => (Some(held.lease.own_id()), owner.or(Some(&*held.lease.owner))),
                None => (lease, owner),
            };
            let filter = Filter { lease, owner, org, repo: None, state: query.state };
            if caller.is_admin {
                return Ok(tables::runs(sql, &filter, limit, LIST_BYTES)?);
            }
            let shared = leases::shared_with(sql, &caller, SHARED_LEASES)?;
            let shared = shared
                .iter()
                .map(|held| &held.lease)
                .filter(|shared| lease.is_none_or(|name| name == shared.own_id() || name == shared.slug));
            let scopes = shared.map(|shared| (&*shared.owner, Some(shared.own_id()))).chain([(&*caller.owner, lease)]);
            let mut runs = Vec::new();
            for (whose, lease) in scopes.filter(|(whose, _)| owner.is_none_or(|owner| owner == *whose)) {
                let found = tables::runs(sql, &Filter { lease, owner: Some(whose), ..filter }, limit, LIST_BYTES)?;
                // The filter also takes a slug, and somebody could name a lease of theirs after another's.
                runs.extend(found.into_iter().filter(|run| whose == caller.owner || lease == Some(&run.lease_id)));
                runs.sort_by_key(|run| Reverse(run.started_at));
                runs.truncate(limit);
            }
            Ok(runs)
        });
        found.await
    }

    pub async fn events(&self, caller: &Caller, id: &str, query: EventQuery) -> Result<EventsReply> {
        Ok(self.page(caller, id, query).await?.0)
    }

    /// The same, and whether they are the last so far.
    pub async fn page(
        &self,
        caller: &Caller,
        id: &str,
        EventQuery { after, limit }: EventQuery,
    ) -> Result<(EventsReply, bool)> {
        self.read_run(caller, id, move |sql, stored| {
            let unread = stored.run.event_count.saturating_sub(after);
            let limit = page_size(limit, MAX_EVENTS).min(MAX_EVENTS).min(unread as usize);
            let events = if limit == 0 { Vec::new() } else { stored.events_within(sql, after, limit, PAGE_BYTES)? };
            let is_last = events.len() as u64 == unread || events.is_empty();
            let events = events.into_iter().map(|event| RunEvent::of(event, &stored.run)).collect();
            Ok((EventsReply { events, ended: is_last && stored.run.state != RunState::Running }, is_last))
        })
        .await
    }

    /// Make it before reading [`Self::events`], and no event is missed.
    pub fn watch(&self, run: &str) -> Watch {
        self.store.news.watch(run)
    }

    /// The output so far, in pieces that are read as they are wanted.
    pub async fn log(
        self: &Arc<Self>,
        caller: &Caller,
        id: &str,
    ) -> Result<impl Stream<Item = Result<String>> + use<>> {
        let found = self.read_run(caller, id, |sql, stored| {
            let parts = transcript_parts(sql, &stored)?;
            Ok((Arc::new(stored), parts))
        });
        let ((stored, parts), this) = (found.await?, self.clone());
        Ok(stream::try_unfold(0, move |after| {
            let (this, stored) = (this.clone(), stored.clone());
            async move { this.store.read(move |sql| piece_of_log(sql, &stored, parts, after)).await }
        }))
    }

    async fn read_run<T: Send + 'static>(
        &self,
        caller: &Caller,
        id: &str,
        read: impl FnOnce(&mut Sql, Stored) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (caller, id) = (caller.clone(), id.to_owned());
        self.store.read(move |sql| visible(sql, &caller, &id).and_then(|stored| read(sql, stored))).await
    }
}

fn visible(sql: &mut Sql, caller: &Caller, id: &str) -> Result<Stored> {
    let absent = || Refusal::not_found("run", id);
    let stored = Stored::find(sql, id)?.ok_or_else(absent)?;
    let Run { owner, lease_id, .. } = &stored.run;
    let is_visible =
        caller.owns(owner) || leases::owned(sql, owner, lease_id)?.is_some_and(|held| held.is_shared_with(caller));
    if is_visible { Ok(stored) } else { Err(absent()) }
}

/// Zero unless the log came whole, at the run's end.
fn transcript_parts(sql: &mut Sql, stored: &Stored) -> Result<u64> {
    Ok(sql.integer("SELECT count(*) FROM transcripts WHERE run = ?1", with![stored.key])? as u64)
}

/// The text that follows part or event `after`, and the number of the last one in it.
fn piece_of_log(sql: &mut Sql, stored: &Stored, parts: u64, after: u64) -> Result<Option<(String, u64)>> {
    if parts > 0 {
        let query = "SELECT body FROM transcripts WHERE run = ?1 AND part = ?2";
        return Ok(sql.records(query, with![stored.key, after + 1])?.pop().map(|text| (text, after + 1)));
    }
    let limit = MAX_EVENTS.min(stored.run.event_count.saturating_sub(after) as usize);
    let events = stored.events_within(sql, after, limit, PAGE_BYTES)?;
    Ok(events.last().map(|last| (events.iter().map(Event::log_text).collect(), last.seq)))
}
