//! The real binary, on real services that the tests build with cargo.

mod baselines;
mod budgets;
mod cases;
mod commands;
mod database;
mod examples;
mod guests;
mod harness;
mod http;
mod measurements;
mod rates;
mod server;
mod terminal;
