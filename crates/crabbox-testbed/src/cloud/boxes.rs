//! A fake cloud's machines. Each has its own root folder, processes and network, in which a real `sshd` listens.
//!
//! ssh gets in through a `ProxyCommand` that enters that network, so no address can lead it anywhere else.

use std::collections::BTreeMap;
use std::fs;
use std::net::Ipv4Addr;
use std::process::{Child, Stdio};

use rustix::process::geteuid;

use super::cloud_init;
use crate::{Checkout, wait_until};

/// A port, and a network that may connect to it.
pub type Rule = (String, String);

pub struct Boxes {
    /// Holds a folder for each machine, named by its address.
    folder: Checkout,
    machines: BTreeMap<String, Machine>,
    booted: u32,
    caller: Ipv4Addr,
    is_closed: bool,
}

struct Machine {
    /// Its first process ends when its stdin closes, and the rest with it.
    process: Child,
    rules: Vec<Rule>,
}

impl Boxes {
    pub fn new(root: &Checkout) -> Self {
        let folder = root.at(root.sh("mktemp -d cloud-XXXXXX").trim());
        folder.write("connect", include_str!("connect.sh"));
        folder.write("boot", include_str!("boot.sh"));
        Self { folder, machines: BTreeMap::new(), booted: 0, caller: Ipv4Addr::LOCALHOST, is_closed: false }
    }

    pub fn ssh_config(&self) -> String {
        format!("Host 127.77.*\n ProxyCommand sh {}/connect %h %p\n", self.folder.path().display())
    }

    /// Starts a machine, and gives its address once its `sshd` listens.
    pub fn boot(&mut self, user_data: &str, rules: Vec<Rule>) -> String {
        self.booted += 1;
        let address = Ipv4Addr::from(0x7f4d_0000 + self.booted).to_string();
        if !self.is_closed {
            cloud_init::prepare(&self.folder.at(&address).at("image"), user_data);
            self.power_on(&address, rules);
        }
        address
    }

    pub fn reboot(&mut self, address: &str) {
        let rules = self.machines[address].rules.clone();
        self.destroy(address);
        self.power_on(address, rules);
    }

    pub fn destroy(&mut self, address: &str) {
        if let Some(mut machine) = self.machines.remove(address) {
            machine.process.wait().expect("wait for a machine to end");
        }
    }

    /// Ends every machine, and boots no more.
    pub fn close(&mut self) {
        self.is_closed = true;
        Vec::from_iter(self.machines.keys().cloned()).iter().for_each(|address| self.destroy(address));
    }

    pub fn is_on(&mut self, address: &str) -> bool {
        self.machines.get_mut(address).is_some_and(Machine::is_on)
    }

    pub fn running(&mut self) -> usize {
        self.machines.values_mut().map(Machine::is_on).filter(|is_on| *is_on).count()
    }

    pub fn disk(&self, address: &str) -> Checkout {
        self.folder.at(address).at("root")
    }

    pub fn caller(&self) -> Ipv4Addr {
        self.caller
    }

    pub fn move_caller(&mut self, address: &str) {
        self.caller = address.parse().expect("an IPv4 address");
        // The id of an ended machine's network may be another test's by now.
        let on = self.machines.iter_mut().filter_map(|(address, machine)| machine.is_on().then(|| address.clone()));
        for address in &Vec::from_iter(on) {
            self.open_ports(address);
            self.folder.at(address).sh("sh ../connect --cut");
        }
    }

    pub fn set_rules(&mut self, address: &str, rules: Vec<Rule>) {
        if let Some(machine) = self.machines.get_mut(address) {
            machine.rules = rules;
            self.open_ports(address);
        }
    }

    pub fn set_booting(&self, is_booting: bool) {
        self.folder.sh(if is_booting { "touch booting" } else { "rm -f booting" });
    }

    fn power_on(&mut self, address: &str, rules: Vec<Rule>) {
        let folder = self.folder.at(address);
        let as_user: &[&str] = if geteuid().is_root() { &[] } else { &["--map-current-user", "--keep-caps"] };
        let namespaces = ["--mount", "--net", "--pid", "--fork", "--kill-child", "sh", "-e", "../boot"];
        let log = fs::File::create(folder.path().join("log")).expect("create a machine's log");
        let mut command = folder.command("unshare", &[as_user, &namespaces].concat());
        command.stdin(Stdio::piped()).stdout(log.try_clone().expect("share the log")).stderr(log);
        let mut machine = Machine { process: command.spawn().expect("start unshare"), rules };
        let said = || fs::read_to_string(folder.path().join("log")).unwrap_or_default();
        wait_until("a machine boots", || said().contains("Booted") || !machine.is_on());
        assert!(said().contains("Booted"), "a machine did not boot:\n{}", said());
        folder.write("pid", machine.process.id().to_string());
        self.machines.insert(address.into(), machine);
        self.open_ports(address);
    }

    fn open_ports(&self, address: &str) {
        let holds_caller = |network: &str| {
            let (first, length) = network.split_once('/').expect("a network has a prefix length");
            let differing = first.parse::<Ipv4Addr>().expect("an IPv4 network").to_bits() ^ self.caller.to_bits();
            differing.leading_zeros() >= length.parse().expect("a prefix length")
        };
        let rules = self.machines[address].rules.iter().filter(|(_, network)| holds_caller(network));
        let folder = self.folder.at(address);
        folder.write("open.new", rules.map(|(port, _)| format!("{port}\n")).collect::<String>());
        fs::rename(folder.path().join("open.new"), folder.path().join("open")).expect("replace the open ports");
    }
}

impl Machine {
    fn is_on(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }
}
