//! The program on the box. It keeps a workspace equal to a checkout, and runs commands there.
//!
//! One agent serves one pipe and ends with it. Agents that share a workspace meet only on disk: a lock for syncing, a
//! journal of what syncs have placed, and a hold for each running command. So no agent depends on another, or on
//! another's build.
//!
//! ```text
//! crabbox-agent serve WORK_ROOT [login]   speak the protocol on stdin and stdout
//! crabbox-agent supervise                 own one command's process tree
//! crabbox-agent environment               report the login environment that it was started in
//! crabbox-agent lfs-pointer               be Git LFS's clean filter
//! crabbox-agent probe                     exit 0, to show that it runs here
//! ```

mod cache;
mod detach;
mod environment;
mod git;
mod inventory;
mod link;
mod login;
mod parcel;
mod serve;
mod setup;
pub mod supervisor;
mod tenure;
pub mod tunnel;
mod workspace;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

pub use self::detach::check as check_detach;
pub use self::workspace::GLOBS;

/// The words that start another copy of this program.
pub type Launcher<'a> = &'a [OsString];

pub fn main(launcher: Launcher, arguments: &[OsString]) -> ExitCode {
    let done = match arguments {
        [verb, root] if verb == "serve" => serve::serve(launcher, Path::new(root), None),
        [verb, root, login] if verb == "serve" && login == "login" => {
            serve::serve(launcher, Path::new(root), Some(login::Capture::start(launcher)))
        }
        [verb] if verb == "supervise" => supervisor::supervise(),
        [verb] if verb == "environment" => login::report(),
        [verb] if verb == "lfs-pointer" => git::lfs::pointer(),
        [verb] if verb == "probe" => Ok(()),
        _ => Err(std::io::Error::other("crabbox starts this program by itself")),
    };
    let Err(error) = done else { return ExitCode::SUCCESS };
    let _ = std::io::stderr().write_all(format!("crabbox agent: {error}\n").as_bytes());
    ExitCode::FAILURE
}
