on: {workflow_dispatch: {inputs: {a: {type: boolean, default: true}}}}
env: {A: b}
jobs:
  hydrate:
    timeout-minutes: 5
    defaults: {run: {shell: bash, working-directory: src}}
    strategy: {matrix: {os: [a, b], include: [{os: c}], exclude: [{os: a}]}}
    steps:
      - {id: one, if: always(), run: 'echo ${{ matrix.os }}', continue-on-error: true}
      - {uses: acme/js@v1, with: {a: b}, env: {B: c}}
      - {uses: actions/cache@v4, with: {path: a, key: b}}
      - uses: ./composite
