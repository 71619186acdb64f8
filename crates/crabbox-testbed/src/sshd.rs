//! The box: a real `sshd` with its own keys, users and mounts.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{getegid, geteuid};

use crate::{Checkout, wait_until};

/// The one account on the box. It has the uid of whoever runs the tests.
pub const BOX_USER: &str = "builder";

/// How the box differs from a plain one.
#[derive(Clone, Copy, Debug, Default)]
pub struct BoxSpec {
    /// The account's login shell, if not bash.
    pub shell: Option<&'static str>,
    /// Mount options for a tmpfs over the work root, such as `size=8m`, `noexec` or `ro`.
    pub work_root_mount: Option<&'static str>,
    /// Sessions see a root that holds only BusyBox: no Git, rsync, Python, bash or libc.
    pub busybox_only: bool,
}

pub(crate) struct Sshd {
    child: Child,
    pub(crate) port: u16,
}

impl Sshd {
    /// Starts a server whose files are in `etc`, and leaves there the key `client` and its own `host.pub`.
    pub(crate) fn start(etc: &Checkout, home: &Path, work_root: &Path, spec: &BoxSpec) -> Self {
        etc.sh("for key in host client; do ssh-keygen -q -t ed25519 -N '' -f $key; done");
        let shell = spec.shell.unwrap_or("/bin/bash");
        assert!(Path::new(shell).exists(), "{shell} is missing; run scripts/setup/crabbox");
        let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
        let account = format!("{BOX_USER}:*:{uid}:{gid}::{}:{shell}", home.display());
        etc.write("passwd", format!("{account}\nsshd:*:65534:65534::/run/sshd:/bin/false\n"));

        // Another process may take the port between our finding it and the server's binding it.
        for _ in 0..5 {
            let spare = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
            let port = spare.expect("find a free port").port();
            etc.write("sshd_config", config(etc.path(), port, spec));
            let mut command = in_private_mounts(&etc.with_env("BOX_HOME", home).with_env("WORK_ROOT", work_root), spec);
            let log = fs::File::create(etc.path().join("log")).expect("create sshd's log");
            let child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().expect("start unshare");
            let mut sshd = Self { child, port };
            let is_listening = || read_log(etc).contains("Server listening");
            wait_until("sshd listens", || is_listening() || !matches!(sshd.child.try_wait(), Ok(None)));
            if is_listening() {
                return sshd;
            }
        }
        panic!("sshd did not start; has scripts/setup/crabbox run?\n{}", read_log(etc));
    }

    /// A way into its mounts from outside.
    pub(crate) fn root(&self) -> String {
        format!("/proc/{}/root", self.child.id())
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn read_log(etc: &Checkout) -> String {
    fs::read_to_string(etc.path().join("log")).unwrap_or_default()
}

fn config(etc: &Path, port: u16, spec: &BoxSpec) -> String {
    let etc = etc.display();
    let mut config = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {etc}/host\nAuthorizedKeysFile {etc}/client.pub\n\
         AuthenticationMethods publickey\nStrictModes no\nPidFile none\nMaxStartups 100\n"
    );
    if spec.busybox_only {
        let as_root = if geteuid().is_root() { "" } else { "--map-root-user" };
        config += &format!(
            "ForceCommand SHELL=/bin/sh exec unshare {as_root} --root={etc}/root --wd=\"$HOME\" \
             /bin/sh -c \"$SSH_ORIGINAL_COMMAND\"\n"
        );
    }
    config
}

/// The server, behind mounts that only it and its sessions see.
fn in_private_mounts(etc: &Checkout, spec: &BoxSpec) -> Command {
    // sshd takes homes and shells from /etc/passwd alone, and insists on /run/sshd.
    let mut script = String::from("mount -n --bind passwd /etc/passwd; mount -nt tmpfs -o mode=755 run /run\n");
    script += "mkdir -m 755 /run/sshd\n";
    if let Some(options) = spec.work_root_mount {
        script += &format!("mount -nt tmpfs -o mode=700,{options} work \"$WORK_ROOT\"\n");
    }
    if spec.busybox_only {
        script += r#"
            mkdir -p root/bin root/etc root/tmp; cp /bin/busybox root/bin; cp passwd root/etc
            chroot root /bin/busybox --install -s /bin
            for shared in /dev /proc "$BOX_HOME"; do mkdir -p "root$shared"; mount -n --rbind "$shared" "root$shared"; done
        "#;
    }
    script +=
        r#"exec setpriv --inh-caps=-all --ambient-caps=-all --pdeathsig=KILL /usr/sbin/sshd -De -f "$PWD/sshd_config""#;
    let as_user: &[&str] = if geteuid().is_root() { &[] } else { &["--map-current-user", "--keep-caps"] };
    etc.command("unshare", &[as_user, &["--mount", "sh", "-ec", &script]].concat())
}
