//! Each client writes a lock for real packages, and then installs it from the depot.

use serde_json::json;

use super::{Registry, origins, pinned};
use crate::stand_in::STAND_IN;
use crate::support::{Run, World};

const MAIN: &str = r#"
const code = require("esbuild").transformSync("let x: number = 1", { loader: "ts" }).code.trim()
console.log(code, require("odd")(3), require("member"))
"#;
const WORKS: &str = "let x = 1; true string";

/// A project with an alias, esbuild, and a workspace that needs a scoped package, after its client has locked it.
/// `member` is how that client asks for a workspace.
fn locked_by(member: &str, command: &str) -> (World, Registry) {
    let (world, registry) = (World::new(), Registry::real());
    let dependencies = json!({ "esbuild": "^0.25.0", "odd": "npm:is-odd@^3", "member": member });
    let manifest = json!({ "name": "app", "private": true, "workspaces": ["member"], "dependencies": dependencies });
    world.write("app/package.json", format!("{manifest:#}\n"));
    world.write("app/main.js", MAIN);
    world.write("app/pnpm-workspace.yaml", "packages: [member]\nallowBuilds: {esbuild: true}\n");
    let manifest = json!({ "name": "member", "version": "1.0.0", "dependencies": { "@sindresorhus/is": "4" } });
    world.write("app/member/package.json", format!("{manifest:#}\n"));
    world.write("app/member/index.js", "module.exports = require('@sindresorhus/is')('')");
    // In a home of its own, so that sealift finds nothing in a cache.
    world.write(".author/.npmrc", format!("registry={}\nupdate-notifier=false\naudit=false", registry.url));
    let yarnrc = format!(
        "npmRegistryServer: {}\nunsafeHttpWhitelist: [127.0.0.1]\nenableTelemetry: false",
        registry.upstream.url
    );
    world.write(".author/.yarnrc.yml", yarnrc);
    let script = format!("cd app && {command} && rm -rf node_modules member/node_modules .yarn .pnp.*");
    world.sh(script).env("HOME", world.path(".author")).ok();
    (world, registry)
}

fn deliver(world: &World, registry: &Registry, lock: &str) {
    world.sealift("init").ok().says(&format!("app/{lock}"));
    world.write("sealift.toml", world.read("sealift.toml") + &registry.as_upstream());
    let built = world.deliver("");
    assert_eq!(built.text().matches("esbuild@0.25.0 has an install script").count(), 1, "{}", built.text());
    built.never_says("lacks");
    // yarn berry is `berry` here, and `yarn` is yarn 1.
    let rehearse = || world.sh("PATH=$PWD/bin:$PATH sealift rehearse --store builder").run();
    if lock == "yarn.lock" {
        rehearse().exits(4).says("it needs yarn berry, not 1.");
        world.sh("mkdir bin && ln -s \"$(command -v berry)\" bin/yarn").ok();
    }
    rehearse().exits(0).says(&format!("passed         app/{lock} with")).never_says("missing");
}

fn installs(world: &World, lock: &str, script: &str) {
    installs_serving(world, "", lock, script);
}

fn installs_serving(world: &World, serve: &str, lock: &str, script: &str) {
    // Otherwise pnpm takes a lock in /tmp under the number of the namespace's root, which another user may own.
    const OWN_RUNTIME_DIR: &str = "export XDG_RUNTIME_DIR=$(mktemp -d -p ~)";

    let before = world.read(format!("app/{lock}"));
    world
        .sandbox_serving(
            serve,
            format!("{OWN_RUNTIME_DIR}; cd app && {script} && rm -rf node_modules member/node_modules"),
        )
        .ok()
        .says(WORKS);
    assert_eq!(world.read(format!("app/{lock}")), before);
}

#[test]
fn npm_installs_its_lock_and_packages_by_name() {
    let (world, registry) = locked_by("1.0.0", "npm install --package-lock-only");
    deliver(&world, &registry, "package-lock.json");
    installs(&world, "package-lock.json", "npm ci && npm install && node main.js");
    let by_name =
        "mkdir new && cd new && echo {} >package.json && npm install esbuild @sindresorhus/is odd@npm:is-odd &&
        npx esbuild --version && node -p 'require(\"odd\")(5)' && ! npm install left-pad";
    world.sandbox(by_name).ok().says("0.25.0\ntrue").says("404");
}

#[test]
fn npm_locks_of_every_version_pin_the_same_and_install_without_resolved() {
    let (world, registry) = locked_by("1.0.0", 
        "for version in 1 2 3; do
            npm install --package-lock-only --lockfile-version $version && mv package-lock.json ../v$version.json
        done && npm install --package-lock-only --omit-lockfile-registry-resolved && mv package-lock.json npm-shrinkwrap.json",
    );
    let expected = world.sealift("pins app/npm-shrinkwrap.json").ok().says("pkg:npm/is-odd@3.0.1").stdout;
    assert_eq!(expected.lines().count(), 29, "{expected}");
    for version in 1..=3 {
        assert_eq!(world.sealift(format!("pins v{version}.json")).ok().stdout, expected, "version {version}");
    }
    world.sh("rm v?.json").ok();
    deliver(&world, &registry, "npm-shrinkwrap.json");
    for serve in ["", STAND_IN] {
        installs_serving(&world, serve, "npm-shrinkwrap.json", "npm ci && node main.js");
    }
}

