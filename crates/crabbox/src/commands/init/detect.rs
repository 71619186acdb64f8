//! What kind of project a checkout holds, going by its manifests.

use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use crate::files;

const MANIFESTS: [&str; 5] = ["Cargo.toml", "package.json", "go.mod", "go.work", "pyproject.toml"];
const LARGEST_MANIFEST: u64 = 16 << 20;

pub struct Toolchain {
    pub name: &'static str,
    /// What must run first on a fresh box.
    pub install: Option<String>,
    pub test: String,
}

pub fn toolchains(root: &Path) -> Vec<Toolchain> {
    let has = |name: &str| root.join(name).exists();
    let simple = |name, test: &str| Toolchain { name, install: None, test: test.into() };
    let mut found: Vec<_> = [
        has("Cargo.toml")
            .then(|| simple("rust", if has(".config/nextest.toml") { "cargo nextest run" } else { "cargo test" })),
        has("go.mod").then(|| simple("go", "go test ./...")),
        node(root),
        ["pyproject.toml", "pytest.ini", "setup.py"]
            .into_iter()
            .any(has)
            .then(|| simple("python", if has("uv.lock") { "uv run pytest" } else { "python3 -m pytest" })),
        has("pom.xml").then(|| simple("maven", if has("mvnw") { "./mvnw test" } else { "mvn test" })),
        has("gradlew").then(|| simple("gradle", "./gradlew test")),
    ]
    .into_iter()
    .flatten()
    .collect();
    // Beside another manifest, a Makefile most often runs the same tests.
    if found.is_empty() {
        let makefile = ["GNUmakefile", "makefile", "Makefile"].map(|name| read(&root.join(name))).join("\n");
        let is_target = |target: &&str| {
            makefile.lines().any(|line| line.split_once(':').is_some_and(|(name, _)| name.trim_end() == *target))
        };
        found.extend(
            ["test", "check"].into_iter().find(is_target).map(|target| simple("make", &format!("make {target}"))),
        );
    }
    found
}

fn node(root: &Path) -> Option<Toolchain> {
    let manifest: serde_json::Value = serde_json::from_str(&read(&root.join("package.json"))).ok()?;
    manifest["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"))?;
    let declared = manifest["packageManager"].as_str().and_then(|pinned| pinned.split('@').next());
    let managers = [
        ("pnpm", "pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
        ("yarn", "yarn.lock", "yarn install"),
        ("bun", "bun.lock", "bun install --frozen-lockfile"),
        ("bun", "bun.lockb", "bun install --frozen-lockfile"),
        ("npm", "package-lock.json", "npm ci"),
    ];
    let locked =
        managers.into_iter().find(|(name, lock, _)| declared.is_none_or(|it| it == *name) && root.join(lock).exists());
    let known = managers.into_iter().map(|(name, ..)| name).find(|name| declared == Some(name));
    let manager = locked.map(|(name, ..)| name).or(known).unwrap_or("npm");
    let install = locked.map_or_else(|| format!("{manager} install"), |(.., install)| install.into());
    Some(Toolchain { name: "node", install: Some(install), test: format!("{manager} run test") })
}

/// Each manifest that depends on a folder outside the checkout, with the path as it is written there.
pub fn outside_dependencies(root: &Path) -> Vec<(String, String)> {
    let mut git = Command::new("git");
    git.args(["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]).current_dir(root);
    let listed = git.args(MANIFESTS.map(|name| format!(":(glob)**/{name}"))).stderr(Stdio::null()).output();
    let listed = listed.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    let manifests: std::collections::BTreeSet<_> = listed.split_terminator('\0').chain(MANIFESTS).collect();
    let mut found = Vec::new();
    for manifest in manifests {
        let (path, text) = (root.join(manifest), read(&root.join(manifest)));
        let is_outside = |written: &&str| {
            let target = resolved(&path.with_file_name(written));
            !target.starts_with(root) && MANIFESTS.iter().any(|name| target.join(name).is_file())
        };
        found.extend(
            text.lines().flat_map(paths_in).filter(is_outside).map(|written| (manifest.into(), written.into())),
        );
    }
    found.dedup();
    found
}

/// The words of a manifest's line that could lead out of the checkout.
fn paths_in(line: &str) -> impl Iterator<Item = &str> {
    let line = if line.trim_start().starts_with(['#', '/']) { "" } else { line };
    let words: Vec<_> =
        if line.contains(['"', '\'']) { line.split(['"', '\'']).collect() } else { line.split_whitespace().collect() };
    let unprefixed = words
        .into_iter()
        .map(|word| ["file:", "link:", "portal:"].iter().find_map(|scheme| word.strip_prefix(scheme)).unwrap_or(word));
    unprefixed.filter(|word| word.starts_with("..") || word.starts_with('/'))
}

fn resolved(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut so_far, part| {
        match part {
            Component::ParentDir => drop(so_far.pop()),
            part => so_far.push(part),
        }
        so_far
    })
}

/// Empty if it cannot be read. A symlink may lead to a device.
fn read(path: &Path) -> String {
    let bytes = path.is_file().then(|| files::read(path, LARGEST_MANIFEST).ok()).flatten();
    crabbox_evidence::text(&bytes.unwrap_or_default()).into_owned()
}
