//! The repository that a pull request belongs to, and what it says of it.

use std::path::Path;

use crabbox_source::Location;
use crabbox_wire::{Failure, FailureKind, Result};

use super::name::PullName;
use crate::git::{GITHUB, Git, split_repository};

/// The settings that decide how a server is reached.
const ACCESS: [&str; 7] = ["credential.", "http.", "url.", "protocol.", "ssh.", "core.sshcommand", "core.askpass"];

pub struct Remote {
    /// Without credentials, so it can be stored and shown.
    pub url: String,
    /// The user's repository, if it holds the same project.
    pub local_clone: Option<Location>,
    /// In the user's checkout.
    pub git: Git,
    settings: Vec<(String, String)>,
}

pub struct Pull {
    pub number: u32,
    pub head: String,
    /// The branch to compare with, and its commit.
    pub base: Option<(String, String)>,
}

impl Remote {
    pub fn find(name: &PullName, git: &Git, root: Option<&Path>) -> Result<Self> {
        let settings = git.settings()?;
        let mut remotes: Vec<_> = (settings.iter())
            .filter_map(|(key, url)| Some((key.strip_prefix("remote.")?.strip_suffix(".url")?, url.as_str())))
            .collect();
        remotes.sort_by_key(|(remote, _)| *remote != "origin");
        let written = choose_url(name, &remotes).ok_or_else(|| {
            FailureKind::Usage
                .because(format!("--fresh-pr {} needs a checkout with a remote named origin", name.number))
                .hint(format!("name the repository, as in `--fresh-pr owner/repo#{}`", name.number))
        })?;
        let is_related = remotes.iter().any(|(_, url)| project(url).eq_ignore_ascii_case(project(&written)));
        let local_clone = root.filter(|_| is_related).and_then(Location::at);

        let url = match root {
            Some(root) if written.starts_with('.') => root.join(&written).to_string_lossy().into_owned(),
            _ => without_credentials(&written),
        };
        let git = match written.starts_with("http") && url != written {
            true => git.clone().with_setting(&format!("url.{written}.insteadOf"), &url),
            false => git.clone(),
        };
        Ok(Self { url, local_clone, git, settings })
    }

    pub fn project(&self) -> &str {
        project(&self.url)
    }

    /// The base is the branch that `sync.baseRef` names, or else the default one. Git cannot tell a pull request's own.
    pub fn look_up(&self, number: u32, base_ref: Option<&str>) -> Result<Pull> {
        let wanted = base_ref.map(|name| {
            ["refs/heads/", "refs/remotes/", "origin/"].iter().fold(name, |name, cut| name.trim_start_matches(cut))
        });
        let head_ref = format!("refs/pull/{number}/head");
        let base_ref = wanted.map_or("HEAD".into(), |branch| format!("refs/heads/{branch}"));
        let listed = (self.git.text(&["ls-remote", "--symref", "--", &self.url, &head_ref, &base_ref]))
            .map_err(|failure| self.unreachable(number, failure))?;
        let values = |name: &str| -> Vec<_> {
            listed.lines().filter_map(|line| line.strip_suffix(name)?.strip_suffix('\t')).collect()
        };
        let head = values(&head_ref).pop().ok_or_else(|| {
            FailureKind::Sync
                .because(format!("{} has no pull request {number}", self.url))
                .hint("check the number; one made from a fork belongs to the repository that it was sent to")
        })?;
        let base = match (wanted, &values(&base_ref)[..]) {
            (Some(branch), [.., commit]) => Some((branch, *commit)),
            (None, [target, commit]) => target.strip_prefix("ref: refs/heads/").zip(Some(*commit)),
            _ => None,
        };
        Ok(Pull { number, head: head.into(), base: base.map(|(branch, commit)| (branch.into(), commit.into())) })
    }

    pub fn unreachable(&self, number: u32, cause: Failure) -> Failure {
        let hint = cause.hint.clone().unwrap_or_else(|| format!("check that `git ls-remote {}` works here", self.url));
        FailureKind::Sync.because(format!("cannot fetch pull request {number} from {}: {cause}", self.url)).hint(hint)
    }

    /// Git in another checkout, with the access that it has in the user's.
    pub fn git_at(&self, root: &Path) -> Result<Git> {
        let git = self.git.at(root);
        let known = git.settings()?;
        let missing = (self.settings.iter())
            .filter(|setting| ACCESS.iter().any(|start| setting.0.starts_with(start)) && !known.contains(setting));
        let git = missing.fold(git, |git, (key, value)| git.with_setting(key, value));
        // Large files that the user has, pushed or not, need no download.
        Ok(match self.local_clone.as_ref().map(|own| own.common_dir.join("lfs")).filter(|store| store.is_dir()) {
            Some(store) => git.with_setting("lfs.storage", store),
            None => git,
        })
    }

    /// The keys and URLs of the submodules that the user has initialised in the same project.
    pub fn submodules(&self) -> impl Iterator<Item = &(String, String)> {
        let is_url = |key: &str| key.starts_with("submodule.") && key.ends_with(".url");
        self.settings.iter().filter(move |(key, _)| self.local_clone.is_some() && is_url(key))
    }
}

/// A remote of the user's is best, since it has the protocol that their credentials are for. Next is its neighbour.
fn choose_url(name: &PullName, remotes: &[(&str, &str)]) -> Option<String> {
    let Some(repository) = &name.repository else {
        return remotes.iter().find(|(remote, _)| *remote == "origin").map(|(_, url)| (*url).to_owned());
    };
    let site = name.site.as_deref();
    let known = remotes.iter().filter_map(|(_, url)| Some((*url, split_repository(url)?)));
    let known = known.filter(|(url, _)| site.is_none_or(|site| host(url).eq_ignore_ascii_case(host(site))));
    if let Some((url, _)) = known.clone().find(|(_, (_, path))| path.eq_ignore_ascii_case(repository)) {
        return Some(url.to_owned());
    }
    let mut neighbours = known.filter(|(url, _)| site.is_some() || host(url).contains("github"));
    Some(match neighbours.next() {
        Some((_, (start, _))) => format!("{start}{repository}.git"),
        None => format!("{}/{repository}.git", site.unwrap_or(GITHUB)),
    })
}

fn project(url: &str) -> &str {
    url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).next().unwrap_or_default()
}

fn host(url: &str) -> &str {
    let authority = url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next().unwrap_or_default();
    authority.rsplit('@').next().and_then(|address| address.split(':').next()).unwrap_or_default()
}

fn without_credentials(url: &str) -> String {
    let Some((scheme @ ("http" | "https"), rest)) = url.split_once("://") else { return url.to_owned() };
    let start = rest.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_own_way_to_a_repository_is_preferred() {
        let cases = [
            ("7", "git@github.com:me/app.git", "git@github.com:me/app.git"),
            ("Me/App#7", "ssh://git@forge:2222/me/app", "ssh://git@forge:2222/me/app"),
            ("acme/app#7", "git@github.com:me/app.git", "git@github.com:acme/app.git"),
            ("acme/app#7", "https://github.example.com/me/app/", "https://github.example.com/acme/app.git"),
            ("acme/app#7", "git@forge:me/app.git", "https://github.com/acme/app.git"),
            ("https://forge/acme/app/pulls/7", "git@forge:me/app.git", "git@forge:acme/app.git"),
            ("https://forge/me/app/pulls/7", "git@github.com:me/app.git", "https://forge/me/app.git"),
        ];
        for (name, origin, expected) in cases {
            assert_eq!(choose_url(&name.parse().unwrap(), &[("origin", origin)]).unwrap(), expected, "{name}");
        }
    }
}
