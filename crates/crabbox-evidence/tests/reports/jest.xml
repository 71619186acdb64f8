<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="3" failures="1" errors="0" time="0.167">
  <testsuite name="cart" errors="0" failures="1" skipped="1" timestamp="2027-01-04T11:25:10" time="0.15" tests="3">
    <testcase classname="cart adds" name="cart adds" time="0.001">
    </testcase>
    <testcase classname="cart applies a discount" name="cart applies a discount" time="0.001">
      <failure>Error: expect(received).toBe(expected) // Object.is equality

Expected: 80
Received: 90
    at Object.toBe (/app/src/cart.test.js:3:47)
    at Promise.then.completed (/app/node_modules/jest-circus/build/utils.js:298:28)
    at new Promise (&lt;anonymous&gt;)
    at callAsyncCircusFn (/app/node_modules/jest-circus/build/utils.js:231:10)
    at _callCircusTest (/app/node_modules/jest-circus/build/run.js:316:40)
    at _runTest (/app/node_modules/jest-circus/build/run.js:252:3)
    at _runTestsForDescribeBlock (/app/node_modules/jest-circus/build/run.js:126:9)
    at _runTestsForDescribeBlock (/app/node_modules/jest-circus/build/run.js:121:9)
    at run (/app/node_modules/jest-circus/build/run.js:71:3)
    at runAndTransformResultsToJestFormat (/app/node_modules/jest-circus/build/legacy-code-todo-rewrite/jestAdapterInit.js:122:21)
    at jestAdapter (/app/node_modules/jest-circus/build/legacy-code-todo-rewrite/jestAdapter.js:79:19)
    at runTestInternal (/app/node_modules/jest-runner/build/runTest.js:367:16)
    at runTest (/app/node_modules/jest-runner/build/runTest.js:444:34)</failure>
    </testcase>
    <testcase classname="cart refunds" name="cart refunds" time="0">
      <skipped/>
    </testcase>
  </testsuite>
</testsuites>