//! Which folders the package managers use.

use crabbox_testbed::Checkout;

use crate::fixture::{Mode, tests};
use crate::{app, caches};

tests!([local, ssh]: every_tool_is_pointed_at_its_folder);

const VARIABLES: [&str; 6] =
    ["GOCACHE", "GOMODCACHE", "PIP_CACHE_DIR", "UV_CACHE_DIR", "npm_config_cache", "pnpm_config_store_dir"];

/// Those of the variables that a command does not get from us.
fn left_alone(checkout: &Checkout, assignments: &[&str]) -> String {
    let printed = checkout.crabbox(&[&["run", "--"], assignments, &["env"]].concat()).succeeds().stdout;
    let is_ours = |name: &str| {
        printed.lines().any(|line| line.starts_with(&format!("{name}=")) && line.contains(".crabbox-cache"))
    };
    Vec::from_iter(VARIABLES.into_iter().filter(|name| !is_ours(name))).join(" ")
}

fn every_tool_is_pointed_at_its_folder(mode: Mode) {
    let (bed, app) = app(mode);
    let expected = ["go/build", "go/mod", "pip", "uv", "npm", "pnpm"]
        .map(|name| format!("{}/{name}\n", caches(&bed).path().display()));
    let script = format!("printenv {}; printenv npm_config_store_dir CARGO_HOME GOPATH || true", VARIABLES.join(" "));
    assert_eq!(app.output(&script), expected.concat());

    // npm warns of the name that older versions of pnpm read.
    app.write("pnpm-lock.yaml", "");
    for (manager, folder) in [("", &*expected[5]), ("pnpm@10.33.0", &expected[5]), ("pnpm@11.2.0+sha512.0a", "")] {
        app.write("package.json", format!("{{\r\n  \"packageManager\" : \"{manager}\"\r\n}}"));
        assert_eq!(app.at("src").output("printenv npm_config_store_dir || true"), folder, "{manager}");
    }
}

#[test]
fn a_variable_in_any_letter_case_is_the_users_choice() {
    let (bed, app) = app(Mode::Ssh);
    let cases = [
        ("NPM_Config_Cache=/x", "npm_config_cache"),
        ("NPM_CONFIG_STORE_DIR=/x", "pnpm_config_store_dir"),
        ("PIP_NO_CACHE_DIR=1", "PIP_CACHE_DIR"),
        ("GOPATH=/x", "GOMODCACHE"),
        ("XDG_CACHE_HOME=/x", "GOCACHE PIP_CACHE_DIR UV_CACHE_DIR"),
    ];
    for (assignment, chosen) in cases {
        assert_eq!(left_alone(&app, &[assignment]), chosen);
    }
    bed.box_home().sh("echo '\nexport UV_CACHE_DIR=/x' >>.profile");
    assert_eq!(left_alone(&app, &[]), "UV_CACHE_DIR");
    assert_eq!(left_alone(&app.with_env("CRABBOX_CACHE_GO", "false"), &[]), "GOCACHE GOMODCACHE UV_CACHE_DIR");
    let here = app.with_env("CRABBOX_PROVIDER", "local").with_env("GOCACHE", "/x");
    assert_eq!(here.output("echo $GOCACHE"), "/x\n");
}

#[test]
fn a_tools_config_file_is_the_users_choice() {
    let (bed, app) = app(Mode::Local);
    let home = bed.home();
    let cases = [
        (&app, ".npmrc", "\u{feff}cache = /x\r\n", "npm_config_cache"),
        (&app, ".npmrc", "; cache=/x\n//registry.test/:_authToken=cache\n", ""),
        (&app, "src/.npmrc", "store-dir=/x", "pnpm_config_store_dir"),
        (&app, "pnpm-workspace.yaml", "packages: []\nstoreDir: /x\n", "pnpm_config_store_dir"),
        (&app, "pyproject.toml", "[tool.uv]\ncache-dir = '/x'\n", "UV_CACHE_DIR"),
        (&app, "pyproject.toml", "[tool.ruff]\ncache-dir = '/x'\n", ""),
        (&home, ".npmrc", "cache=/x\nstore-dir=/y\n", "npm_config_cache pnpm_config_store_dir"),
        (&home, ".config/pip/pip.conf", "[global]\ncache_dir = /x\n", "PIP_CACHE_DIR"),
        (&home, ".config/uv/uv.toml", "no-cache = true\n", "UV_CACHE_DIR"),
        (&home, ".config/go/env", "GOMODCACHE=/x\n", "GOMODCACHE"),
        (&app, ".crabbox.yaml", "cache:\n  npm: false\n  pip: false\n", "PIP_CACHE_DIR npm_config_cache"),
    ];
    for (place, file, text, chosen) in cases {
        place.write(file, text);
        assert_eq!(left_alone(&app.at("src/deep"), &[]), chosen, "{file}: {text}");
        place.sh(&format!("rm {file}"));
    }
}

#[test]
fn a_cache_that_cannot_be_used_fails_no_run() {
    let (bed, app) = app(Mode::Local);
    app.sync();
    caches(&bed).sh("rm -r npm pip; touch npm; chmod 500 uv");
    assert_eq!(left_alone(&app, &[]), "UV_CACHE_DIR npm_config_cache");
    caches(&bed).sh("rm -r \"$PWD\"; touch \"$PWD\"");
    assert_eq!(left_alone(&app, &[]), VARIABLES.join(" "));
}

#[test]
fn npm_installs_from_a_warmed_cache_after_the_workspace_is_wiped() {
    let (bed, app) = app(Mode::Ssh);
    app.write(".npmrc", "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n");
    app.write(".gitignore", "package-lock.json\n");
    // A tarball outside the project stands in for a registry. The lock file names it by its digest.
    bed.box_home()
        .sh(r#"mkdir package; echo '{"name":"dep","version":"1.0.0"}' >package/package.json; tar czf dep.tgz package"#);
    let tarball = bed.box_home().path().join("dep.tgz");
    app.write("package.json", format!(r#"{{"dependencies":{{"dep":"file:{}"}}}}"#, tarball.display()));
    app.crabbox(&["cache", "warm", "--", "npm install && mv package-lock.json ~"]).succeeds().omits("npm warn");
    assert!(caches(&bed).path().join("npm/_cacache").exists() && !bed.box_home().path().join(".npm").exists());

    std::fs::remove_file(tarball).unwrap();
    let install = "cp ~/package-lock.json . && npm ci >&2 && ls node_modules";
    app.run(&["--full-resync"], install).succeeds().prints("dep\n");
    app.crabbox(&["cache", "purge", "--kind", "npm", "--force"]).succeeds();
    assert_ne!(app.run(&["--full-resync"], install).code, Some(0));
}

#[test]
fn pip_builds_a_wheel_once_for_all_checkouts() {
    let (bed, app) = app(Mode::Local);
    let source = bed.home().at("dep-1.0");
    source.write("pyproject.toml", "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n");
    source.write(
        "backend.py",
        r#"import zipfile
def build_wheel(folder, *_, **__):
    name = "dep-1.0-py3-none-any.whl"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.writestr("dep-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n")
        wheel.writestr("dep-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("dep-1.0.dist-info/RECORD", "")
    return name
"#,
    );
    bed.home().sh("mkdir index; tar czf index/dep-1.0.tar.gz dep-1.0");
    let build = "/usr/bin/python3 -m pip wheel --no-index --disable-pip-version-check --find-links ~/index dep";
    assert!(app.output(build).contains(&format!("Stored in directory: {}/pip/", caches(&bed).path().display())));
    assert!(!bed.repo("other", "put b").output(build).contains("Building wheel"));
}
