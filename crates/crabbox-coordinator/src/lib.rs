//! A team's server for leases, runs and spending.
