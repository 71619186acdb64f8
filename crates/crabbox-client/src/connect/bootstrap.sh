# Starts the agent on a box, asking for it first if it is missing or damaged. The client sets `root`, and defines
# `choose`. The shell reads this from the pipe that the agent then takes over, so all of it is one command.
# shellcheck shell=sh disable=SC2154,SC3067
say() { printf '\001crabbox:%s\n' "$*"; }
usable() { [ -O "$dir" ] && [ "$(wc -c <"$agent")" -eq "$size" ] && "$agent" probe; }
prepare() {
  mkdir -p "$dir" || return
  [ -O "$dir" ] || { echo 'it belongs to another user' && false; } || return
  true >"$part"
}
install() { head -c "$size" >"$part" && chmod 700 "$part" && mv -f "$part" "$agent" && usable </dev/null; }
attempt() {
  why=$(umask 077 && "$1" 2>&1) && return
  rm -f "$part"
  say failed "$dir: $why"
  exit 1
}

case $root in /*) ;; *) root=$HOME/$root ;; esac
machine=$(uname -sm)
choose "$machine" || { say lacks "$machine" && exit 1; }
dir=$root/.agent-$(id -u)
agent=$dir/$name
part=$agent.$$
if ! usable </dev/null >/dev/null 2>&1; then
  attempt prepare
  say needs "$name"
  attempt install
fi
exec "$agent" serve "$root" login
