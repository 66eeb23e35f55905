//! `[npm] packages` and `folders`.

use serde_json::{Value, json};

use super::{Registry, integrity, pack, package, pinned, project};
use crate::cargo::opened_by_build;
use crate::support::{Run, World};

fn tool(version: &str) -> Vec<u8> {
    let scripts = json!({ "preinstall": "touch \"$HOME/ran\"" });
    pack(&json!({ "name": "tool", "version": version, "dependencies": { "lib": "^1.1" }, "scripts": scripts }), &[])
}

#[test]
fn loose_specs_are_solved_without_scripts_and_stay_pinned_until_upgraded() {
    let (world, registry) = (World::new(), Registry::under("/", Some("s3cret")));
    for tarball in [tool("1.0.0"), package("lib", "1.1.0"), package("other", "1.0.0"), package("other", "2.0.0-rc.1")] {
        registry.publish(tarball);
    }
    let sealift = |arguments| {
        let mut command = world.sealift(arguments);
        command.env("SEALIFT_AUTH", "127.0.0.1=s3cret").run().never_says("s3cret")
    };
    world.manifest(format!("{}\npackages = [\"tool\"]", registry.as_upstream()));
    sealift("plan").exits(0).says("added pkg:npm/lib@1.1.0: needed by tool");
    sealift("lock").exits(0);
    registry.publish(package("lib", "1.2.0"));
    world.manifest(format!("{}\npackages = [\"tool\", \"other@next\"]", registry.as_upstream()));
    world.build("--locked").run().exits(1).says("stale");
    sealift("build --keys keys --out out").exits(0).says("tool@1.0.0 has an install script");
    assert_eq!(pinned(&world), ["lib@1.1.0", "other@2.0.0-rc.1", "tool@1.0.0"]);
    assert!(!world.path("home/ran").exists());
    assert!(!world.read("sealift.lock").contains("127.0.0.1"), "the lock does not depend on the mirror");

    world.depot("import out").ok();
    let script =
        "echo {} >package.json && npm install tool other@next && node -p '[require(\"tool\"), require(\"other\")] + 0'";
    world.sandbox(script).ok().says("tool@1.0.0 lib@1.1.0,other@2.0.0-rc.1");
    sealift("lock --upgrade").exits(0);
    assert_eq!(pinned(&world)[0], "lib@1.2.0");

    world.manifest(format!("{}\npackages = [\"absent@2\"]", registry.as_upstream()));
    sealift("lock").exits(1).says("absent@2, asked for by sealift.toml:4").says("404");
    // npm would run the `prepare` script of a git dependency.
    world.write(
        "repo/package.json",
        json!({ "name": "a", "version": "1.0.0", "scripts": { "prepare": "touch \"$HOME/ran\"" } }).to_string(),
    );
    world
        .sh("cd repo && git init -q && git add . && git -c user.name=t -c user.email=t@example.test commit -qm a")
        .ok();
    let from_git = json!({ "a": format!("git+file://{}", world.path("repo").display()) });
    registry.publish(pack(&json!({ "name": "risky", "version": "1.0.0", "dependencies": from_git }), &[]));
    world.manifest(format!("{}\npackages = [\"risky\"]", registry.as_upstream()));
    sealift("lock").exits(1).says("git dependencies needs a lock file");
    assert!(!world.path("home/ran").exists());
    world.manifest("[npm]\npackages = [\"a@git+https://git.example.test/a\"]");
    sealift("lock").exits(2).says("sealift.toml:3").says("is not a package spec");
}

