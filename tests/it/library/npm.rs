//! `[npm.library]`.

use serde_json::json;

use super::{all_install, carried_text, left_out};
use crate::npm::{Registry, pack, package};
use crate::support::{Run, World};

#[test]
fn every_version_of_a_tangled_library_installs() {
    let install = r#"(mkdir "$HOME/$name$version"; cd "$HOME/$name$version"; echo {} >package.json; bun add --silent "$name@$version")"#;
    all_install("npm", 100, |world, each| _ = world.sandbox(each(install)).ok());
}

#[test]
fn real_packages_install_with_each_client_and_only_this_platforms_files_are_carried() {
    let (world, registry) = (World::new(), Registry::real());
    let platforms = format!("platforms = ['linux-{}']", std::env::consts::ARCH);
    world.manifest(format!(
        "{platforms}\n{}\n[npm.library]\nnames = ['esbuild', 'is-odd', '@sindresorhus/is']",
        registry.as_upstream()
    ));
    world.deliver("").says("install script");
    assert_eq!(
        carried_text(&world).replace("arm64", "x64"),
        "@esbuild/linux-x64 0.25.0, @sindresorhus/is 4.6.0, esbuild 0.25.0, is-number 6.0.0, is-odd 3.0.1"
    );
    for (add, run) in
        [("npm install", "npx"), ("pnpm10 add", "pnpm10 exec"), ("touch yarn.lock; berry add", "berry run")]
    {
        let script = format!(
            r#"mkdir "$HOME/app"; cd "$HOME/app"; echo {{}} >package.json; {add} esbuild is-odd @sindresorhus/is >&2; {run} esbuild --version"#
        );
        assert_eq!(world.sandbox(script).ok().stdout, "0.25.0\n");
    }
}

#[test]
fn tags_deprecations_aliases_and_a_lock_file_work_as_at_the_registry() {
    let (world, registry) = (World::new(), Registry::real());
    let publish = |manifest| registry.publish(pack(&manifest, &[]));
    let locked = registry.publish(package("tool", "1.0.0"));
    registry.publish(package("tool", "2.0.0"));
    publish(
        json!({ "name": "tool", "version": "3.0.0", "deprecated": "use other", "dependencies": { "odd": "npm:is-odd@^3", "beta": "next" } }),
    );
    registry.publish(package("tool", "4.0.0-rc.1"));
    registry.publish(package("beta", "1.0.0"));
    registry.publish(package("beta", "2.0.0-b"));
    publish(
        json!({ "name": "forked", "version": "1.0.0", "dependencies": { "a": "git+https://hunter2@git.example.test/a.git#v1.0.0" } }),
    );
    let lock = json!({ "lockfileVersion": 3, "packages": { "": { "dependencies": { "tool": "1" } }, "node_modules/tool": locked } });
    world.write("old/package-lock.json", lock.to_string());
    world.write("old/package.json", r#"{"dependencies":{"tool":"1"}}"#);
    let write = |names| {
        world.manifest(format!(
            "locks = ['old/package-lock.json']\n{}\n[npm.library]\nnames = {names}\nversions = 1",
            registry.as_upstream()
        ))
    };
    write("['tool', 'forked']");
    world.deliver("");
    assert_eq!(carried_text(&world), "beta 2.0.0-b, is-number 6.0.0, is-odd 3.0.1, tool 3.0.0");
    assert_eq!(left_out(&world), "forked 1.0.0: not installable");
    assert!(!world.read("sealift.lock").contains("hunter2"));
    let script = r#"(cd old; npm ci); mkdir new; cd new; echo {} >package.json; npm install tool@latest; npm ls --all"#;
    world
        .sandbox(script)
        .ok()
        .says("deprecated tool@3.0.0: use other")
        .says("odd@npm:is-odd@3.0.1")
        .says("beta@2.0.0-b");
    write("['is-*']");
    world.sealift("lock").run().exits(2).says("an npm registry cannot be listed");
}
