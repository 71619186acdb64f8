//! The labels on a machine. They mark it as ours, and describe its lease to a client that has no record of it.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::lease::FORMAT;
use crate::{Address, Ending, Lease, Machine, names};

/// What every machine of ours carries.
pub const OURS: [(&str, &str); 2] = [("crabbox", "true"), ("created_by", "crabbox")];

/// The limit of Hetzner and Kubernetes.
const LONGEST_VALUE: usize = 63;

/// The labels that pick out what is ours, for one lease or for any.
pub fn ours(lease: Option<&str>) -> impl Iterator<Item = (&str, &str)> {
    OURS.into_iter().chain(lease.map(|id| ("lease", id)))
}

/// The same, as Hetzner and Kubernetes take them.
pub fn selector(lease: Option<&str>) -> String {
    Vec::from_iter(ours(lease).map(|(name, value)| format!("{name}={value}"))).join(",")
}

/// The labels as they are when the machine is made. Nothing updates them.
pub fn of(lease: &Lease) -> BTreeMap<String, String> {
    let labels = describe(lease).into_iter().map(|(name, value)| (name.to_owned(), fit(&value)));
    labels.filter(|(_, value)| !value.is_empty()).collect()
}

/// The same, with values that are not cut to fit a provider.
pub fn describe(lease: &Lease) -> BTreeMap<&'static str, String> {
    let (machine, is_made) = (&lease.machine, lease.ending != Ending::Stays);
    let seconds = |time: Timestamp| time.as_second().to_string();
    let described = [
        ("lease", lease.id.clone()),
        ("slug", lease.slug.clone()),
        ("class", machine.class.clone()),
        ("profile", lease.profile.clone()),
        ("provider", lease.provider.clone()),
        ("provider_key", if is_made { names::key(&lease.id) } else { String::new() }),
        ("target", "linux".into()),
        ("server_type", lease.server_type().into()),
        ("market", machine.market.clone()),
        ("keep", lease.is_kept.to_string()),
        ("state", "active".into()),
        ("created_at", seconds(lease.claimed_at)),
        ("last_touched_at", seconds(lease.last_used_at)),
        ("expires_at", seconds(lease.expires_at())),
        ("ttl_secs", lease.ttl_seconds.map(|seconds| seconds.to_string()).unwrap_or_default()),
        ("idle_timeout", lease.idle_timeout_seconds.to_string()),
        ("idle_timeout_secs", lease.idle_timeout_seconds.to_string()),
    ];
    let ours = OURS.map(|(name, value)| (name, value.to_owned()));
    ours.into_iter().chain(described).filter(|(_, value)| !value.is_empty()).collect()
}

/// The lease that labels describe, or None if they are not ours. They cannot say when it was last used, so it counts as
/// in use, and only its time to live can have run out.
pub fn lease(provider: &str, labels: &BTreeMap<String, String>) -> Option<Lease> {
    let text = |name: &str| labels.get(name).cloned().unwrap_or_default();
    let number = |name: &str| labels.get(name)?.parse::<u64>().ok();
    let (id, slug) = (text("lease"), names::normalize(&text("slug")));
    if OURS.iter().any(|(name, value)| text(name) != *value) || !names::is_minted(&id) {
        return None;
    }
    let machine = Machine {
        name: names::machine(&id, &slug),
        class: text("class"),
        server_type: text("server_type"),
        market: text("market"),
        ..Machine::default()
    };
    Some(Lease {
        format: FORMAT,
        id,
        slug,
        provider: provider.into(),
        profile: text("profile"),
        repo_root: String::new(),
        repository: String::new(),
        claimed_at: Timestamp::from_second(number("created_at")?.try_into().ok()?).ok()?,
        last_used_at: Timestamp::now(),
        is_in_doubt: false,
        idle_timeout_seconds: number("idle_timeout_secs").filter(|&seconds| seconds > 0)?,
        ttl_seconds: number("ttl_secs").filter(|&seconds| seconds > 0),
        work_root: String::new(),
        address: Address::default(),
        machine,
        ending: Ending::Vanishes,
        is_kept: text("keep") == "true",
        request: String::new(),
        broker: None,
    })
}

fn fit(value: &str) -> String {
    let plain =
        |character: char| if character.is_ascii_alphanumeric() || "._".contains(character) { character } else { '-' };
    let fitted: String = value.chars().map(plain).take(LONGEST_VALUE).collect();
    fitted.trim_matches(|character: char| !character.is_ascii_alphanumeric()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(more: &[(&str, &str)]) -> BTreeMap<String, String> {
        let usual = [("lease", "cbx_0123456789ab"), ("created_at", "1000"), ("idle_timeout_secs", "1")];
        OURS.iter().chain(&usual).chain(more).map(|(name, value)| (name.to_string(), value.to_string())).collect()
    }

    #[test]
    fn any_lease_gives_valid_labels_that_read_back() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..200 {
            let mut written = lease("aws", &labels(&[("slug", "swift-crab"), ("ttl_secs", "90")])).unwrap();
            let letters = ['a', 'Z', '7', '-', '_', '.', ' ', ',', '=', 'é', '\n'];
            written.profile = (0..random.usize(..90)).filter_map(|_| random.choice(letters)).collect();
            written.is_kept = random.bool();
            let labels = of(&written);
            for value in labels.values().map(String::as_bytes) {
                assert!(
                    value.len() <= 63 && value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte))
                );
                assert!(value[0].is_ascii_alphanumeric() && value[value.len() - 1].is_ascii_alphanumeric());
            }
            let facts = |lease: Lease| (lease.id, lease.slug, lease.claimed_at, lease.ttl_seconds, lease.is_kept);
            assert_eq!(facts(lease("aws", &labels).unwrap()), facts(written));
        }
    }

    #[test]
    fn only_the_time_to_live_expires_a_labelled_lease() {
        assert!(!lease("aws", &labels(&[("expires_at", "1001"), ("last_touched_at", "1000")])).unwrap().has_expired());
        assert!(lease("aws", &labels(&[("ttl_secs", "90")])).unwrap().has_expired());
    }

    #[test]
    fn other_labels_describe_no_lease() {
        for other in [("crabbox", "false"), ("created_by", "terraform"), ("lease", "../x"), ("created_at", "soon")] {
            assert!(lease("aws", &labels(&[other])).is_none(), "{other:?}");
        }
    }
}
