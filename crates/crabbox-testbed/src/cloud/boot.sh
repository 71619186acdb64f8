# A machine's first process. It lays this system's programs into the folder `root`, and starts that folder's /init.
# shellcheck shell=sh
readlink /proc/self/ns/net >network
busybox ip link set lo up
# Copied here, since a file that the test process wrote may still be open in a fork of it, and could not be run.
[ -d root ] || cp -a image root
cd root || exit
mkdir -p dev proc sys run tmp var/tmp etc/alternatives local/bin
chmod 1777 tmp var/tmp
for folder in usr bin sbin lib lib64 etc/alternatives; do
  if [ -L "/$folder" ]; then
    [ -L "$folder" ] || cp -P "/$folder" "$folder"
  elif [ -d "/$folder" ]; then
    mkdir -p "$folder"
    mount -n --bind -o ro "/$folder" "$folder"
  fi
done
mount -n --bind local usr/local
mount -n --rbind /dev dev
mount -n --rbind /sys sys
mount -nt proc proc proc
mount -nt tmpfs -o mode=755 run run
mkdir -m 755 run/sshd
cp /etc/ld.so.cache /etc/profile etc
exec env -i PATH=/stubs:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin chroot . /bin/sh -e /init
