//! The providers, with the operator's settings and credentials.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crabbox_api::LeaseRequest;
use crabbox_config::{Config, Places};
use crabbox_providers::{Context, Provider};
use crabbox_wire::FailureKind;

use super::request;
use crate::{Coordinator, Refusal, Result, text};

/// Those that make a machine elsewhere, which a client reaches by ssh with no credentials. The others would lend the
/// coordinator's own machine, or run a client's command on it, so their leases can only be registered.
const BROKERED: [&str; 2] = ["hetzner", "aws"];

pub struct Clouds {
    pub providers: &'static [&'static dyn Provider],
    pub config: Config,
    pub places: Places,
    pub variables: BTreeMap<OsString, OsString>,
    /// The coordinator's own folder.
    pub folder: PathBuf,
}

impl Clouds {
    pub(super) fn provider(&self, name: &str) -> Result<&'static dyn Provider> {
        let is_wanted = |provider: &&dyn Provider| provider.name() == name && BROKERED.contains(&name);
        self.providers.iter().copied().find(is_wanted).ok_or_else(|| {
            let (name, brokered) = (text::clipped(name, 80), BROKERED.join(" and "));
            Refusal::not_configured(format!("a coordinator leases from {brokered}, and not from {name:?}"))
        })
    }
}

impl Coordinator {
    /// Calls a provider on a thread of its own, with what `request` chose on top of the operator's settings.
    pub(super) async fn call<T: Send + 'static>(
        self: &Arc<Self>,
        provider: &str,
        request: Option<&LeaseRequest>,
        canceled: Arc<AtomicBool>,
        work: impl FnOnce(&dyn Provider, Context) -> crabbox_wire::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (this, provider, mut config) = (self.clone(), self.clouds.provider(provider)?, self.clouds.config.clone());
        request.map_or(Ok(()), |request| request::apply(request, &mut config))?;
        let called = tokio::task::spawn_blocking(move || {
            let context = Context {
                config: &config,
                places: &this.clouds.places,
                root: &this.clouds.folder,
                variables: &this.clouds.variables,
                announce: &|text| tracing::info!(provider = provider.name(), "{text}"),
                is_canceled: &|| canceled.load(Ordering::Relaxed),
            };
            work(provider, context)
        });
        Ok(called.await.map_err(|error| FailureKind::Other.because(error))??)
    }
}
