//! Listing a box that its owner made, and will remove. The coordinator never contacts it.

use crabbox_api::{Lease, LeaseState};
use crabbox_providers::names;
use crabbox_records::sql::Sql;
use crabbox_records::with;
use jiff::Timestamp;

use crate::rules::{Caller, Held, LONGEST_LEASE};
use crate::store::leases;
use crate::{Coordinator, Refusal, Result, text};

const MOST_FOR_EACH_OWNER: i64 = 2000;
const LARGEST: usize = 8 << 10;

impl Coordinator {
    pub async fn register(&self, caller: Caller, id: String, given: Lease) -> Result<Lease> {
        let mut lease = described(&caller, id, given)?;
        let registered = self.store.write(move |sql| {
            if lease.provider == "ssh" && needs_second_id(sql, &caller, &lease.id)? {
                (lease.id, lease.registered_as) = (leases::second_id(&caller.owner, &lease.id), lease.id);
            }
            let (before, now) = (leases::by_id(sql, &lease.id)?, Timestamp::now());
            if before.as_ref().is_some_and(|before| before.order.is_some() || before.lease.owner != caller.owner) {
                return Err(Refusal::conflict("lease_id_conflict", format!("{} is another lease's id", lease.id)));
            }
            let mut held = match before.filter(|before| before.lease.state.is_live()) {
                Some(before) => {
                    let (created_at, share) = (before.lease.created_at, before.lease.share.clone());
                    if lease.registered_as.is_empty() {
                        lease.registered_as.clone_from(&before.lease.registered_as);
                    }
                    Held { lease: Lease { created_at, share, ..lease }, ..before }
                }
                None => {
                    let count = "SELECT count(*) FROM leases WHERE gone IS NULL AND owner = ?1";
                    if sql.integer(count, with![&caller.owner])? >= MOST_FOR_EACH_OWNER {
                        return Err(Refusal::over_limit(format!("a user may have {MOST_FOR_EACH_OWNER} live leases")));
                    }
                    let created_at = Some(lease.created_at.map_or(now, |given| given.min(now)));
                    Held { lease: Lease { created_at, ..lease }, ..Held::default() }
                }
            };
            held.touch(now);
            leases::save(sql, &held).map(|()| held.lease)
        });
        registered.await
    }
}

/// Whether another user registered this static host first, or the caller's lease of it has its second id already.
fn needs_second_id(sql: &mut Sql, caller: &Caller, id: &str) -> Result<bool> {
    let is_taken = leases::by_id(sql, id)?.is_some_and(|held| held.order.is_none() && held.lease.owner != caller.owner);
    Ok(is_taken || leases::renamed(sql, &caller.owner, id)?.is_some_and(|held| held.lease.state.is_live()))
}

/// Keeps what describes the box. Others will hand its address to ssh, so that must be no more than an address.
fn described(caller: &Caller, id: String, given: Lease) -> Result<Lease> {
    let words = [
        ("the id", &id, "-_."),
        ("provider", &given.provider, "-_"),
        ("host", &given.host, "-_.:@[]/"),
        ("sshUser", &given.ssh_user, "-_.@"),
        ("sshPort", &given.ssh_port, ""),
    ];
    words.into_iter().try_for_each(|(name, value, punctuation)| text::check_word(name, value, punctuation))?;
    if given.provider.is_empty() || id.starts_with('.') {
        return Err(Refusal::invalid("a lease needs a provider, and an id that does not start with a dot"));
    }
    let lines =
        [&given.ssh_host_key, &given.work_root, &given.class, &given.server_type, &given.server_name, &given.profile];
    lines.into_iter().try_for_each(|line| text::check_line("each field", line, 1024))?;
    let idle = Some(given.idle_timeout_seconds).filter(|seconds| *seconds > 0).unwrap_or(1800);
    let lease = Lease {
        slug: names::slug(&id, text::nonempty(text::clipped(&names::normalize(&given.slug), 41)))?,
        id,
        provider: given.provider.to_ascii_lowercase(),
        target: "linux".into(),
        owner: caller.owner.clone(),
        org: caller.org.clone(),
        state: LeaseState::Active,
        idle_timeout_seconds: idle.min(LONGEST_LEASE),
        registered: true,
        registered_as: String::new(),
        deleted_at: None,
        hourly_usd: 0.0,
        share: Default::default(),
        cleanup_error: String::new(),
        failure_error: String::new(),
        ..given
    };
    if serde_json::to_vec(&lease)?.len() > LARGEST {
        Err(Refusal::too_large("a registration", LARGEST))
    } else {
        Ok(lease)
    }
}
