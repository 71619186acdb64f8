# shellcheck shell=sh disable=SC2012 # Entries have hexadecimal names, so `ls -t` can order them.
# An entry is the folder $CACHE_SHELF/$CACHE_ENTRY. It holds its key in `key`, and for each saved path a copy `N` and
# that path in `N.path`.
set -e
kept=3
entry=$CACHE_SHELF/$CACHE_ENTRY
IFS='
'
# shellcheck disable=SC3044 # Where there is no bash, `**` is `*`.
shopt -s globstar dotglob 2>/dev/null || true

newest_first() { ls -t "$CACHE_SHELF" 2>/dev/null || true; }

find_entry() {
  [ ! -f "$entry/key" ] || return 0
  set -f
  for prefix in $CACHE_PREFIXES; do
    for name in $(newest_first); do
      entry=$CACHE_SHELF/$name
      case $(cat "$entry/key") in "$prefix"*) return 0 ;; esac
    done
  done
  return 1
}

look() {
  find_entry || { echo "nothing is cached for $CACHE_KEY" && return; }
  set +f
  key=$(cat "$entry/key")
  [ "$1" = look ] || for record in "$entry"/*.path; do restore "${record%.path}" "$(cat "$record")"; done
  touch "$entry"
  echo "found $key in the cache"
  echo "matched=$key" >>"$GITHUB_OUTPUT"
}

# A box is not fresh as GitHub's runners are, and what is at the path already is no older than a near match.
restore() {
  if [ ! -e "$2" ] && [ ! -L "$2" ]; then
    mkdir -p "$(dirname "$2")"
    cp -a "$1" "$2"
  elif [ "$key" = "$CACHE_KEY" ]; then
    if [ -d "$1" ] && [ ! -L "$1" ]; then cp -af "$1/." "$2"; else cp -af "$1" "$2"; fi
  fi
}

at_home() {
  # shellcheck disable=SC2088
  case $1 in "~" | "~/"*) expanded=$HOME${1#"~"} ;; /*) expanded=$1 ;; *) expanded=./${1#./} ;; esac
  expanded=${expanded%/}
}

is_excluded() {
  for line in $CACHE_PATHS; do
    # shellcheck disable=SC2254 # It is a glob.
    case $line in !*) at_home "${line#!}" && case $1 in $expanded) return 0 ;; esac ;; esac
  done
  return 1
}

save() {
  [ ! -f "$entry/key" ] || return 0
  mkdir -p "$CACHE_SHELF"
  draft=$(mktemp -d "$CACHE_SHELF/.XXXXXX") count=0 last=
  trap 'remove "$draft"' EXIT
  set -f
  for glob in $CACHE_PATHS; do
    case $glob in !* | "#"*) continue ;; esac
    at_home "$glob"
    set +f
    # shellcheck disable=SC2086 # It is a glob.
    set -- $expanded
    set -f
    for path; do
      path=${path%/}
      case $path in "${last:-//}"/*) continue ;; esac
      if [ -e "$path" ] && ! is_excluded "$path"; then
        count=$((count + 1)) last=$path
        cp -a "$path" "$draft/$count"
        printf '%s\n' "$path" >"$draft/$count.path"
      fi
    done
  done
  [ "$count" -gt 0 ] || { echo "there is nothing to cache for $CACHE_KEY" && return; }
  printf '%s\n' "$CACHE_KEY" >"$draft/key"
  [ -e "$entry" ] || mv "$draft" "$entry"
  echo "cached $CACHE_KEY"
  for name in $(newest_first | tail -n "+$((kept + 1))"); do remove "$CACHE_SHELF/$name"; done
}

# Go makes its module folders read-only.
remove() { [ ! -e "$1" ] || { chmod -R u+w "$1" && rm -rf "$1"; }; }

if [ "$1" = save ]; then save; else look "$1"; fi
