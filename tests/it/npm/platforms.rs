//! Packages for other platforms are listed, and not carried.

use serde_json::json;

use super::{Registry, pack, pinned};
use crate::support::{Run, World};

fn with_binaries() -> (World, Registry) {
    let (world, registry) = (World::new(), Registry::start());
    for os in ["linux", "darwin", "win32"] {
        registry.publish(pack(&json!({ "name": format!("tool-{os}"), "version": "1.0.0", "os": [os] }), &[]));
    }
    let optional = json!({ "tool-linux": "1.0.0", "tool-darwin": "1.0.0", "tool-win32": "1.0.0" });
    registry.publish(pack(&json!({ "name": "tool", "version": "1.0.0", "optionalDependencies": optional }), &[]));
    (world, registry)
}

#[test]
fn a_lock_carries_only_the_wanted_platforms_unless_its_client_fetches_all() {
    for (lock, command, count) in [
        ("package-lock.json", "npm install --package-lock-only", 2),
        ("pnpm-lock.yaml", "pnpm install --lockfile-only", 2),
        ("bun.lock", "bun install --lockfile-only", 2),
        ("yarn.lock", "touch yarn.lock; berry install --mode=update-lockfile", 2),
        ("yarn.lock", "yarn install", 4),
    ] {
        let (world, registry) = with_binaries();
        world.write("app/package.json", r#"{"name":"app","dependencies":{"tool":"1"}}"#);
        world.write("home/.npmrc", format!("registry={}\nupdate-notifier=false\naudit=false", registry.url));
        world.write(
            "home/.yarnrc.yml",
            format!(
                "npmRegistryServer: {}\nunsafeHttpWhitelist: [127.0.0.1]\nenableTelemetry: false",
                registry.upstream.url
            ),
        );
        world.sh(format!("cd app; {command}")).ok();
        world.manifest(format!("locks = ['app/{lock}']"));
        world.sealift("lock").ok();
        assert_eq!(pinned(&world).len(), count, "{command}: {:?}", pinned(&world));
        world.write("app/pnpm-workspace.yaml", "supportedArchitectures: { os: [darwin] }");
        world.sealift("lock").ok();
        assert_eq!(pinned(&world).len(), 4, "{command}");
    }
}

#[test]
fn a_spec_follows_the_platforms_and_what_was_pinned_stays() {
    let (world, registry) = with_binaries();
    let for_platforms =
        |list: &str| world.manifest(format!("platforms = [{list}]\n{}\npackages = ['tool']", registry.as_upstream()));
    for_platforms("'linux-x86_64', 'linux-aarch64'");
    world.deliver("");
    assert_eq!(pinned(&world), ["tool-linux@1.0.0", "tool@1.0.0"]);
    let script =
        "echo {} >package.json; npm install tool; ls node_modules; grep -c '\"node_modules/tool-' package-lock.json
        rm -r node_modules package-lock.json; yarn install --cache-folder \"$HOME/cache\" >&2; ls node_modules";
    world.sandbox(script).ok().says("tool\ntool-linux\n3\ntool\ntool-linux\n");
    for list in ["'linux-x86_64', 'macos-aarch64'", "'linux-x86_64'"] {
        for_platforms(list);
        world.sealift("lock").ok();
        assert_eq!(pinned(&world), ["tool-darwin@1.0.0", "tool-linux@1.0.0", "tool@1.0.0"]);
    }
}
