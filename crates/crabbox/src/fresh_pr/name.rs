//! The ways to name a pull request.

use std::str::FromStr;

use crate::git::is_word;

#[derive(Clone, Debug, PartialEq)]
pub struct PullName {
    /// Such as `https://github.com`, if a URL was given.
    pub site: Option<String>,
    /// `owner/repo`, unless origin's is meant.
    pub repository: Option<String>,
    pub number: u32,
}

impl FromStr for PullName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let name = match text.split_once("://") {
            Some((scheme @ ("http" | "https"), rest)) => from_url(scheme, rest),
            Some(_) => None,
            None => match text.rsplit_once('#').unwrap_or(("", text)) {
                ("", number) => named(None, None, number),
                (repository, number) => repository.split_once('/').and_then(|parts| named(None, Some(parts), number)),
            },
        };
        name.ok_or("write `owner/repo#123`, `https://github.com/owner/repo/pull/123`, or `123` for origin's")
    }
}

fn from_url(scheme: &str, rest: &str) -> Option<PullName> {
    match rest.split(['?', '#']).next()?.split('/').collect::<Vec<_>>()[..] {
        [host, owner, repo, "pull" | "pulls", number, ..] if host.split(':').all(is_word) => {
            named(Some(format!("{scheme}://{host}")), Some((owner, repo)), number)
        }
        _ => None,
    }
}

fn named(site: Option<String>, repository: Option<(&str, &str)>, number: &str) -> Option<PullName> {
    let repository = match repository {
        Some((owner, repo)) if is_word(owner) && is_word(repo) => {
            Some(format!("{owner}/{}", repo.strip_suffix(".git").unwrap_or(repo)))
        }
        Some(_) => return None,
        None => None,
    };
    Some(PullName { site, repository, number: number.parse().ok().filter(|&number| number > 0)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_read() {
        let forms = [
            ("12", None, None),
            ("#12", None, None),
            ("acme/app.js#12", None, Some("acme/app.js")),
            ("https://github.com/acme/app/pull/12", Some("https://github.com"), Some("acme/app")),
            ("https://github.com/acme/app/pull/12#issuecomment-3", Some("https://github.com"), Some("acme/app")),
            ("http://forge:3000/acme/app/pulls/12/files?w=1", Some("http://forge:3000"), Some("acme/app")),
        ];
        for (text, site, repository) in forms {
            let expected = PullName { site: site.map(Into::into), repository: repository.map(Into::into), number: 12 };
            assert_eq!(text.parse(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        let urls = ["https://github.com/acme/app/issues/1", "ext::sh://a/b/c/pull/1", "https://me:pw@host/a/b/pull/1"];
        for text in
            ["", "0", "-1", "acme/app", "app#1", "a/b/c#1", "../app#1", "a b/c#1", "a/b#1x"].into_iter().chain(urls)
        {
            assert!(text.parse::<PullName>().is_err(), "{text}");
        }
    }
}
