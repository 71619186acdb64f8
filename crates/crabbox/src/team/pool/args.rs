//! The flags of `pool`, and those of `run` that borrow from one.

use std::ffi::OsString;

use clap::{Args, Subcommand, ValueEnum};
use crabbox_api::{Preparation, ReturnAs};

use crate::args::one_of;
use crate::commands::ListArgs;

#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  crabbox pool ensure app --min-ready 2 --create -- --provider hetzner --class standard
  crabbox run --pool app -- make test
  crabbox pool ready")]
pub enum PoolCommand {
    /// List your leases, as `crabbox list` does
    List(ListArgs),
    /// List the boxes of one pool, or of all
    Ready {
        /// The pool
        key: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Put a lease of yours in a pool, with this checkout's workspace on it
    Register(RegisterArgs),
    /// Take a ready box, until you return it
    Borrow(BorrowArgs),
    /// Say that you still use a borrowed box
    Heartbeat(LoanArgs),
    /// Give a borrowed box back
    Return {
        #[command(flatten)]
        loan: LoanArgs,
        /// `drain` and `release` delete it
        #[arg(long, value_name = "RESULT", default_value = "ready", ignore_case = true,
            value_parser = one_of([ReturnAs::Ready, ReturnAs::Drain, ReturnAs::Release], ReturnAs::name))]
        result: ReturnAs,
        /// Why, for whoever lists the pool
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Check that a pool has enough ready boxes, or fill it; exits 5 if it has too few
    Ensure(EnsureArgs),
    /// As an admin, let boxes that join a pool from now on pass between users, files and all
    Share {
        #[command(flatten)]
        pool: Pool,
        /// Make it private again
        #[arg(long)]
        off: bool,
    },
}

#[derive(Args)]
pub struct Pool {
    /// The pool
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub key: String,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// A borrower gets a box that agrees on each of these that the borrower gives.
#[derive(Args)]
#[command(next_help_heading = "What the box is prepared for")]
pub struct PreparationFlags {
    /// A repository
    #[arg(long, value_name = "NAME")]
    repo: Option<String>,
    /// A branch or tag
    #[arg(long = "ref", value_name = "REF")]
    git_ref: Option<String>,
    /// A commit
    #[arg(long, value_name = "ID")]
    commit: Option<String>,
    /// A digest of what its set-up depends on
    #[arg(long, value_name = "TEXT")]
    fingerprint: Option<String>,
    /// Any other word that tells boxes apart
    #[arg(long, value_name = "TEXT")]
    compatibility_key: Option<String>,
}

#[derive(Args)]
pub struct RegisterArgs {
    #[command(flatten)]
    pub pool: Pool,
    /// The lease, by id or slug
    #[arg(long, value_name = "LEASE")]
    pub id: String,
    /// The image that the box was made from
    #[arg(long, value_name = "NAME")]
    pub image: Option<String>,
    /// Where borrowers reach it [default: as the lease says, like the next three]
    #[arg(long, value_name = "HOST")]
    pub ssh_host: Option<String>,
    /// The user there
    #[arg(long, value_name = "USER")]
    pub ssh_user: Option<String>,
    /// The port there
    #[arg(long, value_name = "PORT")]
    pub ssh_port: Option<std::num::NonZeroU16>,
    /// Where workspaces go there
    #[arg(long, value_name = "PATH")]
    pub work_root: Option<String>,
    #[command(flatten)]
    pub preparation: PreparationFlags,
}

#[derive(Args)]
pub struct BorrowArgs {
    #[command(flatten)]
    pub pool: Pool,
    /// Only a box from this provider
    #[arg(long, value_name = "NAME")]
    pub provider: Option<String>,
    /// Only a box with this system
    #[arg(long, value_name = "SYSTEM", value_parser = ["linux"])]
    pub target: Option<String>,
    #[command(flatten)]
    pub preparation: PreparationFlags,
}

#[derive(Args)]
pub struct LoanArgs {
    #[command(flatten)]
    pub pool: Pool,
    /// The lease, by id or slug
    #[arg(long, value_name = "LEASE")]
    pub id: String,
    /// As `pool borrow` printed it
    #[arg(long, value_name = "TOKEN")]
    pub borrow_token: String,
}

#[derive(Args)]
pub struct EnsureArgs {
    #[command(flatten)]
    pub pool: Pool,
    /// How many boxes must be ready
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub min_ready: u64,
    /// How many may be ready or on their way [default: the minimum]
    #[arg(long, value_name = "N")]
    pub max_ready: Option<u64>,
    /// Count and make only boxes with this key
    #[arg(long, value_name = "TEXT")]
    pub compatibility_key: Option<String>,
    /// Lease the missing boxes, sync this checkout to them, and hydrate them
    #[arg(long)]
    pub create: bool,
    /// The lease flags of `warmup`, for the new boxes
    #[arg(value_name = "FLAGS", last = true)]
    pub prewarm: Vec<OsString>,
}

#[derive(Args)]
#[command(next_help_heading = "Pool")]
pub struct PoolFlags {
    /// Borrow a ready box from this pool of the coordinator's
    #[arg(long, value_name = "KEY", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    #[arg(conflicts_with_all = ["id", "slug", "ttl", "idle_timeout", "stop_after", "keep", "keep_on_failure"])]
    #[arg(conflicts_with_all = ["full_resync", "fresh_pr", "detach", "env_helper"])]
    pub pool: Option<String>,
    /// Only a box that was registered with this key
    #[arg(long, value_name = "TEXT", requires = "pool")]
    pub pool_compatibility_key: Option<String>,
    /// What becomes of the box [default: auto]
    #[arg(long, value_name = "HOW", ignore_case = true, requires = "pool")]
    pub pool_return: Option<PoolReturn>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PoolReturn {
    /// `ready` after a run that succeeds, and else `drain`
    Auto,
    /// Back into the pool
    Ready,
    /// Deleted, as unfit
    Drain,
    /// Deleted
    Release,
}

impl PoolReturn {
    pub fn after(self, has_succeeded: bool) -> ReturnAs {
        match self {
            Self::Auto if has_succeeded => ReturnAs::Ready,
            Self::Ready => ReturnAs::Ready,
            Self::Auto | Self::Drain => ReturnAs::Drain,
            Self::Release => ReturnAs::Release,
        }
    }
}

impl PreparationFlags {
    pub fn get(&self) -> Preparation {
        let [repo, git_ref, commit, fingerprint, compatibility_key] =
            [&self.repo, &self.git_ref, &self.commit, &self.fingerprint, &self.compatibility_key].map(text);
        Preparation { repo, git_ref, commit, fingerprint, compatibility_key, ..Preparation::default() }
    }
}

pub fn text(flag: &Option<String>) -> String {
    flag.clone().unwrap_or_default()
}
