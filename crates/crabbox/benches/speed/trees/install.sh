# Fills the monorepo's ignored folders as pnpm and a build would: 100,000 files in a store, and links to them.
# shellcheck shell=sh
[ ! -e node_modules ] || exit 0
seq -f node_modules/.pnpm/dependency-%g/lib 2000 | xargs mkdir -p
awk 'BEGIN { for (n = 0; n < 100000; n++) {
    path = sprintf("node_modules/.pnpm/dependency-%d/lib/file-%d.js", n / 50 + 1, n)
    print "module.exports = " n >path
    close(path)
} }'
for package in packages/*; do
    mkdir "$package/node_modules" "$package/dist"
    ln -s $(seq -f ../../../node_modules/.pnpm/dependency-%g 20) "$package/node_modules"
    echo built | tee "$package/dist/index.js" >"$package/build.tsbuildinfo"
done
