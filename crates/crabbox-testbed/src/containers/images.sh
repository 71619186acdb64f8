# Writes images.tar in the current folder. Its images are made of BusyBox, since none can be pulled.
# shellcheck shell=sh
mkdir -p images/root/bin images/root/etc images/root/root images/root/opt/tools images/root/tmp
cd images || exit
chmod 1777 root/tmp
cp /bin/busybox root/bin
for applet in $(/bin/busybox --list); do [ -e "root/bin/$applet" ] || ln -s busybox "root/bin/$applet"; done
printf 'root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/sh\n' >root/etc/passwd
printf 'root:x:0:\nnogroup:x:65534:\n' >root/etc/group
# As Debian's does, a login shell would lose the image's PATH.
echo 'export PATH=/bin' >root/etc/profile
printf '#!/bin/sh\necho from the image\n' >root/opt/tools/greet
chmod -R a+rX root && chmod +x root/opt/tools/greet
tar -C root --owner=0 --group=0 -cf layer.tar .
layer=$(sha256sum layer.tar | cut -d ' ' -f 1)
case $(uname -m) in aarch64) architecture=arm64 ;; *) architecture=amd64 ;; esac

image() {
  printf '{"architecture":"%s","os":"linux","config":{%s},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
    "$architecture" "$2" "$layer" >"$1.json"
  printf '{"Config":"%s.json","RepoTags":["localhost/%s:1"],"Layers":["layer.tar"]}\n' "$1" "$1"
}
{
  image box '"Env":["PATH=/opt/tools:/bin","FROM_PIPE=yes"],"Entrypoint":["false"]'
  image nobody '"Env":["PATH=/bin"],"User":"65534"'
  image no-shell '"Env":["PATH=/opt/tools"]'
  image pause '"Entrypoint":["/bin/sh","-c","trap exit TERM; sleep 999999 & wait"]'
} | paste -sd , | sed 's/.*/[&]/' >manifest.json
tar -cf ../images.tar ./*.json layer.tar --transform 's,^\./,,'
