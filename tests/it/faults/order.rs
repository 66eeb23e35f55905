//! Releases that come late, out of order, or never whole.

use super::{built, channel, replace_key};
use crate::support::netns::{FAR_V4, with_link};
use crate::support::{Daemon, Run, World, eventually, sha256};

fn names_sent(log: &str) -> Vec<String> {
    log.lines().filter_map(|line| Some(line.strip_prefix("sent out/")?.split(' ').next()?.to_owned())).collect()
}

fn in_order(count: u64) -> Vec<String> {
    (1..=count).map(|number| format!("agents.{number}.sealift")).collect()
}

#[test]
fn every_release_in_a_folder_crosses_the_link_and_is_kept() {
    with_link(|link| {
        let world = built(12);
        // The receiver is slow to finish with release 2, as it would be with a large one.
        let second = world.bytes("out/agents.2.sealift");
        let second = world.path(format!("spool/.receive/partial/{}-{}-1408.data", sha256(&second), second.len()));
        let mut receive = link.far("strace");
        receive.arg("-Dfo").arg(world.path("trace")).args(["-e", "inject=/^rename:delay_enter=2s", "-P"]).arg(second);
        receive.args([env!("CARGO_BIN_EXE_sealift-depot"), "receive", "--listen", "0.0.0.0:7600", "--spool"]);
        let receiver = Daemon::start(receive.arg(world.path("spool")));
        receiver.wait_for("listening on");
        let _importer = Daemon::start(&mut world.depot("import --watch spool"));
        let sent = world.sealift(format!("send out --to {FAR_V4}:7600")).ok();
        assert_eq!(names_sent(&sent.stdout), in_order(12));
        eventually("the last release", || world.active() == Some(12));
        world.depot("status").ok().says(" 1-12\n");
        assert!(world.read("trace").contains("DELAYED"));
    });
}

#[test]
fn named_and_watched_bundles_go_oldest_first_and_a_watch_outlives_its_folder() {
    with_link(|_| {
        let world = built(10);
        let named = world.sh(format!("sealift send out/* --to {FAR_V4}:7600")).ok();
        assert_eq!(names_sent(&named.stdout), in_order(10));

        let sender = Daemon::start(&mut world.sealift(format!("send out --watch --to {FAR_V4}:7600")));
        sender.wait_for("sent out/agents.10");
        world.sh("rm -r out").ok();
        sender.wait_for("waiting for it to come back");
        world.release(11, "");
        sender.wait_for("sent out/agents.11");
        assert_eq!(names_sent(&sender.log()), in_order(11));
    });
}

#[test]
fn a_watched_spool_holds_a_release_back_while_an_older_one_is_being_copied_in() {
    let world = built(2);
    let bytes = world.bytes("out/agents.1.sealift").len();
    let copy_slowly = format!(
        "mkdir spool; {{ head -c 4096; cp out/agents.2.sealift spool; echo begun >&2
            for byte in $(seq 150); do head -c 1; sleep 0.01; done; head -c {bytes}; }} <out/agents.1.sealift >spool/slow.sealift"
    );
    let copier = Daemon::start(&mut world.sh(copy_slowly));
    copier.wait_for("begun");
    let importer = Daemon::start(&mut world.depot("import --watch spool"));
    importer.wait_for("agents.2 is active");
    assert_eq!(channel(&world)["kept"].to_string(), "[1,2]", "{}", importer.log());
}

#[test]
fn a_late_release_is_kept_only_by_the_flag_and_never_becomes_active_by_itself() {
    let world = built(2);
    world.depot("import out/agents.1.sealift").ok();
    world.sh("sealift trust add release --generate stolen --keys keys; sealift trust sign --keys keys").ok();
    world.release(3, "--key keys/private/stolen");
    world.depot("import out/agents.3.sealift").ok();
    for command in ["verify", "import"] {
        world.depot(command).arg("out/agents.2.sealift").run().exits(3).says("--keep-late");
        world.depot(command).args(["--keep-late", "out/agents.2.sealift"]).ok();
    }
    assert_eq!(world.serve("--only agents.2").get("/agents/files/local/data/version").text(), "2");
    assert_eq!(world.active(), Some(3));

    replace_key(&world, "revoke", "stolen", "fresh");
    world.depot("import root").ok().says("agents.1 is active in its place");
    // Now it is above the guard, and being forgotten does not wipe its record.
    for command in ["import out/agents.2.sealift", "forget agents.2", "import --revive out/agents.2.sealift"] {
        world.depot(command).ok();
        assert_eq!(world.active(), Some(1), "{command}");
    }
    world.depot("activate agents.2").ok();
}

#[test]
fn the_flag_for_late_releases_lets_in_nothing_else() {
    let world = built(1);
    world.release(2, "--expires 1d");
    world.release(3, "");
    world.depot("import out/agents.3.sealift").ok();
    world.depot("import --keep-late out/agents.2.sealift --now 2999-01-01").run().exits(3).says("expired");
    replace_key(&world, "remove", "release", "second");
    world.depot("import root").ok();
    world.depot("import --keep-late out/agents.1.sealift").run().exits(3).says("is removed");
    assert_eq!(channel(&world)["kept"].to_string(), "[3]");
}

/// Deltas 2 to 4 wait for release 1, and the whole release 5 has overtaken them.
fn overtaken() -> World {
    let world = World::in_memory().with_files();
    world.write("data/early", "only in the first four");
    world.sealift("build --keys keys --out lost").ok();
    (2..=4).for_each(|number| drop(world.release(number, &format!("--since {}", number - 1))));
    world.depot("import out").run().exits(4);
    world.sh("rm -r out data/early").ok();
    world.release(5, "");
    world.depot("import out").ok();
    world
}

#[test]
fn overtaken_releases_are_not_looked_at_again_and_can_be_collected() {
    let world = overtaken();
    world.depot("status").ok().says("a newer release has overtaken 2-4").never_says("incomplete");
    let renewal = world.build("--since 5").ok().stdout;
    let snapshots = world.journal("builder").into_iter().filter(|line| line["event"] == "build");
    let snapshots: Vec<_> = snapshots.map(|line| line["snapshot"].as_str().unwrap().to_owned()).collect();
    for command in [format!("import {}", renewal.trim()), "status".into()] {
        world.sh(format!("strace -f -o trace -e trace=openat sealift-depot {command} --store depot")).ok();
        let trace = world.read("trace");
        assert!(trace.contains("depot/ledgers/") && !snapshots[1..4].iter().any(|id| trace.contains(id)), "{command}");
    }
    world.depot("gc").ok().never_says("forgot");
    world.depot("gc --keep 9").ok().says("forgot agents.2\nforgot agents.3\nforgot agents.4\nremoved");
    assert!(!world.blob_path("depot", "3").exists());
}

#[test]
fn overtaken_releases_are_still_completed_by_the_bundle_that_they_lacked() {
    let world = overtaken();
    world.sealift("pack agents.3 --since 2 --out again").ok();
    world.depot("import again").run().exits(4).says("agents.3 is incomplete, and is kept under its own number once");
    world.depot("import lost").ok();
    assert_eq!((channel(&world)["kept"].to_string().as_str(), world.active()), ("[2,3,4,5]", Some(5)));
}
