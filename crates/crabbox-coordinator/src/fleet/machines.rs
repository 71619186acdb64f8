//! Seeing to it that the machine of every ended lease is deleted, whichever replica dies and when.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crabbox_api::Lease;
use crabbox_records::with;
use jiff::Timestamp;

use crate::rules::{CLAIM, Held, Order, after};
use crate::store::leases;
use crate::{Coordinator, Refusal, Result};

const RENEWAL: Duration = Duration::from_secs(2);
/// How long a caller waits for a deletion.
const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(100);

impl Coordinator {
    /// Starts on the leases whose deadlines have passed. It takes the writers' lane, whose pulse shows an outage.
    pub async fn sweep(self: &Arc<Self>) -> Result<()> {
        let query = "SELECT id FROM leases WHERE due <= ?1 ORDER BY due LIMIT 500";
        let due = self.store.write(|sql| Ok(sql.query(query, with![Timestamp::now().as_millisecond()])?));
        for row in due.await? {
            self.spawn(self.clone().settle(row.text(0).into()));
        }
        Ok(())
    }

    /// Voids the claims of an earlier process. Only one that has the database to itself can know that it is dead.
    pub async fn take_over(&self) -> Result<()> {
        let voided = self.store.write(|sql| {
            let mut claimed = leases::select(sql, "gone IS NULL AND state <> 'active'", &[])?.into_iter();
            claimed.try_for_each(|held| leases::save(sql, &Held { busy_until: None, ..held }))
        });
        voided.await
    }

    /// Deletes the machines that carry this coordinator's mark, and that it has no lease for.
    pub async fn reconcile(self: &Arc<Self>) -> Result<()> {
        for provider in self.providers_used().await? {
            let found = self.inventory(&provider).await;
            let found = found.inspect_err(|refusal| tracing::warn!(provider, error = refusal.message, "no inventory"));
            for made in found.unwrap_or_default().into_iter().filter(|made| self.has_made(made)) {
                let (id, wanted) = (made.id.clone(), made.id.clone());
                let held = self.store.read(move |sql| leases::by_id(sql, &wanted)).await?;
                if held.is_some_and(|held| held.lease.deleted_at.is_none()) {
                    continue;
                }
                match self
                    .call(&provider, None, Arc::default(), move |provider, context| provider.release(context, &made))
                    .await
                {
                    Ok(()) => {
                        self.metrics.orphans.inc();
                        tracing::warn!(lease = id, provider, "orphan deleted")
                    }
                    Err(refusal) => {
                        tracing::error!(lease = id, provider, error = refusal.message, "orphan not deleted")
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn has_made(&self, made: &crabbox_providers::Lease) -> bool {
        made.machine.details.get(crabbox_clouds::COORDINATOR) == Some(&self.store.id)
    }

    pub(super) async fn inventory(self: &Arc<Self>, provider: &str) -> Result<Vec<crabbox_providers::Lease>> {
        self.call(provider, None, Arc::default(), |provider, context| provider.inventory(context)).await
    }

    /// No other is asked anything, so a coordinator never goes looking for credentials that it was not meant to have.
    pub(super) async fn providers_used(&self) -> Result<Vec<String>> {
        let rows =
            self.store.read(|sql| Ok(sql.query("SELECT DISTINCT provider FROM leases WHERE brokered = 1", &[])?));
        Ok(rows.await?.iter().map(|row| row.text(0).to_owned()).collect())
    }

    /// The lease once its machine has gone, or as it is if that is not yet.
    pub(super) async fn settle_and_wait(self: &Arc<Self>, id: &str) -> Result<Lease> {
        let settled = async {
            loop {
                let held = self.spawn(self.clone().settle(id.into())).await.map_err(Refusal::internal)??;
                // The sweep, or another replica, may have got there first.
                if !held.awaits_deletion(Timestamp::now()) {
                    return Ok(held.lease);
                }
                tokio::time::sleep(POLL).await;
            }
        };
        match tokio::time::timeout(PATIENCE, settled).await {
            Ok(settled) => settled,
            Err(_) => Ok(self.update(id, |_, _| ()).await?.0.lease),
        }
    }

    /// Writes down the deadlines that have passed, and deletes the machine if that is due and nobody else is at it.
    async fn settle(self: Arc<Self>, id: String) -> Result<Held> {
        let (held, is_claimed) = self.update(&id, Held::claim_deletion).await?;
        let Some(Order { request, made, .. }) = held.order.clone().filter(|_| is_claimed) else { return Ok(held) };
        let release = self.call(&request.provider, Some(&request), Arc::default(), move |provider, context| {
            provider.release(context, &made)
        });
        let outcome = self.while_claimed(&id, &AtomicBool::default(), release).await.map_err(|refusal| refusal.message);
        match &outcome {
            Ok(()) => tracing::info!(lease = id, state = held.lease.state.name(), "machine deleted"),
            Err(error) => {
                self.metrics.failed_deletions.inc();
                tracing::error!(lease = id, error, "machine not deleted")
            }
        }
        Ok(self.update(&id, |held, now| held.note_deletion(outcome, now)).await?.0)
    }

    /// Keeps other replicas off the lease's machine for as long as `work` takes, and notes if the lease ends meanwhile.
    pub(super) async fn while_claimed<T>(&self, id: &str, has_ended: &AtomicBool, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            if let Ok(done) = tokio::time::timeout(RENEWAL, &mut work).await {
                return done;
            }
            if let Ok((held, ())) = self.update(id, |held, now| held.busy_until = Some(after(now, CLAIM))).await {
                has_ended.store(!held.lease.state.is_live(), Ordering::Relaxed);
            }
        }
    }

    async fn update<T: Send + 'static>(
        &self,
        id: &str,
        change: impl FnOnce(&mut Held, Timestamp) -> T + Send + 'static,
    ) -> Result<(Held, T)> {
        let id = id.to_owned();
        let updated = self.store.write(move |sql| {
            let mut held = leases::by_id(sql, &id)?.ok_or_else(|| Refusal::not_found("lease", &id))?;
            let outcome = change(&mut held, Timestamp::now());
            leases::save(sql, &held).map(|()| (held, outcome))
        });
        updated.await
    }
}
