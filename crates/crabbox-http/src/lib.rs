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
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    Agent::config_builder()
        .tls_config(tls.root_certs(RootCerts::PlatformVerifier).build())
        .user_agent(concat!("crabbox/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(Duration::from_secs(10)))
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::net::TcpListener;

    #[test]
    fn https_starts_with_a_handshake() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let client = std::thread::spawn(|| super::settings().proxy(None).build().new_agent().get(url).call().is_err());
        let mut record = [0; 2];
        listener.accept().unwrap().0.read_exact(&mut record).unwrap();
        assert_eq!(record, [22, 3]);
        assert!(client.join().unwrap());
    }
}
