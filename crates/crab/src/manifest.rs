//! `crab.toml`: reading it, and writing a budget into it.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use crab_host::{Budget, Resource};
use serde::Deserialize;
use toml_edit::{DocumentMut, InlineTable, Item, Table, TableLike};

use crate::files::{self, BOM};

const FILE_NAME: &str = "crab.toml";
/// All that a 32-bit guest can address.
const MAX_MEMORY_MIB: u64 = 4096;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    #[serde(skip)]
    pub directory: PathBuf,
    name: Option<String>,
    pub component: Option<PathBuf>,
    #[serde(default)]
    pub tools: BTreeMap<String, Tool>,
    pub database: Option<Database>,
    #[serde(default)]
    http: Http,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tool {
    budget: PartialBudget,
    pub internal: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { cpu = 5000, memory = 8 }")]
struct PartialBudget {
    cpu: Option<NonZeroU64>,
    read: Option<u64>,
    written: Option<u64>,
    memory: Option<NonZeroU64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Database {
    pub migrations: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Http {
    fetch: bool,
}

impl Manifest {
    pub fn load(directory: &Path) -> Result<Self> {
        let path = directory.join(FILE_NAME);
        ensure!(
            path.is_file(),
            "{} is not a service: it has no {FILE_NAME}; `crab new` makes one",
            directory.display()
        );
        let manifest = Self { directory: directory.into(), ..files::parse_toml(&path, &files::read_text(&path)?)? };
        for (name, tool) in &manifest.tools {
            let memory = tool.budget.complete().memory;
            ensure!(
                memory <= MAX_MEMORY_MIB,
                "{}: `memory = {memory}` for `{name}` is too large: it is in MiB, and at most {MAX_MEMORY_MIB}",
                path.display()
            );
        }
        Ok(manifest)
    }

    pub fn path(&self) -> PathBuf {
        self.directory.join(FILE_NAME)
    }

    pub fn name(&self) -> String {
        let of_directory = || Some(self.directory.canonicalize().ok()?.file_name()?.to_string_lossy().into_owned());
        self.name.clone().or_else(of_directory).unwrap_or_default()
    }

    pub fn for_host(&self) -> crab_host::Service {
        let budgets = self.tools.iter().map(|(name, tool)| (name.clone(), tool.budget.complete())).collect();
        crab_host::Service { name: self.name(), budgets, may_fetch: self.http.fetch }
    }

    pub fn write_budget(&self, tool: &str, budget: Budget) -> Result<()> {
        let path = self.path();
        let edited = with_budget(&files::read_text_as_saved(&path)?, tool, budget);
        files::write(&path, edited.with_context(|| format!("{} changed during the benchmark", path.display()))?)
    }
}

impl PartialBudget {
    fn complete(&self) -> Budget {
        let given = [self.cpu.map(u64::from), self.read, self.written, self.memory.map(u64::from)];
        Budget::from_fn(|resource| given[resource as usize].unwrap_or(Budget::DEFAULT[resource]))
    }
}

/// `saved` with the tool's budget set, and its comments, layout, line endings and byte-order mark as they were.
pub fn with_budget(saved: &str, tool: &str, budget: Budget) -> Option<String> {
    let mut document: DocumentMut = saved.trim_start_matches(BOM).parse().ok()?;
    let mut heading = Table::new();
    heading.set_implicit(true);
    let tools = child(document.as_item_mut(), "tools", heading.clone().into())?;
    let table = child(child(tools, tool, heading.into())?, "budget", InlineTable::new().into())?.as_table_like_mut()?;
    for resource in Resource::ALL {
        set(table, &resource.to_string(), budget[resource].try_into().ok()?);
    }
    let mut edited = document.to_string();
    if saved.contains("\r\n") {
        edited = edited.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Some(if saved.starts_with(BOM) { format!("{BOM}{edited}") } else { edited })
}

fn child<'a>(parent: &'a mut Item, key: &str, if_missing: Item) -> Option<&'a mut Item> {
    let if_missing = if parent.is_inline_table() { InlineTable::new().into() } else { if_missing };
    Some(parent.as_table_like_mut()?.entry(key).or_insert(if_missing))
}

fn set(table: &mut dyn TableLike, key: &str, amount: i64) {
    if let Some(value) = table.get_mut(key).and_then(Item::as_value_mut) {
        let decor = value.decor().clone();
        *value = amount.into();
        *value.decor_mut() = decor;
        return;
    }
    // The space before an inline table's closing brace belongs to its last value, and would end up before a comma.
    for value in table.iter_mut().filter_map(|(_, item)| item.as_value_mut()) {
        if value.decor().suffix().and_then(|suffix| suffix.as_str()) == Some(" ") {
            value.decor_mut().set_suffix("");
        }
    }
    table.insert(key, toml_edit::value(amount));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const LAYOUTS: [&str; 8] = [
        "# kept\n",
        "[tools.other] # kept\ninternal = true\n",
        "[tools.read]\n# kept\n",
        "[tools.read]\nbudget = { memory = 9 } # kept\n\n[http]\nfetch = true\n",
        "[tools.read.budget]\n# kept\ncpu = 5\n",
        "[tools.read]\nbudget.cpu = 5 # kept\n",
        "tools = { other = { internal = true } } # kept\n",
        "[tools]\nread = { internal = true } # kept\n",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_written_budget_reads_back_in_any_layout(
            layout in prop::sample::select(&LAYOUTS[..]),
            amounts in [1..4096u64, 1..4096, 1..4096, 1..4096],
            from_windows: bool,
        ) {
            let saved = if from_windows { format!("{BOM}{}", layout.replace('\n', "\r\n")) } else { layout.into() };
            let budget = Budget::from_fn(|resource| amounts[resource as usize]);
            let edited = with_budget(&saved, "read", budget).unwrap();
            let manifest: Manifest = files::parse_toml(Path::new(FILE_NAME), edited.trim_start_matches(BOM)).unwrap();
            prop_assert_eq!(manifest.tools["read"].budget.complete(), budget);
            prop_assert!(edited.contains("# kept"));
            prop_assert_eq!(edited.starts_with(BOM), from_windows);
            prop_assert_eq!(edited.matches("\r\n").count(), if from_windows { edited.lines().count() } else { 0 });
        }
    }
}
