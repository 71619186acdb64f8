//! Pools. Each change is one transaction, so no box goes to two borrowers.

use std::collections::BTreeMap;
use std::sync::Arc;

use crabbox_api::{Borrow, Entry, EntryReply, Loan, PoolReply, Reconcile, Reconciled, Register};
use crabbox_records::sql::Sql;
use jiff::Timestamp;

use crate::rules::{Caller, Held, Pool, not_borrowed};
use crate::store::leases;
use crate::{Coordinator, Refusal, Result, text};

const LARGEST_DESCRIPTION: usize = 4 << 10;

impl Coordinator {
    /// The boxes of one pool, or of all, that the caller may see.
    pub async fn pooled(&self, caller: Caller, key: Option<String>) -> Result<PoolReply> {
        self.store.read(move |sql| show(sql, &caller, key.as_deref())).await
    }

    pub async fn share_pool(&self, caller: Caller, key: String, shared: bool) -> Result<PoolReply> {
        self.in_pool(&key, move |_, _, pool, _| {
            pool.shared = shared;
            Ok(())
        })
        .await?;
        tracing::info!(pool = key, shared, "pool declared");
        self.pooled(caller, Some(key)).await
    }

    pub async fn join_pool(&self, caller: Caller, key: &str, asked: Register) -> Result<EntryReply> {
        check_size(&asked)?;
        text::check_word("sshHost", &asked.ssh_host, "-_.:@[]")?;
        text::check_word("sshUser", &asked.ssh_user, "-_.@")?;
        text::check_word("sshPort", &asked.ssh_port, "")?;
        self.in_pool(key, move |sql, key, pool, now| {
            let mut held = leases::find(sql, &caller, &asked.lease_id)?;
            held.check_owner(&caller)?;
            held.join(key, pool, asked, now)?;
            save(sql, held)
        })
        .await
    }

    pub async fn borrow(&self, caller: Caller, key: &str, wanted: Borrow) -> Result<EntryReply> {
        let lent = self.in_pool(key, move |sql, key, pool, now| {
            let boxes = leases::pooled(sql, Some(key))?;
            let is_known = !boxes.is_empty() || *pool != Pool::default();
            let Some(mut held) = pool.choose(boxes, &caller, &wanted) else {
                pool.counters.misses += u64::from(is_known);
                return Ok(None);
            };
            let token = text::random_hex(32);
            held.lend(&caller, &token, wanted.heartbeat, now);
            pool.counters.borrows += 1;
            save(sql, held)
                .map(|reply| Some(EntryReply { entry: Entry { borrow_token: token, ..reply.entry }, ..reply }))
        });
        lent.await?
            .ok_or_else(|| Refusal::conflict("pool_empty", format!("the pool {key} has no ready box that suits you")))
    }

    pub async fn extend_loan(&self, caller: Caller, key: &str, loan: Loan) -> Result<EntryReply> {
        self.in_pool(key, move |sql, key, _, now| {
            let mut held = borrowed(sql, &caller, key, &loan)?;
            held.extend_loan(now);
            held.touch(now);
            save(sql, held)
        })
        .await
    }

    pub async fn end_loan(self: &Arc<Self>, caller: Caller, key: &str, loan: Loan) -> Result<EntryReply> {
        let returned = self.in_pool(key, move |sql, key, pool, now| {
            let mut held = borrowed(sql, &caller, key, &loan)?;
            held.take_back(loan, now);
            pool.counters.returns += 1;
            save(sql, held)
        });
        match returned.await? {
            EntryReply { entry, lease: Some(lease) } if !lease.state.is_live() => {
                Ok(EntryReply { entry, lease: Some(self.settle_and_wait(&lease.id).await?) })
            }
            reply => Ok(reply),
        }
    }

    pub async fn reconcile_pool(&self, caller: Caller, key: &str, asked: Reconcile) -> Result<Reconciled> {
        check_size(&asked)?;
        self.in_pool(key, move |sql, key, pool, now| {
            pool.reconcile(&leases::pooled(sql, Some(key))?, &caller, &asked, text::random_hex(32), now)
        })
        .await
    }

    pub async fn release_fill_claim(&self, caller: Caller, key: &str, token: String) -> Result<Reconciled> {
        self.in_pool(key, move |sql, key, pool, now| {
            pool.release_claim(&caller, &token);
            pool.reconcile(&leases::pooled(sql, Some(key))?, &caller, &Reconcile::default(), String::new(), now)
        })
        .await
    }

    async fn in_pool<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&mut Sql, &str, &mut Pool, Timestamp) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        text::check_line("a pool's key", key, 512)?;
        let key = key.to_owned();
        let done = self.store.write(move |sql| {
            let before = leases::pool(sql, &key)?;
            let mut pool = before.clone();
            let done = work(sql, &key, &mut pool, Timestamp::now())?;
            if pool != before {
                leases::save_pool(sql, &key, &pool)?;
            }
            Ok(done)
        });
        done.await
    }
}

fn show(sql: &mut Sql, caller: &Caller, key: Option<&str>) -> Result<PoolReply> {
    let (mut pools, mut entries) = (BTreeMap::new(), Vec::new());
    for held in leases::pooled(sql, key)? {
        let entry = held.shown_entry();
        if !pools.contains_key(&entry.key) {
            pools.insert(entry.key.clone(), leases::pool(sql, &entry.key)?);
        }
        if held.admits(caller) || pools[&entry.key].offers(&held, caller) {
            entries.push(entry);
        }
    }
    Ok(PoolReply {
        pool: entries,
        shared: key.map(|key| leases::pool(sql, key)).transpose()?.is_some_and(|pool| pool.shared),
    })
}

/// The token tells a lent host from the borrower's own lease of the same name.
fn borrowed(sql: &mut Sql, caller: &Caller, key: &str, loan: &Loan) -> Result<Held> {
    let named = [leases::by_id(sql, &loan.lease_id)?, leases::renamed(sql, &caller.owner, &loan.lease_id)?];
    let lent = named.into_iter().flatten().find(|held| held.check_loan(key, caller, loan).is_ok());
    lent.ok_or_else(|| not_borrowed(loan))
}

fn save(sql: &mut Sql, held: Held) -> Result<EntryReply> {
    leases::save(sql, &held).map(|()| EntryReply { entry: held.shown_entry(), lease: Some(held.lease) })
}

fn check_size(description: &impl serde::Serialize) -> Result<()> {
    let fits = serde_json::to_vec(description)?.len() <= LARGEST_DESCRIPTION;
    fits.then_some(()).ok_or_else(|| Refusal::too_large("the description of a box", LARGEST_DESCRIPTION))
}
