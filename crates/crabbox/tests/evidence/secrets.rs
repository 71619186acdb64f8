//! Forwarded values reach the command, and no file of ours.

use crate::fixture::{Mode, tests};
use crate::latest;

tests!([local, ssh]: no_file_holds_a_forwarded_value);

fn no_file_holds_a_forwarded_value(mode: Mode) {
    let (bed, app) = mode.app();
    app.write("keys.log", "FROM_FILE=sesame-file");
    app.write(
        "leak.sh",
        r#"all="$FORWARDED $FROM_FILE $LEADING"; echo "$all"; echo "CRABBOX_PHASE:$FORWARDED" >&2
        echo "<testsuite><testcase name='$all'><failure>$all</failure></testcase></testsuite>" >report.log; exit $1"#,
    );
    let run = "FORWARDED=sesame-env crabbox run --allow-env FORWARDED,FROM_FILE --env-from-profile keys.log --junit report.log \
        --label sesame-env --timing-record default --capture-on-fail --emit-proof ../proof.md --";
    let printed = app.sh(&format!(
        "{run} LEADING=sesame-word sh leak.sh 0; {run} 'LEADING=\"sesame\"\\ shell sh leak.sh 1' || crabbox history >&2
         rm keys.log; crabbox run -- rm report.log; gunzip .crabbox/captures/*.gz"
    ));
    assert_eq!(printed, "sesame-env sesame-file sesame-word\nsesame-env sesame-file sesame shell\n");
    assert_eq!(bed.root().sh("grep -rl sesame . || true"), "");
    assert!(bed.root().sh("cat proof.md").contains("*** *** ***"));
}

#[test]
fn a_short_value_is_hidden_in_the_command_but_does_not_shred_the_log() {
    let (_bed, app) = Mode::Local.app();
    app.crabbox(&["run", "--", "N=1", "env", "API_TOKEN=abcd", "sh", "-c", "echo 1 $API_TOKEN"]).succeeds();
    assert_eq!(
        latest(&app)["command"],
        serde_json::json!(["N=***", "env", "API_TOKEN=***", "sh", "-c", "echo 1 $API_TOKEN"])
    );
    app.crabbox(&["logs"]).succeeds().prints("1 ***\n");
}
