//! A package.json without a lock, and what packages ask for beside their dependencies' files.

use serde_json::json;

use super::{Registry, pack, package, pinned};
use crate::support::{Run, World};

#[test]
fn npm_installs_a_project_with_workspaces_folders_and_overrides_and_runs_none_of_it() {
    let (world, registry) = (World::new(), Registry::start());
    for (name, version) in
        [("inner", "1.0.0"), ("inner", "1.1.0"), ("dev", "1.0.0"), ("of-member", "1.0.0"), ("of-folder", "1.0.0")]
    {
        registry.publish(package(name, version));
    }
    registry.publish(pack(&json!({ "name": "lib", "version": "1.0.0", "dependencies": { "inner": "1" } }), &[]));
    let top = json!({
        "workspaces": ["parts/*"], "overrides": { "inner": "1.0.0" }, "devDependencies": { "dev": "latest" },
        "dependencies": { "lib": "^1", "member": "^2", "near": "file:./near" },
    });
    world.write("app/package.json", top.to_string());
    let scripts = json!({ "prepare": format!("touch {}", world.path("ran").display()) });
    let member =
        json!({ "name": "member", "version": "2.0.0", "dependencies": { "of-member": "1" }, "scripts": scripts });
    world.write("app/parts/one/package.json", member.to_string());
    world.write("app/near/package.json", json!({ "name": "near", "dependencies": { "of-folder": "1" } }).to_string());
    world.sealift("init").ok().says("app/package.json\n").never_says("parts/one");
    world.manifest(format!("locks = ['app/package.json']\n{}", registry.as_upstream()));
    world.deliver("");
    let expected = ["dev@1.0.0", "inner@1.0.0", "lib@1.0.0", "of-folder@1.0.0", "of-member@1.0.0"];
    assert_eq!((pinned(&world), world.path("ran").exists()), (expected.map(String::from).into(), false));
    world.sandbox("cd app; npm install; node -p 'require(\"lib\")'").ok().says("lib@1.0.0 inner@1.0.0");

    // Its pins stay when another input changes.
    registry.publish(package("dev", "2.0.0"));
    world.write("sealift.toml", world.read("sealift.toml") + "packages = ['of-member']");
    world.sealift("lock").ok();
    assert_eq!(pinned(&world), expected);
}

#[test]
fn a_dependency_on_a_tag_gets_that_tag() {
    let (world, registry) = (World::new(), Registry::start());
    for version in ["2.0.0-old", "3.0.0"] {
        registry.publish(package("fetch", version));
    }
    registry.publish(pack(&json!({ "name": "tool", "version": "1.0.0", "dependencies": { "fetch": "next" } }), &[]));
    world.manifest(format!("{}\npackages = ['tool', 'fetch']", registry.as_upstream()));
    world.deliver("");
    world.sandbox("echo {} >package.json; npm install tool; node -p 'require(\"tool\")'").ok().says("fetch@2.0.0-old");
}

#[test]
fn the_addresses_in_a_packages_own_shrinkwrap_work() {
    let world = World::new();
    let inner = package("inner", "1.0.0");
    let listed =
        |resolved: &str| json!({ "version": "1.0.0", "resolved": resolved, "integrity": super::integrity(&inner) });
    let packages = json!({
        "": { "name": "tool", "dependencies": { "inner": "1" } },
        "node_modules/inner": listed("https://author.example.test/repository/npm/inner/-/inner-1.0.0.tgz"),
        "node_modules/a/node_modules/inner": listed("https://author.example.test/other/-/other-1.0.0.tgz"),
    });
    let shrinkwrap =
        json!({ "name": "tool", "version": "1.0.0", "lockfileVersion": 3, "packages": packages }).to_string();
    let manifest = json!({ "name": "tool", "version": "1.0.0", "dependencies": { "inner": "1" } });
    world.write("packages/tool.tgz", pack(&manifest, &[("npm-shrinkwrap.json", &shrinkwrap)]));
    world.write("packages/inner.tgz", &inner);
    world.manifest("[npm]\nfolders = ['packages']");
    world.deliver("--offline");
    let server = world.serve("");
    assert_eq!(server.get("/agents/npm/repository/npm/inner/-/inner-1.0.0.tgz").body, inner);
    // It cannot make a file pass for another package's.
    assert_eq!(server.get("/agents/npm/other/-/other-1.0.0.tgz").status, 404);
    world.sandbox("echo {} >package.json; npm install tool; node -p 'require(\"tool\")'").ok().says("inner@1.0.0");
}
