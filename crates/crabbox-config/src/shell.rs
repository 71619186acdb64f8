//! Text that may reach a shell, a path or another program's arguments.

/// Whether it has only ASCII letters, digits and `marks`. Empty text has.
pub fn is_made_of(text: &str, marks: &str) -> bool {
    text.chars().all(|character| character.is_ascii_alphanumeric() || marks.contains(character))
}

/// Whether a shell could assign to it.
pub fn is_variable_name(name: &[u8]) -> bool {
    name.first().is_some_and(|first| !first.is_ascii_digit())
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}

/// One word for a POSIX shell, always in single quotes.
pub fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
