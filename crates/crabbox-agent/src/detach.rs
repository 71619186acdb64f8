//! Whether a command can outlive its connection here, and what is left of one that did.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use crabbox_tree::sys;
use crabbox_wire::{FailureKind, Input, Output, Result, frame};

use crate::supervisor;

/// An error says what stands in the way, and its hint the fix.
pub fn check(work_root: &Path) -> Result<()> {
    let refuse = |why: &str, fix: &str| {
        Err(FailureKind::Usage.because(format!("a detached command could not be reached again: {why}")).hint(fix))
    };
    sys::make_private(work_root)?;
    if let Err(error) = supervisor::probe(work_root) {
        return refuse(
            &format!("a socket in {} fails ({error})", work_root.display()),
            "allow Unix sockets there, or choose another workRoot",
        );
    }
    if std::fs::read_to_string("/proc/1/comm").is_ok_and(|name| name.trim() == "bwrap") {
        return refuse(
            "this sandbox ends every process when the caller exits",
            "run outside the sandbox, or on another host",
        );
    }
    if std::env::var_os("XDG_SESSION_ID").is_some() && logind_kills() {
        return refuse(
            "systemd ends a session's processes at logout",
            "add this user to KillExcludeUsers in logind.conf",
        );
    }
    Ok(())
}

fn logind_kills() -> bool {
    let drop_ins = Path::new("/etc/systemd/logind.conf.d").read_dir().into_iter().flatten().flatten();
    let mut files: Vec<PathBuf> = drop_ins.map(|file| file.path()).collect();
    files.sort();
    files.insert(0, "/etc/systemd/logind.conf".into());
    let text: String =
        files.iter().filter_map(|path| std::fs::read_to_string(path).ok()).map(|text| text + "\n").collect();
    let last =
        |key: &str| text.lines().filter_map(|line| line.trim().strip_prefix(key)?.trim().strip_prefix('=')).next_back();
    let user = std::env::var("USER").unwrap_or_default();
    last("KillUserProcesses").is_some_and(|value| matches!(value.trim(), "yes" | "true" | "on" | "1"))
        && !last("KillExcludeUsers").unwrap_or("root").split_whitespace().any(|excluded| excluded == user)
}

/// Stands in for the supervisor of a run that has ended, from the output that it saved.
pub fn replay(saved: File, seen: u64, [mut input, mut output]: [File; 2]) -> io::Result<()> {
    let (mut saved, mut frames, mut offset) = (BufReader::new(saved), frame::Reader::default(), 0);
    loop {
        let message = frames.read(&mut saved)?;
        match &message {
            Output::Data(_, bytes) => offset += bytes.len() as u64,
            Output::Skipped(to) => offset = *to,
            Output::Ending(_) => {
                frame::write(&mut output, &message)?;
                continue;
            }
            _ => break frame::write(&mut output, &message)?,
        }
        if offset > seen {
            output.write_all(&frame::encode(&message, frame::FAST))?;
        }
    }
    while !matches!(frame::read(&mut input)?, Input::Finish) {}
    Ok(())
}