#[test]
fn pnpm_10_and_12_install_their_lock() {
    let (world, registry) = locked_by("workspace:*", "pnpm install --lockfile-only");
    deliver(&world, &registry, "pnpm-lock.yaml");
    installs_serving(&world, STAND_IN, "pnpm-lock.yaml", "pnpm install --frozen-lockfile && node main.js");
    // The project's own registry is out of reach, and setup.sh wins over it.
    world.write("app/.npmrc", "registry=https://mirror.example.test/");
    for pnpm in ["pnpm", "pnpm10"] {
        installs(&world, "pnpm-lock.yaml", &format!("{pnpm} install --frozen-lockfile && node main.js"));
    }
}

#[test]
fn yarn_berry_installs_its_lock_and_could_have_written_it_from_the_depot() {
    let (world, registry) = locked_by("workspace:*", "touch yarn.lock && berry install --mode=update-lockfile");
    deliver(&world, &registry, "yarn.lock");
    installs(&world, "yarn.lock", "berry install --immutable && berry node main.js");
    installs_serving(&world, STAND_IN, "yarn.lock", "rm -r .yarn && berry install --immutable && berry node main.js");
    installs(&world, "yarn.lock", "rm -r .yarn && : >yarn.lock && berry install && berry node main.js");

    // Its lock has no checksum of a tarball, so the registry's is pinned, and is then not asked for again.
    let (pins, asked) = (pinned(&world), registry.upstream.seen().len());
    world.write("copy/yarn.lock", world.read("app/yarn.lock"));
    world.manifest("locks = [\"*/yarn.lock\"]");
    world.sealift("lock --offline").ok();
    assert_eq!((pinned(&world), registry.upstream.seen().len()), (pins, asked));
}

#[test]
fn bun_installs_its_lock() {
    let (world, registry) = locked_by("workspace:*", "bun install --lockfile-only");
    let with_urls = world.sealift("pins app/bun.lock").ok().stdout;
    // For its default registry, bun writes an empty string.
    let lock = world.read("app/bun.lock");
    let words: Vec<_> = lock.split('"').map(|word| if word.starts_with(&registry.url) { "" } else { word }).collect();
    world.write("app/bun.lock", words.join("\""));
    assert_eq!(world.sealift("pins app/bun.lock").ok().stdout, with_urls);
    deliver(&world, &registry, "bun.lock");
    for serve in ["", STAND_IN] {
        installs_serving(&world, serve, "bun.lock", "bun install --frozen-lockfile && bun main.js");
    }
}

#[test]
fn yarn_classic_builds_from_its_cache_and_installs_its_lock_under_stand_in() {
    let (world, registry) = locked_by("1.0.0", "yarn install --cache-folder ../.yarn-cache --ignore-scripts");
    world.write("app/yarn.lock", world.read("app/yarn.lock").replace(&registry.url, "https://yarn.example.test/"));
    world.manifest("locks = [\"app/yarn.lock\"]");
    world.build("--offline").env("YARN_CACHE_FOLDER", world.path(".yarn-cache")).ok();
    world.depot("import out").ok();
    let frozen = "yarn install --frozen-lockfile --cache-folder \"$HOME/cache\" && node main.js";
    installs_serving(&world, STAND_IN, "yarn.lock", frozen);
    world
        .sandbox("cd app && yarn install --no-lockfile --cache-folder \"$HOME/cache\" && node main.js")
        .ok()
        .says(WORKS);
}

#[test]
fn setup_keeps_other_settings_can_run_twice_and_leaves_addresses_alone_under_stand_in() {
    let world = World::new();
    world.write("packages/a.tgz", super::package("a", "1.0.0"));
    world.manifest("[npm]\nfolders = [\"packages\"]");
    world.deliver("--offline");
    let script = r#"
        setup() { eval "$(curl -fsS http://192.0.2.1:8080/agents/setup.sh)"; }
        printf 'save-exact=true\n@corp:registry=https://corp.example.test/\n' >"$HOME/.npmrc"
        printf 'npmScopes:\n  corp:\n    npmRegistryServer: https://corp.example.test\nnodeLinker: pnpm\n' >"$HOME/.yarnrc.yml"
        setup && cat "$HOME/.npmrc" "$HOME/.yarnrc.yml" >once && setup && cat "$HOME/.npmrc" "$HOME/.yarnrc.yml" | cmp - once
        fresh() { env -i PATH="$PATH" HOME="$HOME" "$@"; }
        fresh npm config get registry save-exact @corp:registry
        echo "yarn:" $(fresh berry config get npmRegistryServer) $(fresh berry config get nodeLinker)
    "#;
    let built_in = world.sh("npm config get registry").ok().stdout;
    world
        .sandbox(script)
        .ok()
        .says("registry=http://192.0.2.1:8080/agents/npm/\nsave-exact=true\n@corp:registry=undefined")
        .says("yarn: http://192.0.2.1:8080/agents/npm pnpm");
    let tarball = world.sandbox_serving(STAND_IN, "npm view a dist.tarball").ok().stdout;
    assert_eq!(tarball, format!("{}a/-/a-1.0.0.tgz\n", built_in.trim()));
    assert_eq!(origins(&world)[built_in.trim()], "npm/");
}

#[test]
fn corepack_gets_a_package_manager_from_the_depot() {
    let world = World::new();
    let manifest = json!({ "name": "yarn", "version": "1.22.0", "bin": { "yarn": "bin/yarn.js" } });
    world.write("packages/yarn.tgz", super::pack(&manifest, &[("bin/yarn.js", "console.log('the pinned yarn')")]));
    world.manifest("[npm]\nfolders = [\"packages\"]");
    world.deliver("--offline");
    world.write("app/package.json", json!({ "packageManager": "yarn@1.22.0" }).to_string());
    world.sandbox("cd app && corepack yarn").ok().says("the pinned yarn");
}
