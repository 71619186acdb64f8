//! What is refused before any step runs.

use crate::fixture::Mode;
use crate::tools::publish;
use crate::{COUNT, WORKFLOW, hydrate, hydrations, workflow};

#[test]
fn what_needs_github_is_named_with_its_line() {
    let (bed, app) = Mode::Local.app();
    publish(&bed, "acme/boxed", "echo 'runs: {using: docker, image: Dockerfile}' >action.yml");
    app.write("inner/action.yml", "runs:\n  using: composite\n  steps:\n    - uses: docker://alpine\n");
    let with_step = |step: &str| workflow(&format!("- run: {COUNT}\n{step}"));
    let with_key = |key: &str| format!("{}    {key}\n", workflow(&format!("- run: {COUNT}")));
    let cases = [
        (with_key("services:\n      db: {image: postgres}"), "ci.yml:7: a service container"),
        (with_key("container: node:22"), "ci.yml:7: a job in a container"),
        (with_key("permissions:\n      id-token: write"), "ci.yml:8: an OIDC token"),
        (with_key("env:\n      A: ${{ secrets.NPM }}"), "ci.yml:8: the secret NPM"),
        (with_step("- run: |\n    true\n    echo ${{ secrets['A'] }}"), "ci.yml:9: the secret A"),
        (with_step("- uses: acme/boxed@v1"), "ci.yml:7: the Docker action acme/boxed@v1"),
        (with_step("- uses: ./inner"), "inner/action.yml:4: the Docker action"),
        (with_step("- run: echo ${{ needs.build.outputs.x }}"), "ci.yml:7: the result of another job"),
        (with_step("- uses: actions/checkout@v4\n  with:\n    repository: a/b"), "ci.yml:9: a checkout"),
        (with_step("- uses: actions/download-artifact@v4"), "ci.yml:7: an artifact"),
        ("jobs:\n  hydrate:\n    uses: ./.github/workflows/other.yml".into(), "ci.yml:3: a job that calls"),
    ];
    for (text, problem) in cases {
        app.write(WORKFLOW, text);
        hydrate(&app, &["--workflow", "ci.yml"]).fails(2, &[problem, "--github-runner"]);
    }
    assert_eq!(hydrations(&bed), 0);

    let elsewhere = "- {if: runner.os == 'Windows', shell: cmd, run: 'echo ${{ secrets.A }}'}\n\
        - {if: github.event_name == 'release', uses: 'docker://alpine'}";
    app.write(WORKFLOW, with_step(elsewhere));
    hydrate(&app, &["--workflow", "ci.yml"]).succeeds().says("(skipped)");
}

#[test]
fn a_mistake_is_named_with_its_step_and_line() {
    let (bed, app) = Mode::Local.app();
    publish(&bed, "acme/empty", "put README");
    app.write("loop/action.yml", "runs: {using: composite, steps: [{uses: ./loop}]}");
    let cases: [(&str, i32, &[&str]); 11] = [
        ("- {name: Odd, if: 'a ==', run: 'true'}", 2, &["\"Odd\"", "ci.yml:7", "syntax"]),
        ("- {name: Odd, run: 'echo ${{ upper(1) }}'}", 2, &["\"Odd\"", "ci.yml:7", "upper"]),
        ("- run: echo ${{ matrx.os }}", 2, &["ci.yml:7", "no context \"matrx\""]),
        ("- run: echo ${{ 1", 2, &["ci.yml:7", "not closed"]),
        ("- {run: 'true', shell: fish}", 2, &["ci.yml:7", "{0}"]),
        ("- name: Nothing", 2, &["ci.yml:7", "`run` or `uses`"]),
        ("- uses: acme/../x@v1", 2, &["ci.yml:7", "owner/repo@ref"]),
        ("- uses: ./loop", 2, &["nested"]),
        ("- uses: acme/empty@v1", 2, &["ci.yml:7", "no action.yml"]),
        ("- uses: acme/empty@v9", 7, &["ci.yml:7", "cannot fetch the action acme/empty@v9"]),
        ("- run: [", 2, &["ci.yml:", "bad YAML"]),
    ];
    for (step, code, words) in cases {
        app.write(WORKFLOW, workflow(&format!("- run: {COUNT}\n{step}")));
        hydrate(&app, &["--workflow", "ci.yml"]).fails(code, words);
    }
    assert_eq!(hydrations(&bed), 0);

    bed.root().write("outside.yml", workflow("- run: 'true'"));
    hydrate(&app, &["--workflow", "../outside.yml"]).fails(2, &["not a file in the checkout"]);
    hydrate(&app, &["--workflow", "absent.yml"]).fails(2, &[".github/workflows/absent.yml"]);
    hydrate(&app, &[]).fails(2, &["actions.workflow"]);
    app.write(WORKFLOW, workflow("- run: echo 'A<<END' >>$GITHUB_ENV"));
    hydrate(&app, &["--workflow", "ci.yml"]).fails(7, &["GITHUB_ENV", "never ends"]);
}
