//! The `NAME=value` lines of a `.env` file or a shell profile. Nothing in it is run or expanded.

use crabbox_config::is_variable_name;

pub struct Assignment {
    pub line: usize,
    pub name: String,
    /// The error says why it cannot be taken as it is written.
    pub value: Result<String, &'static str>,
}

pub fn parse(text: &str) -> Vec<Assignment> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    let (mut lines, mut assignments) = ((1..).zip(lines), Vec::new());
    while let Some((line, text)) = lines.next() {
        let Some((left, right)) = text.split_once('=') else { continue };
        let name = match left.split_whitespace().collect::<Vec<_>>()[..] {
            [name] | ["export", name] if is_variable_name(name.as_bytes()) => name.to_owned(),
            _ => continue,
        };
        let value = if let Some(quote @ ('"' | '\'')) = right.trim_start().chars().next() {
            let (mut written, mut ahead) = (right.to_owned(), lines.clone());
            // A quote may stay open over several lines, as it does around a private key.
            let mut words = shlex::split(&written);
            while let Some((_, more)) = words.is_none().then(|| ahead.next()).flatten() {
                written.extend(["\n", more]);
                words = more.contains(quote).then(|| shlex::split(&written)).flatten();
            }
            lines = if words.is_some() { ahead } else { lines };
            words.and_then(|words| words.into_iter().next()).ok_or("its quote is not closed")
        } else {
            let comment = right.find(" #").into_iter().chain(right.find("\t#")).min();
            Ok(right[..comment.unwrap_or(right.len())].trim().to_owned())
        };
        let value = match value {
            Ok(value) if value.contains("$(") || value.contains('`') => Err("it would need a command to be run"),
            Ok(value) if value.contains('\0') => Err("it holds a NUL byte"),
            value => value,
        };
        assignments.push(Assignment { line, name, value });
    }
    assignments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_read_as_people_write_them() {
        let text = "# note\r\n\r\nexport A=1 # why\r\n B = two words \rC='a # b' # it's\nD=\"x\\\"y\"\nE=\nF=a#b=c\n\
            if [ x = y ]; then\nG=\"one\ntwo\"\nH=$(id)\nI=\"open\nJ=last";
        let read: Vec<_> =
            parse(text).into_iter().map(|it| format!("{}={}", it.name, it.value.unwrap_or("!".into()))).collect();
        assert_eq!(
            read,
            ["A=1", "B=two words", "C=a # b", "D=x\"y", "E=", "F=a#b=c", "G=one\ntwo", "H=!", "I=!", "J=last"]
        );
    }
}
