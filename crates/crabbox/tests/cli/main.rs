//! End-to-end tests: the real binary, real repositories and a real sshd. `scripts/setup/crabbox` installs what they need.
#![cfg(target_os = "linux")]

mod apply;
mod boxes;
mod changes;
mod command;
mod config;
mod detach;
mod edit;
mod environment;
mod file_set;
mod file_set_model;
mod fixture;
mod forward;
mod guardrails;
mod keeper;
mod leases;
mod link;
mod live;
mod outages;
mod plan;
mod pull;
mod sharing;
mod signals;
mod status_lines;
mod sync_failures;
mod terminal;
mod trust;
mod watch;
