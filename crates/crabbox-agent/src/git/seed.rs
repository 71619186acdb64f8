//! Files from the origin, for a box that can reach it. It is only a head start: the upload goes on beside it, and
//! whichever ends first wins.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crabbox_tree::{Digest, Root, sys};
use crabbox_wire::{CatFile, Oid};
use rustix::process::{Pid, Signal, kill_process_group};

const FETCH: &str = r#"
git init --quiet --bare "$1" . || exit
[ "$(git rev-parse --quiet --verify refs/seed)" = "$3" ] ||
  exec git -c gc.auto=0 -c maintenance.auto=false fetch --quiet --depth=1 --no-tags -- "$2" "+$3:refs/seed"
"#;

pub struct Seed {
    cache: PathBuf,
    fetch: Child,
}

/// The origin's cache, which all workspaces under a work root share.
pub fn cache(workdir: &Root, url: &str) -> PathBuf {
    let work_root = workdir.path().ancestors().nth(2).unwrap_or(workdir.path());
    crate::cache::folder(work_root, crabbox_wire::Cache::Git).join(Digest::of(url.as_bytes()).short())
}

impl Seed {
    pub fn start(cache: PathBuf, url: &str, commit: Oid) -> Option<Self> {
        sys::make_private(&cache).ok()?;
        let format = if commit.as_bytes().len() == 32 { "--object-format=sha256" } else { "--quiet" };
        let mut command = command(&cache, "sh");
        command.args(["-c", FETCH, "sh", format, url, &commit.to_string()]).stdin(Stdio::null()).stdout(Stdio::null());
        Some(Self { fetch: command.process_group(0).spawn().ok()?, cache })
    }

    /// Whether the fetch has succeeded; none while it is under way.
    pub fn outcome(&mut self, patience: Duration) -> Option<bool> {
        let deadline = Instant::now() + patience;
        loop {
            match self.fetch.try_wait() {
                Ok(None) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(5)),
                Ok(status) => return status.map(|status| status.success()),
                Err(_) => return Some(false),
            }
        }
    }

    /// Gives `take` the position and content of each of these blobs that was fetched.
    pub fn read(&self, ids: &[Oid], mut take: impl FnMut(usize, &mut dyn Read) -> io::Result<()>) -> io::Result<()> {
        let reader = command(&self.cache, "git")
            .args(["cat-file", "--batch", "--buffer"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        let Ok(mut reader) = reader else { return Ok(()) };
        let (mut input, output) = reader.stdin.take().zip(reader.stdout.take()).expect("both are piped");
        let asked = Oid::lines(ids);
        std::thread::spawn(move || input.write_all(&asked));
        let mut output = CatFile::new(BufReader::with_capacity(1 << 20, output));
        // What Git cannot give, the client is asked for.
        let read = (0..ids.len()).try_for_each(|position| match output.next_object() {
            Ok(Some(_)) => take(position, &mut output),
            Ok(None) | Err(_) => Ok(()),
        });
        drop(output);
        reader.wait().and(read)
    }
}

impl Drop for Seed {
    fn drop(&mut self) {
        if matches!(self.fetch.try_wait(), Ok(None)) {
            // Git removes its temporary files on this signal.
            let _ = kill_process_group(Pid::from_child(&self.fetch), Signal::TERM).map(|()| self.fetch.wait());
        }
    }
}

/// Nothing that it starts may ask anybody anything.
fn command(cache: &Path, program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(cache).stderr(Stdio::null()).envs([
        ("GIT_DIR", "."),
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GIT_ASKPASS", ""),
        ("GCM_INTERACTIVE", "never"),
        ("GIT_SSH_COMMAND", "ssh -oBatchMode=yes -oConnectTimeout=5"),
        ("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file"),
    ]);
    command
}
