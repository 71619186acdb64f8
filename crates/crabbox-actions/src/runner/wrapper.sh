# shellcheck shell=sh
# Runs the function `step` with both its streams on stdout. What it wrote to its files then goes to stderr, each after
# a NUL. Only builtins are used after the first step, so that a step costs no process but its own.
exec 3>&2 2>&1
crabbox_scratch=$CRABBOX_STEP_SCRATCH
export GITHUB_PATH="$crabbox_scratch/path" GITHUB_ENV="$crabbox_scratch/env" GITHUB_OUTPUT="$crabbox_scratch/output"
export GITHUB_STATE="$crabbox_scratch/state" GITHUB_STEP_SUMMARY="$crabbox_scratch/summary"
if [ -n "${CRABBOX_STEP_EVENT-}" ]; then
  rm -rf "$crabbox_scratch"
  mkdir -p "$RUNNER_TEMP" "$RUNNER_TOOL_CACHE" || exit
  printf '%s\n' "$CRABBOX_STEP_EVENT" >"$GITHUB_EVENT_PATH"
fi
# They may hold secrets, so they are emptied afterwards too.
empty_files() {
  for crabbox_file in "$GITHUB_PATH" "$GITHUB_ENV" "$GITHUB_OUTPUT" "$GITHUB_STATE" "$GITHUB_STEP_SUMMARY"; do
    if [ -s "$crabbox_file" ] || [ ! -e "$crabbox_file" ]; then true >"$crabbox_file" || return; fi
  done
}
trap empty_files EXIT
trap 'exit 143' HUP INT TERM
# shellcheck disable=SC2317 # `step` calls it.
bash_or_sh() { if command -v bash >/dev/null; then bash "$@"; else sh "$@"; fi; }
empty_files && cd "$CRABBOX_STEP_FOLDER" || exit
PATH=${CRABBOX_STEP_PATH:+$CRABBOX_STEP_PATH:}$PATH
unset CRABBOX_STEP_SCRATCH CRABBOX_STEP_FOLDER CRABBOX_STEP_PATH CRABBOX_STEP_EVENT

step 3>&-
code=$?
for file in "$GITHUB_PATH" "$GITHUB_ENV" "$GITHUB_OUTPUT" "$GITHUB_STATE"; do
  printf '\0'
  [ -s "$file" ] && while IFS= read -r line || [ -n "$line" ]; do printf '%s\n' "$line"; done <"$file"
done >&3
exit "$code"
