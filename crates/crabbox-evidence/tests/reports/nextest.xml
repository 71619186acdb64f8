<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="nextest-run" tests="3" skipped="0" failures="1" errors="0" uuid="59ddb540-4e69-4c30-b2a2-c8430b9fcac2" timestamp="2027-01-04T11:34:44.264+00:00" time="0.052">
    <testsuite name="shop" tests="3" skipped="0" errors="0" failures="1">
        <testcase name="cart::adds" classname="shop" timestamp="2027-01-04T11:34:44.265+00:00" time="0.015"/>
        <testcase name="cart::applies_a_discount" classname="shop" timestamp="2027-01-04T11:34:44.265+00:00" time="0.011">
            <failure message="thread &apos;cart::applies_a_discount&apos; (6321) panicked at src/lib.rs:6:31" type="test failure with exit code 101">thread &apos;cart::applies_a_discount&apos; (6321) panicked at src/lib.rs:6:31:
assertion `left == right` failed
  left: 90
 right: 80
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace</failure>
            <rerunFailure timestamp="2027-01-04T11:34:44.279+00:00" time="0.010" message="thread &apos;cart::applies_a_discount&apos; (6325) panicked at src/lib.rs:6:31" type="test failure with exit code 101">thread &apos;cart::applies_a_discount&apos; (6325) panicked at src/lib.rs:6:31:
assertion `left == right` failed
  left: 90
 right: 80
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
                <system-out>
running 1 test
test cart::applies_a_discount ... FAILED

failures:

failures:
    cart::applies_a_discount

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 2 filtered out; finished in 0.00s

</system-out>
                <system-err>
thread &apos;cart::applies_a_discount&apos; (6325) panicked at src/lib.rs:6:31:
assertion `left == right` failed
  left: 90
 right: 80
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
            </rerunFailure>
            <system-out>
running 1 test
test cart::applies_a_discount ... FAILED

failures:

failures:
    cart::applies_a_discount

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 2 filtered out; finished in 0.00s

</system-out>
            <system-err>
thread &apos;cart::applies_a_discount&apos; (6321) panicked at src/lib.rs:6:31:
assertion `left == right` failed
  left: 90
 right: 80
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
        </testcase>
        <testcase name="cart::flaky" classname="shop" timestamp="2027-01-04T11:34:44.302+00:00" time="0.014">
            <flakyFailure timestamp="2027-01-04T11:34:44.284+00:00" time="0.017" message="thread &apos;cart::flaky&apos; (6326) panicked at src/lib.rs:8:105" type="test failure with exit code 101">thread &apos;cart::flaky&apos; (6326) panicked at src/lib.rs:8:105:
first try
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
                <system-out>
running 1 test
test cart::flaky ... FAILED

failures:

failures:
    cart::flaky

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 2 filtered out; finished in 0.00s

</system-out>
                <system-err>
thread &apos;cart::flaky&apos; (6326) panicked at src/lib.rs:8:105:
first try
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
</system-err>
            </flakyFailure>
        </testcase>
    </testsuite>
</testsuites>
