//! As much of cloud-init and systemd as our user data uses. Anything else in it is a panic.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::{getegid, geteuid};
use serde_json::Value as Json;

use crate::Checkout;

const KNOWN: [&str; 6] = ["bootcmd", "write_files", "users", "disable_root", "ssh_keys", "runcmd"];

/// The stages come in cloud-init's order, and `sshd` starts where it does on Ubuntu: before `runcmd`.
const INIT: &str = r#"
trap exit TERM
sh -e /cloud/bootcmd
[ -e /cloud/done ] || sh -e /cloud/users
setpriv --inh-caps=-all --ambient-caps=-all /usr/sbin/sshd -E /run/sshd.log
until [ -s /run/sshd.pid ]; do sleep 0.01; done
if [ -e /cloud/done ]; then sh /cloud/enabled; else touch /cloud/done /cloud/enabled; sh /cloud/runcmd || :; fi
echo Booted
exec 3<&0
cat <&3 &
wait $!
"#;

const SYSTEMCTL: &str = r#"
[ "$1 $2" = 'enable --now' ] || exit 0
grep -q '^WantedBy=' "/etc/systemd/system/$3"
start="$(sed -n 's/^ExecStart=//p' "/etc/systemd/system/$3") &"
echo "$start" >>/cloud/enabled
eval "$start"
"#;

const SSHD_CONFIG: &str = "Include /etc/ssh/sshd_config.d/*.conf\nHostKey /etc/ssh/ssh_host_ed25519_key\n\
                           AddressFamily inet\nStrictModes no\nMaxStartups 100\n";

/// Writes a machine's root folder.
pub fn prepare(root: &Checkout, user_data: &str) {
    let json = user_data.strip_prefix("#cloud-config\n").expect("user data is a cloud config");
    let config: Json = serde_json::from_str(json).expect("our cloud config is JSON");
    let unknown = config.as_object().expect("a map").keys().find(|key| !KNOWN.contains(&key.as_str()));
    assert_eq!(unknown, None, "the fake cloud-init lacks this key");
    let text = |json: &Json| json.as_str().expect("text").to_owned();
    let list = |json: &Json| json.as_array().expect("a list").clone();
    let lines = |json: &Json| list(json).iter().map(|line| text(line) + "\n").collect::<String>();
    let write = |path: &str, mode, content: &str| {
        root.write(path, content);
        fs::set_permissions(root.path().join(path), fs::Permissions::from_mode(mode)).expect("set a file's mode");
    };

    // Every account has the ids of whoever runs the tests.
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    let useradd = format!(
        r#"for name; do :; done; mkdir -p "/home/$name"
        echo "$name:*:{uid}:{gid}::/home/$name:/bin/bash" >>/etc/passwd"#
    );
    let stubs = [
        ("useradd", &*useradd),
        ("systemctl", SYSTEMCTL),
        ("poweroff", "kill 1"),
        ("apt-get", "echo \"$@\" >>/cloud/apt"),
    ];
    stubs
        .iter()
        .for_each(|(name, script)| write(&format!("stubs/{name}"), 0o755, &format!("#!/bin/sh -e\n{script}\n")));
    root.write("init", INIT);
    root.write("etc/passwd", "sshd:*:65534:65534::/run/sshd:/bin/false\n");
    root.write("etc/group", format!("users:x:{gid}:\n"));
    root.write("etc/ssh/sshd_config", SSHD_CONFIG);

    root.write("cloud/user-data", user_data);
    root.write("cloud/bootcmd", lines(&config["bootcmd"]));
    root.write("cloud/runcmd", lines(&config["runcmd"]));
    write("etc/ssh/ssh_host_ed25519_key", 0o600, &text(&config["ssh_keys"]["ed25519_private"]));
    for file in list(&config["write_files"]) {
        let mode = u32::from_str_radix(&text(&file["permissions"]), 8).expect("an octal mode");
        write(&text(&file["path"])[1..].replace("usr/local/", "local/"), mode, &text(&file["content"]));
    }
    let mut users = String::new();
    for user in list(&config["users"]) {
        let name = text(&user["name"]);
        users += &format!("id {name} >/dev/null || useradd {name}\n");
        root.write(format!("home/{name}/.ssh/authorized_keys"), lines(&user["ssh_authorized_keys"]));
    }
    root.write("cloud/users", users);
}
