use std::path::PathBuf;

use anyhow::Result;

use crate::manifest::Manifest;
use crate::service::Service;
use crate::{files, output};

/// Build a service's component, and check it against crab.toml
#[derive(clap::Args)]
#[command(after_help = "Example:\n  crab build hello --out hello.wasm")]
pub struct Build {
    /// The service's directory
    #[arg(default_value = ".")]
    directory: PathBuf,
    /// Where to write the component [default: beside cargo's output]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Build {
    pub fn run(self) -> Result<()> {
        let Service { manifest, image, tools, .. } = Service::build(Manifest::load(&self.directory)?)?;
        let path = match self.out {
            None if manifest.component.is_some() => image.source,
            out => {
                let path = out.unwrap_or_else(|| image.source.with_extension("component.wasm"));
                files::write(&path, &image.component)?;
                path
            }
        };
        let (service, path, digest, bytes) =
            (manifest.name(), path.display().to_string(), image.digest, image.component.len());
        if self.json {
            let built = serde_json::json!({
                "service": service, "component": path, "digest": digest, "bytes": bytes, "tools": tools,
            });
            return output::json(&built);
        }
        output::text(&format!(
            "component  {path}\nbytes      {bytes}\ndigest     {digest}\ntools      {}",
            tools.join(", ")
        ))
    }
}
