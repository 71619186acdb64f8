//! A component compiled one way, and linked to the host's imports.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, ComponentExportIndex, HasSelf, InstancePre, Linker};
use wasmtime::{Cache, Config, Engine};
use wasmtime_wasi_http::p2::bindings::ProxyIndices;

use crate::invocation::Invocation;
use crate::stacks::Stacks;
use crate::{LoadError, imports};

/// Enough for a flame graph of a recursive parser.
const BACKTRACE_FRAMES: usize = 256;

/// What is compiled into the guest's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instrumentation {
    /// Full speed, but it cannot be stopped between two imports.
    None,
    /// A check in every function and loop, so that it can be stopped and sampled.
    Checks,
    ChecksAndFuel,
}

pub enum Entry {
    Tools(BTreeMap<String, ComponentExportIndex>),
    HttpHandler(ProxyIndices),
}

pub struct Image {
    pub pre: InstancePre<Invocation>,
    pub entry: Entry,
    pub instrumentation: Instrumentation,
}

impl Image {
    pub fn compile(bytes: &[u8], instrumentation: Instrumentation, cache: Option<Cache>) -> Result<Self, LoadError> {
        let mut config = Config::new();
        config
            .epoch_interruption(instrumentation != Instrumentation::None)
            .consume_fuel(instrumentation == Instrumentation::ChecksAndFuel)
            .wasm_backtrace_max_frames(NonZeroUsize::new(BACKTRACE_FRAMES))
            .with_host_stack(Arc::new(Stacks::default()))
            .cache(cache);
        let engine = Engine::new(&config).map_err(LoadError::Compile)?;
        let component = Component::from_binary(&engine, bytes).map_err(LoadError::Compile)?;
        let pre = linker(&engine).and_then(|linker| linker.instantiate_pre(&component)).map_err(LoadError::Link)?;
        let tools = tools(&component);
        let entry = if tools.is_empty() {
            Entry::HttpHandler(ProxyIndices::new(&pre).map_err(|_| LoadError::NoTools)?)
        } else {
            Entry::Tools(tools)
        };
        // It would otherwise happen inside the first call, and be measured as its CPU.
        component.initialize_copy_on_write_image().map_err(LoadError::Compile)?;
        Ok(Self { pre, entry, instrumentation })
    }

    pub fn counts_fuel(&self) -> bool {
        self.instrumentation == Instrumentation::ChecksAndFuel
    }
}

fn linker(engine: &Engine) -> wasmtime::Result<Linker<Invocation>> {
    let mut linker = Linker::new(engine);
    imports::Host_::add_to_linker::<_, HasSelf<_>>(&mut linker, |invocation| invocation)?;
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    Ok(linker)
}

/// Each `tool-NAME` export's `call` function, by the tool's name.
fn tools(component: &Component) -> BTreeMap<String, ComponentExportIndex> {
    let tool = |export: &str| {
        let name = export.strip_prefix("tool-")?.replace('-', "_");
        let interface = component.get_export_index(None, export)?;
        let (item, function) = component.get_export(Some(&interface), "call")?;
        matches!(item, ComponentItem::ComponentFunc(_)).then_some((name, function))
    };
    component.component_type().exports(component.engine()).filter_map(|(export, _)| tool(export)).collect()
}
