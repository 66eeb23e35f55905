//! What format 1 wrote must open in every later version. The files in `tests/golden` never change.

use crate::support::{Run, World, sha256};

fn golden() -> World {
    let world = World::empty();
    world.sh(format!("cp -r '{}'/tests/golden/format-1/* .", env!("CARGO_MANIFEST_DIR"))).ok();
    world
}

fn assert_whole(world: &World) {
    let server = world.serve("");
    for (release, version) in
        [("agents.1", "1"), ("agents.2", "2"), ("agents.3", "3"), ("agents.4", "3"), ("agents", "3")]
    {
        assert_eq!(server.get(&format!("/{release}/files/local/data/version")).text(), version);
    }
    assert_eq!(sha256(server.get("/agents.2/files/local/data/zeros").body), sha256(vec![0; 9 << 20]));
    assert_eq!(server.get("/routes/config.json").text(), r#"{"dl":"http://depot/routes/cargo/crates"}"#);
    assert_eq!(server.get("/routes/packages/%C3%A9%20%221%22.whl").header("x-repo-commit"), Some("abc"));
    assert_eq!(
        server.ask("GET", "/routes/simple/example/", &["Accept: application/vnd.pypi.simple.v1+json"]).text(),
        "json"
    );
    assert_eq!(server.get("/routes/hf/absent").header("x-error-code"), Some("EntryNotFound"));
    assert_eq!(world.depot("status --json").ok().json()["root"], 3);
    world.depot("fsck").ok();
}

#[test]
fn golden_bundles_import_into_a_new_store_in_one_run_and_again() {
    let world = golden();
    world.depot("init --trust trust").ok().says("5bf9c2b601b05daf24cd9df0c5034c6b390d3dd25d70773ff2ce6ffc83c917b7");
    for command in ["verify bundles", "import bundles", "import bundles", "verify bundles"] {
        world.depot(command).ok().never_says("drop");
    }
    assert_whole(&world);
}

#[test]
fn the_golden_depot_serves_and_goes_on_from_its_staged_pieces() {
    let world = golden();
    world.sh("tar -xf depot.tar.zst --no-same-owner && rm bundles/agents.1.* bundles/routes.* bundles/*part-1*").ok();
    assert_eq!(world.served("version").unwrap(), b"1");
    world.depot("status").ok().says("it needs part 2 of 2");
    world.depot("import bundles").ok();
    assert_whole(&world);
}

#[test]
fn the_golden_builder_store_and_lock_still_work() {
    let world = golden();
    world.sh("tar -xf builder.tar.zst --no-same-owner").ok();
    world.sealift("lock --locked").ok();
    world.sealift("fsck").ok();
    world.sealift("pack agents --out out").ok();
    world.depot("init --trust keys/trust").ok();
    world.depot("import out").ok().says("agents.4 is active");
    world.build("--locked --unsigned").ok().says("built agents.5");
}
