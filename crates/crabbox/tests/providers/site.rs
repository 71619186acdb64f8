//! A client, a small repository, and one provider's boxes. A provider joins the conformance suite by a function here
//! and its name in [`conformance!`].

use std::fs;

use crabbox_testbed::containers::{Namespace, Podman};
use crabbox_testbed::{BoxSpec, Checkout, Cloud, Fault, Mishap, Testbed, wait_until};

pub const BINARY: &str = env!("CARGO_BIN_EXE_crabbox");

/// Makes a test of each function for each provider. One that mostly waits is a single test, with a thread for each.
macro_rules! conformance {
    ($manner:ident: $($test:ident),+ $(,)?) => {
        $(mod $test {
            $crate::site::conformance!(@$manner $test: local ssh exec_host exec_leasing podman cluster hetzner aws);
        })+
    };
    (@apart $test:ident: $($site:ident)+) => {
        $(#[test] fn $site() { super::$test(&$crate::site::$site()) })+
    };
    (@side_by_side $test:ident: $($site:ident)+) => {
        #[test]
        fn everywhere() {
            std::thread::scope(|threads| {
                $(let thread = std::thread::Builder::new().name(stringify!($site).into());
                thread.spawn_scoped(threads, || super::$test(&$crate::site::$site())).expect("start a thread");)+
            });
        }
    };
}
pub(crate) use conformance;

/// What a test sees of a provider's boxes, from behind crabbox's back.
pub trait Boxes {
    /// Everything that the provider holds for leases. The user's own host has nothing.
    fn leftovers(&self) -> Vec<String> {
        Vec::new()
    }

    /// What is left of expired leases until a crabbox command deletes it.
    fn lingers(&self) -> bool {
        false
    }

    /// Makes the next lease fail. Returns the user to ask as, and words that the error must hold.
    fn sabotage(&self, site: &Site) -> (Checkout, &'static str);
}

pub struct Site {
    pub provider: &'static str,
    /// A box is made for each lease.
    pub makes_boxes: bool,
    /// Before the testbed, so that it is dropped first.
    pub boxes: Box<dyn Boxes>,
    pub app: Checkout,
    pub bed: Testbed,
}

pub fn local() -> Site {
    struct Local;
    impl Boxes for Local {
        fn sabotage(&self, site: &Site) -> (Checkout, &'static str) {
            (site.app.with_env("CRABBOX_WORK_ROOT", "/dev/null/work"), "/dev/null/work")
        }
    }
    Site::new("local", false, Local, Testbed::local(BINARY))
}

pub fn ssh() -> Site {
    struct Ssh;
    impl Boxes for Ssh {
        fn sabotage(&self, site: &Site) -> (Checkout, &'static str) {
            site.bed.link().fail(Fault::Outage);
            (site.app.clone(), "cannot connect")
        }
    }
    Site::new("ssh", false, Ssh, Testbed::ssh(BINARY, &BoxSpec::default()))
}

/// A prefix that keeps its arguments, to a host that exists.
pub fn exec_host() -> Site {
    struct Host;
    impl Boxes for Host {
        fn sabotage(&self, site: &Site) -> (Checkout, &'static str) {
            (site.app.with_env("CRABBOX_EXEC_CONNECT", r#"["sh", "-c", "echo no such vm >&2"]"#), "no such vm")
        }
    }
    let mut bed = Testbed::local(BINARY);
    bed.set_env("CRABBOX_EXEC_CONNECT", format!("env,HOME={}/box,FROM_PIPE=yes", bed.root().path().display()));
    Site::new("exec", false, Host, bed)
}

/// A service whose boxes are folders, with a prefix that joins its arguments for a shell. It first runs the shell source
/// in `BEFORE_CREATE`, `BEFORE_CONNECT` or `BEFORE_DESTROY`, and `AFTER_CREATE` last.
///
/// A marker says that a box exists, since a process that is still starting can make the folder again.
pub fn exec_leasing() -> Site {
    const SERVICE: &str = r#"set -e
        box=${0%/bin/*}/box/$2
        case $1 in
        create) eval "$BEFORE_CREATE"; mkdir "$box.exists"; mkdir -p "$box"; eval "$AFTER_CREATE" ;;
        connect) eval "$BEFORE_CONNECT"; cd "$box.exists"; cd "$box"; shift 2
            HOME=$box FROM_PIPE=yes exec sh -c "$*" ;;
        destroy)
            eval "$BEFORE_DESTROY"
            rm -rf "$box.exists"
            while set -- $(grep -lsxzF "HOME=$box" /proc/[0-9]*/environ | cut -d / -f 3); [ $# != 0 ]; do
                kill -9 "$@" || :
            done ;;
        esac"#;
    struct Service(Checkout);
    impl Boxes for Service {
        fn leftovers(&self) -> Vec<String> {
            self.0.sh("ls box").lines().filter_map(|name| name.strip_suffix(".exists")).map(String::from).collect()
        }

        fn lingers(&self) -> bool {
            true
        }

        fn sabotage(&self, site: &Site) -> (Checkout, &'static str) {
            (site.app.with_env("AFTER_CREATE", "echo over quota >&2; exit 1"), "over quota")
        }
    }
    let mut bed = Testbed::local(BINARY);
    bed.root().write_program("bin/vm", SERVICE);
    for verb in ["create", "connect", "destroy"] {
        bed.set_env(&format!("CRABBOX_EXEC_{}", verb.to_uppercase()), format!("vm,{verb},{{{{name}}}}"));
    }
    Site::new("exec", true, Service(bed.root().clone()), bed)
}

impl Boxes for Podman {
    fn leftovers(&self) -> Vec<String> {
        self.containers()
    }

    fn sabotage(&self, site: &Site) -> (Checkout, &'static str) {
        (site.app.with_env("CRABBOX_LOCAL_CONTAINER_IMAGE", "localhost/absent"), "image not known")
    }
}

pub fn podman() -> Site {
    let mut bed = Testbed::privileged(BINARY);
    Site::new("local-container", true, Podman::attach(&mut bed), bed)
}

impl Boxes for Namespace {
    fn leftovers(&self) -> Vec<String> {
        self.objects()
    }

    fn sabotage(&self, site: &Site) -> (Checkout, &'static str) {
        (site.app.with_env("CRABBOX_KUBERNETES_IMAGE", "localhost/absent"), "ErrImageNeverPull")
    }
}

pub fn cluster() -> Site {
    let mut bed = Testbed::privileged(BINARY);
    Site::new("kubernetes", true, Namespace::attach(&mut bed), bed)
}

struct Account {
    cloud: Cloud,
    is_aws: bool,
}

impl Boxes for Account {
    /// A security group outlives an instance that ends itself. The tests of the clouds follow those.
    fn leftovers(&self) -> Vec<String> {
        self.cloud.leftovers().into_iter().filter(|resource| !resource.starts_with("group ")).collect()
    }

    fn lingers(&self) -> bool {
        !self.is_aws
    }

    fn sabotage(&self, site: &Site) -> (Checkout, &'static str) {
        let code = if self.is_aws { "VcpuLimitExceeded" } else { "resource_limit_exceeded" };
        self.cloud.intercept(move |call| call.launches().map(|_| Mishap::Refuse(code)));
        (site.app.clone(), code)
    }
}

pub fn hetzner() -> Site {
    cloud("hetzner", Cloud::hetzner)
}

pub fn aws() -> Site {
    cloud("aws", Cloud::aws)
}

fn cloud(provider: &'static str, start: fn(&Testbed) -> Cloud) -> Site {
    let mut bed = Testbed::local(BINARY);
    let cloud = start(&bed);
    cloud.attach(&mut bed);
    Site::new(provider, true, Account { cloud, is_aws: provider == "aws" }, bed)
}

impl Site {
    pub fn new(provider: &'static str, makes_boxes: bool, boxes: impl Boxes + 'static, mut bed: Testbed) -> Self {
        bed.set_env("CRABBOX_PROVIDER", provider);
        let app = bed.repo("app", "echo one >a.txt; put src/lib.rs; echo build >.gitignore");
        Self { provider, makes_boxes, boxes: Box::new(boxes), app, bed }
    }

    /// The same user on another machine, with no record of any lease.
    pub fn other_client(&self) -> Checkout {
        self.app.with_env("XDG_STATE_HOME", self.bed.root().path().join("elsewhere"))
    }

    /// A command that never ends. All boxes share this kernel, so [`Self::is_spinning`] sees it.
    pub fn spinner(&self) -> String {
        format!("sh -c 'while :; do sleep 1; done' {}", self.bed.root().path().join("spinner").display())
    }

    pub fn is_spinning(&self) -> bool {
        let ending = format!("done\0{}\0", self.bed.root().path().join("spinner").display());
        let mut processes = fs::read_dir("/proc").expect("list /proc").flatten();
        processes
            .any(|process| fs::read(process.path().join("cmdline")).is_ok_and(|line| line.ends_with(ending.as_bytes())))
    }

    /// Waits until the provider holds nothing, and checks that no lease is recorded.
    #[track_caller]
    pub fn assert_released(&self) {
        self.await_no_leftovers();
        assert_eq!(self.records(), 0, "a lease is still recorded");
    }

    #[track_caller]
    pub fn await_no_leftovers(&self) {
        wait_until("the provider holds nothing", || {
            let is_empty = self.boxes.leftovers().is_empty();
            if !is_empty {
                // Asking is costly, and other tests need the processor.
                std::thread::sleep(std::time::Duration::from_millis(400));
            }
            is_empty
        });
    }

    /// How many leases are recorded. No command is run, since that could reap one.
    pub fn records(&self) -> usize {
        let files =
            self.bed.home().path().join(".config/crabbox/state/leases").read_dir().into_iter().flatten().flatten();
        files.filter(|file| file.path().extension().is_some_and(|extension| extension == "json")).count()
    }
}
