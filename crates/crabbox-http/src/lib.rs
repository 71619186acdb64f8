//! The settings that every HTTP client here starts from.
//!
//! ```
//! let agent: ureq::Agent = crabbox_http::settings().max_idle_connections(1).build().into();
//! ```

use std::time::Duration;

use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// It trusts what the system trusts, and follows no redirect, so credentials go only where they were sent.
pub fn settings() -> ConfigBuilder<AgentScope> {
    Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .user_agent(concat!("crabbox/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(Duration::from_secs(10)))
}
