//! Leases, and what users do with those that exist.

mod access;
mod audit;
mod clouds;
mod create;
mod machines;
mod pools;
mod registration;
mod request;
mod usage;

use std::sync::Arc;

pub use clouds::Clouds;
use crabbox_api::{CanceledCreate, Heartbeat, Lease, LeaseQuery, LeaseState, Release, Share};
use jiff::Timestamp;
pub use usage::cost_so_far;

use crate::rules::{Caller, Held};
use crate::store::leases;
use crate::{Coordinator, Refusal, Result, page_size, text};

const MOST_GUESTS: usize = 100;

impl Coordinator {
    /// `name` is an id or a slug, here and below.
    pub async fn lease(&self, caller: &Caller, name: &str) -> Result<Lease> {
        let (caller, name) = (caller.clone(), name.to_owned());
        self.store.read(move |sql| Ok(leases::find(sql, &caller, &name)?.lease)).await
    }

    /// Newest first.
    pub async fn leases(&self, caller: &Caller, query: LeaseQuery) -> Result<Vec<Lease>> {
        let caller = caller.clone();
        let found = self.store.read(move |sql| leases::list(sql, &caller, &query, page_size(query.limit, 100)));
        Ok(found.await?.into_iter().map(|held| held.lease).collect())
    }

    pub async fn heartbeat(&self, caller: &Caller, name: &str, heartbeat: Heartbeat) -> Result<Lease> {
        Ok(self.change(caller, name, |held, caller, now| held.heartbeat(caller, heartbeat, now)).await?.lease)
    }

    pub async fn release(self: &Arc<Self>, caller: &Caller, name: &str, release: Release) -> Result<Lease> {
        let released = self.change(caller, name, move |held, caller, now| {
            held.check_owner(caller)?;
            held.check_provider(&release.expected_provider)?;
            let is_deleted = release.delete.unwrap_or(!held.lease.keep);
            held.end(LeaseState::Released, if is_deleted { now } else { held.lease.expires_at }, now);
            Ok(())
        });
        let id = released.await?.lease.id;
        tracing::info!(lease = id, by = caller.owner, "lease released");
        self.settle_and_wait(&id).await
    }

    /// Gives up the lease, if it was that attempt that made it.
    pub async fn cancel_create(self: &Arc<Self>, caller: &Caller, id: &str, attempt: &str) -> Result<CanceledCreate> {
        let wanted = id.to_owned();
        let held = self.store.read(move |sql| leases::by_id(sql, &wanted)).await?;
        let Some(Held { lease, order, .. }) = held.filter(|held| caller.owns(&held.lease.owner)) else {
            return Ok(CanceledCreate::default());
        };
        if order.is_none_or(|order| order.request.create_attempt_id != attempt) {
            return Ok(CanceledCreate { canceled_create: false, lease: Some(lease) });
        }
        let lease = self.release(caller, id, Release { delete: Some(true), ..Release::default() }).await?;
        Ok(CanceledCreate { canceled_create: true, lease: Some(lease) })
    }

    pub async fn share(&self, caller: &Caller, name: &str, mut share: Share) -> Result<Share> {
        if share.users.len() > MOST_GUESTS {
            return Err(Refusal::invalid(format!("a lease may be shared with at most {MOST_GUESTS} users")));
        }
        share.users = share.users.iter().map(|user| text::name("a user", user)).collect::<Result<_>>()?;
        share.users.sort();
        share.users.dedup();
        let shared =
            self.change(caller, name, |held, caller, _| held.check_owner(caller).map(|()| held.lease.share = share));
        Ok(shared.await?.lease.share)
    }

    /// Changes a lease that admits the caller, unless `change` refuses.
    async fn change(
        &self,
        caller: &Caller,
        name: &str,
        change: impl FnOnce(&mut Held, &Caller, Timestamp) -> Result<()> + Send + 'static,
    ) -> Result<Held> {
        let (caller, name) = (caller.clone(), name.to_owned());
        let changed = self.store.write(move |sql| {
            let mut held = leases::find(sql, &caller, &name)?;
            change(&mut held, &caller, Timestamp::now())?;
            leases::save(sql, &held).map(|()| held)
        });
        changed.await
    }
}
