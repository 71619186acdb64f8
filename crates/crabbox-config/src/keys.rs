//! Every setting.

use std::num::NonZeroU16;
use std::time::Duration;

use crate::BrokerUrl;
use crate::entries::{Map, Table};
use crate::key::{Key, Spec};
use crate::remote_path::RemotePath;
use crate::value::{Field, choice};

choice!(Source { Git = "git", Directory = "directory" });
choice!(SeedSource { Origin = "origin", Local = "local" });
choice!(Architecture { Amd64 = "amd64", Arm64 = "arm64" });
choice!(Os { Ubuntu2604 = "ubuntu:26.04", Ubuntu2404 = "ubuntu:24.04" });
choice!(BrokerMode { Managed = "managed", Registered = "registered" });
choice!(Target { Linux = "linux" });
choice!(Network { Auto = "auto", Public = "public" });
choice!(PullPolicy { Always = "Always", IfNotPresent = "IfNotPresent", Never = "Never" });
choice!(Market { Spot = "spot", OnDemand = "on-demand" });

macro_rules! keys {
    ($($constant:ident: $type:ty = $name:literal $(.$option:ident($($argument:expr)?))*;)+) => {
        $(pub static $constant: Key<$type> = Key::new($name)$(.$option($($argument)?))*;)+
        pub(crate) static ALL: &[&Spec] = &[$(&$constant.spec),+];
    };
}
pub(crate) use keys;

