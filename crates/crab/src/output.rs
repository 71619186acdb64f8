//! Results go to stdout; errors and progress go to stderr, and progress only on a terminal.

use std::io::{BufWriter, ErrorKind, IsTerminal, Write};
use std::time::Duration;

use anstream::AutoStream;
use anyhow::{Context, Result};
use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

pub fn stdout_is_terminal() -> bool {
    std::io::stdout().is_terminal()
}

/// Styles reach only a terminal that wants them.
pub fn text(text: &str) -> Result<()> {
    finish(writeln!(AutoStream::auto(std::io::stdout()), "{text}"))
}

/// Byte for byte.
pub fn data(data: &str) -> Result<()> {
    finish(writeln!(std::io::stdout(), "{data}"))
}

pub fn json(value: &impl Serialize) -> Result<()> {
    let mut stdout = BufWriter::new(std::io::stdout().lock());
    let written = serde_json::to_writer(&mut stdout, value).map_err(Into::into);
    finish(written.and_then(|()| writeln!(stdout)).and_then(|()| stdout.flush()))
}

/// A reader that has seen enough, such as `head`, changes neither the verdict nor the exit code.
fn finish(written: std::io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

pub fn error(message: &str) {
    let _ = writeln!(anstream::stderr(), "{BAD}error:{BAD:#} {}", inert(message));
}

pub fn aside(message: &str) {
    let _ = writeln!(anstream::stderr(), "{}", inert(message));
}

/// Text from a guest or a file, with anything that a terminal would act on spelled out.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\t' => shown.push(character),
            control if control.is_control() => shown.extend(control.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}

/// Says what is going on until it is dropped.
pub fn spinner(activity: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(activity).with_finish(ProgressFinish::AndClear);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(100));
    }
    spinner
}

/// Counts calls until it is dropped. It draws between them, never from a thread that would compete with one.
pub fn progress(activity: &'static str, calls: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}").expect("the template is valid");
    let bar = ProgressBar::new(calls as u64).with_style(style).with_message(activity);
    bar.tick();
    bar.with_finish(ProgressFinish::AndClear)
}
