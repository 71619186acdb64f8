//! A step's output, line by line: workflow commands are obeyed, and the rest is shown masked.

use crabbox_secrets::{Masker, Secrets};

/// A longer line is shown in parts, and is no command.
const LONGEST_LINE: usize = 1 << 20;

pub enum Effect {
    Env(String, String),
    Path(String),
    Output(String, String),
    State(String, String),
}

pub struct Log<'a> {
    say: &'a mut dyn FnMut(&str),
    secrets: Secrets,
    line: Vec<u8>,
    /// For the rest of a line that has been cut, perhaps through a secret.
    cut: Option<Masker>,
    /// Commands are text until this one comes.
    stopped_until: Option<String>,
    effects: Vec<Effect>,
}

impl<'a> Log<'a> {
    pub fn new(secrets: &[String], say: &'a mut dyn FnMut(&str)) -> Self {
        let mut log = Self {
            say,
            secrets: Secrets::default(),
            line: Vec::new(),
            cut: None,
            stopped_until: None,
            effects: Vec::new(),
        };
        secrets.iter().for_each(|secret| log.add_mask(secret));
        log
    }

    pub fn say(&mut self, line: &str) {
        let masked = self.mask(line);
        (self.say)(&masked);
    }

    pub fn hides(&self, text: &str) -> bool {
        self.secrets.are_in(text)
    }

    pub fn mask(&self, text: &str) -> String {
        self.secrets.mask(text)
    }

    pub fn push(&mut self, bytes: &[u8]) {
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(part);
            if part.ends_with(b"\n") {
                self.end_line();
            } else if self.line.len() > LONGEST_LINE {
                let shown =
                    self.cut.get_or_insert_default().push(&self.secrets, &std::mem::take(&mut self.line), false);
                (self.say)(&String::from_utf8_lossy(&shown));
            }
        }
    }

    /// What the process asked for.
    pub fn end_process(&mut self) -> Vec<Effect> {
        if !self.line.is_empty() || self.cut.is_some() {
            self.end_line();
        }
        self.stopped_until = None;
        std::mem::take(&mut self.effects)
    }

    /// Output is masked a line at a time, so each line of a value counts by itself.
    fn add_mask(&mut self, value: &str) {
        self.secrets.extend(value.split(['\r', '\n']).map(|line| line.trim().into()));
    }

    fn end_line(&mut self) {
        let bytes = std::mem::take(&mut self.line);
        if let Some(mut masker) = self.cut.take() {
            let shown = masker.push(&self.secrets, &bytes, true);
            return (self.say)(String::from_utf8_lossy(&shown).trim_end_matches(['\r', '\n']));
        }
        let text = String::from_utf8_lossy(&bytes);
        let line = text.trim_end_matches(['\r', '\n']);
        let command = line.trim_start().strip_prefix("::").and_then(|rest| rest.split_once("::"));
        // The older spelling, which `setup-node` and its like still use.
        let command = command.or_else(|| line.strip_prefix("##[")?.split_once(']'));
        if !command.is_some_and(|(head, data)| self.obey(head, &unescape(data))) {
            self.say(line);
        }
    }

    /// Says whether it was a command.
    fn obey(&mut self, head: &str, data: &str) -> bool {
        let (command, properties) = head.split_once(' ').unwrap_or((head, ""));
        if self.stopped_until.is_some() {
            return self.stopped_until.take_if(|token| token == command).is_some();
        }
        let property = |key| properties.split(',').find_map(|pair| pair.trim().strip_prefix(key));
        let property = |key| property(key).map(|value| unescape(&value.replace("%3A", ":").replace("%2C", ",")));
        match (command.to_lowercase().as_str(), property("name=")) {
            ("add-mask", _) => self.add_mask(data),
            ("set-output", Some(name)) => self.effects.push(Effect::Output(name, data.into())),
            ("save-state", Some(name)) => self.effects.push(Effect::State(name, data.into())),
            ("stop-commands", _) => self.stopped_until = Some(data.into()),
            ("group", _) => self.say(data),
            (level @ ("error" | "warning" | "notice"), _) => {
                let place = [property("file="), property("line="), property("title=")];
                self.say(&format!(
                    "{level}: {}{data}",
                    String::from_iter(place.iter().flatten().map(|it| format!("{it}: ")))
                ));
            }
            ("set-env" | "add-path", _) => self.say(&format!("warning: ::{command} is disabled, as on GitHub")),
            ("debug" | "endgroup" | "echo" | "add-matcher" | "remove-matcher", _) => {}
            _ => return false,
        }
        true
    }
}

fn unescape(text: &str) -> String {
    text.replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_overlaps_itself_is_masked_whole() {
        assert_eq!(Log::new(&["abab".into()], &mut |_| ()).mask("an ababab here"), "an *** here");
    }

    #[test]
    fn a_secret_is_masked_where_a_long_line_is_cut() {
        let (filler, mut shown) = (".".repeat(LONGEST_LINE), String::new());
        let mut say = |line: &str| shown += line;
        let mut log = Log::new(&["sesame".into()], &mut say);
        [&filler, "ses", "ame!\n"].iter().for_each(|part| log.push(part.as_bytes()));
        assert_eq!(shown.strip_prefix(&filler), Some("***!"));
    }
}