keys! {
    PROVIDER: Option<String> = "provider".env("PROVIDER").needs_trust();
    PROFILE: String = "profile".env("PROFILE").default(&["default"]);
    CLASS: String = "class".env("DEFAULT_CLASS").default(&["beast"]).costs_money();
    SERVER_TYPE: Option<String> = "serverType".env("SERVER_TYPE").costs_money();
    ARCHITECTURE: Architecture = "architecture".env("ARCH").default(&["amd64"]);
    OS: Os = "os".env("OS").default(&["ubuntu:26.04"]);
    TARGET: Target = "target".env("TARGET").default(&["linux"]);
    NETWORK: Network = "network".env("NETWORK").default(&["auto"]);
    WORK_ROOT: Option<String> = "workRoot".env("WORK_ROOT").needs_trust();
    TTL: Option<Duration> = "lease.ttl".also(&["ttl"]).env("TTL").costs_money();
    IDLE_TIMEOUT: Duration = "lease.idleTimeout".also(&["idleTimeout"]).env("IDLE_TIMEOUT").default(&["30m"]).costs_money();

    BROKER_URL: Option<BrokerUrl> = "broker.url".also(&["coordinator"]).env("COORDINATOR").needs_trust();
    BROKER_TOKEN: Option<String> = "broker.token".also(&["coordinatorToken"]).env("COORDINATOR_TOKEN").secret();
    BROKER_ADMIN_TOKEN: Option<String> = "broker.adminToken".env("COORDINATOR_ADMIN_TOKEN").or_env("CRABBOX_ADMIN_TOKEN").secret();
    BROKER_MODE: BrokerMode = "broker.mode".env("COORDINATOR_MODE").default(&["managed"]).needs_trust();
    BROKER_PROVIDER: Option<String> = "broker.provider".needs_trust();
    BROKER_LOGIN_ORIGINS: Vec<BrokerUrl> = "broker.loginRedirectOrigins".needs_trust();
    ACCESS_CLIENT_ID: Option<String> = "broker.access.clientId".env("ACCESS_CLIENT_ID").or_env("CF_ACCESS_CLIENT_ID").secret();
    ACCESS_CLIENT_SECRET: Option<String> = "broker.access.clientSecret".env("ACCESS_CLIENT_SECRET").or_env("CF_ACCESS_CLIENT_SECRET").secret();
    ACCESS_TOKEN: Option<String> = "broker.access.token".env("ACCESS_TOKEN").or_env("CF_ACCESS_TOKEN").secret();
    READY_TIMEOUT: Duration = "lease.readyTimeout".env("READY_TIMEOUT").default(&["20m"]);

    SYNC_SOURCE: Source = "sync.source".env("SYNC_SOURCE").default(&["git"]);
    SYNC_EXCLUDE: Vec<String> = "sync.exclude".also(&["sync.excludes"]).appends();
    SYNC_INCLUDE: Vec<String> = "sync.include".also(&["sync.includes"]).appends();
    SYNC_EXTRA: Vec<String> = "sync.extra".appends().needs_trust();
    SYNC_DELETE: bool = "sync.delete".env("SYNC_DELETE").default(&["true"]);
    SYNC_CHECKSUM: bool = "sync.checksum".env("SYNC_CHECKSUM").default(&["false"]);
    SYNC_FINGERPRINT: bool = "sync.fingerprint".env("SYNC_FINGERPRINT").default(&["true"]);
    SYNC_WATCH: bool = "sync.watch".env("SYNC_WATCH").default(&["true"]);
    SYNC_GIT: bool = "sync.git".env("SYNC_GIT").default(&["true"]);
    SYNC_BASE_REF: Option<String> = "sync.baseRef".env("SYNC_BASE_REF");
    SYNC_GIT_SEED: bool = "sync.gitSeed".env("SYNC_GIT_SEED").default(&["true"]);
    SYNC_GIT_SEED_SOURCE: SeedSource = "sync.gitSeedSource".env("SYNC_GIT_SEED_SOURCE").default(&["origin"]).needs_trust();
    SYNC_TIMEOUT: Duration = "sync.timeout".env("SYNC_TIMEOUT").default(&["15m"]);
    SYNC_WARN_FILES: u64 = "sync.warnFiles".env("SYNC_WARN_FILES").default(&["50000"]);
    SYNC_WARN_BYTES: u64 = "sync.warnBytes".env("SYNC_WARN_BYTES").default(&["5368709120"]);
    SYNC_FAIL_FILES: u64 = "sync.failFiles".env("SYNC_FAIL_FILES").default(&["150000"]);
    SYNC_FAIL_BYTES: u64 = "sync.failBytes".env("SYNC_FAIL_BYTES").default(&["21474836480"]);
    SYNC_ALLOW_LARGE: bool = "sync.allowLarge".env("SYNC_ALLOW_LARGE").default(&["false"]);

    RUN_LINK_GRACE: Duration = "run.linkGrace".env("LINK_GRACE").default(&["5m"]);
    RUN_PREFLIGHT_TOOLS: Vec<String> = "run.preflightTools".env("PREFLIGHT_TOOLS").default(&["default"]);

    RESULTS_JUNIT: Vec<RemotePath> = "results.junit".env("RESULTS_JUNIT");
    RESULTS_AUTO: bool = "results.auto".env("RESULTS_AUTO").default(&["false"]);
    RESULTS_FAIL_ON_FAILURES: bool = "results.failOnFailures".env("RESULTS_FAIL_ON_FAILURES").default(&["false"]);

    SHARD_MAX_COUNT: Option<u64> = "shard.maxCount".costs_money();

    CACHE_PNPM: bool = "cache.pnpm".env("CACHE_PNPM").default(&["true"]);
    CACHE_NPM: bool = "cache.npm".env("CACHE_NPM").default(&["true"]);
    CACHE_PIP: bool = "cache.pip".env("CACHE_PIP").default(&["true"]);
    CACHE_UV: bool = "cache.uv".env("CACHE_UV").default(&["true"]);
    CACHE_GO: bool = "cache.go".env("CACHE_GO").default(&["true"]);
    CACHE_GIT: bool = "cache.git".env("CACHE_GIT").default(&["true"]);
    CACHE_DOCKER: bool = "cache.docker".env("CACHE_DOCKER").default(&["true"]);
    CACHE_MAX_GB: u64 = "cache.maxGB".env("CACHE_MAX_GB").default(&["80"]).turns_off();
    CACHE_PURGE_ON_RELEASE: bool = "cache.purgeOnRelease".env("CACHE_PURGE_ON_RELEASE").default(&["false"]);

    ACTIONS_WORKFLOW: Option<String> = "actions.workflow".env("ACTIONS_WORKFLOW");
    ACTIONS_JOB: Option<String> = "actions.job".env("ACTIONS_JOB");
    ACTIONS_UNTIL: Option<String> = "actions.until".env("ACTIONS_UNTIL");
    ACTIONS_MATRIX: Vec<Field> = "actions.matrix".env("ACTIONS_MATRIX");
    ACTIONS_FIELDS: Vec<Field> = "actions.fields";
    ACTIONS_NODE_MIRROR: String = "actions.nodeMirror".env("ACTIONS_NODE_MIRROR").default(&["https://nodejs.org/dist"]).needs_trust();
    ACTIONS_REPO: Option<String> = "actions.repo".env("ACTIONS_REPO").needs_trust();
    ACTIONS_REF: Option<String> = "actions.ref".env("ACTIONS_REF");
    ACTIONS_RUNNER_LABELS: Vec<String> = "actions.runnerLabels".env("ACTIONS_RUNNER_LABELS").needs_trust();
    ACTIONS_RUNNER_VERSION: String = "actions.runnerVersion".env("ACTIONS_RUNNER_VERSION").default(&["latest"]).needs_trust();
    ACTIONS_EPHEMERAL: bool = "actions.ephemeral".env("ACTIONS_EPHEMERAL").default(&["true"]).needs_trust();

    HISTORY_ENABLED: bool = "history.enabled".env("HISTORY").default(&["true"]);

    ENV_ALLOW: Vec<String> = "env.allow".env("ENV_ALLOW").default(&["CI", "NODE_OPTIONS"]).allows().needs_trust();

    SSH_USER: Option<String> = "ssh.user".env("SSH_USER").needs_trust();
    SSH_KEY: Option<String> = "ssh.key".env("SSH_KEY").needs_trust();
    SSH_PORT: Option<NonZeroU16> = "ssh.port".env("SSH_PORT").needs_trust();
    SSH_FALLBACK_PORTS: Vec<NonZeroU16> = "ssh.fallbackPorts".env("SSH_FALLBACK_PORTS").allows().turns_off().needs_trust();
    SSH_ADDRESS_URL: String = "ssh.addressURL".env("SSH_ADDRESS_URL").default(&["https://checkip.amazonaws.com"]).needs_trust();

    STATIC_HOST: Option<String> = "static.host".env("STATIC_HOST").needs_trust();
    STATIC_USER: Option<String> = "static.user".env("STATIC_USER").needs_trust();
    STATIC_PORT: Option<NonZeroU16> = "static.port".env("STATIC_PORT").needs_trust();
    STATIC_WORK_ROOT: Option<String> = "static.workRoot".env("STATIC_WORK_ROOT").needs_trust();
    STATIC_ID: Option<String> = "static.id".env("STATIC_ID").needs_trust();
    STATIC_NAME: Option<String> = "static.name".env("STATIC_NAME").needs_trust();

    EXEC_CONNECT: Vec<String> = "exec.connect".env("EXEC_CONNECT").needs_trust();
    EXEC_CREATE: Vec<String> = "exec.create".env("EXEC_CREATE").needs_trust();
    EXEC_DESTROY: Vec<String> = "exec.destroy".env("EXEC_DESTROY").needs_trust();
    EXEC_WORK_ROOT: Option<String> = "exec.workRoot".env("EXEC_WORK_ROOT").needs_trust();

    CONTAINER_RUNTIME: Option<String> = "localContainer.runtime".env("LOCAL_CONTAINER_RUNTIME").needs_trust();
    CONTAINER_IMAGE: Option<String> = "localContainer.image".env("LOCAL_CONTAINER_IMAGE").needs_trust();
    CONTAINER_USER: Option<String> = "localContainer.user".env("LOCAL_CONTAINER_USER").needs_trust();
    CONTAINER_WORK_ROOT: Option<String> = "localContainer.workRoot".env("LOCAL_CONTAINER_WORK_ROOT").needs_trust();
    CONTAINER_CPUS: Option<String> = "localContainer.cpus".env("LOCAL_CONTAINER_CPUS");
    CONTAINER_MEMORY: Option<String> = "localContainer.memory".env("LOCAL_CONTAINER_MEMORY");
    CONTAINER_NETWORK: Option<String> = "localContainer.network".env("LOCAL_CONTAINER_NETWORK").needs_trust();
    CONTAINER_SOCKET: bool = "localContainer.dockerSocket".env("LOCAL_CONTAINER_DOCKER_SOCKET").default(&["false"]).needs_trust();
    CONTAINER_VOLUMES: Vec<String> = "localContainer.volumes".env("LOCAL_CONTAINER_VOLUMES").needs_trust();

    KUBERNETES_CONTEXT: Option<String> = "kubernetes.context".env("KUBERNETES_CONTEXT").needs_trust();
    KUBERNETES_NAMESPACE: Option<String> = "kubernetes.namespace".env("KUBERNETES_NAMESPACE").needs_trust();
    KUBERNETES_IMAGE: Option<String> = "kubernetes.image".env("KUBERNETES_IMAGE").needs_trust();
    KUBERNETES_PULL_POLICY: Option<PullPolicy> = "kubernetes.imagePullPolicy".env("KUBERNETES_IMAGE_PULL_POLICY");
    KUBERNETES_NODE_SELECTOR: Vec<Field> = "kubernetes.nodeSelector".env("KUBERNETES_NODE_SELECTOR").needs_trust();
    KUBERNETES_SERVICE_ACCOUNT: Option<String> = "kubernetes.serviceAccount".env("KUBERNETES_SERVICE_ACCOUNT").needs_trust();
    KUBERNETES_CPU: Option<String> = "kubernetes.cpu".env("KUBERNETES_CPU").costs_money();
    KUBERNETES_MEMORY: Option<String> = "kubernetes.memory".env("KUBERNETES_MEMORY").costs_money();
    KUBERNETES_WORK_ROOT: Option<String> = "kubernetes.workRoot".env("KUBERNETES_WORK_ROOT").needs_trust();
    KUBERNETES_SCHEDULE_TIMEOUT: Duration = "kubernetes.scheduleTimeout".env("KUBERNETES_SCHEDULE_TIMEOUT").default(&["30s"]);

    CAPACITY_MARKET: Market = "capacity.market".env("CAPACITY_MARKET").default(&["spot"]).costs_money();
    CAPACITY_FALLBACK: String = "capacity.fallback".env("CAPACITY_FALLBACK").default(&["on-demand-after-120s"]).costs_money();
    CAPACITY_STRATEGY: String = "capacity.strategy".env("CAPACITY_STRATEGY").default(&["most-available"]);
    CAPACITY_HINTS: bool = "capacity.hints".env("CAPACITY_HINTS").default(&["true"]);
    CAPACITY_REGIONS: Vec<String> = "capacity.regions".env("CAPACITY_REGIONS").needs_trust();
    CAPACITY_ZONES: Vec<String> = "capacity.availabilityZones".env("CAPACITY_AVAILABILITY_ZONES").needs_trust();

    AWS_REGION: String = "aws.region".env("AWS_REGION").or_env("AWS_REGION").default(&["eu-west-1"]).needs_trust();
    AWS_AMI: Option<String> = "aws.ami".env("AWS_AMI").needs_trust();
    AWS_ROOT_GB: u64 = "aws.rootGB".env("AWS_ROOT_GB").default(&["400"]).costs_money();
    AWS_SECURITY_GROUP_ID: Option<String> = "aws.securityGroupId".env("AWS_SECURITY_GROUP_ID").needs_trust();
    AWS_SUBNET_ID: Option<String> = "aws.subnetId".env("AWS_SUBNET_ID").needs_trust();
    AWS_INSTANCE_PROFILE: Option<String> = "aws.instanceProfile".env("AWS_INSTANCE_PROFILE").needs_trust();
    AWS_SSH_CIDRS: Vec<String> = "aws.sshCIDRs".also(&["hetzner.sshCIDRs"]).env("AWS_SSH_CIDRS").needs_trust();

    HETZNER_LOCATION: String = "hetzner.location".env("HETZNER_LOCATION").default(&["fsn1"]).needs_trust();
    HETZNER_IMAGE: String = "hetzner.image".env("HETZNER_IMAGE").default(&["ubuntu-24.04"]).needs_trust();
    HETZNER_SSH_KEY: Option<String> = "hetzner.sshKey".env("HETZNER_SSH_KEY").needs_trust();
}

/// A setting of Crabbox's that means nothing here. Passing over it in silence would mislead.
pub(crate) struct Lacking {
    pub name: &'static str,
    pub variable: &'static str,
    pub why: &'static str,
}

pub(crate) static LACKING: [Lacking; 2] = [
    Lacking {
        name: "cache.volumes",
        variable: "CRABBOX_CACHE_VOLUMES",
        why: "no volume is mounted, and caches are folders under the box's work root",
    },
    Lacking {
        name: "sync.gitOverlay",
        variable: "CRABBOX_SYNC_GIT_OVERLAY",
        why: "every sync sends only what the box lacks",
    },
];

pub(crate) static TOP: Table =
    Table { specs: ALL, maps: &[Map::Profiles, Map::Presets, Map::ProofTemplates, Map::Jobs] };
