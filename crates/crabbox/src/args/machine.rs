//! The flags that describe a new box.

use clap::Args;
use crabbox_config::{Config, Key, keys};
use crabbox_wire::Result;

use super::lease::set;

#[derive(Args)]
#[command(next_help_heading = "Machine")]
pub struct MachineFlags {
    /// `tiny`, `small`, `standard`, `fast`, `large` or `beast` [default on a cloud: beast]
    #[arg(long, value_name = "CLASS")]
    class: Option<String>,
    /// One machine type, with no fallback
    #[arg(long = "type", value_name = "TYPE")]
    server_type: Option<String>,
    /// `amd64` or `arm64`
    #[arg(long, value_name = "ARCH")]
    arch: Option<String>,
    /// `ubuntu:26.04` or `ubuntu:24.04`
    #[arg(long, value_name = "OS")]
    os: Option<String>,
    /// `spot` or `on-demand`
    #[arg(long, value_name = "MARKET")]
    market: Option<String>,
    /// Boxes run `linux`
    #[arg(long, value_name = "SYSTEM")]
    target: Option<String>,
    /// `auto` or `public`: both use the address that the provider gives
    #[arg(long, value_name = "NETWORK")]
    network: Option<String>,
    #[command(flatten)]
    container: ContainerFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Provider local-container")]
struct ContainerFlags {
    /// `docker`, `podman` or a path [default: the first of the two that is installed]
    #[arg(long, value_name = "PROGRAM")]
    local_container_runtime: Option<String>,
    /// Any image with `sh` [default: the value of --os]
    #[arg(long, value_name = "IMAGE")]
    local_container_image: Option<String>,
    /// The user there [default: the image's]
    #[arg(long, value_name = "USER")]
    local_container_user: Option<String>,
    /// Where workspaces go there [default: /work/crabbox]
    #[arg(long, value_name = "PATH")]
    local_container_work_root: Option<String>,
    /// A limit on cores, such as 4 or 0.5
    #[arg(long, value_name = "N")]
    local_container_cpus: Option<String>,
    /// A limit on memory, such as 8g
    #[arg(long, value_name = "SIZE")]
    local_container_memory: Option<String>,
    /// The network to join [default: the runtime's]
    #[arg(long, value_name = "NAME")]
    local_container_network: Option<String>,
    /// Mount the runtime's socket, which gives commands control of this machine
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    local_container_docker_socket: Option<String>,
    /// Mount a folder or a volume; repeatable
    #[arg(long, value_name = "SOURCE:TARGET[:OPTIONS]")]
    local_container_volume: Vec<String>,
}

impl MachineFlags {
    pub fn apply(&self, config: &mut Config) -> Result<()> {
        self.each(|flag, value, apply| apply(config, flag, value))
    }

    /// The flags that were given, less those that ask for what every box is.
    pub fn given(&self) -> Vec<&'static str> {
        let mut given = Vec::new();
        let _ = self.each(|flag, value, _| {
            let is_usual =
                |value: &String| flag == "--target" || (flag == "--network" && value.eq_ignore_ascii_case("auto"));
            given.extend(value.as_ref().filter(|value| !is_usual(value)).map(|_| flag));
            Ok(())
        });
        given
    }

    fn each(&self, mut visit: impl FnMut(&'static str, &Option<String>, &Setter) -> Result<()>) -> Result<()> {
        let container = &self.container;
        let volumes = &container.local_container_volume;
        let volumes = (!volumes.is_empty()).then(|| serde_json::json!(volumes).to_string());
        visit("--class", &self.class, &sets(&keys::CLASS))?;
        visit("--type", &self.server_type, &sets(&keys::SERVER_TYPE))?;
        visit("--arch", &self.arch, &sets(&keys::ARCHITECTURE))?;
        visit("--os", &self.os, &sets(&keys::OS))?;
        visit("--market", &self.market, &sets(&keys::CAPACITY_MARKET))?;
        visit("--target", &self.target, &sets(&keys::TARGET))?;
        visit("--network", &self.network, &sets(&keys::NETWORK))?;
        visit("--local-container-runtime", &container.local_container_runtime, &sets(&keys::CONTAINER_RUNTIME))?;
        visit("--local-container-image", &container.local_container_image, &sets(&keys::CONTAINER_IMAGE))?;
        visit("--local-container-user", &container.local_container_user, &sets(&keys::CONTAINER_USER))?;
        visit("--local-container-work-root", &container.local_container_work_root, &sets(&keys::CONTAINER_WORK_ROOT))?;
        visit("--local-container-cpus", &container.local_container_cpus, &sets(&keys::CONTAINER_CPUS))?;
        visit("--local-container-memory", &container.local_container_memory, &sets(&keys::CONTAINER_MEMORY))?;
        visit("--local-container-network", &container.local_container_network, &sets(&keys::CONTAINER_NETWORK))?;
        visit(
            "--local-container-docker-socket",
            &container.local_container_docker_socket,
            &sets(&keys::CONTAINER_SOCKET),
        )?;
        visit("--local-container-volume", &volumes, &sets(&keys::CONTAINER_VOLUMES))
    }
}

type Setter = dyn Fn(&mut Config, &str, &Option<String>) -> Result<()>;

fn sets<T>(key: &'static Key<T>) -> impl Fn(&mut Config, &str, &Option<String>) -> Result<()> {
    move |config, flag, value| set(config, key, flag, value)
}
