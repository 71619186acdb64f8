# Makes the bare repository $1 in this folder, straight into a pack.
# shellcheck shell=sh
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
rm -rf partial
git init -q --bare -b main partial
awk -v shape="$1" '
function commit() { printf "commit refs/heads/main\ncommitter Benchmark <benchmark@example.com> %d +0000\ndata 0\n", 1e9 + commits++ }
function file(path, text) { printf "M 644 inline %s\ndata <<.\n%s\n.\n", path, text }
function code(lines, text) {
    while (lines-- > 0) text = text sprintf("export const value%d = compute(%d, \"%x\");\n", lines, rand() * 1000, rand() * 1e9)
    return text
}

# 500 files, of which each commit after the first changes one.
function history(count, n) {
    for (n = 0; n < 499 + count; n++) {
        if (n >= 500) commit()
        file(sprintf("d%d/f%d", n % 20, n % 500), n)
    }
}
function monorepo(p, n, root) {
    file(".gitignore", "node_modules/\ndist/\n*.log\n*.tsbuildinfo\n.env*\n!.env.example")
    file("package.json", "{\"private\": true, \"packageManager\": \"pnpm@10.0.0\"}")
    file("pnpm-workspace.yaml", "packages: [packages/*]")
    file("pnpm-lock.yaml", code(20000))
    for (p = 0; p < 200; p++) {
        root = "packages/package-" p
        file(root "/.gitignore", "/generated\n*.snap.new")
        file(root "/package.json", "{\"name\": \"package-" p "\"}")
        for (n = 0; n < 58; n++) file(sprintf("%s/src/part-%d/module-%d.ts", root, n / 4, n), code(5 + rand() * 80))
    }
}
function flat(n) { for (n = 0; n < 50000; n++) file(sprintf("fixtures/case-%05d.js", n), code(8)) }
# Ten times the files and the folders of the kernel.
function vast(n) {
    for (n = 0; n < 783310; n++) file(sprintf("area-%d/group-%d/part-%d/file-%d.js", n / 15360, n / 480, n / 16, n), code(2))
}

BEGIN {
    srand(1)
    commit()
    if (shape == "monorepo") monorepo()
    else if (shape == "flat") flat()
    else if (shape == "vast") vast()
    else history(shape)
}' | git -C partial fast-import --quiet --depth=0
mv partial "$1"
