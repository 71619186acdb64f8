use std::fmt;

use serde_json::Value;

/// What a program printed and how it ended. The checks chain, and show all of it when they fail.
pub struct Outcome {
    /// The exit code, or minus the signal that killed it.
    pub code: Option<i32>,
    /// Stdout exactly.
    pub bytes: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
    pub(crate) line: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit {code} from {self:?}");
        self
    }

    /// Stdout is exactly `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.bytes == text.as_bytes(), "expected stdout {text:?} from {self:?}");
        self
    }

    /// Stderr contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr of {self:?}");
        self
    }

    /// Neither stream contains `text`.
    #[track_caller]
    pub fn omits(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "unexpected {text:?} from {self:?}");
        self
    }

    /// Stdout, which must be JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// The id of the lease that `warmup` printed.
    #[track_caller]
    pub fn lease(&self) -> String {
        let id = self.stdout.strip_prefix("leased ").and_then(|rest| rest.split(' ').next());
        id.unwrap_or_else(|| panic!("no lease in {self:?}")).into()
    }

    /// It exited with `code` and one error, whose message or hint holds each of `words` in any letter case.
    #[track_caller]
    pub fn fails(self, code: i32, words: &[&str]) -> Self {
        let errors = self.stderr.lines().filter(|line| line.starts_with("error: ")).count();
        assert!(errors == 1, "expected one error from {self:?}");
        let message = self.stderr.split_once("error: ").unwrap_or_default().1.to_lowercase();
        for word in words {
            assert!(message.contains(&word.to_lowercase()), "expected {word:?} in the error from {self:?}");
        }
        self.exits(code)
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { line, code, stdout, stderr, .. } = self;
        write!(f, "{line:.500}\nexit: {code:?}\n--- stdout\n{stdout:.3000}\n--- stderr\n{stderr:.3000}")
    }
}
