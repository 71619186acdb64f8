# Returns once the lease has expired. `ttl` (0 for none), `idle`, `id` and `lease_file` come before it.
# shellcheck shell=sh disable=SC2154
is_number() { case $1 in '' | *[!0-9]* | 0?* | ??????????????*) return 1 ;; esac; }
stamp_of() { date -r "$1" +%s || stat -c %Y "$1"; }

begin_watch() {
  # A container's first process gets only the signals that it asks for. Elsewhere TERM means a reboot, not the end.
  stopped=
  if [ $$ = 1 ]; then trap stopped=1 TERM INT; fi

  # A reboot must not restart the TTL.
  before=$(date +%s) || :
  is_number "$before" || before=0
  born='' note=${TMPDIR:-/var/tmp}/crabbox-$id.born
  if [ -f "$note" ]; then read -r born <"$note" || :; fi
  if ! is_number "$born"; then
    born=$before
    (mkdir -p "${note%/*}" && set -C && echo "$born" >"$note") || :
  fi
  age=$((before > born ? before - born : 0)) quiet=0 seen=''

  # The first client needs some time to arrive, and the last command 2 s to report that the TTL has ended it.
  if [ "$idle" -lt 10 ]; then idle=10; fi
}

keep_watch() {
  while [ -z "$stopped" ] && [ "$quiet" -le "$idle" ] && { [ "$ttl" = 0 ] || [ "$age" -le $((ttl + 2)) ]; }; do
    sleep 1 &
    wait $! || :
    # Only steps forward count, so a clock that is set back gives no more time. A leap is not idleness.
    now=$(date +%s) || :
    is_number "$now" || now=$((before + 1))
    step=$((now >= before ? now - before : 1)) before=$now
    age=$((age + step)) quiet=$((quiet + (step < 3 ? step : 3)))

    lease_file
    if ! [ -f "$file" ] || ! read -r version its_idle its_ttl began <"$file" || [ "$version" != 1 ]; then continue; fi
    stamp=$(stamp_of "$file") || :
    if [ "$stamp" != "$seen" ]; then seen=$stamp quiet=0; fi
    if is_number "$its_idle"; then idle=$its_idle; fi
    # The lease began before this script did.
    if is_number "$its_ttl" && is_number "$began" && [ "$its_ttl" != 0 ]; then
      if [ "$now" -gt $((began / 1000 + its_ttl + 2)) ]; then break; fi
    fi
  done
}

# A shell exits when it cannot fork, as when a command has used up the box's processes. Under `command` it does not.
begin_watch 2>/dev/null
until command eval 'keep_watch; :' 2>/dev/null; do :; done
