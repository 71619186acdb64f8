# shellcheck shell=sh disable=SC2154 # The caller sets `marker`.
# Waits for the ready marker and prints it, with its WORKSPACE as a path from the working folder.
fail() { echo "$1" >&2 && exit 1; }
field() { sed -n "s/^$1=//p" "$marker.env" 2>/dev/null | tr -d '\r' | tail -n 1; }

until [ -n "$(field WORKSPACE)" ]; do
  [ -n "$CRABBOX_RUNNER" ] || fail "the workflow wrote no WORKSPACE to its ready marker, $marker.env"
  if [ -e "$CRABBOX_RUNNER/ended" ] && [ -z "$(field WORKSPACE)" ]; then
    fail "the runner ended before the workflow wrote its ready marker; it last said: $(tail -n 5 "$CRABBOX_RUNNER/log")"
  fi
  sleep 0.2 2>/dev/null || sleep 1
done
# A marker that is not written by rename may not be whole yet.
[ -z "$CRABBOX_RUNNER" ] || [ -n "$(field READY_AT)" ] || sleep 1

top=$(pwd -P) workspace=$(cd "$(field WORKSPACE)" 2>/dev/null && pwd -P)
case $workspace/ in
"$top"/*) below=${workspace#"$top"} ;;
*) fail "the marker's WORKSPACE, $(field WORKSPACE), is not in $top, where the checkout is synced" ;;
esac
cat "$marker.env"
printf '\nCRABBOX_FOLDER=%s\n' "${below#/}"

# The marker is the lease's, and another workspace's hydration would replace it.
env_file=$(field ENV_FILE)
if [ -n "$env_file" ] || [ -f "$marker.env.sh" ]; then
  (umask 077 && cat "${env_file:-$marker.env.sh}" >"$CRABBOX_ENV_COPY") || fail "cannot read the marker's ENV_FILE"
  echo "CRABBOX_ENV_FILE=$CRABBOX_ENV_COPY"
fi
