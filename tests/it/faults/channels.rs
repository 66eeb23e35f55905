//! One damaged channel, and channels that are retired.

use std::fs;

use super::{built, channel, comes_to_answer, comes_to_serve};
use crate::support::{Bundle, Run, World, rot, route, sha256};

/// `agents` has kept 2 and 3, and never saw 1. `tools` has three releases of its own files.
fn two_channels() -> World {
    let world = built(3);
    world.write("tools/sealift.toml", "channel = \"tools\"\n[[file]]\npath = \"data\"");
    for number in 1..=3 {
        world.write("tools/data/version", format!("tool {number}"));
        world.build("tools").ok();
    }
    world.depot("import out/agents.2.sealift out/agents.3.sealift out/tools.1.sealift out/tools.2.sealift").ok();
    world
}

const DAMAGE: [fn(&World); 4] = [
    |world| rot(&world.ledger_path("depot", "agents"), 100),
    |world| fs::remove_file(world.ledger_path("depot", "agents")).unwrap(),
    |world| world.write(world.channel_path("depot", "agents"), "short"),
    |world| fs::remove_file(world.channel_path("depot", "agents")).unwrap(),
];

#[test]
fn a_damaged_channel_is_named_answers_503_stops_no_other_and_is_mended_by_a_bundle() {
    const NAMED: &str = "the channel agents is damaged";

    for damage in DAMAGE {
        let world = two_channels();
        let running = world.serve("");
        damage(&world);
        comes_to_answer(&running, "/agents/setup.sh", 503);
        for server in [&running, &world.serve("")] {
            server.daemon.wait_for(NAMED);
            let statuses = ["/agents", "/agents.2/setup.sh", "/v2/agents/x", "/tools/setup.sh", "/absent/x"];
            assert_eq!(statuses.map(|path| server.get(path).status), [503, 503, 503, 200, 404]);
        }

        world.depot("status").ok().says(NAMED).says("tools").says("import a bundle");
        world
            .depot("status --prometheus")
            .ok()
            .says("damaged{channel=\"agents\"} 1")
            .says("sequence{channel=\"tools\"} 2");
        assert_eq!(world.depot("status --json").ok().json()["damaged"][0]["name"], "agents");
        world.depot("status --max-age 1d").run().exits(1).says(NAMED);
        world.depot("fsck").run().exits(1).says(NAMED);
        world.depot("setup agents").run().exits(1).says(NAMED);
        for command in
            ["verify out/tools.3.sealift", "import out/tools.3.sealift", "activate tools.2", "forget tools.1"]
        {
            world.depot(command).ok();
        }
        world.depot("gc --keep 1").ok().says(NAMED);
        assert!(!world.blob_path("depot", "tool 1").exists() && world.blob_path("depot", "2").exists());

        // The rollback guard has survived, and a refusal changes nothing.
        world.depot("import out/agents.1.sealift").run().exits(3).says("rollback");
        world.depot("fsck").run().exits(1);
        world.depot("import out/agents.2.sealift").ok().says("mended the channel agents");
        comes_to_serve(&running, "3");
        assert_eq!(channel(&world)["kept"].to_string(), "[2,3]");
        world.depot("fsck").ok();
    }
}

#[test]
fn a_channel_that_has_lost_its_copy_too_is_mended_only_on_the_operators_word() {
    for (command, active) in [("import --revive out/agents.3.sealift", Some(3)), ("retire agents", None)] {
        let world = two_channels();
        rot(&world.ledger_path("depot", "agents"), 40);
        fs::remove_file(world.path(format!("depot/copies/{}", sha256("agents")))).unwrap();
        world.depot("status").ok().says("the channel agents is damaged").says("--revive");
        world.depot("gc --keep 1").run().exits(1).says("forgot tools.1").says("no blob is removed");
        assert!(world.blob_path("depot", "2").exists());
        for refused in ["verify", "import"] {
            world.depot(refused).arg("out/agents.1.sealift").run().exits(1).says("its rollback guard is lost too");
        }
        world.depot(command).ok().says("starts anew");
        assert_eq!(world.active(), active);
        world.depot("gc").ok();
        world.depot("fsck").ok();
    }
}

#[test]
fn the_golden_depot_gets_copies_of_its_ledgers_from_the_first_command_that_writes() {
    let world = crate::golden::depot();
    world.depot("gc").ok();
    rot(&world.ledger_path("depot", "agents"), 100);
    world.depot("import bundles/agents.1.sealift").ok().says("mended the channel agents from the copy");
    world.depot("status").ok().says("it needs part 2 of 2");
}

#[test]
fn the_builder_mends_a_damaged_channel_from_its_bundles() {
    let world = built(2);
    rot(&world.ledger_path("builder", "agents"), 100);
    world.build("").run().exits(1).says("the channel agents is damaged").says("sealift restore");
    world.sealift("restore out/agents.1.sealift --keys keys").ok();
    world.build("").ok().says("built agents.3");
}

#[test]
fn a_retired_channel_serves_nothing_raises_no_alarm_and_is_not_brought_back_by_a_replay() {
    let world = two_channels();
    world.depot("retire absent").run().exits(2).says("absent is not a channel");
    world.depot("forget agents.3 --force").ok();
    world.depot("status --max-age 1d").run().exits(1).says("agents has no active release").says("retire CHANNEL");
    assert_eq!(world.depot("retire agents --json").ok().json()["forgotten"].to_string(), r#"["agents.2"]"#);
    world.depot("status --max-age 1d").ok().says("retired");
    world.depot("gc").ok();
    assert!(!world.blob_path("depot", "2").exists());
    world.depot("import out/agents.2.sealift out/agents.3.sealift").ok().says("was forgotten");
    world.depot("import out/agents.1.sealift").run().exits(3).says("rollback");
    assert_eq!(world.served("version"), None);

    world.depot("retire tools").ok();
    world.depot("status --max-age 1d").run().exits(1).says("every channel is retired");
    world.release(4, "");
    world.depot("import out/agents.4.sealift").ok().says("agents.4 is active");
    assert_eq!(channel(&world)["retired"], false);
}

#[test]
fn a_retired_channel_refuses_an_old_release_that_it_never_saw() {
    let world = built(2);
    world.depot("import out/agents.1.sealift").ok();
    world.depot("retire agents").ok();
    let old = Bundle::forge(&world, 2, &route("file", "text/plain", "old", "}"), "", &[b"old"]);
    world.import_bytes(old.bytes()).exits(3).says("was made before its channel was retired").says("--revive");
    world.depot("import --revive given.sealift").ok().says("agents.2 is active");
}

#[test]
fn a_kill_never_leaves_a_copy_that_is_older_than_its_ledger() {
    let world = built(2);
    world.depot("import out/agents.1.sealift").ok();
    let copy = format!("depot/copies/{}", sha256("agents"));
    let command = "sealift-depot import out/agents.2.sealift --store depot";
    let steps = crate::crashes::at_every_step(&world, "depot", command, "signal=KILL", |step| {
        let pointer = world.read(world.channel_path("depot", "agents"));
        assert!(!world.path(&copy).exists() || world.read(&copy).starts_with(&pointer), "{step}");
    });
    assert!(steps > 30, "{steps}");
}
