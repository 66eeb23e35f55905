//! `status`, `activate`, `forget`, `gc`, `fsck`, `restore` and `import --watch`.

use std::fs;

use crate::support::{Bundle, Daemon, Run, World, eventually, noise, route};

/// Releases 1 to `count`, imported whole.
fn with_releases(count: u64) -> World {
    let world = World::of_files();
    (1..=count).for_each(|number| drop(world.release(number, "")));
    world.depot("import out").ok();
    world
}

fn kept(world: &World) -> String {
    world.depot("status --json").ok().json()["channels"][0]["kept"].to_string()
}

#[test]
fn activate_rolls_back_without_lowering_the_guard() {
    let world = with_releases(1);
    (2..=4).for_each(|number| drop(world.release(number, "")));
    world.depot("import out/agents.3.sealift").ok();
    world.depot("activate agents.1").ok();
    world.depot("import out/agents.2.sealift").run().exits(3).says("rollback");
    world.depot("import out/agents.3.sealift").ok();
    assert_eq!(world.served("version").unwrap(), b"1", "a repeat does not undo the operator's choice");
    world.depot("activate agents.2").run().exits(2).says("agents.3, agents.1");
    world.depot("import out/agents.4.sealift").ok().says("agents.4 is active");
    assert!(world.journal("depot").iter().any(|line| line["release"] == "agents.1" && line["by_operator"] == true));
}

#[test]
fn a_forgotten_release_is_not_served_and_only_the_operator_brings_it_back() {
    let world = with_releases(2);
    world.depot("forget agents.2").run().exits(2).says("is active");
    world.depot("forget agents").run().exits(2).says("names no single release");
    world.depot("forget agents.1").ok();
    assert_eq!(world.serve("").get("/agents.1/setup.sh").status, 404);
    world.depot("gc").ok();
    assert!(!world.blob_path("depot", "1").exists());
    world.depot("import out").ok().says("--revive");
    assert!(kept(&world) == "[2]" && !world.blob_path("depot", "1").exists());
    world.depot("import out --revive").ok();
    assert_eq!((kept(&world).as_str(), world.active()), ("[1,2]", Some(2)));
    world.depot("forget agents.2 --force").ok();
    world.depot("import out").ok();
    assert_eq!(world.served("version"), None);
}

#[test]
fn gc_keeps_the_active_the_highest_the_waiting_and_their_bases() {
    let world = with_releases(5);
    (0..3).for_each(|number| world.write(format!("data/{number}"), noise(number, 20_000)));
    let parts = world.release(6, "--since 3 --part-size 40KiB").stdout;
    world.depot("import").args(parts.lines().take(1)).run().exits(4);
    world.depot("activate agents.1").ok();
    let before = world.listing("depot");
    world
        .depot("gc --keep 1 --dry-run")
        .ok()
        .says("would forget agents.2\nwould forget agents.4\nwould remove 6 files");
    assert_eq!(world.listing("depot"), before);
    world.depot("gc --keep 0").ok().says("removed 6 files");
    assert_eq!(kept(&world), "[1,3,5]");
    world.depot("import").args(parts.lines().skip(1)).ok().says("agents.6 is active");
    world.depot("fsck").ok();
}

#[test]
fn fsck_names_damaged_blobs_with_their_packages_and_an_import_mends_them() {
    let world = World::of_files();
    world.write("data/rotten", "sound bytes");
    world.write("data/lost", "here for now");
    world.deliver("");
    world.write(world.blob_path("depot", "sound bytes"), "sound bytez");
    fs::remove_file(world.blob_path("depot", "here for now")).unwrap();
    assert_eq!(world.serve("").get("/agents/files/local/data/rotten").status, 500);
    let found = world.depot("fsck").run().exits(1).says("corrupt blob").says("package pkg:generic/local/data/rotten");
    found.says("missing blob").says("path /files/local/data/lost").says("sealift pack agents.1");
    world.depot("import out").ok().says("2 new files");
    world.depot("fsck").ok();

    // An import mends damage that nobody has noticed, and a damaged index too.
    let page = Bundle::read(&world, "out/agents.1.sealift").get("pages/").to_vec();
    world.write(world.blob_path("depot", page), "{}");
    world.write(world.blob_path("depot", "sound bytes"), "sound bytez");
    world.depot("gc").run().exits(1).says("index of agents.1 is damaged");
    world.depot("import out").ok();
    assert_eq!(world.served("rotten").unwrap(), b"sound bytes");
    world.sh("cd depot/blobs/sha256 && for blob in */*; do echo \"${blob#*/}  $blob\"; done | sha256sum -c --quiet && ! find . -type f -perm /222 | grep .").ok();
}

