//! The box's login environment, read once for each connection. It stays in memory, since it may hold secrets.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crabbox_tree::{Stamp, sys};
use crabbox_wire::{MARK, Variables, frame};
use rustix::fs::Mode;
use rustix::process::umask;

use crate::Launcher;

const PATIENCE: Duration = Duration::from_secs(15);

const HOME_FILES: &str = ".profile .bash_profile .bash_login .bashrc .zshenv .zprofile .zlogin .kshrc .cshrc .tcshrc \
    .login .config/fish/config.fish .ssh/environment .ssh/rc";
const SYSTEM_FILES: &str = "environment profile bashrc bash.bashrc zshenv zprofile zsh/zshenv zsh/zprofile csh.cshrc \
    csh.login fish/config.fish";

pub struct Login {
    pub variables: Variables,
    /// Why the login shell could not be asked, if it could not.
    pub problem: Option<String>,
    umask: u32,
    sources: Vec<Stamp>,
}

impl Login {
    pub fn is_stale(&self) -> bool {
        self.sources.iter().any(Stamp::has_changed)
    }
}

/// The login shell, started while the workspace is scanned.
pub struct Capture(JoinHandle<Login>);

impl Capture {
    pub fn start(launcher: Launcher) -> Self {
        let (launcher, inherited) = (launcher.to_vec(), current());
        Self(std::thread::spawn(move || {
            let shell = std::env::var_os("SHELL").unwrap_or_else(|| "sh".into());
            let asked = ask(Path::new(&shell), &launcher);
            let problem = asked.as_ref().err().map(|error| {
                format!("`{} -l` on the box gave no environment ({error}), so commands run without it", shell.display())
            });
            let (variables, umask) = asked.unwrap_or(inherited);
            // The agent's own file counts too: a supervisor is started from it.
            let sources = startup_files().chain([PathBuf::from(&launcher[0])]).map(|path| Stamp::take(&path)).collect();
            Login { variables, problem, umask, sources }
        }))
    }

    /// Waits for the shell, and takes on its umask.
    pub fn finish(self) -> Login {
        let login = self.0.join().expect("the capture does not panic");
        umask(Mode::from_raw_mode(login.umask as _));
        login
    }
}

/// What the login shell runs in the end.
pub fn report() -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(&[MARK.as_bytes(), &frame::encode(&current(), frame::PLAIN)].concat())?;
    out.flush()
}

fn current() -> (Variables, u32) {
    let mask = umask(Mode::empty());
    umask(mask);
    let of_the_shell = |name: &OsString| ["_", "PWD", "OLDPWD", "SHLVL"].iter().any(|own| name == own);
    (std::env::vars_os().filter(|(name, _)| !of_the_shell(name)).collect(), u32::from(mask.as_raw_mode() as u16))
}

fn ask(shell: &Path, launcher: Launcher) -> io::Result<(Variables, u32)> {
    // csh takes `-l` only as its sole argument, so the command goes in on stdin. Single quotes mean the same to every
    // shell, and `exec` skips the logout script.
    let quoted = launcher[0].as_bytes().split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&br"'\''"[..]);
    let (script, mut feed) = io::pipe()?;
    feed.write_all(&[b"exec '", &quoted[..], b"' environment\n"].concat())?;
    drop(feed);
    let mut child = Command::new(shell).arg("-l").stdin(script).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let reported = read_report(child.stdout.take().expect("stdout is piped"));
    let _ = child.kill();
    child.wait()?;
    reported
}

fn read_report(mut output: impl Read + AsFd) -> io::Result<(Variables, u32)> {
    let deadline = Instant::now() + PATIENCE;
    let mut recent = Vec::new();
    while !recent.ends_with(MARK.as_bytes()) {
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() || sys::readable([Some(output.as_fd())], Some(left)) == [false] {
            return Err(io::Error::other(format!("it took more than {PATIENCE:?}")));
        }
        let mut byte = [0];
        output.read_exact(&mut byte).map_err(|_| io::Error::other("it ended early"))?;
        recent.extend(byte);
    }
    frame::read(&mut output)
}

fn startup_files() -> impl Iterator<Item = PathBuf> {
    let home = std::env::home_dir().unwrap_or_default();
    let folders = [PathBuf::from("/etc/profile.d"), home.join(".config/fish/conf.d"), home.join(".bashrc.d")];
    let inside =
        folders.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten()).map(|file| file.path());
    let named = (HOME_FILES.split(' ').map(|name| home.join(name)))
        .chain(SYSTEM_FILES.split(' ').map(|name| Path::new("/etc").join(name)));
    inside.chain(named).chain(folders.clone()).collect::<Vec<_>>().into_iter()
}
