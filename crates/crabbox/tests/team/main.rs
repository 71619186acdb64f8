//! The CLI as a coordinator's client: against `crabbox coordinator serve`, and against a fake that has only the basic
//! routes.

mod accounts;
mod basic;
mod fake;
mod leases;
mod pools;
mod runs;
mod team;
