//! A user with an account at a fake cloud.

use crabbox_testbed::{Call, Checkout, Cloud, Mishap, Outcome, Testbed};
use serde_json::Value as Json;

pub struct Account {
    pub provider: &'static str,
    pub cloud: Cloud,
    pub app: Checkout,
    pub bed: Testbed,
}

impl Account {
    pub fn hetzner() -> Self {
        Self::new("hetzner", Cloud::hetzner)
    }

    pub fn aws() -> Self {
        Self::new("aws", Cloud::aws)
    }

    fn new(provider: &'static str, start: fn(&Testbed) -> Cloud) -> Self {
        let mut bed = Testbed::local(env!("CARGO_BIN_EXE_crabbox"));
        let cloud = start(&bed);
        cloud.attach(&mut bed);
        bed.set_env("CRABBOX_PROVIDER", provider);
        Self { provider, cloud, app: bed.repo("app", "echo one >a.txt"), bed }
    }

    /// What differs between the two clouds.
    pub fn either<T>(&self, on_hetzner: T, on_aws: T) -> T {
        if self.provider == "hetzner" { on_hetzner } else { on_aws }
    }

    pub fn set(&mut self, variable: &str, value: &str) {
        self.app = self.app.with_env(variable, value);
    }

    /// `crabbox` with these words, which hold no spaces.
    #[track_caller]
    pub fn crabbox(&self, words: &str) -> Outcome {
        self.app.crabbox(&Vec::from_iter(words.split_whitespace()))
    }

    #[track_caller]
    pub fn warmup(&self, flags: &str) -> Leased {
        let outcome = self.crabbox(&format!("warmup {flags}")).succeeds();
        let word = |prefix| outcome.stdout.split_whitespace().find_map(|word| word.strip_prefix(prefix)).unwrap();
        Leased {
            id: format!("cbx_{}", word("cbx_")),
            address: word("ip=").into(),
            server_type: word("type=").into(),
            outcome,
        }
    }

    /// The stdout of a script that must succeed on a lease's box.
    #[track_caller]
    pub fn on(&self, lease: &Leased, script: &str) -> String {
        self.app.run(&["--id", &lease.id], script).succeeds().stdout
    }

    /// The stdout of a script that calls the cloud as the account's owner would.
    #[track_caller]
    pub fn python(&self, script: &str) -> String {
        let python = crabbox_testbed::tool("moto/bin/python");
        self.app.with_env("PYTHON", python).with_env("SCRIPT", script).sh(r#""$PYTHON" -c "$SCRIPT""#)
    }

    pub fn record(&self, lease: &Leased) -> Json {
        let path = self.bed.home().path().join(format!(".config/crabbox/state/leases/{}.json", lease.id));
        serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
    }

    /// Loses this machine's records and keys, as on another laptop.
    pub fn forget_leases(&self) {
        self.bed.home().sh("rm -rf .config/crabbox/state/leases .config/crabbox/testboxes");
    }

    pub fn calls(&self, action: &str) -> Vec<Call> {
        self.cloud.calls().into_iter().filter(|call| call.action == action).collect()
    }

    pub fn launches(&self) -> Vec<Call> {
        self.cloud.calls().into_iter().filter(|call| call.launches().is_some()).collect()
    }

    pub fn types_tried(&self) -> String {
        Vec::from_iter(self.launches().iter().filter_map(Call::launches)).join(" ")
    }

    pub fn refuse_launches(&self, code: &'static str, when: impl Fn(&Call) -> bool + Send + 'static) {
        self.cloud.intercept(move |call| (call.launches().is_some() && when(call)).then_some(Mishap::Refuse(code)));
    }

    /// The next calls of one kind meet a mishap.
    pub fn befall(&self, action: &str, times: usize, mishap: Mishap) {
        let (action, mut left) = (action.to_owned(), 0..times);
        self.cloud.intercept(move |call| (call.action == action && left.next().is_some()).then_some(mishap));
    }

    /// Nothing is left at the cloud, and no record or key here.
    #[track_caller]
    pub fn assert_clean(&self, when: &str) {
        assert_eq!(self.cloud.leftovers(), [""; 0], "{when}");
        let files = "find . -path '*/testboxes/*' -o -path '*/state/leases/*.json'";
        assert_eq!(self.bed.home().sh(files), "", "{when}");
    }
}

pub struct Leased {
    pub id: String,
    pub address: String,
    pub server_type: String,
    pub outcome: Outcome,
}
