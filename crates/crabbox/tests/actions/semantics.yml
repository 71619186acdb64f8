name: Semantics
on: push
env:
  LEVEL: workflow
  SHARED: from the workflow
defaults:
  run:
    working-directory: src
jobs:
  hydrate:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        version: [20, 22]
        flavour: [plain]
        exclude:
          - version: 20
        include:
          - version: 22
            extra: yes
    env:
      LEVEL: job
    steps:
      - uses: actions/checkout@v4
      - run: echo "= ${{ matrix.version }} ${{ matrix.flavour }} ${{ matrix.extra }} $LEVEL, $SHARED, in ${PWD##*/}"
      - run: echo "= $LEVEL ${{ env.LEVEL }} $CI $GITHUB_ACTIONS $GITHUB_JOB $RUNNER_OS $(cat a.txt)"
        working-directory: .
        env:
          LEVEL: step
      - id: out
        run: |
          echo "no=false" >>"$GITHUB_OUTPUT"
          echo "zero=0" >>"$GITHUB_OUTPUT"
          echo "empty=" >>"$GITHUB_OUTPUT"
          printf 'json<<END\n{"list": [{"n": 1},\n{"n": 2}]}\nEND\n' >>"$GITHUB_OUTPUT"
          echo "LEVEL=a=b" >>"$GITHUB_ENV"
          for n in 1 2; do
            mkdir -p "$RUNNER_TEMP/$n"
            printf '#!/bin/sh\necho %s\n' $n >"$RUNNER_TEMP/$n/tool"
            chmod +x "$RUNNER_TEMP/$n/tool"
            echo "$RUNNER_TEMP/$n" >>"$GITHUB_PATH"
          done
      - if: steps.out.outputs.no
        run: echo "= false is a true text"
      - if: ${{ steps.out.outputs.zero }}
        run: echo "= and so is 0"
      - if: steps.out.outputs.empty
        id: skipped
        run: echo "= but not nothing"
      - run: echo "= $LEVEL $(tool) ${{ steps.skipped.outcome }} ${{ join(fromJSON(steps.out.outputs.json).list.*.n, '+') }}"
      - run: false | true
        id: loose
      - run: false | true
        id: strict
        shell: bash
        continue-on-error: true
      - run: echo "= ${{ steps.loose.outcome }} ${{ steps.strict.outcome }} ${{ steps.strict.conclusion }}"
      - run: BEGIN { print "= by awk" }
        shell: awk -f {0}
      - run: |
          echo "= ${{ 'A' == 'a' }} ${{ '1' == 1 }} ${{ null == 0 }} ${{ '' || 'else' }} ${{ 1 < 2 && 'then' }}"
          echo "= ${{ format('{{{0}}} {1}', 'é', true) }} ${{ contains(fromJSON('["a"]'), 'A') }} ${{ startsWith('Abc', 'aB') }}"
          echo "= ${{ hashFiles('a.txt', '**/*.rs', '!src/deep/**') }} [${{ hashFiles('absent') }}]"
      - uses: ./.github/actions/greet
        id: greet
        with:
          who: world
        env:
          LEVEL: caller
      - run: echo "= ${{ steps.greet.outputs.line }} $FROM_ACTION [${{ steps.inner.outputs.line }}]"
      - if: failure()
        run: echo "= after a failure"
