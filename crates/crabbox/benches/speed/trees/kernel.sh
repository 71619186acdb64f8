# Makes the bare repository $1 in this folder, from Debian's Linux source.
# shellcheck shell=sh
archive=/usr/src/linux-source-6.1.tar.xz
if [ ! -e $archive ]; then
    archive=$PWD/package$archive
    [ -e "$archive" ] || { apt-get download -qq linux-source-6.1; dpkg -x linux-source-6.1_*.deb package; }
fi
rm -rf partial; mkdir partial; cd partial || exit
if [ "$1" = small ]; then
    tar xf "$archive" --strip-components 2 linux-source-6.1/scripts
elif [ "$1" = medium ]; then
    tar xf "$archive" --strip-components 3 linux-source-6.1/drivers/net
else
    tar xf "$archive" --strip-components 1
    # These lines ignore everything but the packaging.
    sed -i '/^# Debian packaging/,$d' .gitignore
fi
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
git init -q -b main
git -c core.excludesFile=/dev/null add -A
git -c gc.auto=0 -c user.name=Benchmark -c user.email=benchmark@example.com commit -qm base
git clone -q --bare . "../$1"
cd .. && rm -rf partial
