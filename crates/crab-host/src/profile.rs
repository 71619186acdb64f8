//! Where a chain's CPU went, by stack.

use std::collections::BTreeMap;
use std::time::Duration;

use wasmtime::WasmBacktrace;

/// CPU time by stack. A stack is its frames, outermost first, joined by `;`.
#[derive(Debug, Default)]
pub struct Profile(pub BTreeMap<String, Duration>);

impl Profile {
    pub fn merge(&mut self, other: Self) {
        for (stack, cpu) in other.0 {
            *self.0.entry(stack).or_default() += cpu;
        }
    }

    pub(crate) fn add(&mut self, frames: impl Iterator<Item = String>, cpu: Duration) {
        let frames: Vec<_> = frames.map(|frame| frame.replace(';', ",").replace(char::is_control, " ")).collect();
        *self.0.entry(frames.join(";")).or_default() += cpu;
    }
}

pub fn function_names(backtrace: &WasmBacktrace) -> Vec<String> {
    let name = |frame: &wasmtime::FrameInfo| match frame.func_name() {
        Some(name) => format!("{:#}", rustc_demangle::demangle(name)),
        None => format!("function {}", frame.func_index()),
    };
    backtrace.frames().iter().rev().map(name).collect()
}
