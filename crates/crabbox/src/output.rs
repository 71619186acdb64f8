//! Data goes to stdout, and everything else to stderr. Neither panics on a closed pipe.

use std::cell::OnceCell;
use std::fmt::Display;
use std::io::{ErrorKind, Write};

use clap::builder::styling::{AnsiColor, Style};
use crabbox_config::is_made_of;
use crabbox_wire::{Failure, FailureKind, Result};
use serde::Serialize;

pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
const CYAN: Style = AnsiColor::Cyan.on_default().bold();

thread_local! {
    static PREFIX: OnceCell<String> = const { OnceCell::new() };
}

/// Starts each line that this thread says from now on.
pub fn prefix_this_thread(prefix: String) {
    PREFIX.with(|ours| drop(ours.set(prefix)));
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(FailureKind::Usage.because(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn print_lines(lines: impl IntoIterator<Item = impl Display>) -> Result<()> {
    print(lines.into_iter().map(|line| format!("{line}\n")).collect::<String>())
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value).expect("reports serialize") + "\n")
}

/// One write, so that lines from commands running side by side do not mix. Colour is dropped where it is not wanted.
pub fn say(text: impl Display) {
    let text = format!("{text}\n");
    let prefixed = |prefix: &String| text.split_inclusive('\n').flat_map(|line| [prefix, line]).collect::<String>();
    let text = PREFIX.with(|prefix| prefix.get().map(prefixed)).unwrap_or(text);
    let _ = match anstream::AutoStream::choice(&std::io::stderr()) {
        anstream::ColorChoice::Never => {
            std::io::stderr().write_all(anstream::adapter::strip_str(&text).to_string().as_bytes())
        }
        _ => std::io::stderr().write_all(text.as_bytes()),
    };
}

pub fn warn(text: impl Display) {
    say(format_args!("{YELLOW}warning:{YELLOW:#} {text}"));
}

/// Prints a failure, and returns its exit code.
pub fn error(failure: &Failure) -> u8 {
    let hint = failure.hint.as_ref().map(|hint| format!("\n{CYAN}hint:{CYAN:#} {hint}")).unwrap_or_default();
    say(format_args!("{RED}error:{RED:#} {failure}{hint}"));
    failure.kind as u8
}

/// Text that others wrote, so that it cannot steer the terminal.
pub fn shown(text: &str) -> String {
    crabbox_tree::Shown(text.as_bytes()).to_string()
}

pub fn or_dash(text: &str) -> &str {
    if text.is_empty() { "-" } else { text }
}

/// Words as a shell would need them typed, on one line.
pub fn quoted<T: AsRef<std::ffi::OsStr>>(words: &[T]) -> String {
    let quote = |word: &T| {
        let word = crabbox_tree::Shown(word.as_ref().as_encoded_bytes()).to_string();
        let is_plain = !word.is_empty() && is_made_of(&word, "-_=./:,@+");
        if is_plain { word } else { shlex::try_quote(&word).map_or(word.clone(), Into::into) }
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// An object's fields, less those that are null.
pub fn present(object: serde_json::Value) -> serde_json::Map<String, serde_json::Value> {
    let serde_json::Value::Object(mut fields) = object else { unreachable!("only objects are passed") };
    fields.retain(|_, value| !value.is_null());
    fields
}
