//! `actions/cache`, on the box.

use crate::fixture::Mode;
use crate::{hydrate, set_steps, with_steps};

const STEPS: &str = r#"
- uses: actions/cache@v4
  id: cache
  with:
    path: |
      build
      ~/my store
      out/**/*.log
      !out/a/skipped.log
    key: deps-${{ hashFiles('yarn.lock') }}
    restore-keys: |
      other-
      deps-
- name: Look
  run: echo "hit=${{ steps.cache.outputs.cache-hit }} found=$(cat build/v ~/my\ store/v out/a/*.log 2>/dev/null)."
- if: steps.cache.outputs.cache-hit != 'true'
  run: mkdir -p build ~/my\ store out/a; for f in build/v ~/my\ store/v out/a/kept.log out/a/skipped.log; do cp yarn.lock "$f"; done
- run: test ! -e ~/broken"#;

#[test]
fn a_key_restores_what_was_saved_under_it() {
    let (bed, app) = with_steps(Mode::Ssh, STEPS);
    let afresh = |lock: &str| {
        app.write("yarn.lock", lock);
        bed.box_home().sh("rm -rf 'my store'");
        app.run(&["--full-resync"], "true")
    };
    afresh("1").succeeds().says("hit= found=.");
    afresh("1").succeeds().says("hit=true found=111.");
    afresh("2").succeeds().says("hit=false found=111.");
    // A hit replaces what another lock file installed.
    app.write("yarn.lock", "1");
    app.run(&[], "cat build/v").succeeds().says("hit=true").prints("1");

    bed.box_home().write("broken", "");
    afresh("3").exits(7);
    bed.box_home().sh("rm broken");
    afresh("3").succeeds().says("hit=false");

    app.sh("crabbox cache purge --kind actions --force");
    app.run(&[], "true").succeeds().says("hit= found=");
}

#[test]
fn restore_and_save_work_apart() {
    let restore = "- uses: actions/cache/restore@v4\n  id: r\n  with: {path: build, key: k-2, restore-keys: k-";
    let (_bed, app) = with_steps(Mode::Local, &format!("{restore}, fail-on-cache-miss: true}}"));
    hydrate(&app, &[]).fails(7, &["nothing is cached for k-2"]);
    set_steps(
        &app,
        "- run: mkdir build; touch build/a\n- uses: actions/cache/save@v4\n  with: {path: build, key: k-1}\n- run: rm -r build",
    );
    hydrate(&app, &[]).succeeds();
    let report =
        "- run: echo ${{ steps.r.outputs.cache-primary-key }} ${{ steps.r.outputs.cache-matched-key }} build/*";
    set_steps(&app, &format!("{restore}, lookup-only: true}}\n{report}"));
    hydrate(&app, &[]).succeeds().says("\nk-2 k-1 build/*\n");
    set_steps(&app, &format!("{restore}}}\n{report}"));
    hydrate(&app, &[]).succeeds().says("\nk-2 k-1 build/a\n");
}
