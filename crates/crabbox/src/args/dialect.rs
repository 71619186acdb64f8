//! Flags may be written as Go programs take them: with one dash, and as `--switch=false`. This turns that into what
//! clap reads.

use std::ffi::OsString;

use clap::{Arg, Command};
use crabbox_config::Value;
use crabbox_wire::{FailureKind, Result};

/// Flags of the Go Crabbox for what is not here, and what to do instead.
const REFUSED: [(&str, &str); 5] = [
    ("pond", "boxes share no private network; `--forward` leads a port here to one on a box"),
    ("expose", "`--forward LOCAL:REMOTE` leads a port here to one on the box"),
    ("cache-volume", "keep the lease warm, or mount a volume with `--local-container-volume`"),
    ("show-secret", "leave it out; the command that `crabbox ssh` prints holds no secret"),
    ("prepare-check", "leave it out; `crabbox doctor` checks what a provider needs, and makes no box"),
];

/// Whether this is a flag of `run` that the command does not take.
pub fn rejects(command: &str, flag: &str) -> bool {
    let is_in = |list: &str| list.split(' ').any(|rejected| rejected == flag);
    match command {
        "watch" => is_in(crate::watch::REJECTED),
        "shard" => is_in(crate::watch::REJECTED) || is_in(crate::shard::REJECTED),
        _ => false,
    }
}

pub fn translate(cli: &Command, arguments: &[OsString]) -> Result<Vec<OsString>> {
    let (mut command, mut words, mut rest) = (cli, vec![OsString::from("crabbox")], arguments.iter());
    while let Some(word) = rest.next() {
        let text = word.to_string_lossy();
        // A value keeps its bytes, since a path need not be text.
        let long = || OsString::from_iter([if text.starts_with("--") { "" } else { "-" }.as_ref(), word.as_os_str()]);
        let Some(flag) = text.strip_prefix('-').map(|flag| flag.strip_prefix('-').unwrap_or(flag)) else {
            match command.find_subcommand(word) {
                Some(subcommand) => command = subcommand,
                None if command.get_positionals().any(Arg::is_trailing_var_arg_set) => {
                    words.extend(["--".into(), word.clone()]);
                    break;
                }
                None => {}
            }
            words.push(word.clone());
            continue;
        };
        let (name, value) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let is_named =
            |arg: &&Arg| arg.get_long() == Some(name) || arg.get_all_aliases().is_some_and(|all| all.contains(&name));
        match (command.get_arguments().find(is_named), value) {
            _ if rejects(command.get_name(), name) => {
                return Err(FailureKind::Usage
                    .because(format!("{} does not take --{name}", command.get_name()))
                    .hint("use `crabbox run` for that"));
            }
            _ if command.get_name() == "shard" && crate::shard::FOR_CHECKPOINTS.contains(&name) => {
                return Err(FailureKind::Usage
                    .because(format!("--{name} is for shards that start from a checkpoint, and there are none"))
                    .hint("leave it out; each shard gets this checkout"));
            }
            (Some(arg), Some(value)) if !arg.get_action().takes_values() => {
                let bad = || FailureKind::Usage.because(format!("--{name} must be true or false, not {value:?}"));
                words.extend(bool::read(&[value]).ok_or_else(bad)?.then(|| format!("--{name}").into()));
            }
            (Some(arg), _) => {
                words.push(long());
                if value.is_none() && arg.get_action().takes_values() && !arg.is_require_equals_set() {
                    words.extend(rest.next().cloned());
                }
            }
            (None, _) if let Some((_, instead)) = REFUSED.iter().find(|(refused, _)| *refused == name) => {
                return Err(FailureKind::Usage.because(format!("--{name} is not supported")).hint(instead));
            }
            // One dash would be read as a cluster of short flags, and the error would not name this one.
            (None, _) if name.len() > 1 => words.push(long()),
            (None, _) => {
                words.push(word.clone());
                if word == "--" {
                    break;
                }
            }
        }
    }
    words.extend(rest.cloned());
    Ok(words)
}