#[test]
fn the_policy_steers_loose_specs_and_refuses_locked_packages() {
    let (world, registry) = (World::new(), Registry::start());
    for version in ["1.0.0", "1.1.0", "1.2.0", "1.3.0"] {
        registry.publish(package("lib", version));
    }
    let late =
        registry.publish(pack(&json!({ "name": "lib", "version": "1.4.0", "released": "2024-06-01T00:00:00Z" }), &[]));
    registry.publish(tool("1.0.0"));
    registry.publish(tool("2.0.0"));
    let with_policy = |locks: &str, denied: &[&str]| {
        let deny = Vec::from_iter(denied.iter().map(|package| format!("pkg:npm/{package}")));
        world.manifest(format!(
            "locks = [{locks}]\n{}\npackages = [\"tool\"]\n[policy]\nreleased-before = 2024-06-01\ndeny = {deny:?}",
            registry.as_upstream()
        ));
        world.sealift("lock").run()
    };
    with_policy("", &[]).exits(0);
    assert_eq!(pinned(&world), ["lib@1.3.0", "tool@2.0.0"]);
    assert!(world.read("sealift.lock").contains(r#""released":"2021-02-03T04:05:06Z""#));
    with_policy("", &["tool@2.0.0", "lib@1.3.0", "lib@1.2.0"]).exits(0);
    assert_eq!(pinned(&world), ["lib@1.1.0", "tool@1.0.0"]);
    // 1.0.0 is allowed, but is outside the range that `tool` asks for.
    with_policy("", &["lib@1.3.0", "lib@1.2.0", "lib@1.1.0"]).exits(3).says("the policy denies pkg:npm/lib@1.1.0");
    project(&world, "app", json!({ "lib": "1" }), json!({ "lib": late }));
    with_policy("\"app/package-lock.json\"", &[]).exits(3).says("pkg:npm/lib@1.4.0").says("2024-06-01");
}

#[test]
fn npm_solves_a_scope_at_its_own_registry_whatever_the_environment_says() {
    let (world, public, private) = (World::empty(), Registry::start(), Registry::under("/hunter2/", Some("s3cret")));
    public.publish(package("@team/lib", "9.0.0"));
    private.publish(package("@team/lib", "1.0.0"));
    let url = private.url.replace("hunter2", "${FOLDER}");
    world.write(".npmrc", format!("@team:registry={url}\n{}:_authToken=${{TOKEN}}", url.trim_start_matches("http:")));
    world.manifest(format!("{}\npackages = ['@team/lib']", public.as_upstream()));
    let variables = [("FOLDER", "hunter2"), ("TOKEN", "s3cret"), ("npm_config_@team:registry", &public.url)];
    world.sealift("lock").envs(variables).ok();
    assert_eq!(pinned(&world), ["%40team/lib@1.0.0"]);
    assert!(world.read("sealift.lock").contains(&url) && !world.read("sealift.lock").contains("hunter2"));
}

#[test]
fn a_range_steers_npm_past_any_number_of_versions() {
    let (world, registry) = (World::empty(), Registry::start());
    for minor in 0..50 {
        registry.publish(package("lib", &format!("1.{minor}.0")));
        registry.publish(tool(&format!("1.{minor}.0")));
    }
    registry.publish(package("lib", "1.3.0-rc.1"));
    let deny = "deny = ['pkg:npm/lib@>=1.3', 'pkg:npm/to*@>1.9']";
    world.manifest(format!("{}\npackages = ['tool']\n[policy]\n{deny}", registry.as_upstream()));
    world.sealift("lock").ok();
    assert_eq!(pinned(&world), ["lib@1.2.0", "tool@1.9.0"]);
}

#[test]
fn folders_are_indexed_from_the_tarballs_alone() {
    let world = World::new();
    let old = json!({
        "name": "@Old/Style", "version": "v0.1.0", "licenses": [{ "type": "MIT" }], "directories": { "bin": "./cli" },
        "engines": ["node >=0.4"], "bundledDependencies": true, "dependencies": { "a": "*" }, "os": "linux",
    });
    let old = pack(&old, &[("cli/go", ""), ("binding.gyp", ""), ("npm-shrinkwrap.json", "{}")]);
    world.write("mirror/deep/any name.tgz", &old);
    for version in ["1.9.0", "1.10.0", "2.0.0-beta.1"] {
        world.write(format!("mirror/a/{version}.tgz"), package("a", version));
    }
    world.write("mirror/yarn.tgz", package("yarn", "1.0.0"));
    world.write("mirror/a/package.json", "{}");
    let locked = json!({ "version": "1.9.0", "integrity": integrity(&package("a", "1.9.0")) });
    project(&world, "app", json!({ "a": "1" }), json!({ "a": locked }));
    world.manifest("locks = [\"app/package-lock.json\"]\n[npm]\nfolders = [\"mirror\"]");
    world.deliver("--offline").says("@Old/Style@0.1.0 has an install script");

    let depot = world.serve("");
    let get = |path: &str| serde_json::from_slice::<Value>(&depot.get(&format!("/agents/npm/{path}")).body).unwrap();
    assert_eq!(get("a")["dist-tags"], json!({ "latest": "1.10.0" }));
    assert_eq!(get("a")["versions"].as_object().unwrap().len(), 3);
    assert_eq!(get("yarn/1.0.0"), get("yarn")["versions"]["1.0.0"]);
    let mut derived = get("@Old%2fStyle")["versions"]["0.1.0"].take();
    let dist = derived.as_object_mut().unwrap().remove("dist").unwrap();
    assert_eq!(dist["tarball"], "http://depot/agents/npm/@Old/Style/-/Style-0.1.0.tgz");
    assert_eq!(dist["integrity"], integrity(&old));
    let expected = json!({
        "name": "@Old/Style", "version": "0.1.0", "license": "MIT", "bin": { "go": "cli/go" }, "os": ["linux"],
        "dependencies": { "a": "*" }, "bundleDependencies": ["a"], "scripts": { "install": "node-gyp rebuild" },
        "hasInstallScript": true, "_hasShrinkwrap": true,
    });
    assert_eq!(derived, expected);

    world.write("mirror/broken.tgz", "not a tarball");
    let mut endless_name = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(2);
    endless_name.append_data(&mut header, format!("{}/package.json", "a".repeat(2 << 20)), &b"{}"[..]).unwrap();
    world.write("mirror/long.tgz", endless_name.into_inner().unwrap());
    world.build("--offline").run().exits(1).says("mirror/long.tgz, asked for by sealift.toml:4: it is not a tarball");
    world.write("mirror/climbs.tgz", package("../up", "1.0.0"));
    world.build("--offline").run().exits(1).says("mirror/broken.tgz").says("`../up@1.0.0` is not a package's name");
}

#[test]
fn an_unchanged_file_in_a_folder_is_not_read_again() {
    let world = World::new();
    world.write("mirror/old.tgz", package("old", "1.0.0"));
    world.manifest("[npm]\nfolders = [\"mirror\"]");
    assert!(opened_by_build(&world).contains("old.tgz"));
    assert!(!opened_by_build(&world).contains("old.tgz"));
    world.write("mirror/new.tgz", package("new", "1.0.0"));
    let opened = opened_by_build(&world);
    assert!(opened.contains("new.tgz") && !opened.contains("old.tgz"));
}
