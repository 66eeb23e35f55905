//! `[cargo.library]`.

use serde_json::{Value, json};

use super::{Generated, Shape, all_install, carried, carried_text, left_out};
use crate::cargo::{DEFAULT, entry, program, publish, registry};
use crate::support::{Run, World};

#[test]
fn every_version_of_a_tangled_library_installs() {
    let install = r#"printf '[package]\nname = "app"\nedition = "2021"\n[dependencies]\n%s = "=%s"\n' "$name" "$version" >app/Cargo.toml
        rm -f app/Cargo.lock; cargo fetch -q --manifest-path app/Cargo.toml"#;
    all_install("cargo", 100, |world, each| {
        program(world, "", "1");
        world.sandbox(each(install)).ok();
    });
}

/// `more` has further fields of its line.
fn listed(world: &World, name: &str, version: &str, tables: &str, more: Value) -> String {
    let checksum = publish(world, name, version, tables, &[]);
    let mut line =
        json!({ "name": name, "vers": version, "deps": [], "cksum": checksum, "features": {}, "yanked": false });
    line.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let lower = name.to_lowercase();
    let path = format!("up/{}/{}/{lower}", &lower[..2], &lower[2..4]);
    world.write(&path, format!("{}{line}\n", std::fs::read_to_string(world.path(&path)).unwrap_or_default()));
    checksum
}

fn dependency(name: &str, optional: bool, kind: &str) -> Value {
    json!({ "name": name, "req": "^1", "features": [], "optional": optional, "default_features": true, "target": null, "kind": kind })
}

#[test]
fn features_yanked_versions_and_a_lock_file_work_as_at_the_registry() {
    let world = World::new();
    let upstream = registry(&world, None);
    let tables = "[dependencies]\nderive = { version = '1', optional = true }\n[features]\nmacros = ['dep:derive']\n";
    let deps = [dependency("derive", true, "normal"), dependency("tester", false, "dev")];
    let old = listed(&world, "Codec", "0.9.0", "", json!({}));
    listed(
        &world,
        "Codec",
        "1.0.0",
        tables,
        json!({ "deps": deps, "v": 2, "features2": { "macros": ["dep:derive"] } }),
    );
    listed(&world, "Codec", "1.1.0", "", json!({ "yanked": true }));
    let tables = "[dependencies]\nrare = { version = '1', optional = true }\n";
    listed(&world, "derive", "1.0.0", tables, json!({ "deps": [dependency("rare", true, "normal")] }));
    listed(&world, "derive", "1.1.0", "", json!({ "yanked": true }));
    listed(&world, "rare", "1.0.0", "", json!({}));
    listed(
        &world,
        "broken",
        "1.0.0",
        "",
        json!({ "deps": [dependency("gone", true, "normal")], "features": { "default": ["gone"] } }),
    );
    world
        .write("Cargo.lock", format!("version = 4\n{}", entry("Codec", "0.9.0", &format!("registry+{DEFAULT}"), &old)));
    let write = |library: &str| {
        world.manifest(format!(
            "locks = ['Cargo.lock']\n[cargo]\nupstream = '{}'\n[cargo.library]\n{library}",
            upstream.url
        ))
    };
    write("names = ['codec', 'broken']\nversions = 1");
    world.deliver("");
    assert_eq!(
        (carried_text(&world), left_out(&world)),
        ("broken 1.0.0, codec 1.0.0, derive 1.0.0".into(), "broken 1.0.0: incomplete".into())
    );
    program(
        &world,
        "Codec = { version = '1', features = ['macros'] }\nold = { package = 'Codec', version = '0.9' }",
        "Codec::name() + &old::name()",
    );
    let run = || world.sandbox("cd app; rm -f Cargo.lock; cargo run -q").ok().stdout;
    assert_eq!(run(), "Codec-1.0.0Codec-0.9.0\n");

    write("names = ['codec']\nversions = 'all'");
    world.deliver("");
    assert!(carried(&world).contains("codec 1.1.0"));
    assert_eq!(run(), "Codec-1.0.0Codec-0.9.0\n");
    write("names = ['cod*']");
    world.sealift("lock").run().exits(2).says("is a sparse index, which cannot be listed");
}

#[test]
fn a_whole_registry_is_listed_by_its_index_in_git() {
    let generated = Generated::new("cargo-git", Shape::default());
    generated.manifest("", "names = ['*']\nversions = 'all'");
    let world = &generated.world;
    world.deliver("");
    assert_eq!(carried(world).len(), 30);
    generated.publish(Shape { updated: 2, ..Shape::default() });
    assert_eq!(generated.asked_by(|| world.deliver("--upgrade --since 1")).len(), 2);
    program(world, &format!("{} = '=1.3.0'", super::name(9)), "1");
    world.sandbox("cd app; cargo run -q").ok();
}

#[test]
fn a_git_indexs_kept_listing_follows_removals_and_is_not_believed_when_damaged() {
    let generated = Generated::new("cargo-git", Shape::default());
    generated.manifest("", "names = ['*']\nversions = 'all'");
    let (world, last) = (&generated.world, super::name(9));
    world.sealift("lock").ok();
    world.sh(format!("sed -i '/^{last} /d' builder/catalogs/*.git/listing")).ok();
    world.sealift("lock --upgrade").ok();
    assert_eq!(carried(world).len(), 30);
    let commit = "commit refs/heads/main\ncommitter - <-> 1700000000 +0000\ndata 0\nfrom refs/heads/main^0";
    world.write("removal", format!("{commit}\nD {}/{}/{last}\n", &last[..2], &last[2..4]));
    world.sh("git -C index.git fast-import --quiet <removal").ok();
    world.sealift("lock --upgrade").ok();
    assert!(carried(world).len() == 27 && !world.read("sealift.lock").contains(&last));
}
