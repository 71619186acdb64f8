//! A service that is built, compiled, and checked against its `crab.toml`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use crab_host::{Exports, Host, Metering};

use crate::image::Image;
use crate::manifest::Manifest;
use crate::output;

/// The tool name of a `wasi:http` component whose `crab.toml` gives none.
const HTTP_HANDLER: &str = "handle";
const COMPILING: &str = "Compiling the component";

pub struct Service {
    pub manifest: Manifest,
    pub image: Image,
    pub host: Host,
    pub tools: Vec<String>,
}

impl Service {
    pub fn build(manifest: Manifest) -> Result<Self> {
        let image = Image::build(&manifest)?;
        let _spinner = output::spinner(COMPILING);
        let host = compile(&image, Metering::Cpu)?;
        Self::check(manifest, image, host)
    }

    /// Also gives a host that counts fuel, compiled at the same time.
    pub fn build_with_fuel(manifest: Manifest) -> Result<(Self, Host)> {
        let image = Image::build(&manifest)?;
        let _spinner = output::spinner(COMPILING);
        let (host, fuel_host) = std::thread::scope(|scope| {
            let fuel_host = scope.spawn(|| compile(&image, Metering::Fuel));
            (compile(&image, Metering::Cpu), fuel_host.join().expect("compiling does not panic"))
        });
        Ok((Self::check(manifest, image, host?)?, fuel_host?))
    }

    fn check(manifest: Manifest, image: Image, host: Host) -> Result<Self> {
        let tools = match host.exports() {
            Exports::Tools(tools) => tools,
            Exports::HttpHandler if manifest.tools.is_empty() => vec![HTTP_HANDLER.into()],
            Exports::HttpHandler => manifest.tools.keys().cloned().collect(),
        };
        let service = Self { manifest, image, host, tools };
        // Under a misspelt name, a budget would silently not apply.
        for declared in service.manifest.tools.keys() {
            let table = || format!("{}: [tools.{declared}]", service.manifest.path().display());
            service.require_tool(declared).with_context(table)?;
        }
        Ok(service)
    }

    pub fn require_tool(&self, tool: &str) -> Result<()> {
        let is_known = self.tools.iter().any(|known| known == tool);
        ensure!(is_known, "`{}` has no tool `{tool}`; it has: {}", self.manifest.name(), self.tools.join(", "));
        Ok(())
    }
}

fn compile(image: &Image, metering: Metering) -> Result<Host> {
    let host = Host::load(&image.component, metering, cache_directory().as_deref());
    host.with_context(|| format!("cannot load {}", image.source.display()))
}

fn cache_directory() -> Option<PathBuf> {
    let configured = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(configured.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("crab"))
}
