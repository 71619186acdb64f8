//! Making a lease. It is recorded, and counted against the limits, before its machine exists.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crabbox_api::{Attempt, Hint, Lease, LeaseRequest, LeaseState};
use crabbox_clouds::{AUTHORIZED_KEYS, COORDINATOR, SOURCES};
use crabbox_providers::names;
use crabbox_records::sql::Sql;
use crabbox_records::with;
use jiff::Timestamp;

use super::request;
use crate::rules::{Budget, CLAIM, Caller, Held, Order, Prices, after, millionths};
use crate::store::leases;
use crate::{Coordinator, Refusal, Result, text};

enum Recorded {
    New(Held),
    Before(Held),
    SlugTaken,
}

impl Coordinator {
    /// Also says whether it was this request that made it. The work goes on if the caller hangs up.
    pub async fn create(
        self: &Arc<Self>,
        caller: Caller,
        request: LeaseRequest,
        address: IpAddr,
    ) -> Result<(Lease, bool)> {
        let mut request = request::checked(request, &self.clouds.config)?;
        if request.lease_id.is_empty() {
            request.lease_id = format!("cbx_{}", text::random_hex(12));
        }
        text::check_id("cbx_", &request.lease_id)?;
        let (this, sources) = (self.clone(), request::sources(&request.aws_ssh_cidrs, address)?);
        let created = self.spawn(async move {
            let wanted = names::slug(&request.lease_id, text::nonempty(&request.slug))?;
            let mut slug = wanted.clone();
            loop {
                let (held, budget) =
                    (this.draft(&caller, &request, slug, &sources).await?, this.settings.budget.clone());
                match this.store.write(move |sql| record(sql, held, &budget)).await? {
                    Recorded::New(held) => return Ok((this.provision(held).await?, true)),
                    Recorded::Before(held) => return Ok((held.lease, false)),
                    Recorded::SlugTaken => slug = format!("{}-{}", text::clipped(&wanted, 36), text::random_hex(4)),
                }
            }
        });
        created.await.map_err(Refusal::internal)?
    }

    async fn draft(
        self: &Arc<Self>,
        caller: &Caller,
        request: &LeaseRequest,
        slug: String,
        sources: &[String],
    ) -> Result<Held> {
        let id = request.lease_id.clone();
        let drafted = self.call(&request.provider, Some(request), Arc::default(), move |provider, context| {
            provider.draft(context, &id, Some(&slug))
        });
        let (mut made, salt) = (drafted.await?, text::random_hex(32));
        (made.address.public_key, made.address.key) = (Some(request.ssh_public_key.clone()), None);
        made.is_kept = request.keep;
        made.machine.details.insert(COORDINATOR.into(), self.store.id.clone());
        made.machine.details.insert(AUTHORIZED_KEYS.into(), self.authority_line(&salt)?);
        let lease = Lease {
            id: made.id.clone(),
            slug: made.slug.clone(),
            provider: request.provider.clone(),
            target: "linux".into(),
            owner: caller.owner.clone(),
            org: caller.org.clone(),
            profile: made.profile.clone(),
            requested_server_type: request.server_type.clone(),
            keep: request.keep,
            ttl_seconds: request.ttl_seconds,
            idle_timeout_seconds: request.idle_timeout_seconds,
            created_at: Some(made.claimed_at),
            ..Lease::default()
        };
        let sources = [(caller.owner.clone(), sources.to_vec())].into();
        let mut order = Order { request: request.clone(), made, salt, sources };
        self.note_sources(&mut order, &caller.owner);
        let mut held = Held { lease, order: Some(order), ..Held::default() };
        describe(&mut held, &self.settings.prices);
        Ok(held)
    }

    async fn provision(self: &Arc<Self>, held: Held) -> Result<Lease> {
        let (Lease { id, provider, owner, .. }, canceled) = (&held.lease, Arc::<AtomicBool>::default());
        let Order { request, mut made, .. } = held.order.clone().expect("a drafted lease has an order");
        let draft = made.clone();
        // What a failed call has noted is needed for cleaning up after it.
        let call = self.call(provider, Some(&request), canceled.clone(), |provider, context| {
            let outcome = provider.create(context, &mut made);
            Ok((made, outcome.map_err(Refusal::from)))
        });
        let called = self.while_claimed(id, &canceled, call).await;
        let (made, outcome) = called.unwrap_or_else(|refusal| (draft, Err(refusal)));
        let (this, wanted) = (self.clone(), id.clone());
        match self.store.write(move |sql| this.note_creation(sql, &wanted, made, outcome)).await {
            Ok(lease) => {
                tracing::info!(lease = id, owner, provider, server_type = lease.server_type, "lease created");
                Ok(lease)
            }
            Err(refusal) => {
                tracing::warn!(lease = id, owner, provider, error = refusal.message, "lease not created");
                // If this fails too, the sweep takes over.
                let _ = self.settle_and_wait(id).await;
                Err(refusal)
            }
        }
    }

