//! Whatever is edited on either side, and whatever crashes, no command sees a wrong tree or runs twice, and nothing
//! leaks. `SOAK_ROUNDS`, `SOAK_SEED` and `SOAK_BINARY` set a longer or another run; see `docs/testing.md`.
#![cfg(target_os = "linux")]

#[path = "../cli/edit.rs"]
mod edit;
mod leaks;
mod round;
mod site;
mod witness;

use std::collections::BTreeMap;
use std::env;
use std::panic::{self, AssertUnwindSafe};

use crabbox_testbed::{BoxSpec, Role, Testbed};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::leaks::Leaks;
use crate::round::Blow::{self, CutLink, FillDisk, Kill, KillClient};
use crate::site::Site;

const KEEPER: Blow = Kill(Role::Keeper);
const SSH: Blow = Kill(Role::Ssh);
const AGENT: Blow = Kill(Role::Agent);

#[test]
fn local() {
    soak(Testbed::local(binary()), &[KillClient, KEEPER, AGENT]);
}

#[test]
fn ssh() {
    soak(ssh_bed(), &[KillClient, KEEPER, SSH, AGENT, CutLink, FillDisk]);
}

#[test]
fn without_a_keeper() {
    let mut bed = ssh_bed();
    bed.set_env("CRABBOX_NO_KEEPER", "1");
    soak(bed, &[KillClient, SSH, AGENT, CutLink, FillDisk]);
}

#[test]
fn scanning() {
    let mut bed = ssh_bed();
    bed.set_env("CRABBOX_SYNC_WATCH", "0");
    soak(bed, &[KillClient, KEEPER, SSH, AGENT, CutLink, FillDisk]);
}

/// A leak shows only in a process that lives long.
#[test]
fn one_keeper_throughout() {
    soak(ssh_bed(), &[KillClient, SSH, AGENT, CutLink, FillDisk]);
}

#[test]
fn one_agent_throughout() {
    soak(ssh_bed(), &[Blow::None]);
}

fn binary() -> String {
    env::var("SOAK_BINARY").unwrap_or(env!("CARGO_BIN_EXE_crabbox").into())
}

fn number(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn ssh_bed() -> Testbed {
    let bed = Testbed::ssh(binary(), &BoxSpec { work_root_mount: Some("size=96m"), ..BoxSpec::default() });
    // The default key exchange costs more than a round does.
    bed.add_ssh_config("KexAlgorithms ecdh-sha2-nistp256");
    bed
}

fn soak(bed: Testbed, blows: &[Blow]) {
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    let (seed, rounds) = (number("SOAK_SEED", 1), number("SOAK_ROUNDS", 60));
    // Each test has rounds of its own.
    let rng_seed = RngSeed::Fixed(name.bytes().fold(seed, |seed, byte| seed.wrapping_mul(31) ^ u64::from(byte)));
    let mut runner = TestRunner::new(Config { rng_seed, failure_persistence: None, ..Config::default() });
    let strategy = round::round(blows);

    let mut site = Site::new(&bed, blows.contains(&CutLink));
    let mut leaks = Leaks::default();
    let mut endings = BTreeMap::<String, u64>::new();
    for number in 1..=rounds {
        let round = strategy.new_tree(&mut runner).expect("no round is filtered out").current();
        let played = panic::catch_unwind(AssertUnwindSafe(|| {
            *endings.entry(site.play(number, &round)).or_default() += 1;
            if number % 20 == 0 {
                leaks.check(&bed);
            }
            if number == rounds {
                site.finish();
            }
        }));
        if let Err(cause) = played {
            let cause = cause.downcast_ref::<String>().map_or("", String::as_str);
            panic!("{name} failed with SOAK_SEED={seed} in round {number}\n{round}\n{}", abridged(cause));
        }
    }
    println!("{name}: seed {seed}, {rounds} rounds: {endings:#?}\n{leaks}");
}

/// A log's last lines may be all that its reader gets.
fn abridged(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().map(|line| format!("{line:.240}")).collect();
    if lines.len() > 20 {
        lines.splice(8..lines.len() - 11, ["...".into()]);
    }
    lines.join("\n")
}
