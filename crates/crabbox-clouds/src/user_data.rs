//! What cloud-init makes of a new machine.
//!
//! The machine itself can read this, and on EC2 so can whoever may read the instance's attributes. Its one secret is
//! a host key that serves this lease alone. It never holds the account's credentials.

use crabbox_providers::{Lease, watchdog};
use crabbox_wire::{FailureKind, Result};
use serde_json::json;

use crate::AUTHORIZED_KEYS;
use crate::keys::Pair;
use crate::managed::{self, one_line};

/// EC2's limit. Hetzner's is twice that.
const LARGEST: usize = 16 * 1024;

const TOOLS: &str = "git rsync curl jq";

/// Nothing else ends the box, so systemd must never give up on it.
const UNIT: &str = "\
[Unit]
Description=Power off when the lease expires
StartLimitIntervalSec=0
[Service]
ExecStart=/usr/local/sbin/crabbox-expire
Restart=always
RestartSec=1
OOMScoreAdjust=-1000
[Install]
WantedBy=multi-user.target
";

/// As JSON, which is YAML too, so that no value can be taken for syntax.
pub fn cloud_config(lease: &Lease, host_key: &Pair, guest_key: Option<&str>) -> Result<String> {
    let user = managed::user(lease);
    let keys = [lease.address.public_key.as_ref(), lease.machine.details.get(AUTHORIZED_KEYS)];
    let keys = keys.into_iter().flatten().map(String::as_str).chain(guest_key);
    let keys: Vec<_> = keys.map(|key| one_line("a public key", key)).collect::<Result<_>>()?;
    let file = |path: &str, mode: &str, content: &str| json!({"path": path, "permissions": mode, "content": content});
    let expire = format!("#!/bin/sh\n{}\npoweroff --force\n", watchdog::script(lease));
    let ready = format!("#!/bin/sh\nfor tool in {TOOLS}; do command -v $tool >/dev/null || exit 1; done\n");
    let install = format!("apt-get -q update && apt-get -qy -o DPkg::Lock::Timeout=300 install {TOOLS}");
    let config = json!({
        "bootcmd": [account_and_work_root(lease)],
        "users": [{"name": user, "sudo": "ALL=(ALL) NOPASSWD:ALL", "ssh_authorized_keys": keys}],
        "disable_root": user != "root",
        "ssh_keys": {"ed25519_private": host_key.private, "ed25519_public": host_key.public},
        "write_files": [
            file("/etc/ssh/sshd_config.d/00-crabbox.conf", "0644", &sshd_config(lease)),
            file("/etc/systemd/system/crabbox-expire.service", "0644", UNIT),
            file("/usr/local/sbin/crabbox-expire", "0755", &expire),
            file("/usr/local/bin/crabbox-ready", "0755", &ready),
        ],
        "runcmd": [
            "systemctl enable --now crabbox-expire.service",
            // Ubuntu's sshd is started by a socket unit, whose ports are generated from sshd's config.
            "systemctl daemon-reload; systemctl try-restart ssh.socket ssh.service",
            // Last, and only for what the image lacks: a command does not wait for this.
            format!("crabbox-ready || {{ {install}; }}"),
        ],
    });
    let text = format!("#cloud-config\n{config}\n");
    if text.len() > LARGEST {
        return Err(FailureKind::Usage.because("the lease's keys and work root do not fit in 16 KiB of user data"));
    }
    Ok(text)
}

/// sshd lets the user in before `runcmd` runs, so the work root is made earlier, and with it the account that owns it.
fn account_and_work_root(lease: &Lease) -> String {
    let user = managed::user(lease);
    let account = format!("id {user} >/dev/null 2>&1 || useradd --create-home --shell /bin/bash {user}");
    match shlex::try_quote(&lease.work_root) {
        Ok(root) if lease.work_root.starts_with('/') => {
            format!("{account}; [ -e {root} ] || install -d -m 700 -o {user} {root}")
        }
        _ => account,
    }
}

fn sshd_config(lease: &Lease) -> String {
    let ports: String = managed::ports(lease).iter().map(|port| format!("Port {port}\n")).collect();
    format!("{ports}AllowUsers {}\nAuthenticationMethods publickey\nPasswordAuthentication no\n", managed::user(lease))
}
