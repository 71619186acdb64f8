use anyhow::{Result, ensure};
use toml_edit::{DocumentMut, Item, Table, value};

use crate::contexts::Contexts;
use crate::{files, output};

const EXAMPLES: &str = "\
Examples:
  crab context add production https://cloud.example.com
  crab context use production";

/// Manage the Cloud endpoints that supply rates
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Context {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the contexts as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the contexts; `*` marks the selected one
    List,
    /// Add a context or change its URL; the first one is selected
    Add {
        name: String,
        /// It answers GET URL/meta/rates
        url: String,
    },
    /// Select a context
    Use { name: String },
    /// Remove a context
    #[command(alias = "rm")]
    Remove { name: String },
}

impl Context {
    pub fn run(self) -> Result<()> {
        let before = Contexts::load()?;
        match self.action.unwrap_or(Action::List) {
            Action::List => {}
            Action::Add { name, url } => {
                ensure!(!name.trim().is_empty(), "a context needs a name");
                let is_web =
                    url.parse::<http::Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
                ensure!(is_web, "`{url}` is not a URL such as https://cloud.example.com");
                edit(|file| {
                    let mut heading = Table::new();
                    heading.set_implicit(true);
                    let contexts = file["contexts"].or_insert(heading.into());
                    if contexts.is_table() {
                        contexts[&name].or_insert(toml_edit::table());
                    }
                    contexts[&name]["url"] = value(url);
                    if before.contexts.is_empty() {
                        file["current"] = value(name);
                    }
                })?;
            }
            Action::Use { name } => {
                before.get(&name)?;
                edit(|file| file["current"] = value(name))?;
            }
            Action::Remove { name } => {
                before.get(&name)?;
                edit(|file| {
                    file["contexts"][&name] = Item::None;
                    if before.current == Some(name) {
                        file.remove("current");
                    }
                })?;
            }
        }
        let after = Contexts::load()?;
        if self.json { output::json(&after) } else { list(&after) }
    }
}

/// Changes the file and keeps its comments.
fn edit(change: impl FnOnce(&mut DocumentMut)) -> Result<()> {
    let path = Contexts::path()?;
    let mut file = if path.exists() { files::read_text(&path)?.parse()? } else { DocumentMut::new() };
    change(&mut file);
    files::write(&path, file.to_string())
}

fn list(contexts: &Contexts) -> Result<()> {
    if contexts.contexts.is_empty() {
        output::aside("No contexts, so the SDK's default rates apply. Add one with `crab context add NAME URL`.");
    }
    contexts.contexts.iter().try_for_each(|(name, context)| {
        let mark = if contexts.current.as_ref() == Some(name) { '*' } else { ' ' };
        output::text(&output::inert(&format!("{mark} {name}  {}", context.url)))
    })
}
