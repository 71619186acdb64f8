# connect ADDRESS PORT is ssh's way into a machine's network. In a machine's folder, connect --cut ends every such way.
# shellcheck shell=sh
if [ "$1" = --cut ]; then
  network=$(cat network)
  grep -las '^busybox.nc' /proc/[0-9]*/cmdline | cut -d/ -f3 | while read -r process; do
    if [ "$(readlink "/proc/$process/ns/net")" = "$network" ]; then
      kill "$process" || :
    fi
  done 2>/dev/null
  exit 0
fi

refuse() { echo "ssh: connect to host $1 port $2: $3" >&2 && exit 1; }
if ! cd "${0%/*}/$1" 2>/dev/null || ! grep -qx "$2" open 2>/dev/null; then refuse "$@" 'Connection timed out'; fi
if [ -e ../booting ]; then refuse "$@" 'Connection refused'; fi

# Once the machine has ended, its process id may be another's, so the network is checked from inside.
pid=$(cat pid)
if [ "$(id -u)" = 0 ]; then user=''; else user='--user --preserve-credentials'; fi
# shellcheck disable=SC2016,SC2086
exec nsenter --target "$pid" $user --net \
  sh -c '[ "$(readlink /proc/self/ns/net)" = "$(cat network)" ] && exec busybox nc 127.0.0.1 "$0"' "$2"
