//! Reads what a command leaves behind, and writes proof of it. Nothing here knows of boxes: bytes come in, and values
//! go out.
//!
//! ```
//! use crabbox_evidence::junit;
//! use crabbox_records::Secrets;
//!
//! let report = br#"<testsuite name="cart"><testcase name="adds"><failure message="2 is not 3"/></testcase></testsuite>"#;
//! let results = junit::parse("junit.xml", report, &Secrets::default())?;
//! assert_eq!((results.tests, results.failed[0].message.as_str()), (1, "2 is not 3"));
//! # Ok::<(), junit::Error>(())
//! ```

mod archive;
pub mod junit;
mod phases;
mod proof;
mod schema;
mod signer;

pub use archive::Archive;
pub use phases::PhaseScanner;
pub use proof::Proof;
pub use schema::Schema;
pub use signer::Signer;

/// A file's text: UTF-8, unless a byte order mark says otherwise.
pub fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Text less its colours and other terminal controls.
pub fn plain(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string().replace("\r\n", "\n").replace('\r', "\n")
}
