//! A real PostgreSQL of one test's own.

use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::geteuid;
use tempfile::TempDir;

use crate::coordinator::own_loopback;
use crate::{Running, Signal};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// Below the range that the system hands out by itself.
const PORT: u16 = 5439;

pub struct Postgres {
    address: SocketAddr,
    options: &'static [&'static str],
    server: Option<Running>,
    folder: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        Self::made(&[]).started()
    }

    /// It offers TLS, with a certificate from [`Self::authority`].
    pub fn with_tls() -> Self {
        let postgres = Self::made(&["-c", "ssl=on"]);
        let script = format!(
            "new='openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256'
             $new -subj /CN=authority -keyout authority.key -out authority.crt
             $new -subj /CN=database -keyout data/server.key -out data/server.crt -CA authority.crt -CAkey authority.key \
                 -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{}
             chmod 600 data/server.key && chmod 644 authority.crt && chmod 755 .",
            postgres.address.ip()
        );
        Running::start(postgres.command("sh", &["-ec", &script])).finish().succeeds();
        postgres.started()
    }

    /// With no `sslmode`.
    pub fn url(&self) -> String {
        format!("postgres://crabbox@{}/postgres", self.address)
    }

    pub fn authority(&self) -> PathBuf {
        self.folder.path().join("authority.crt")
    }

    /// Stops it as a crash would.
    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take()
            && !server.has_exited()
        {
            server.signal(Signal::QUIT);
            server.wait();
        }
    }

    pub fn resume(&mut self) {
        let (host, port) = (self.address.ip().to_string(), self.address.port().to_string());
        let usual = ["-D", "data", "-h", &host, "-p", &port, "-k", "", "-c", "dynamic_shared_memory_type=mmap"];
        let server = Running::start(self.command(program("postgres"), &[&usual, self.options].concat()));
        self.server.insert(server).await_output("ready to accept connections");
    }

    fn made(options: &'static [&'static str]) -> Self {
        let folder = tempfile::Builder::new().prefix("postgres").tempdir_in("/tmp").expect("make a scratch folder");
        if geteuid().is_root() {
            std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).expect("give the folder away");
        }
        let address = SocketAddr::from((own_loopback(), PORT));
        let postgres = Self { address, options, server: None, folder };
        let flags = ["-D", "data", "-U", "crabbox", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"];
        Running::start(postgres.command(program("initdb"), &flags)).finish().succeeds();
        postgres
    }

    fn started(mut self) -> Self {
        self.resume();
        self
    }

    fn command(&self, program: impl AsRef<Path>, args: &[&str]) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(args).current_dir(&self.folder).env_clear().env("PATH", "/usr/bin:/bin");
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Where Debian keeps it, or else on the `PATH`.
fn program(name: &str) -> PathBuf {
    let debian = std::fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten()
        .map(|version| version.path().join("bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = debian.chain(std::env::split_paths(&path)).map(|folder| folder.join(name)).find(|path| path.exists());
    found.unwrap_or_else(|| panic!("PostgreSQL's {name} is missing; run scripts/setup/coordinator"))
}
