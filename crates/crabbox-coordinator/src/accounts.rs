//! Tokens, and who they stand for.

use std::net::IpAddr;
use std::time::Instant;

use crabbox_api::{Token, TokenReply, TokenRequest};
use crabbox_records::with;
use crabbox_tree::sys::locked;
use jiff::Timestamp;

use crate::rules::{Caller, after};
use crate::{Coordinator, Refusal, Result, text};

/// A user's token is this, the 12 digits of its id, and 64 that are secret.
const PREFIX: &str = "cbxu_";
const USUAL_LIFE: u64 = 180 * 86_400;
const LONGEST_LIFE: u64 = 3650 * 86_400;
const UNKNOWN: &str = "the token is not known";

const ADMIN: &str = "admin";
const SHARED: &str = "shared";
const USER: &str = "user";

/// What a request shows to say who it is from.
#[derive(Clone, Default)]
pub struct Credentials {
    pub token: String,
    /// These count only with the admin's token.
    pub owner: String,
    pub org: String,
}

impl Coordinator {
    /// Lets in one request, if the token is good and its user is not asking too often.
    pub async fn admit(&self, credentials: &Credentials, address: IpAddr) -> Result<Caller> {
        match self.identify(credentials).await {
            Ok(caller) => self.charge(&caller).map(|()| caller),
            Err(refusal) if refusal.is_unavailable() => Err(refusal),
            // Only failures count against an address, or one bad token would lock out all behind the same router.
            Err(refusal) if locked(&self.strangers).admits(address, Instant::now()) => Err(refusal),
            Err(_) => Err(Refusal::rate_limited()),
        }
    }

    /// For a route that needs no token.
    pub fn charge_visitor(&self, address: IpAddr) -> Result<()> {
        // No user's name has a line break.
        self.charge(&Caller { owner: format!("\n{address}"), ..Caller::default() })
    }

    pub fn charge(&self, caller: &Caller) -> Result<()> {
        locked(&self.users).admits(caller.owner.clone(), Instant::now()).then_some(()).ok_or_else(Refusal::rate_limited)
    }

    pub async fn identify(&self, Credentials { token, owner, org }: &Credentials) -> Result<Caller> {
        let (settings, hash) = (&self.settings, blake3::hash(token.as_bytes()));
        // Hashes are compared in constant time.
        let is = |known: &String| blake3::hash(known.as_bytes()) == hash;
        if is(&settings.admin_token) {
            let admin = self.holder_of(ADMIN).await?;
            let owner = text::optional_name("X-Crabbox-Owner", owner)?.unwrap_or(admin.owner);
            let org = text::optional_name("X-Crabbox-Org", org)?.unwrap_or(admin.org);
            return Ok(Caller { owner, org, ..admin });
        }
        if settings.shared_token.as_ref().is_some_and(is) {
            return self.holder_of(SHARED).await;
        }
        let unknown = || Refusal::unauthorized(if token.is_empty() { "a token is needed" } else { UNKNOWN });
        let stored = self.stored_token(id_of(token).ok_or_else(unknown)?).await?;
        user_of(stored.filter(|(hash, _)| text::has_hash(token, hash)).ok_or_else(unknown)?.1)
    }

    /// Who holds the token with this [`token_name`], for a caller who has proved that in another way.
    pub async fn holder_of(&self, name: &str) -> Result<Caller> {
        let (org, nobody) = (self.settings.default_org.clone(), Caller::default());
        match name {
            ADMIN => Ok(Caller { owner: ADMIN.into(), org, is_admin: true, auth: ADMIN, ..nobody }),
            SHARED => Ok(Caller { owner: self.settings.shared_owner.clone(), org, auth: SHARED, ..nobody }),
            id => user_of(self.stored_token(id.into()).await?.ok_or_else(|| Refusal::unauthorized(UNKNOWN))?.1),
        }
    }

    /// With its hash.
    async fn stored_token(&self, id: String) -> Result<Option<(String, Token)>> {
        let found = self.store.read(move |sql| {
            let rows = sql.query("SELECT hash, body FROM tokens WHERE id = ?1", with![&id])?;
            rows.first().map(|row| Ok((row.text(0).into(), row.json(1)?))).transpose()
        });
        found.await
    }

    pub async fn issue_token(&self, request: TokenRequest) -> Result<TokenReply> {
        text::check_line("label", &request.label, 200)?;
        if request.ttl_seconds > LONGEST_LIFE {
            return Err(Refusal::invalid("a token may last at most 10 years"));
        }
        let (digits, now) = (text::random_hex(12), Timestamp::now());
        let token = Token {
            id: format!("tok_{digits}"),
            owner: text::name("owner", &request.owner)?,
            org: text::optional_name("org", &request.org)?.unwrap_or_else(|| self.settings.default_org.clone()),
            label: request.label,
            created_at: now,
            expires_at: after(now, if request.ttl_seconds == 0 { USUAL_LIFE } else { request.ttl_seconds }),
            revoked_at: None,
        };
        let secret = format!("{PREFIX}{digits}{}", text::random_hex(64));
        let issue = self.store.write(move |sql| {
            let (hash, body) = (text::hash(&secret), serde_json::to_string(&token)?);
            let values = with![&token.id, &hash, &token.owner, now.as_millisecond(), &body];
            sql.execute("INSERT INTO tokens VALUES (?1, ?2, ?3, ?4, ?5)", values)?;
            Ok(TokenReply { token, secret })
        });
        issue
            .await
            .inspect(|TokenReply { token, .. }| tracing::info!(id = token.id, owner = token.owner, "token issued"))
    }

    /// Newest first.
    pub async fn tokens(&self, owner: &str) -> Result<Vec<Token>> {
        let owner = text::optional_name("owner", owner)?;
        let query = "SELECT body FROM tokens WHERE ?1 IS NULL OR owner = ?1 ORDER BY created DESC";
        self.store.read(move |sql| Ok(sql.records(query, with![owner.as_deref()])?)).await
    }

    pub async fn revoke_token(&self, id: String) -> Result<Token> {
        let revoke = self.store.write(move |sql| {
            let found = sql.records::<Token>("SELECT body FROM tokens WHERE id = ?1", with![&id])?.pop();
            let mut token = found.ok_or_else(|| Refusal::not_found("token", &id))?;
            token.revoked_at.get_or_insert_with(Timestamp::now);
            sql.execute("UPDATE tokens SET body = ?2 WHERE id = ?1", with![&id, &serde_json::to_string(&token)?])?;
            Ok(token)
        });
        revoke.await.inspect(|token| tracing::info!(id = token.id, owner = token.owner, "token revoked"))
    }
}

/// Names the token that let this caller in, and gives nothing of its secret away.
pub fn token_name(caller: &Caller, credentials: &Credentials) -> String {
    id_of(&credentials.token).filter(|_| caller.auth == USER).unwrap_or_else(|| caller.auth.into())
}

fn id_of(token: &str) -> Option<String> {
    Some(format!("tok_{}", token.strip_prefix(PREFIX)?.get(..12)?))
}

fn user_of(token: Token) -> Result<Caller> {
    match token {
        Token { revoked_at: Some(_), .. } => Err(Refusal::unauthorized("the token has been revoked")),
        Token { expires_at, .. } if expires_at <= Timestamp::now() => {
            Err(Refusal::unauthorized("the token has expired"))
        }
        Token { owner, org, expires_at, .. } => {
            Ok(Caller { owner, org, is_admin: false, auth: USER, token_expires_at: Some(expires_at) })
        }
    }
}
