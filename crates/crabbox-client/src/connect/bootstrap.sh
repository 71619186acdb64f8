# Starts the agent on a box, asking for it first if it is missing or damaged. The client sets `root`, `login` and
# `build`. The shell reads this from the pipe that the agent then takes over, so all of it is one command.
# shellcheck shell=sh disable=SC2154,SC3067
say() { printf '\001crabbox:%s\n' "$*"; }
# An agent's name ends with its size.
usable() { [ -O "$dir" ] && [ "$(wc -c <"$agent")" -eq "${agent##*-}" ] && "$agent" probe; }
prepare() {
  mkdir -p "$dir" || return
  [ -O "$dir" ] || { echo 'it belongs to another user' && false; } || return
  true >"$part"
}
plain() { head -c "$length"; }
gzipped() { plain | gzip -dc; }
install() { "$form" >"$part" && chmod 700 "$part" && mv -f "$part" "$agent" && usable </dev/null; }
attempt() {
  why=$(umask 077 && "$1" 2>&1) && return
  rm -f "$part"
  # Split into words, several lines become one.
  set -f
  # shellcheck disable=SC2086
  say failed "$dir:" $why
  exit 1
}

case $root in /*) ;; *) root=${HOME:-$PWD}/$root ;; esac
system=$(uname -sm)
dir=$root/.agent-$(id -u)
stem=$dir/crabbox-agent-$build-${system##* }
for agent in "$stem"-*; do
  usable </dev/null >/dev/null 2>&1 && exec "$agent" serve "$root" ${login:+login}
done

part=$stem.$$
attempt prepare
if command -v gzip >/dev/null; then form=gzipped; else form=plain; fi
say needs "$form" "$system"
read -r size length || { rm -f "$part" && exit 1; }
agent=$stem-$size
attempt install
exec "$agent" serve "$root" ${login:+login}
