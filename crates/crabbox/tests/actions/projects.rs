//! A pnpm project and a Cargo project with ordinary workflows, over SSH. Their dependencies are in the checkout, and
//! actions of our own stand in for those that download a toolchain.

use crate::WORKFLOW;
use crate::fixture::Mode;
use crate::tools::{publish, publish_with_toolkit, real_node, set_node};

const PNPM_WORKFLOW: &str = "
name: CI
on: [push, pull_request]
jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        node: [24, 22]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v1
        with:
          node-version: ${{ matrix.node }}
          cache: pnpm
      - name: Install dependencies
        run: pnpm install --frozen-lockfile
      - name: Run tests
        run: pnpm test
      - run: pnpm publish
";

const CARGO_WORKFLOW: &str = "
name: CI
on: push
env:
  CARGO_TERM_COLOR: never
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@v1
        with:
          toolchain: stable
      - uses: actions/cache@v4
        with:
          path: target
          key: ${{ runner.os }}-cargo-${{ hashFiles('**/Cargo.lock') }}
      - run: cargo fetch --locked --offline
      - run: cargo test --locked
";

const HYDRATING: &str = "hydrating with job test of .github/workflows/ci.yml";

#[test]
fn a_pnpm_project_is_hydrated_again_only_for_a_new_lock_file() {
    let (bed, bin) = (Mode::Ssh.bed(), crabbox_testbed::tool("actions/bin"));
    set_node(&bed, &real_node());
    let main = format!(
        "import * as core from '@actions/core'\nif (core.getInput('cache')) process.exit(1)\ncore.addPath({bin:?})"
    );
    publish_with_toolkit(
        &bed,
        "actions/setup-node",
        &[("action.yml", "runs: {using: node24, main: main.mjs}"), ("main.mjs", &main)],
    );
    let app =
        bed.repo("shop", "echo node_modules >.gitignore; printf 'offline=true\\nupdate-notifier=false\\n' >.npmrc");
    let depend_on = |version: &str| {
        app.with_env("BIN", &bin).with_env("VERSION", version).sh(r#"
            mkdir -p vendor ../package; echo "module.exports = '$VERSION'" >../package/index.js
            echo '{"name": "price", "version": "'$VERSION'"}' >../package/package.json
            tar czf vendor/price-$VERSION.tgz -C .. package
            echo '{"scripts": {"test": "node test.js"}, "dependencies": {"price": "file:vendor/price-'$VERSION'.tgz"}}' >package.json
            PATH=$BIN:$PATH pnpm install --lockfile-only --no-frozen-lockfile
        "#)
    };
    depend_on("1.0.0");
    app.write("test.js", "console.log('price', require('price'))");
    app.write(WORKFLOW, PNPM_WORKFLOW);
    app.sh("crabbox init; crabbox trust; crabbox warmup --slug shop");
    let test = || app.crabbox(&["run", "--id", "shop", "--", "pnpm", "--silent", "test"]).succeeds();

    app.crabbox(&["actions", "hydrate", "--id", "shop"]).succeeds().says("+ price 1.0.0").omits("Run tests");
    test().prints("price 1.0.0\n").omits(HYDRATING);
    app.write("test.js", "console.log('edited', require('price'))");
    test().prints("edited 1.0.0\n").omits(HYDRATING);
    depend_on("2.0.0");
    test().prints("edited 2.0.0\n").says(HYDRATING);
}

#[test]
fn a_cargo_project_is_hydrated_again_only_for_a_new_lock_file() {
    let bed = Mode::Ssh.bed();
    let sysroot = std::process::Command::new("rustc").args(["--print", "sysroot"]).output().expect("run rustc").stdout;
    let bin = format!("{}/bin", String::from_utf8_lossy(&sysroot).trim());
    let action = format!(
        "echo 'runs: {{using: composite, steps: [{{shell: bash, run: echo {bin} >>$GITHUB_PATH}}]}}' >action.yml"
    );
    publish(&bed, "dtolnay/rust-toolchain", &action);
    let app = bed.repo("tool", "echo target >.gitignore");
    let package = |name, version| format!("[package]\nname = '{name}'\nversion = '{version}'\nedition = '2021'\n");
    let depend_on = |version| {
        app.write("price/Cargo.toml", package("price", version));
        app.with_env("BIN", &bin).sh("PATH=$BIN:$PATH cargo generate-lockfile --offline")
    };
    app.write("Cargo.toml", package("tool", "0.1.0") + "[dependencies]\nprice = { path = 'price' }\n");
    app.write("price/src/lib.rs", r#"pub const VERSION: &str = env!("CARGO_PKG_VERSION");"#);
    let main =
        |word: &str| app.write("src/main.rs", format!("fn main() {{ println!(\"{word} {{}}\", price::VERSION) }}"));
    main("price");
    depend_on("1.0.0");
    app.write(WORKFLOW, CARGO_WORKFLOW);
    app.crabbox(&["init"]).succeeds().says("until: cargo test --locked");
    app.sh("crabbox trust; crabbox warmup --slug tool");
    let run = || app.crabbox(&["run", "--id", "tool", "--", "cargo", "run", "--locked", "--offline"]).succeeds();

    app.crabbox(&["actions", "hydrate", "--id", "tool"]).succeeds().omits("Compiling");
    run().prints("price 1.0.0\n").omits(HYDRATING);
    main("edited");
    run().prints("edited 1.0.0\n").omits(HYDRATING).omits("Compiling price");
    depend_on("2.0.0");
    run().prints("edited 2.0.0\n").says(HYDRATING).says("cached Linux-cargo-");
}
