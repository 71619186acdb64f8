//! Letting a user in to a box.
//!
//! Each box trusts a certificate authority of its own, so a borrower's key is let in without touching the box, and no
//! private key ever travels. The authority is derived from the admin's token, so the database holds no secret.

use std::net::IpAddr;
use std::sync::Arc;

use crabbox_api::{Access, AccessRequest, LeaseState};
use crabbox_clouds::{AUTHORIZED_KEYS, SOURCES};
use crabbox_config::keys;
use crabbox_wire::FailureKind;
use jiff::Timestamp;
use ssh_key::certificate::Builder;
use ssh_key::private::Ed25519Keypair;
use ssh_key::{PrivateKey, PublicKey};

use super::request;
use crate::rules::{Caller, Held, Order, after};
use crate::{Coordinator, Refusal, Result, text};

/// What a plain key in `authorized_keys` may do.
const PERMISSIONS: [&str; 4] = ["permit-agent-forwarding", "permit-port-forwarding", "permit-pty", "permit-user-rc"];
/// A firewall has room for only so many rules.
const MOST_SOURCES: usize = 24;
/// In seconds. A certificate cannot be taken back, so a guest or a borrower must keep asking for new ones.
const GUEST_CERTIFICATE: u64 = 600;

impl Coordinator {
    /// Opens the box's firewall to where the caller is now, and certifies their key.
    pub async fn access(
        self: &Arc<Self>,
        caller: &Caller,
        name: &str,
        asked: AccessRequest,
        address: IpAddr,
    ) -> Result<Access> {
        let key = text::nonempty(&asked.ssh_public_key).map(request::public_key).transpose()?;
        let (this, sources) = (self.clone(), request::sources(&asked.aws_ssh_cidrs, address)?);
        let noted = self.change(caller, name, move |held, caller, _| {
            held.check_active()?;
            let Some(mut order) = held.order.take() else { return Ok(()) };
            let as_user =
                |user: &String| Caller { owner: user.clone(), org: held.lease.org.clone(), ..Caller::default() };
            order.sources.retain(|user, _| held.admits(&as_user(user)));
            order.sources.insert(caller.owner.clone(), sources);
            this.note_sources(&mut order, &caller.owner);
            held.order = Some(order);
            Ok(())
        });
        let held = noted.await?;
        let Some(Order { request, made, salt, .. }) = held.order.clone() else {
            return Ok(Access { lease: held.lease, ..Access::default() });
        };
        if key.is_some() && made.machine.details.get(AUTHORIZED_KEYS) != Some(&self.authority_line(&salt)?) {
            let message = "the admin's token has changed since the box was made, so no new key can be let in";
            return Err(Refusal::conflict("authority_changed", message));
        }
        let certificate = key.map(|key| certify(&self.authority(&salt), &key, caller, &held, &made));
        let ssh_certificate = certificate.transpose().map_err(Refusal::internal)?.unwrap_or_default();
        let restore = self.call(&request.provider, Some(&request), Arc::default(), move |provider, context| {
            match provider.restore(context, &made) {
                Err(failure) if failure.kind == FailureKind::NotFound => Ok(Err(failure)),
                restored => restored.map(Ok),
            }
        });
        let mended = match restore.await? {
            Ok(mended) => mended,
            Err(gone) => {
                let ended = self.change(caller, &held.lease.id, |held, _, now| {
                    held.end(LeaseState::Expired, now, now);
                    Ok(())
                });
                return ended.await.and(Err(Refusal::conflict("lease_ended", gone)));
            }
        };
        tracing::info!(lease = held.lease.id, to = caller.owner, %address, mended, "access given");
        Ok(Access { lease: held.lease, ssh_certificate, mended })
    }

    /// With no address for `user`, the provider is left to use the coordinator's own, which a private network shares.
    pub(super) fn note_sources(&self, order: &mut Order, user: &str) {
        let own = [order.sources.get(user).cloned().unwrap_or_default(), self.clouds.config.get(&keys::AWS_SSH_CIDRS)]
            .concat();
        let details = &mut order.made.machine.details;
        details.remove(SOURCES);
        if !own.is_empty() {
            let mut all = Vec::new();
            for source in own.iter().chain(order.sources.values().flatten()) {
                if !all.contains(source) && all.len() < MOST_SOURCES {
                    all.push(source.clone());
                }
            }
            details.insert(SOURCES.into(), all.join(","));
        }
    }

    pub(super) fn authority_line(&self, salt: &str) -> Result<String> {
        Ok(format!("cert-authority {}", self.authority(salt).public_key().to_openssh().map_err(Refusal::internal)?))
    }

    fn authority(&self, salt: &str) -> PrivateKey {
        let material = format!("{salt} {}", self.settings.admin_token);
        Ed25519Keypair::from_seed(&blake3::derive_key("crabbox coordinator ssh authority", material.as_bytes())).into()
    }
}

fn certify(
    authority: &PrivateKey,
    key: &PublicKey,
    caller: &Caller,
    held: &Held,
    made: &crabbox_providers::Lease,
) -> ssh_key::Result<String> {
    let is_owner = caller.owns(&held.lease.owner);
    let longest = if is_owner { Timestamp::MAX } else { after(Timestamp::now(), GUEST_CERTIFICATE) };
    let until = held.ttl_ends_at().min(longest).as_second() as u64;
    let mut certificate = Builder::new(text::random_hex(32), key.key_data().clone(), 0, until)?;
    certificate.key_id(&caller.owner)?.valid_principal(made.address.user.clone().unwrap_or_default())?;
    PERMISSIONS.iter().try_for_each(|permission| certificate.extension(*permission, "").map(drop))?;
    certificate.sign(authority)?.to_openssh()
}
