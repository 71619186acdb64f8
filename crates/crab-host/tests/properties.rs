//! Rules that hold for any numbers and any URL.

use crab_host::http::credentials::redact_url;
use crab_host::{Budget, ChainUsage, Cost, MIB, Rates, Resource, Usage};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn usage() -> impl Strategy<Value = Usage> {
    [0..1u64 << 34, 0..1 << 34, 0..1 << 34, 0..1 << 34].prop_map(|all| Usage::from_fn(|one| all[one as usize]))
}

fn chain(runs: &[(Usage, u64)]) -> ChainUsage {
    let mut chain = ChainUsage::default();
    runs.iter().for_each(|&(used, reserved)| chain.add_run(used, reserved));
    chain
}

#[test]
fn a_call_costs_what_the_rate_table_says() {
    let used = Usage { cpu: 1100, read: 7, written: 3, memory: MIB };
    let cost = Rates::default().cost(&chain(&[(used, 128 * 101_100)]));
    assert_eq!(cost, Cost(150_000_000 + 1000 * 20_000 + 7_000_000 + 3_000_000_000 + 128 * 101_100 * 12));
    assert_eq!(cost.usd_per_million(1), 3.3322896);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_suggestion_is_the_least_budget_with_the_headroom(max in usage()) {
        let budget = Budget::suggested_for(max);
        for resource in Resource::ALL {
            let unit = if resource == Resource::Memory { MIB } else { 1 };
            let has_headroom = |amount: u64| amount >= 1 && 2 * amount * unit >= 3 * max[resource];
            prop_assert!(has_headroom(budget[resource]) && !has_headroom(budget[resource] - 1));
        }
    }

    #[test]
    fn a_chain_costs_the_sum_of_its_runs(runs in prop::collection::vec((usage(), 0..1u64 << 40), 1..6), included in 0..1u64 << 34) {
        let rates = Rates { included_cpu: included, ..Rates::default() };
        let apart: Cost = runs.iter().map(|&run| rates.cost(&chain(&[run]))).sum();
        prop_assert_eq!(rates.cost(&chain(&runs)), apart);
    }

    #[test]
    fn a_url_loses_its_credentials_and_nothing_else(
        secret in "[a-z0-9]{1,20}",
        name in "api_key|apiKey|access-token|X-Amz-Signature|password|key",
        plain in "(page|author|keyword|monkey)=[a-z@:/é]{0,8}",
    ) {
        let url = |secret: &str| format!("https://{secret}@example.com/a@b?{plain}&{name}={secret}&{plain}");
        prop_assert_eq!(redact_url(&url(&secret)), url("REDACTED"));
    }

    #[test]
    fn redacting_twice_changes_nothing_more(url in "(https://|key=|token|[a-c?&#@:/=é]){0,16}") {
        let once = redact_url(&url);
        prop_assert_eq!(redact_url(&once), once);
    }
}
