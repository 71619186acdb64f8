//! Fetches a page and returns it as Markdown.

use crab_sdk::{Result, http, tool};
use htmd::HtmlToMarkdown;

/// Conversion time grows with the page, so refusing large ones is what makes a budget possible.
const MAX_PAGE_BYTES: usize = 256 * 1024;

#[tool]
fn read(url: String) -> Result<String> {
    let page = http::get(&url)?;
    if page.status != 200 {
        return Err(format!("{url} answered with status {}", page.status).into());
    }
    convert(String::from_utf8_lossy(&page.body).into_owned())
}

#[tool]
fn convert(html: String) -> Result<String> {
    if html.len() > MAX_PAGE_BYTES {
        return Err(format!("page too large: {} bytes, and the limit is {MAX_PAGE_BYTES}", html.len()).into());
    }
    Ok(HtmlToMarkdown::builder().skip_tags(vec!["head", "script", "style"]).build().convert(&html)?)
}
