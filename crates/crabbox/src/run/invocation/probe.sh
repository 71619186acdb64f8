# Looks at the box before a command. Each pair of arguments is a kind of check and its subject.
# shellcheck shell=sh
failed=0

first_line() {
  "$@" </dev/null 2>&1 | { IFS= read -r line; printf '%s' "$line"; cat >/dev/null; }
}

has() {
  command -v "$1" >/dev/null 2>&1
}

version() {
  case $1 in
    sudo) if ! has sudo; then echo missing; elif sudo -n true 2>/dev/null; then echo yes; else echo "needs a password"; fi ;;
    raw_socket)
      if ! has python3; then echo unknown
      elif python3 -c 'import socket; socket.socket(socket.AF_INET, socket.SOCK_RAW, 1)' 2>/dev/null; then echo yes
      else echo no; fi ;;
    apt) version apt-get ;;
    bubblewrap) version bwrap ;;
    go) if has go; then first_line go version; else echo missing; fi ;;
    *) if has "$1"; then first_line "$1" --version; else echo missing; fi ;;
  esac
}

lacks() {
  printf 'error: the profile needs %s\n' "$1"
  failed=1
}

while [ $# -gt 1 ]; do
  case $1 in
    show) printf 'remote preflight %s=%s\n' "$2" "$(version "$2")" ;;
    tool) has "$2" || lacks "$2, which is not on the box's PATH" ;;
    node)
      found=$(version node)
      case $found in "v$2".*) ;; *) lacks "Node $2, and the box's is $found" ;; esac ;;
    disk)
      free=$(df -Pk . | { read -r _; read -r _ _ _ free _; echo "${free:-0}"; })
      [ $((free / 1048576)) -ge "$2" ] || lacks "$2 GB of free disk, and the box has $((free / 1048576))" ;;
    docker) docker info >/dev/null 2>&1 || lacks "Docker, and 'docker info' fails on the box" ;;
    compose) docker compose version >/dev/null 2>&1 || lacks "Docker Compose, and 'docker compose version' fails on the box" ;;
  esac
  shift 2
done
exit $failed
