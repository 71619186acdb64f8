//! What the providers themselves say.

use std::collections::BTreeMap;
use std::sync::Arc;

use crabbox_api::{Audit, Lease, LeaseQuery, Machine, Readiness};
use crabbox_providers::labels;

use crate::rules::Caller;
use crate::{Coordinator, Result, text};

impl Coordinator {
    pub async fn readiness(self: &Arc<Self>, provider: &str) -> Readiness {
        let provider = text::clipped(provider, 80).to_ascii_lowercase();
        // What a provider says of its account is not for every user.
        match self.call(&provider, None, Arc::default(), |provider, context| provider.check(context)).await {
            Ok(_) => Readiness { provider, configured: true, ..Readiness::default() },
            Err(refusal) => {
                let lacks = refusal.lacks_credentials() && self.clouds.provider(&provider).is_ok();
                let missing = Vec::from_iter(lacks.then(|| "credentials".into()));
                Readiness { provider, configured: false, missing, message: refusal.message }
            }
        }
    }

    /// The machines that this coordinator has made and that still exist.
    pub async fn machines(self: &Arc<Self>) -> Result<Vec<Machine>> {
        let mut machines = Vec::new();
        for provider in self.providers_used().await? {
            let found = match self.inventory(&provider).await {
                Err(refusal) if refusal.lacks_credentials() => continue,
                found => found?,
            };
            let exists = |made: &crabbox_providers::Lease| self.has_made(made) && !made.machine.id.is_empty();
            machines.extend(found.into_iter().filter(exists).map(|made| Machine {
                labels: labels::of(&made),
                id: made.machine.id.clone(),
                provider: made.provider,
                cloud_id: made.machine.id,
                name: made.machine.name,
                status: made.machine.status,
                server_type: made.machine.server_type,
                host: made.address.host,
            }));
        }
        Ok(machines)
    }

    pub async fn audit(self: &Arc<Self>, caller: &Caller, query: LeaseQuery) -> Result<Vec<Audit>> {
        let (mut inventories, mut audits) = (BTreeMap::new(), Vec::new());
        for lease in self.leases(caller, query).await?.into_iter().filter(|lease| !lease.registered) {
            let Lease { id, slug, provider, state, owner, org, cloud_id, cleanup_error, .. } = lease;
            if !inventories.contains_key(&provider) {
                inventories.insert(provider.clone(), self.inventory(&provider).await);
            }
            let (status, message) = match &inventories[&provider] {
                Ok(found) => (if found.iter().any(|made| made.id == id) { "found" } else { "missing" }, cleanup_error),
                Err(refusal) => ("error", refusal.message.clone()),
            };
            audits.push(Audit {
                lease_id: id,
                slug,
                provider,
                state,
                owner,
                org,
                cloud_id,
                cloud_status: status.into(),
                message,
            });
        }
        Ok(audits)
    }
}
