//! A node for JavaScript actions, on a box that has none that fits.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use crabbox_client::Interrupts;
use crabbox_config::keys;
use crabbox_tree::{Digest, sys};
use crabbox_wire::{FailureKind, Result, Site};
use sha2::{Digest as _, Sha256};

use super::library::{Files, unpack};
use crate::app::App;
use crate::output;

const LARGEST: u64 = 256 << 20;

/// The one file `node`, from the newest release of a major version. The archive is kept for the next box.
pub fn download(app: &App, major: u32, site: &Site, interrupts: &Interrupts) -> Result<Files> {
    // Shards wait for the first one's download.
    static DOWNLOADING: Mutex<()> = Mutex::new(());
    let _turn = sys::locked(&DOWNLOADING);
    let mirror = app.config.get(&keys::ACTIONS_NODE_MIRROR);
    let folder = format!("{}/latest-v{major}.x", mirror.trim_end_matches('/'));
    let ending = format!("-{}-{}.tar.gz", site.os.replace("macos", "darwin"), arch(site));
    let kept =
        app.around.places.state.join("actions").join(format!("node-{}{ending}", Digest::of(folder.as_bytes()).short()));
    let archive = match std::fs::read(&kept) {
        Ok(archive) => archive,
        Err(_) => {
            output::say(format_args!("downloading node {major}, since the box has none for its actions"));
            let archive = fetch_unless_interrupted(folder.clone(), ending, interrupts).map_err(|why| {
                let hint = "install node on the box, or name another mirror in actions.nodeMirror";
                FailureKind::Remote.because(format!("cannot get node {major} from {folder}: {why}")).hint(hint)
            })?;
            sys::write_private(&kept, &archive).map(|()| archive)?
        }
    };
    unpack(flate2::read::GzDecoder::new(&archive[..]), |path| path.ends_with(b"/bin/node").then_some(b"node"))
}

/// As node's and the runner's downloads name it.
pub fn arch(site: &Site) -> String {
    site.arch.replace("x86_64", "x64").replace("aarch64", "arm64")
}

fn fetch_unless_interrupted(folder: String, ending: String, interrupts: &Interrupts) -> Result<Vec<u8>, String> {
    let (fetched, first) = mpsc::channel();
    let interrupted = fetched.clone();
    interrupts.listen(move |_| drop(interrupted.send(Err("interrupted".into()))));
    std::thread::spawn(move || drop(fetched.send(fetch(&folder, &ending))));
    first.recv().map_err(|error| error.to_string())?
}

fn fetch(folder: &str, ending: &str) -> Result<Vec<u8>, String> {
    let settings = crabbox_http::settings().timeout_global(Some(Duration::from_secs(15 * 60)));
    let agent = ureq::Agent::from(settings.http_status_as_error(true).max_redirects(10).build());
    let get = |name: &str| {
        let body = agent.get(format!("{folder}/{name}")).call().map(ureq::http::Response::into_body);
        body.and_then(|body| body.into_with_config().limit(LARGEST).read_to_vec())
            .map_err(|error| format!("{name}: {error}"))
    };
    let sums = String::from_utf8_lossy(&get("SHASUMS256.txt")?).into_owned();
    let mut listed = sums.lines().filter_map(|line| line.split_once(' ').map(|(sum, name)| (sum, name.trim())));
    let (sum, name) = listed.find(|(_, name)| name.ends_with(ending)).ok_or(format!("it lists no *{ending}"))?;
    let archive = get(name)?;
    let is_sound = hex::encode(Sha256::digest(&archive)).eq_ignore_ascii_case(sum);
    is_sound.then_some(archive).ok_or(format!("{name} does not match its checksum"))
}
