//! Pools of boxes that are ready to borrow.

use jiff::Timestamp;

use crate::Lease;

words! {
    EntryState {
        Ready = "ready",
        Busy = "busy",
        /// It was returned to be deleted.
        Draining = "draining",
        /// Its borrower fell silent, so it is never lent again.
        Quarantined = "quarantined",
        /// Its lease has ended.
        Stale = "stale",
    }
}

words! {
    ReturnAs {
        Ready = "ready",
        Drain = "drain",
        Release = "release",
    }
}

records! {
    /// What a box was prepared for. A borrower gets a box that agrees on each field that the borrower sets.
    #[derive(PartialEq)]
    Preparation {
        ?repo: String,
        ?git_ref: String => "ref",
        ?commit: String,
        ?fingerprint: String,
        ?compatibility_key: String,
        /// Which of the box's workspaces was prepared. It is for the borrower to read, and is never compared.
        ?workspace: String,
    }

    Entry {
        key: String,
        lease_id: String => "leaseID",
        state: EntryState,
        owner: String,
        org: String,
        #[serde(flatten)]
        preparation: Preparation,
        ?image: String,
        ?provider: String,
        ?class: String,
        ?server_type: String,
        ?ssh_host: String,
        ?ssh_user: String,
        ?ssh_port: String,
        ?work_root: String,
        /// Others in the org may borrow it.
        ?shared: bool,
        ?borrowed_by: String,
        /// Only in the answer to a borrow.
        ?borrow_token: String,
        ?borrow_expires_at: Option<Timestamp>,
        /// Why it was last returned.
        ?reason: String,
        created_at: Timestamp,
        updated_at: Timestamp,
        expires_at: Timestamp,
    }

    /// The address and the work root are the lease's, unless they are given.
    Register {
        lease_id: String => "leaseID",
        #[serde(flatten)]
        preparation: Preparation,
        ?image: String,
        ?ssh_host: String,
        ?ssh_user: String,
        ?ssh_port: String,
        ?work_root: String,
    }

    #[derive(PartialEq)]
    Borrow {
        #[serde(flatten)]
        preparation: Preparation,
        ?provider: String,
        ?target: String,
        /// The borrower will send heartbeats, and loses the box if they stop.
        ?heartbeat: bool,
    }

    /// The body of a borrower's heartbeat, and of a return.
    Loan {
        lease_id: String => "leaseID",
        borrow_token: String,
        ?result: ReturnAs,
        ?reason: String,
    }

    EntryReply {
        entry: Entry,
        #[serde(skip_serializing_if = "Option::is_none")]
        lease: Option<Lease>,
    }

    PoolsReply {
        pools: Vec<Entry>,
    }

    PoolReply {
        pool: Vec<Entry>,
        ?shared: bool,
    }

    PoolSharing {
        shared: bool,
    }

    Reconcile {
        #[serde(flatten)]
        borrow: Borrow,
        min_ready: u64,
        /// If absent, the same as the minimum.
        ?max_ready: u64,
        /// Asks for the right to add one box, so that two who fill a pool do not overfill it.
        ?claim: bool,
    }

    Reconciled {
        desired: Desired,
        counts: Counts,
        satisfied: bool,
        /// Somebody holds a claim.
        reconciling: bool,
        /// Ready boxes and claims have reached the maximum.
        capped: bool,
        ?claim: Option<Claim>,
        counters: Counters,
    }

    Desired {
        min_ready: u64,
        max_ready: u64,
    }

    Counts {
        ready: u64,
        busy: u64,
        draining: u64,
        quarantined: u64,
        stale: u64,
        claims: u64,
    }

    /// Since the pool was first used.
    #[derive(PartialEq)]
    Counters {
        borrows: u64,
        misses: u64,
        returns: u64,
    }

    /// Also the body that gives one up, where only the token counts.
    #[derive(PartialEq)]
    Claim {
        token: String,
        expires_at: Timestamp,
    }
}
