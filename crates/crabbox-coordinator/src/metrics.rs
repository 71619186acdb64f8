//! What Prometheus is told. Counters are this replica's, and `leases` is the whole fleet's.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::{Coordinator, Refusal, Result};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    requests: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
    leases: Family<Labels, Gauge>,
    pub sockets: Gauge,
    pub events: Counter,
    pub orphans: Counter,
    pub failed_deletions: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        let mut all = Self {
            registry: Registry::with_prefix("crabbox"),
            requests: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 10_f64.sqrt(), 11))),
            leases: Family::default(),
            sockets: Gauge::default(),
            events: Counter::default(),
            orphans: Counter::default(),
            failed_deletions: Counter::default(),
        };
        let registry = &mut all.registry;
        registry.register("http_requests", "Requests answered", all.requests.clone());
        registry.register("http_request_duration_seconds", "Time until the answer began", all.durations.clone());
        registry.register("leases", "Leases whose machine may exist", all.leases.clone());
        registry.register("control_connections", "Open WebSockets", all.sockets.clone());
        registry.register("run_events", "Events stored", all.events.clone());
        registry.register("orphans_deleted", "Machines deleted that had no lease", all.orphans.clone());
        registry.register("failed_deletions", "Attempts to delete a machine that failed", all.failed_deletions.clone());
        all
    }

    pub fn note_request(&self, route: &str, status: u16, took: Duration) {
        self.requests.get_or_create(&vec![("route", route.into()), ("status", status.to_string())]).inc();
        self.durations.get_or_create(&vec![("route", route.into())]).observe(took.as_secs_f64());
    }
}

impl Coordinator {
    pub async fn exposition(&self) -> Result<String> {
        let query = "SELECT state, count(*) FROM leases WHERE gone IS NULL GROUP BY state";
        let rows = self.store.read(|sql| Ok(sql.query(query, &[])?)).await?;
        for state in ["provisioning", "active", "released", "expired", "failed"] {
            let count = rows.iter().find(|row| row.text(0) == state).map_or(0, |row| row.integer(1));
            self.metrics.leases.get_or_create(&vec![("state", state.into())]).set(count);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.metrics.registry).map_err(Refusal::internal)?;
        Ok(text)
    }
}
