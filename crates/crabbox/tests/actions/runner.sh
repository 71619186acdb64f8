#!/bin/sh
# Stands in for both scripts of GitHub's runner. Its one job is the script that the fake API leaves for it.
set -e
if [ "${0##*/}" = config.sh ]; then
  echo "$*" >~/registration
  [ "$ACTIONS_RUNNER_INPUT_TOKEN" = REGISTRATION-TOKEN ] || { echo "bad token $ACTIONS_RUNNER_INPUT_TOKEN" && exit 1; }
  exit
fi
[ -z "$ACTIONS_RUNNER_INPUT_TOKEN" ]
until mv ~/queued job 2>/dev/null; do sleep 0.02; done
job=$PWD/job
mkdir -p _work/app/app
cd _work/app/app
GITHUB_WORKSPACE=$PWD GITHUB_RUN_ID=4711 exec sh -e "$job"
