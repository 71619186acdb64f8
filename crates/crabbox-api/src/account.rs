//! Who is calling, and what they have spent.

use jiff::Timestamp;

records! {
    Identity {
        owner: String,
        org: String,
        /// `admin`, `shared` or `user`.
        auth: String,
        ?admin: bool,
        ?token_expires_at: Option<Timestamp>,
        /// As in [`Health`](crate::Health).
        ?extras: u32,
    }

    LoginStart {
        poll_secret_hash: String,
        loopback_redirect_uri: String => "loopbackRedirectURI",
        ?provider: String,
    }

    LoginStarted {
        login_id: String => "loginID",
        url: String,
        expires_at: Timestamp,
    }

    LoginPoll {
        login_id: String => "loginID",
        poll_secret: String,
        ?browser_confirmation: String,
    }

    LoginPolled {
        status: String,
        ?token: String,
        ?owner: String,
        ?org: String,
        ?login: String,
        ?provider: String,
        ?token_expires_at: Option<Timestamp>,
        ?error: String,
    }

    TokenRequest {
        owner: String,
        ?org: String,
        ?label: String,
        /// 180 days if absent.
        ?ttl_seconds: u64,
    }

    /// All that is known of a user's token, other than its hash.
    Token {
        id: String,
        owner: String,
        org: String,
        ?label: String,
        created_at: Timestamp,
        expires_at: Timestamp,
        ?revoked_at: Option<Timestamp>,
    }

    TokenReply {
        token: Token,
        /// The bearer token, in the answer that issues it and never again.
        ?secret: String,
    }

    TokensReply {
        tokens: Vec<Token>,
    }

    UsageQuery {
        /// `user`, `org` or `all`.
        ?scope: String,
        ?owner: String,
        ?org: String,
        /// `YYYY-MM`, in UTC.
        ?month: String,
    }

    UsageReply {
        usage: Usage,
        limits: Limits,
    }

    Usage {
        month: String,
        scope: String,
        ?owner: String,
        ?org: String,
        #[serde(flatten)]
        totals: Totals,
        by_owner: Vec<Group>,
        by_org: Vec<Group>,
        by_provider: Vec<Group>,
        by_server_type: Vec<Group>,
        /// By the UTC day, `YYYY-MM-DD`, on which each lease began.
        by_day: Vec<Group>,
    }

    Group {
        key: String,
        #[serde(flatten)]
        totals: Totals,
    }

    Totals {
        leases: u64,
        active_leases: u64,
        runtime_seconds: u64,
        estimated_usd: f64 => "estimatedUSD",
        reserved_usd: f64 => "reservedUSD",
    }

    /// Zero is no limit.
    Limits {
        max_active_leases: u64,
        max_active_leases_per_owner: u64,
        max_active_leases_per_org: u64,
        max_monthly_usd: f64 => "maxMonthlyUSD",
        max_monthly_usd_per_owner: f64 => "maxMonthlyUSDPerOwner",
        max_monthly_usd_per_org: f64 => "maxMonthlyUSDPerOrg",
    }
}
