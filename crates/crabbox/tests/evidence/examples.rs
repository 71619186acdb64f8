//! The examples in the docs and in `--help` use only commands, flags and keys that exist.

use std::fs;
use std::path::Path;

use crabbox_testbed::Checkout;

use crate::fixture::{Mode, USER_CONFIG};

/// The fenced blocks of one language, in the README and the manual.
fn blocks(language: &str) -> Vec<String> {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = fs::read_dir(repository.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages =
        pages.filter(|path| path.extension().is_some_and(|it| it == "md")).chain([repository.join("README.md")]);
    let text = String::from_iter(pages.map(|page| fs::read_to_string(page).unwrap()));
    text.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap().into()).collect()
}

/// The help of a command and of all below it.
fn helps(user: &Checkout, command: &[&str]) -> String {
    let help = user.crabbox(&[command, &["--help"]].concat()).succeeds().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line[2..].split(' ').next()).filter(|name| !["", "help"].contains(name));
    String::from_iter(names.map(|name| helps(user, &[command, &[name]].concat()))) + &help
}

/// The arguments of an example that are crabbox's own: no remark, redirection or command for the box.
fn arguments(line: &str) -> Option<Vec<String>> {
    let example = line.trim().strip_prefix("crabbox ")?.split("  ").next()?;
    let is_own = |word: &String| !["--", "|"].contains(&word.as_str()) && !word.starts_with(['<', '>']);
    // What the shell fills in is always a run's id.
    let filled = |word: String| if word.starts_with('$') { "run_0123456789ab".into() } else { word };
    Some(shlex::split(example)?.into_iter().take_while(is_own).map(filled).collect())
}

#[test]
fn every_command_line_is_understood() {
    let bed = Mode::Local.bed();
    let user = bed.home();
    // Should an example get past the parser, it ends here.
    user.write(USER_CONFIG, "broken: [");
    let text = blocks("sh").concat() + &helps(&user, &[]);
    let examples = Vec::from_iter(text.lines().filter_map(arguments));
    assert!(examples.len() > 100, "{examples:?}");
    for mut words in examples {
        println!("{words:?}");
        words.push("--help".into());
        assert!(user.crabbox(&words).succeeds().stdout.contains("Usage:"));
    }
}

#[test]
fn every_config_is_read_without_a_warning() {
    let (bed, app) = Mode::Local.app();
    let configs = blocks("yaml");
    assert!(configs.len() > 5, "{configs:?}");
    for config in configs {
        println!("{config}");
        bed.home().write(USER_CONFIG, config);
        app.crabbox(&["config", "show"]).succeeds().omits("warning");
    }
}
