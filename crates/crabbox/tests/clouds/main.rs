//! The `hetzner` and `aws` providers, against a fake of each with a real sshd behind it.

mod account;
mod aws;
mod hetzner;
mod leaks;
mod managed;

/// Declares a test for each cloud from functions that take an [`account::Account`].
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {
        mod on_hetzner {
            $(#[test] fn $test() { super::$test(crate::account::Account::hetzner()) })+
        }
        mod on_aws {
            $(#[test] fn $test() { super::$test(crate::account::Account::aws()) })+
        }
    };
}
use on_both;
