//! Recognises credentials by the name they travel under, so that recordings can leave them out and still match.

use std::ops::Range;

pub const REDACTED: &str = "REDACTED";

/// Whether a header, query parameter or JSON key of this name holds a credential.
pub fn is_credential(name: &str) -> bool {
    const ENDINGS: [&str; 13] = [
        "apikey",
        "accesskey",
        "privatekey",
        "secretkey",
        "authorization",
        "cookie",
        "credential",
        "credentials",
        "passwd",
        "password",
        "secret",
        "signature",
        "token",
    ];
    const LAST_WORDS: [&str; 7] = ["auth", "jwt", "key", "pwd", "session", "sessionid", "sig"];
    let name = name.to_ascii_lowercase();
    let joined = name.replace(['-', '_'], "");
    ENDINGS.iter().any(|ending| joined.ends_with(ending))
        || name.rsplit(['-', '_', '.']).next().is_some_and(|word| LAST_WORDS.contains(&word))
}

/// Where `url` holds credentials: its user information, and the values of parameters named like one.
pub fn in_url(url: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let query = url.find(['?', '#']).unwrap_or(url.len());
    if let Some(authority) = url[..query].find("://").map(|scheme| scheme + 3) {
        let path = url[authority..query].find('/').map_or(query, |length| authority + length);
        found.extend(url[authority..path].rfind('@').map(|length| authority..authority + length));
    }
    let mut start = query;
    for parameter in url[query..].split(['?', '&', '#']) {
        if let Some((name, _)) = parameter.split_once('=').filter(|(name, _)| is_credential(name)) {
            found.push(start + name.len() + 1..start + parameter.len());
        }
        start += parameter.len() + 1;
    }
    found
}

pub fn redact_url(url: &str) -> String {
    let mut redacted = url.to_owned();
    for range in in_url(url).into_iter().rev() {
        redacted.replace_range(range, REDACTED);
    }
    redacted
}