    fn note_creation(
        &self,
        sql: &mut Sql,
        id: &str,
        made: crabbox_providers::Lease,
        outcome: Result<()>,
    ) -> Result<Lease> {
        let (mut held, now) =
            (leases::by_id(sql, id)?.ok_or_else(|| Refusal::not_found("lease", id))?, Timestamp::now());
        let estimate = held.reserved;
        held.order.iter_mut().for_each(|order| order.made = made.clone());
        describe(&mut held, &self.settings.prices);
        // The machine may be of another type than the draft said, or have a higher price.
        let tally = leases::tally(sql, &held.lease)?;
        let within_budget =
            || if held.reserved > estimate { self.settings.budget.check_cost(held.reserved, tally) } else { Ok(()) };
        let outcome = held.check_live().and(outcome).and_then(|()| within_budget());
        (held.busy_until, held.lease.deleted_at) = (None, None);
        match &outcome {
            Ok(()) => {
                held.lease.state = LeaseState::Active;
                held.touch(now);
            }
            Err(refusal) => {
                held.fail(&refusal.message, now);
                held.reserved = 0;
                if made.machine.id.is_empty() {
                    held.lease.hourly_usd = 0.0;
                    // With no credentials nothing was made, and a deletion would fail for ever.
                    held.lease.deleted_at = refusal.lacks_credentials().then_some(now);
                }
            }
        }
        leases::save(sql, &held)?;
        outcome.map(|()| held.lease)
    }
}

fn record(sql: &mut Sql, mut held: Held, budget: &Budget) -> Result<Recorded> {
    let Lease { id, slug, owner, .. } = &held.lease;
    if let Some(before) = leases::by_id(sql, id)? {
        let is_same =
            before.order.iter().zip(&held.order).any(|(old, new)| request::is_same(&old.request, &new.request));
        return match is_same && before.lease.owner == *owner {
            true => Ok(Recorded::Before(before)),
            false => Err(Refusal::conflict("lease_id_conflict", format!("{id} was made by a different request"))),
        };
    }
    let tally = leases::tally(sql, &held.lease)?;
    budget.check_leases(owner, tally)?;
    budget.check_cost(held.reserved, tally)?;
    if sql.integer("SELECT count(*) - count(gone) FROM leases WHERE slug = ?1", with![slug])? > 0 {
        return Ok(Recorded::SlugTaken);
    }
    let now = Timestamp::now();
    held.busy_until = Some(after(now, CLAIM));
    held.touch(now);
    leases::save(sql, &held).map(|()| Recorded::New(held))
}

/// Brings what callers see, and the cost, into line with what the provider has noted.
fn describe(held: &mut Held, prices: &Prices) {
    let (Some(Order { made, .. }), lease) = (&held.order, &held.lease) else { return };
    let hourly_usd = prices.hourly(&lease.provider, &made.machine);
    held.reserved = millionths(hourly_usd * lease.ttl_seconds as f64 / 3600.0);
    let machine = made.machine.clone();
    let attempts = machine.attempts.into_iter().map(|attempt| {
        let crabbox_providers::Attempt { region, server_type, market, category, message } = attempt;
        Attempt { region, server_type, market, category, message }
    });
    let attempts: Vec<_> = attempts.collect();
    let hint = attempts.first().filter(|_| !machine.id.is_empty()).map(|first| Hint {
        code: "fallback".into(),
        message: format!("{} was refused ({}), so this is {}", first.server_type, first.category, machine.server_type),
        action: "ask for one type, to fail instead".into(),
    });
    let is_private = |name: &str| [AUTHORIZED_KEYS, SOURCES].contains(&name);
    held.lease = Lease {
        provisioning_attempts: attempts,
        capacity_hints: hint.into_iter().collect(),
        provider_metadata: machine.details.into_iter().filter(|(name, _)| !is_private(name)).collect(),
        hourly_usd,
        ..lease.clone().with_box(made)
    };
}
