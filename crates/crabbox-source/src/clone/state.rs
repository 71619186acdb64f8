//! One repository's state, as the files and index entries that the box writes.

use crabbox_tree::RelPath;
use crabbox_wire::{IndexEntry, Oid, RepoState};
use itertools::Itertools;

use super::history::History;
use crate::Listing;
use crate::repo::Repo;

/// The settings that travel. They change what Git answers, and none of them names a program.
const SETTINGS: &str = "core.autocrlf core.eol core.safecrlf core.filemode core.symlinks core.quotepath core.whitespace \
    user.name user.email diff.renames diff.algorithm diff.noprefix diff.ignoresubmodules status.showuntrackedfiles \
    status.renames";

const GLOBAL_ATTRIBUTES: &str = "crabbox/attributes";

const FLAGS: u32 = IndexEntry::STAGE | IndexEntry::ASSUME_VALID | IndexEntry::INTENT_TO_ADD | IndexEntry::SKIP_WORKTREE;

pub fn describe(path: &RelPath, repo: &Repo, history: &History, listing: &Listing, hides_renames: bool) -> RepoState {
    let symbolic = |name: &Vec<u8>| [b"ref: ", &name[..], b"\n"].concat();
    let packed = history.refs.iter().flat_map(|(name, id)| [format!("{id} ").as_bytes(), name, b"\n"].concat());
    let files = [
        ("HEAD", history.branch.as_ref().map_or_else(|| Oid::lines(&history.head), symbolic)),
        ("packed-refs", packed.collect()),
        ("refs/remotes/origin/HEAD", history.origin_head.as_ref().map(symbolic).unwrap_or_default()),
        ("shallow", Oid::lines(&history.shallow)),
        ("MERGE_HEAD", Oid::lines(&history.merge_heads)),
        ("info/exclude", [&repo.exclude_text[..], b"/.crabbox/env/\n/.crabbox/scripts/\n"].concat()),
        ("info/attributes", repo.own_attributes.clone()),
        // These rank below `.gitattributes` and the former above, so they cannot share a file.
        (GLOBAL_ATTRIBUTES, repo.global_attributes.clone()),
        ("crabbox/config", config(repo, history, hides_renames)),
    ];
    let files = files.into_iter().filter(|(_, bytes)| !bytes.is_empty());
    RepoState {
        path: path.clone(),
        files: files.filter_map(|(name, bytes)| Some((RelPath::new(name.as_bytes())?, bytes.into()))).collect(),
        head_tree: history.trees.last().copied(),
        staged: staged(path, repo, listing),
        uses_lfs: repo.config.get("filter.lfs.clean").is_some(),
        unstaged: Vec::new(),
    }
}

/// The origin's URL, and whether a password or token had to be taken out of it.
pub fn origin_url(repo: &Repo) -> Option<(String, bool)> {
    let url = std::str::from_utf8(repo.config.get("remote.origin.url")?).ok()?;
    let Some((scheme, rest)) = url.split_once("://") else { return Some((url.to_owned(), false)) };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    // Over ssh the user is only a name, but over HTTP it is often the token itself.
    let host = authority
        .rsplit_once('@')
        .filter(|(user, _)| scheme != "ssh" || user.contains(':'))
        .map_or(authority, |(_, host)| host);
    let clean = format!("{scheme}://{host}{}", path.split('?').next().unwrap_or_default());
    Some((clean.clone(), clean != url))
}

fn staged(repo_root: &RelPath, repo: &Repo, listing: &Listing) -> Vec<(RelPath, Vec<IndexEntry>)> {
    let is_listed = |path: &[u8]| repo_root.join(path).is_ok_and(|path| listing.files().contains_key(&path));
    let differs = |(path, entry): &(&[u8], &gix_index::Entry)| {
        let flags = entry.flags.bits();
        flags & (FLAGS & !IndexEntry::SKIP_WORKTREE) != 0
            || repo.is_staged(path)
            || (flags & IndexEntry::SKIP_WORKTREE != 0 && is_listed(path))
    };
    let entries = repo.tracked().iter().filter(differs).chunk_by(|(path, _)| *path);
    let convert = |(_, entry): (_, &gix_index::Entry)| {
        Some(IndexEntry {
            id: Oid::new(entry.id.as_bytes())?,
            mode: entry.mode.bits(),
            flags: entry.flags.bits() & FLAGS,
        })
    };
    let present = entries.into_iter().map(|(path, stages)| (path, stages.filter_map(convert).collect_vec()));
    let removed = repo
        .staged
        .iter()
        .flatten()
        .filter(|path| repo.tracked().get(path).is_none())
        .map(|path| (&path[..], Vec::new()));
    present.chain(removed).filter_map(|(path, entries)| Some((RelPath::new(path)?, entries))).collect()
}

fn config(repo: &Repo, history: &History, hides_renames: bool) -> Vec<u8> {
    let branch = history.branch.as_ref().and_then(|name| std::str::from_utf8(name.strip_prefix(b"refs/heads/")?).ok());
    let url = origin_url(repo).map(|(url, _)| ("remote.origin.url".to_owned(), url.into_bytes()));
    // A branch's remote may be a URL, with a token in it.
    let remote = branch
        .and_then(|branch| std::str::from_utf8(repo.config.get(&format!("branch.{branch}.remote"))?).ok())
        .filter(|remote| {
            matches!(*remote, "origin" | ".") || repo.config.get(&format!("remote.{remote}.fetch")).is_some()
        });
    let of_branch = branch
        .filter(|_| remote.is_some())
        .into_iter()
        .flat_map(|branch| ["remote", "merge"].map(|name| format!("branch.{branch}.{name}")));
    let refspecs = ["origin"].into_iter().chain(remote).dedup().flat_map(|remote| {
        let key = format!("remote.{remote}.fetch");
        repo.config.all(&key).iter().map(move |refspec| (key.clone(), refspec.clone()))
    });
    let attributes = (!repo.global_attributes.is_empty())
        .then(|| ("core.attributesfile".to_owned(), format!(".git/{GLOBAL_ATTRIBUTES}").into_bytes()));
    let renames = ["status.renames", "diff.renames"].into_iter().filter(|_| hides_renames);
    let renames = renames.map(|key| (key.to_owned(), b"false".to_vec()));
    let copied = SETTINGS
        .split(' ')
        .map(str::to_owned)
        .chain(of_branch)
        .filter_map(|key| Some((key.clone(), repo.config.get(&key)?.to_vec())));
    let abbreviation =
        (history.abbreviation > 0).then(|| ("core.abbrev".to_owned(), history.abbreviation.to_string().into_bytes()));
    let settings = copied.chain(refspecs).chain(url).chain(abbreviation).chain(attributes).chain(renames);
    settings.flat_map(|(key, value)| section(&key, &value)).collect()
}

/// One setting in Git's config syntax, under a heading of its own.
fn section(key: &str, value: &[u8]) -> Vec<u8> {
    let (sections, name) = key.rsplit_once('.').unwrap_or_default();
    let heading = match sections.split_once('.') {
        Some((section, sub)) => [section.as_bytes(), b" ", &quote(sub.as_bytes())].concat(),
        None => sections.into(),
    };
    [b"[", &heading[..], b"]\n\t", name.as_bytes(), b" = ", &quote(value), b"\n"].concat()
}

fn quote(text: &[u8]) -> Vec<u8> {
    let escaped = text.iter().flat_map(|byte| match byte {
        b'"' | b'\\' => vec![b'\\', *byte],
        b'\n' => b"\\n".to_vec(),
        _ => vec![*byte],
    });
    [&b"\""[..], &escaped.collect_vec(), b"\""].concat()
}
