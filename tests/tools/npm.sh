# shellcheck shell=sh disable=SC2154 # tests/host.sh sets $tools.
# The clients, from their makers' packages. Both yarns call their program `yarn`, so the newer is `berry` here.
clients="pnpm@12.30.1 pnpm10@npm:pnpm@10.34.10 yarn@1.22.22 @yarnpkg/cli-dist@4.18.1 bun@1.5.0 corepack@0.34.6"
# Real packages: a scoped one, one to alias and its dependency, and one with a program for each platform.
packages="@sindresorhus/is@4.6.0 is-odd@3.0.1 is-number@6.0.0 esbuild@0.25.0
    @esbuild/linux-x64@0.25.0 @esbuild/linux-arm64@0.25.0"

if [ "$(cat "$tools/npm/ready" 2>/dev/null)" != "$clients $packages" ]; then
    rm -rf "$tools/npm"
    mkdir -p "$tools/npm/packages"
    echo '{"allowScripts": {"bun": true, "pnpm": true}}' >"$tools/npm/package.json"
    # shellcheck disable=SC2086 # Both are lists of words.
    (cd "$tools/npm" && npm install --no-audit --no-fund --no-bin-links --loglevel=error $clients &&
        cd packages && npm pack --loglevel=error $packages) >&2
    modules=../npm/node_modules
    ln -sf "$modules/pnpm/pnpm" "$tools/bin/pnpm"
    ln -sf "$modules/pnpm10/bin/pnpm.cjs" "$tools/bin/pnpm10"
    ln -sf "$modules/yarn/bin/yarn.js" "$tools/bin/yarn"
    ln -sf "$modules/@yarnpkg/cli-dist/bin/yarn.js" "$tools/bin/berry"
    ln -sf "$modules/bun/bin/bun.exe" "$tools/bin/bun"
    ln -sf "$modules/corepack/dist/corepack.js" "$tools/bin/corepack"
    echo "$clients $packages" >"$tools/npm/ready"
fi
