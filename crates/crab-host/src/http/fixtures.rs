//! Arranged responses, matched by method and exact URL.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::Duration;

use super::{Request, Response, credentials};

/// Comparing URLs is quadratic in their length, and a typo shows well before this many characters.
const COMPARED_CHARS: usize = 512;

#[derive(Clone, Debug)]
pub struct Fixture {
    /// In upper case.
    pub method: String,
    pub url: String,
    /// An error replays a live request that failed.
    pub reply: Result<Response, String>,
    pub delay: Duration,
}

/// Several fixtures for one request are served in order, and the last one repeats.
#[derive(Debug, Default)]
pub struct Fixtures(BTreeMap<String, Vec<Fixture>>);

/// How often each request has been answered in this chain.
pub type Served = HashMap<String, usize>;

impl FromIterator<Fixture> for Fixtures {
    fn from_iter<I: IntoIterator<Item = Fixture>>(fixtures: I) -> Self {
        let mut by_request = BTreeMap::<_, Vec<_>>::new();
        for fixture in fixtures {
            by_request.entry(request_line(&fixture.method, &fixture.url)).or_default().push(fixture);
        }
        Self(by_request)
    }
}

impl Fixtures {
    pub fn iter(&self) -> impl Iterator<Item = &Fixture> {
        self.0.values().flatten()
    }

    pub(super) fn serve(&self, request: &Request, served: &mut Served) -> Option<&Fixture> {
        let find = |url: &str| self.0.get_key_value(&request_line(&request.method, url));
        let (line, fixtures) = find(&request.url).or_else(|| find(&credentials::redact_url(&request.url)))?;
        let count = served.entry(line.clone()).or_default();
        *count += 1;
        fixtures.get(*count - 1).or(fixtures.last())
    }

    pub(super) fn explain(&self, request: Request) -> Unarranged {
        let request = request_line(&request.method, &credentials::redact_url(&request.url));
        let start = |line: &str| line.chars().take(COMPARED_CHARS).collect::<String>();
        let nearest = self.0.keys().min_by_key(|line| strsim::levenshtein(&start(line), &start(&request))).cloned();
        Unarranged { request, nearest }
    }
}

fn request_line(method: &str, url: &str) -> String {
    format!("{method} {url}")
}

#[derive(Debug)]
pub struct Unarranged {
    request: String,
    nearest: Option<String>,
}

impl fmt::Display for Unarranged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unarranged HTTP request: {}; ", self.request)?;
        match &self.nearest {
            Some(nearest) => write!(f, "the nearest fixture is {nearest}"),
            None => f.write_str("there are no fixtures: add one to a case's `http`, or pass --live-http"),
        }
    }
}
