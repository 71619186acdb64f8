# shellcheck shell=sh disable=SC2154 # The caller sets `marker`.
# Installs, registers and starts GitHub's runner. Its config.sh takes the token from ACTIONS_RUNNER_INPUT_TOKEN.
set -e
exec 2>&1
workdir=$PWD archive=$CRABBOX_RUNNER_ARCHIVE

# An earlier runner of this workspace gives way.
earlier=$(cat "$CRABBOX_RUNNER/pid" 2>/dev/null) || true
is_running() { [ -n "$earlier" ] && [ "$(readlink "/proc/$earlier/cwd")" = "$(cd "$CRABBOX_RUNNER" && pwd -P)" ]; }
if is_running && kill "$earlier"; then
  while is_running; do sleep 1; done
fi
rm -rf "$CRABBOX_RUNNER"
rm -f "$marker.env" "$marker.env.sh" "$marker.services" "$marker.stop"
mkdir -p "$CRABBOX_RUNNER" "${archive%/*}" "${marker%/*}"
cd "$CRABBOX_RUNNER"

if [ ! -f "$archive" ]; then
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --retry 3 --output download "$CRABBOX_RUNNER_URL"
  else
    wget -q -O download "$CRABBOX_RUNNER_URL"
  fi
  if [ -n "$CRABBOX_RUNNER_CHECKSUM" ] && [ "$(sha256sum <download)" != "$CRABBOX_RUNNER_CHECKSUM  -" ]; then
    echo "$CRABBOX_RUNNER_URL does not match its checksum" && exit 1
  fi
  mv download "$archive"
fi
tar -xzf "$archive" || { rm -f "$archive" && exit 1; }

export RUNNER_ALLOW_RUNASROOT=1 RUNNER_MANUALLY_TRAP_SIG=1
./config.sh --unattended --replace --url "$CRABBOX_RUNNER_HOME" --name "$CRABBOX_RUNNER_NAME" \
  --labels "$CRABBOX_RUNNER_LABELS" --work _work ${CRABBOX_RUNNER_EPHEMERAL:+--ephemeral}
unset ACTIONS_RUNNER_INPUT_TOKEN
if [ -n "$CRABBOX_RUNNER_PROJECT" ]; then
  mkdir -p "_work/$CRABBOX_RUNNER_PROJECT"
  ln -s "$workdir" "_work/$CRABBOX_RUNNER_PROJECT/$CRABBOX_RUNNER_PROJECT"
fi

# The end of the lease comes as TERM. The stop file ends the workflow's keep-alive step.
(
  set +e
  trap 'true >"$marker.stop"; kill "$listener"' TERM
  ./run.sh &
  listener=$!
  wait "$listener" || wait
  true >ended
) >log 2>&1 </dev/null &
echo "$!" >pid
