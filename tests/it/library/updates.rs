//! An update costs what has changed, and gives what a build from nothing would.

use super::{Generated, Shape, carried, name};
use crate::support::{Random, Run, World};

/// The snapshot that a store with no memory of earlier ones makes of the same lock.
fn from_nothing(world: &World) -> serde_json::Value {
    world.sh("rm -rf other others; cp -al builder other; rm -rf other/libraries other/rendered other/lock").ok();
    world.sealift("build --keys keys --json --locked --offline --store other --out others").ok().json()["snapshot"]
        .take()
}

#[test]
fn an_update_asks_only_for_what_has_changed() {
    let shape = Shape { packages: 300, ..Shape::default() };
    let generated = Generated::new("pypi", shape);
    generated.manifest("", "names = ['*']");
    let world = &generated.world;
    let whole = world.deliver_json("")["files"][0]["size"].as_u64().unwrap();
    assert_eq!(generated.asked_by(|| world.deliver("--since 1")), [""; 0]);
    generated.publish(Shape { updated: 2, ..shape });
    let mut delta = serde_json::Value::Null;
    // The list of names, and for each package its page, the new wheel's metadata and the wheel.
    assert_eq!(generated.asked_by(|| delta = world.deliver_json("--upgrade --since 2")).len(), 7);
    assert!(delta["files"][0]["size"].as_u64().unwrap() < whole / 30, "{delta} of {whole}");
    assert_eq!(delta["snapshot"], from_nothing(world));
    world.sealift("diff agents.2 agents.3").ok().says(&format!("no longer installable: pkg:pypi/{}@1.0.0", name(299)));

    // Without a list, each page is asked whether it has changed.
    generated.manifest("", &format!("names = ['{}']", name(0)));
    world.sealift("lock").ok();
    assert_eq!(generated.asked_by(|| world.sealift("lock --upgrade").ok()).len(), 1);
    assert_eq!(carried(world).len(), 3);
}

#[test]
fn any_history_of_libraries_and_pins_gives_the_snapshot_of_its_last_lock() {
    let generated = Generated::new("cargo", Shape { packages: 80, ..Shape::default() });
    let (world, mut random) = (&generated.world, Random(7));
    for round in 0..12 {
        let names: Vec<_> = (0..80).filter(|_| random.below(10) > 1).map(name).collect();
        let pinned = |package| {
            let checksum = crate::support::sha256(
                std::fs::read(world.path(format!("up/crates/{}/1.0.0.crate", name(package)))).unwrap(),
            );
            crate::cargo::entry(&name(package), "1.0.0", &format!("registry+{}", crate::cargo::DEFAULT), &checksum)
        };
        world.write(
            "Cargo.lock",
            String::from_iter(
                ["version = 4\n".into()].into_iter().chain((0..80).filter(|_| random.below(10) == 0).map(pinned)),
            ),
        );
        let top = format!("locks = ['Cargo.lock']\npackage-list = {}", round != 5);
        generated.manifest(&top, &format!("names = {names:?}\nversions = {}", 2 + usize::from(round % 4 == 3)));
        assert_eq!(world.deliver_json("")["snapshot"], from_nothing(world), "round {round}");
        if round == 8 {
            world.sealift("gc --keep 1").ok();
        }
    }
    world.depot("fsck").ok();
}

#[test]
fn keep_holds_on_to_a_librarys_versions_until_their_time_is_up() {
    for ecosystem in ["apt", "cargo", "conda", "npm", "pypi"] {
        let shape = Shape { packages: 2, versions: 1, ..Shape::default() };
        let generated = Generated::new(ecosystem, shape);
        let (world, library) = (&generated.world, format!("names = ['{}']\nversions = 1", name(0)));
        generated.manifest("keep = '90d'", &format!("names = ['{}', '{}']", name(0), name(1)));
        world.build("").ok();
        generated.publish(Shape { updated: 2, ..shape });
        generated.manifest("keep = '90d'", &library);
        for _ in 0..2 {
            world.build("--upgrade").ok().never_says("no longer installable");
            assert_eq!(carried(world).len(), 3);
        }
        world.sealift("plan").ok().says("`keep` holds on to 2 files");
        world.write("sealift.lock", crate::keep::aged(&world.read("sealift.lock")));
        world.build("--upgrade").ok().says("2 no longer installable");
        assert_eq!(Vec::from_iter(carried(world)), [format!("{} 1.1.0", name(0))]);
    }
}

#[test]
fn tasks_over_a_base_take_its_library_without_asking_the_upstream() {
    let generated = Generated::new("pypi", Shape::default());
    generated.manifest("", "names = ['*']");
    let world = &generated.world;
    let base = world.deliver_json("");
    generated.publish(Shape { updated: 1, ..Shape::default() });
    world.write("task/sealift.toml", "channel = 'task'\ninclude = ['..']");
    let mut task = serde_json::Value::Null;
    assert_eq!(generated.asked_by(|| task = world.deliver_json("task --since agents.1")), [""; 0]);
    assert_eq!(task["snapshot"], base["snapshot"]);
}

#[test]
fn a_runner_with_an_empty_store_fetches_only_what_is_new() {
    for ecosystem in ["apt", "cargo-git", "conda", "npm", "pypi"] {
        let generated = Generated::new(ecosystem, Shape::default());
        generated.manifest("", &format!("names = {:?}\nversions = 'all'", Vec::from_iter((0..10).map(name))));
        let world = &generated.world;
        world.deliver("--with-index");
        generated.publish(Shape { updated: 1, ..Shape::default() });
        world.sealift("lock --upgrade").ok();
        let expected = world.sealift("build --keys keys --json --out whole").ok().json()["snapshot"].take();
        world.sh("rm -rf builder").ok();
        world.sealift("restore --keys keys out/agents.1.sealift-index").ok();
        let mut delta = serde_json::Value::Null;
        let asked = generated.asked_by(|| delta = world.deliver_json("--locked --since 1"));
        assert!(asked.iter().all(|path| path.contains("1.3.0")) && !asked.is_empty(), "{asked:?}");
        assert_eq!((&delta["snapshot"], world.active()), (&expected, Some(2)));
    }
}
