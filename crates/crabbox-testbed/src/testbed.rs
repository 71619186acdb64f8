//! One client, perhaps one box, and the scratch folder that holds them.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use rustix::process::{Signal, geteuid};
use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
use tempfile::TempDir;

use crate::sshd::Sshd;
use crate::wait::{PATIENCE, holds_within};
use crate::{BOX_USER, BoxSpec, Checkout, Link, Process, Role, wait_until};

/// The box's name in the client's ssh config. Its traffic crosses [`Testbed::link`].
pub const HOST: &str = "box";
/// The same box with no relay in between.
pub const DIRECT_HOST: &str = "direct";

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

/// On drop, every process that came from it is killed and its files are removed.
pub struct Testbed {
    root: Checkout,
    remote: Option<(Link, Sshd)>,
    _scratch: TempDir,
}

impl Testbed {
    /// A fresh machine with no config, whose ssh reaches nothing.
    pub fn local(binary: impl AsRef<Path>) -> Self {
        obey_file_permissions();
        Self::privileged(binary)
    }

    /// The same, but root keeps all its powers, as a container runtime needs. No other testbed may have been made on
    /// this thread.
    pub fn privileged(binary: impl AsRef<Path>) -> Self {
        let scratch = tempfile::Builder::new().prefix("bed").tempdir().expect("make a scratch folder");
        let path = scratch.path().canonicalize().expect("resolve the scratch folder");
        let env = [
            ("PATH", format!("{}/bin:{SYSTEM_PATH}", path.display()).into()),
            ("HOME", path.join("home").into()),
            ("XDG_RUNTIME_DIR", path.join("run").into()),
            ("LANG", OsString::from("C.UTF-8")),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("GIT_CEILING_DIRECTORIES", path.clone().into()),
        ];
        let binary = binary.as_ref().canonicalize().expect("find the binary");
        let root = Checkout { path, binary, env: env.map(|(name, value)| (name.to_owned(), value)).into() };

        // ssh finds its config through /etc/passwd, not HOME, so only a wrapper keeps it from the real one. The
        // wrapper is written by a child: were it open here while another test forks, running it would fail.
        root.with_env("BINARY", &root.binary).sh(r#"
            mkdir -m 700 bin home run box etc
            ln -s "$BINARY" bin/crabbox
            printf '#!/bin/sh\nexec /usr/bin/ssh -F "%s" "$@"\n' "$PWD/etc/ssh_config" >bin/ssh
            chmod +x bin/ssh
        "#);
        root.write("etc/ssh_config", "ProxyCommand false\n");
        root.write(
            "home/.gitconfig",
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n\
             [protocol \"file\"]\nallow = always\n[gc]\nauto = 0\n[maintenance]\nauto = false\n",
        );
        Self { root, remote: None, _scratch: scratch }
    }

    /// A client whose environment names [`HOST`] as its static host. Every other name leads to the same box, but
    /// without a user or key.
    pub fn ssh(binary: impl AsRef<Path>, spec: &BoxSpec) -> Self {
        let mut bed = Self::local(binary);
        let (etc, home) = (bed.root.at("etc"), bed.root.at("box"));
        let work_root = default_work_root(&home);
        if spec.work_root_mount.is_some() {
            fs::create_dir_all(&work_root).expect("make the work root");
        }
        let sshd = Sshd::start(&etc, home.path(), &work_root, spec);
        let link = Link::to(sshd.port);

        let host_key = fs::read_to_string(etc.path().join("host.pub")).expect("read the host key");
        etc.write("known_hosts", format!("* {host_key}"));
        let (folder, direct_port, port) = (etc.path().display(), sshd.port, link.port());
        let config = format!(
            "Host {DIRECT_HOST}\n Port {direct_port}\n\
             Host {HOST} {DIRECT_HOST}\n User {BOX_USER}\n IdentityFile {folder}/client\n\
             Host *\n HostName 127.0.0.1\n Port {port}\n IdentityFile {folder}/absent\n IdentitiesOnly yes\n \
             UserKnownHostsFile {folder}/known_hosts\n GlobalKnownHostsFile /dev/null\n UpdateHostKeys no\n"
        );
        etc.write("ssh_config", config);
        bed.remote = Some((link, sshd));
        bed.set_env("CRABBOX_STATIC_HOST", HOST);
        bed
    }

    /// Sets a variable for the checkouts made from now on.
    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.root = self.root.with_env(name, value);
    }

    /// Adds options for every host to the client's ssh config.
    pub fn add_ssh_config(&self, lines: &str) {
        let config = fs::OpenOptions::new().append(true).open(self.ssh_config());
        config.and_then(|mut config| writeln!(config, "{lines}")).expect("extend the ssh config");
    }

    /// The scratch folder, which is in no repository.
    pub fn root(&self) -> &Checkout {
        &self.root
    }

    pub fn home(&self) -> Checkout {
        self.root.at("home")
    }

    /// The home of the account that runs commands: the client's own when there is no SSH box.
    pub fn box_home(&self) -> Checkout {
        if self.remote.is_some() { self.root.at("box") } else { self.home() }
    }

    pub fn work_root(&self) -> PathBuf {
        default_work_root(&self.box_home())
    }

    pub fn ssh_config(&self) -> PathBuf {
        self.root.path.join("etc/ssh_config")
    }

    pub fn client_key(&self) -> PathBuf {
        self.root.path.join("etc/client")
    }

    pub fn link(&self) -> &Link {
        &self.remote().0
    }

    /// The port of the server itself, behind the link.
    pub fn sshd_port(&self) -> u16 {
        self.remote().1.port
    }

    /// Where this process finds what the box has at the absolute `path`, even under the box's own mounts.
    pub fn box_path(&self, path: &Path) -> PathBuf {
        let root = self.remote.as_ref().map(|(_, sshd)| sshd.root());
        format!("{}{}", root.unwrap_or_default(), path.display()).into()
    }

    /// Runs a command on the box through plain ssh, where it sees the box's mounts.
    #[track_caller]
    pub fn on_box(&self, command: &str) -> String {
        self.root.with_env("COMMAND", command).sh(&format!("ssh {DIRECT_HOST} \"$COMMAND\""))
    }

    /// A repository whose one commit holds what the script `setup` writes.
    #[track_caller]
    pub fn repo(&self, name: &str, setup: &str) -> Checkout {
        let repo = self.root.at(name);
        fs::create_dir_all(repo.path()).expect("make the repository's folder");
        repo.sh(&format!("git init -q\n{setup}\ngit add -A\ngit commit -q --allow-empty -m base"));
        repo
    }

    pub fn all_processes(&self) -> Vec<Process> {
        Process::with_home_under(self.root.path())
    }

    pub fn processes(&self, role: Role) -> Vec<Process> {
        self.all_processes().into_iter().filter(|process| process.role() == role).collect()
    }

    /// Sends SIGKILL to this testbed's processes in `role`, waits for them to go, and says how many there were.
    pub fn kill(&self, role: Role) -> usize {
        let victims = self.processes(role);
        victims.iter().for_each(|victim| victim.signal(Signal::KILL));
        wait_until("killed processes go", || !victims.iter().any(Process::is_alive));
        victims.len()
    }

    fn remote(&self) -> &(Link, Sshd) {
        self.remote.as_ref().expect("this testbed has an SSH box")
    }
}

impl Drop for Testbed {
    fn drop(&mut self) {
        self.remote = None;
        // Repeated, because a victim may have forked since it was listed.
        holds_within(PATIENCE, || {
            self.all_processes().into_iter().inspect(|process| process.signal(Signal::KILL)).count() == 0
        });
        if !geteuid().is_root() {
            // A test may have left a folder that its owner cannot empty.
            let _ = self.root.command("chmod", &["-R", "u+rwX", "."]).output();
        }
    }
}

fn default_work_root(home: &Checkout) -> PathBuf {
    home.path().join(".local/share/crabbox/work")
}

/// Makes the programs that this thread starts meet file permissions as an ordinary user does, even under root.
fn obey_file_permissions() {
    if geteuid().is_root() {
        for capability in [CapabilitySet::DAC_OVERRIDE, CapabilitySet::DAC_READ_SEARCH] {
            remove_capability_from_bounding_set(capability).expect("drop a capability");
        }
    }
}
