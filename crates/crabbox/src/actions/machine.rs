//! What steps need of a box besides a process: hashes of its files, their actions, and a node.

use std::collections::BTreeMap;
use std::io;

use crabbox_actions::{Ended, Process, Remote};
use crabbox_tree::RelPath;
use crabbox_wire::{FailureKind, Result, Search, Site, Stream};
use sha2::{Digest as _, Sha256};

use super::library::{Files, Library};
use super::visit::Visit;
use super::{globs, node};
use crate::files::sha256;

/// A visit, as the steps of a workflow see it.
pub struct Machine<'v, 'a> {
    visit: &'v mut Visit<'a>,
    library: Library,
    nodes: BTreeMap<u32, String>,
}

impl<'v, 'a> Machine<'v, 'a> {
    pub fn new(visit: &'v mut Visit<'a>, library: Library) -> Self {
        Self { visit, library, nodes: BTreeMap::new() }
    }
}

impl crabbox_actions::Machine for Machine<'_, '_> {
    fn run(&mut self, process: &Process, output: &mut dyn FnMut(Stream, &[u8])) -> Result<Ended> {
        self.visit.run(process, output)
    }

    /// What an earlier hydration installed would not be in GitHub's fresh checkout, so it is passed over.
    fn hash_files(&mut self, wanted: &[String]) -> Result<String> {
        let signed = |glob: &String| {
            let includes = !glob.starts_with('!');
            globs::translate(glob.trim_start_matches('!')).into_iter().map(move |glob| (includes, glob))
        };
        let (includes, globs): (Vec<_>, Vec<_>) = wanted.iter().flat_map(signed).unzip();
        let installed =
            ["node_modules", ".venv"].into_iter().filter(|name| !globs.iter().any(|glob| glob.contains(name)));
        let search = Search { skip: installed.map(str::to_owned).collect(), globs, since: None };
        let found = self.visit.loan()?.find(search)?.into_iter();
        let found = found.filter(|file| file.globs.last().and_then(|&last| includes.get(last)) == Some(&true));
        let (paths, mut all) = (Vec::from_iter(found.map(|file| file.path)), Sha256::new());
        self.visit.loan()?.fetch_all(&paths, |path, content| {
            let one = match content {
                Some((_, bytes)) => sha256(bytes),
                None => sha256(io::empty()),
            };
            all.update(one.map_err(|error| FailureKind::Remote.because(format!("cannot hash {path}: {error}")))?);
            Ok(())
        })?;
        Ok(if paths.is_empty() { String::new() } else { hex::encode(all.finalize()) })
    }

    fn place(&mut self, remote: &Remote) -> Result<String> {
        self.visit.send(&format!("sources/{}", self.library.commit(remote)?), |_| self.library.files(remote))
    }

    fn node(&mut self, major: u32) -> Result<String> {
        if let Some(path) = self.nodes.get(&major) {
            return Ok(path.clone());
        }
        let mut found = self.visit.fitting_node("node", major)?;
        if found.is_none() {
            let (app, interrupts) = (&self.visit.held.app, self.visit.interrupts);
            let folder =
                self.visit.send(&format!("node/{major}"), |site| node::download(app, major, site, interrupts))?;
            found = self.visit.fitting_node(&format!("{folder}/node"), major)?;
        }
        let unfit =
            FailureKind::Remote.because(format!("the node {major} that was downloaded does not run on this box"));
        let path = found.ok_or(unfit.hint("its builds need glibc; install node on the box"))?;
        Ok(self.nodes.entry(major).or_insert(path).clone())
    }
}

impl Visit<'_> {
    /// Returns the folder's path.
    fn send(&mut self, name: &str, files: impl FnOnce(&Site) -> Result<Files>) -> Result<String> {
        let path = RelPath::new(name.as_bytes()).expect("the name is ours");
        let (site, interrupts) = (self.site.clone(), self.interrupts);
        self.loan()?.send_folder(&path, interrupts, || files(&site))?;
        Ok(format!("{}/{name}", self.site.actions_cache.display()))
    }

    /// The real path of this node, if it runs and is at least of that version. A shim's choice would change with PATH.
    fn fitting_node(&mut self, program: &str, major: u32) -> Result<Option<String>> {
        let source = r#""$CRABBOX_NODE" -p 'parseInt(process.versions.node) + " " + process.execPath'"#.into();
        let (_, [said, _]) = self.ask(&Process {
            source,
            variables: [("CRABBOX_NODE".into(), program.into())].into(),
            ..Process::default()
        })?;
        let found = said.split_once(' ').filter(|(version, _)| version.parse().is_ok_and(|it: u32| it >= major));
        Ok(found.map(|(_, path)| path.into()))
    }
}
