//! What a step's `uses` names, and the `action.yml` that is there.

use std::fmt;

use crabbox_config::is_made_of;
use crabbox_tree::Shown;
use crabbox_wire::{Failure, Result};

use super::{Node, Place, Step};

/// GitHub's runners no longer have an older node, and run the actions that ask for one on this.
const OLDEST_NODE: u32 = 20;
/// As on GitHub.
const DEEPEST: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Uses {
    /// A folder of the checkout. Its root is the empty path.
    Local(String),
    /// A folder of another repository.
    Remote(Remote, String),
    Docker(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remote {
    /// `owner/name`.
    pub repository: String,
    pub reference: String,
}

/// Where actions come from.
pub trait Library {
    /// A file of another repository, or of the checkout. None if there is no such file.
    fn read(&mut self, from: Option<&Remote>, path: &str) -> Result<Option<String>>;
}

pub struct Action {
    pub root: Node,
    pub runs: Runs,
}

pub enum Runs {
    Composite(Vec<Step>),
    /// On this major version.
    Node(u32),
}

impl Uses {
    pub(super) fn read(node: &Node) -> Result<Self> {
        let text = node.text()?;
        let bad = || node.place.fail(format!("{text:?} is none of `owner/repo@ref`, `./folder` and `docker://image`"));
        Self::parse(text.trim()).ok_or_else(bad)
    }

    fn parse(text: &str) -> Option<Self> {
        let folder = |path: &str| {
            let names: Vec<_> = path.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
            (!names.contains(&"..")).then(|| names.join("/"))
        };
        if let Some(image) = text.strip_prefix("docker://") {
            return Some(Self::Docker(image.into()));
        }
        if let Some(path) = text.strip_prefix("./") {
            return folder(path).map(Self::Local);
        }
        let (path, reference) = text.split_once('@')?;
        let mut names = path.splitn(3, '/');
        let (owner, name, below) = (names.next()?, names.next()?, names.next().unwrap_or_default());
        let is_plain = |word: &str, marks: &str| {
            !word.starts_with('-') && word.contains(|it| it != '.') && is_made_of(word, marks)
        };
        let remote = Remote { repository: format!("{owner}/{name}"), reference: reference.into() };
        let is_sound = is_plain(owner, "-_.") && is_plain(name, "-_.") && is_plain(reference, "-_./+@");
        folder(below).filter(|_| is_sound).map(|below| Self::Remote(remote, below))
    }

    /// Such as `actions/cache/save`, in lower case.
    pub(crate) fn name(&self) -> String {
        self.to_string().split('@').next().unwrap_or_default().to_lowercase()
    }

    pub(crate) fn remote(&self) -> Option<&Remote> {
        if let Self::Remote(remote, _) = self { Some(remote) } else { None }
    }
}

impl fmt::Display for Uses {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let text = match self {
            Self::Local(folder) => format!("./{folder}"),
            Self::Remote(remote, folder) if folder.is_empty() => remote.to_string(),
            Self::Remote(remote, folder) => format!("{}/{folder}@{}", remote.repository, remote.reference),
            Self::Docker(image) => format!("docker://{image}"),
        };
        Shown(text.as_bytes()).fmt(out)
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}@{}", self.repository, self.reference)
    }
}

impl Action {
    /// `depth` counts the composite actions around the step at `place`.
    pub fn load(uses: &Uses, place: &Place, depth: usize, library: &mut dyn Library) -> Result<Self> {
        let (Uses::Local(folder) | Uses::Remote(_, folder)) = uses else {
            return Err(place.refuse(format!("the Docker action {uses}")));
        };
        if depth >= DEEPEST {
            return Err(place.fail(format!("actions are nested more than {DEEPEST} deep; does {uses} use itself?")));
        }
        let locate = |failure: Failure| Failure { message: format!("{place}: {failure}"), ..failure };
        for name in ["action.yml", "action.yaml"] {
            let path = if folder.is_empty() { name.into() } else { format!("{folder}/{name}") };
            if let Some(text) = library.read(uses.remote(), &path).map_err(locate)? {
                let file = uses.remote().map_or(path.clone(), |remote| format!("{remote}/{path}"));
                return Self::read(Node::parse(&file, &text)?, uses, place);
            }
        }
        Err(place.fail(format!("{uses} has no action.yml")))
    }

    fn read(root: Node, uses: &Uses, place: &Place) -> Result<Self> {
        let runs = root.get("runs").ok_or_else(|| root.place.fail("an action needs `runs`"))?;
        let using = runs.text_of("using")?.unwrap_or_default().to_lowercase();
        let runs = match (using.as_str(), using.strip_prefix("node").and_then(|major| major.parse().ok())) {
            ("composite", _) => Runs::Composite(Step::list(runs)?),
            ("docker", _) => return Err(place.refuse(format!("the Docker action {uses}"))),
            (_, Some(major)) if runs.get("main").is_some() => Runs::Node(OLDEST_NODE.max(major)),
            _ => return Err(runs.place.fail("expected `using: composite`, or `using: node24` with `main`")),
        };
        Ok(Self { root, runs })
    }
}