#[test]
fn status_serves_people_and_monitors() {
    let world = World::of_files();
    world.depot("status --max-age 1d").run().exits(1).says("nothing is imported");
    world.import_bytes(Bundle::forge(&world, 1, &route("file", "text/plain", "", "}"), "", &[b""]).bytes()).exits(0);
    world.depot("status --max-age 30d").run().exits(1).says("agents.1 was made at 2020-01-01");
    world.release(2, "--sequence 2 --expires 2999-01-01");
    world.depot("import out").ok();
    world.depot("status --max-age 1h").ok().says("2999-01-01T00:00:00Z  1-2").says("disk: ");
    let metrics = world
        .depot("status --prometheus")
        .ok()
        .says("# TYPE sealift_store_bytes gauge")
        .says("sealift_active_sequence{channel=\"agents\"} 2\n");
    metrics
        .says("sealift_release_expires_timestamp_seconds{channel=\"agents\"} 32472144000\n")
        .says("sealift_waiting_releases{channel=\"agents\"} 0\n");
}

#[test]
fn a_lost_builder_store_comes_back_from_its_bundles() {
    let world = World::of_files();
    world.write("data/steady", noise(1, 100_000));
    world.deliver("");
    world.release(2, "--since 1");
    world.sh("rm -r builder").ok();
    world.sealift("restore out/agents.2.since-1.sealift --keys keys").run().exits(4).says("agents.2 is incomplete");
    world.sealift("restore out --keys keys").ok().says("agents.2 is complete");
    world.release(3, "--since 2").never_says("starting the channel");
    assert!(world.bytes("out/agents.3.since-2.sealift").len() < 20_000);
    world.depot("import out").ok().says("agents.3 is active");
}

#[test]
fn the_builders_store_has_gc_and_fsck() {
    let world = with_releases(3);
    world.sealift("gc --keep 1").ok().says("forgot agents.2");
    assert!(!world.blob_path("builder", "2").exists());
    world.build("--since 2").run().exits(2).says("was forgotten").says("sealift restore");
    world.write(world.blob_path("builder", "3"), "x");
    world.sealift("pack agents --out again").run().exits(1).says("missing or damaged");
    assert!(world.list("again").is_empty());
    world.sealift("fsck").run().exits(1).says("build again");
    world.build("").ok().says("built agents.4");
    world.sealift("fsck").ok();
    world.sealift("gc --store depot").run().exits(2).says("is a depot's store");
}

#[test]
fn watch_imports_what_arrives_clears_it_and_sets_refusals_aside() {
    let world = World::of_files();
    world.release(1, "");
    world.release(2, "--since 1");
    let watcher = Daemon::start(&mut world.depot("import --watch spool"));
    watcher.wait_for("watching");
    world.sh("cp out/agents.2.since-1.sealift spool/.hidden && mv spool/.hidden spool/a.sealift").ok();
    watcher.wait_for("needs the earlier release agents.1");
    world.write("spool/bad.sealift", &world.bytes("out/agents.1.sealift")[..3000]);
    world.sh("cp out/agents.1.sealift spool/.hidden && mv spool/.hidden spool/b.sealift").ok();
    watcher.wait_for("agents.2 is active");
    eventually("the spool to clear", || world.list("spool") == ["refused"]);
    assert_eq!(world.list("spool/refused"), ["bad.reason", "bad.sealift"]);
    assert!(world.read("spool/refused/bad.reason").contains("truncated"));
}

#[test]
fn refused_files_never_take_much_of_the_spools_disk() {
    let world = World::of_files();
    let script = "mkdir spool; mount -t tmpfs -o size=4m none spool; head -c 3m /dev/urandom >spool/junk.sealift
        sealift-depot import --watch spool --store depot &
        until [ -e spool/refused/junk.reason ] && ! find spool -name junk.sealift | grep -q .; do sleep 0.05; done";
    world
        .command("timeout")
        .args(["60", "unshare", "-Urmpf", "--kill-child", "--mount-proc", "sh", "-euc", script])
        .ok();
}

#[test]
fn verify_says_when_a_deltas_base_is_missing() {
    let world = World::of_files();
    world.deliver("");
    for since in 1..=2 {
        world.write(format!("data/after-{since}"), format!("new after {since}"));
        world.build(format!("--since {since}")).ok();
    }
    world.depot("verify out/agents.3.since-2.sealift").ok().says("agents.3 may have to wait");
    let waiting = |paths| world.depot(format!("verify --json {paths}")).ok().json()["waiting"].to_string();
    assert_eq!(waiting("out/agents.3.since-2.sealift"), r#"["agents.3"]"#);
    assert_eq!(waiting("out"), "[]");
}

#[test]
fn a_newcomers_slips_are_told_what_to_do() {
    let world = World::of_files();
    world.build("--with-trust").ok();
    world.depot("init --trust out").run().exits(2).says("did you mean out/trust?");
    world.depot("init --trust out/agents.1.sealift").run().exits(2).says("--with-trust");
    world.build("--since 2").run().exits(2).says("the newest release that the depot has");
    world.write("requirements.txt", "six==1.17.0\n");
    world.build("requirements.txt").run().exits(2).says("lock files go in its `locks`");
    world.sealift("trust discard --keys keys").run().exits(2).says("keys has no draft");
    world.sh("mv keys/private away").ok();
    world.build("").run().exits(4).says("run `sealift sign agents.2 --keys keys --key FILE`");
    world.sealift("sign agents.2 --keys keys --key away/release").ok();
}
