//! Several root chains in one depot.

use serde_json::json;

use super::events;
use crate::support::{Bundle, Outcome, Run, World, blob_ref, eventually, sha256};

/// Builds a channel of `data/` with a team's own keys and store, and imports it.
fn deliver(world: &World, team: &str, channel: &str, more: &str) -> Outcome {
    world.write(format!("{channel}.toml"), format!("channel = '{channel}'\n[[file]]\npath = 'data'"));
    let built =
        world.sealift(format!("build {channel}.toml --keys {team} --store {team}-store --out {team}-out {more}")).ok();
    world.depot("import").args(built.stdout.lines()).run()
}

fn with_teams() -> World {
    let world = World::of_files();
    for team in ["vision", "speech"] {
        world.sealift(format!("keygen --keys {team}")).ok();
    }
    world
}

fn fingerprint(world: &World, team: &str) -> String {
    sha256(world.bytes(&format!("{team}/trust/1/root.json")))
}

#[test]
fn each_channel_has_one_chain_and_all_share_the_blobs() {
    let world = with_teams();
    let server = world.serve("");
    deliver(&world, "keys", "agents", "").exits(0);
    deliver(&world, "vision", "vision-a", "").exits(3).says("`sealift-depot trust add`");
    world.depot("trust add vision/trust --channels vision-*,eyes").ok().says(&fingerprint(&world, "vision"));
    world.depot("trust add speech/trust --channels speech").ok();
    world.depot("verify vision-out").ok().says("the team that has eyes, vision-*");
    // Each brings only a snapshot and a page of its own.
    world.depot("import vision-out").ok().says(" 2 new files");
    deliver(&world, "speech", "speech", "").exits(0).says(" 2 new files");
    for channel in ["agents", "vision-a", "speech"] {
        eventually(channel, || server.get(&format!("/{channel}/files/local/data/version")).status == 200);
    }

    world.write("data/version", "forged");
    for (team, channel) in
        [("vision", "agents"), ("vision", "speech"), ("keys", "vision-a"), ("keys", "eyes"), ("speech", "new")]
    {
        deliver(&world, team, channel, "--sequence 900").exits(3).says(&format!("may sign the channel {channel} here"));
    }
    assert!(!world.blob_path("depot", "forged").exists());
    deliver(&world, "vision", "vision-a", "").exits(0).says("vision-a.2 is active");

    let (import, key) =
        (events(&world, "import").pop().unwrap(), world.sh("ssh-keygen -lf vision/private/release.pub").ok());
    assert_eq!(import["site"], fingerprint(&world, "vision"));
    assert_eq!(import["signers"], json!([key.stdout.split(' ').nth(1)]));
    world.depot("status").ok().says("root 1, for eyes, vision-*");
    world.depot("fsck").ok();
}

#[test]
fn a_teams_own_roots_rotate_revoke_and_set_thresholds_for_its_channels_alone() {
    let world = with_teams();
    world.depot("trust add vision/trust --channels vision").ok();
    world.sh("cp -r vision/trust first-trust").ok();
    deliver(&world, "keys", "agents", "").exits(0);
    deliver(&world, "vision", "vision", "").exits(0);
    let server = world.serve("");
    for change in [
        "add release --generate a",
        "add release --generate b",
        "revoke vision/private/release.pub",
        "threshold release 2",
        "sign",
    ] {
        world.sealift(format!("trust {change} --keys vision --store vision-store")).ok();
    }
    world.sealift("trust pack --keys vision --out roots --store vision-store").ok();
    world.depot("verify roots").ok().says("brings root 2").says("would drop vision.1");
    world.depot("import roots").ok().says("vision.1 is dropped").never_says("agents");
    eventually("the server follows", || server.get("/vision/setup.sh").status == 404);
    deliver(&world, "keys", "agents", "").exits(0);
    deliver(&world, "vision", "vision", "").exits(0);
    assert_eq!(events(&world, "import").pop().unwrap()["signers"].as_array().unwrap().len(), 2);

    // Its first root, with the stolen key, cannot be brought back.
    world.depot("trust remove --channels vision --force").ok().says("vision.2 is dropped");
    assert_eq!(world.depot("trust add first-trust --channels vision --json").ok().json()["teams"][0]["root"], 2);
    world.depot("import vision-out/vision.1.sealift").run().exits(3).says("revoked");
}

#[test]
fn a_team_takes_back_a_channel_that_it_was_locked_out_of_but_only_when_that_is_meant() {
    let world = with_teams();
    deliver(&world, "keys", "vision", "--sequence 900").exits(0);
    let (server, before) = (world.serve(""), world.listing("depot/channels"));
    world.depot("trust add vision/trust --channels v*").run().exits(2).says("vision").says("--force");
    assert_eq!((world.listing("depot/channels"), world.list("depot/trust").len()), (before, 1));

    world.depot("trust add vision/trust --channels v* --force").ok().says("vision.900 is dropped");
    eventually("it is out of service", || server.get("/vision.900/setup.sh").status == 404);
    deliver(&world, "vision", "vision", "").exits(0).says("vision.1 is active");
    world.depot("import keys-out").run().exits(3);

    for (arguments, words) in [
        ("add speech/trust --channels *-gpu", "could match both"),
        ("add keys/trust --channels x", "the depot's own keys"),
        ("add speech --channels x", "did you mean speech/trust"),
        ("add speech/trust --channels Speech", "matches no channel"),
        ("remove --channels vision", "exactly those patterns"),
        ("remove --channels v*", "--force"),
    ] {
        world.depot(format!("trust {arguments}")).run().exits(2).says(words);
    }
}

#[test]
fn a_release_that_was_signed_malformed_does_not_stop_gc() {
    let world = World::of_files();
    world.deliver("");
    // Its page is a file that the store has, so the bundle need not bring it.
    let pages = format!(r#"[{{"first":"a","routes":1,"blob":{}}}]"#, blob_ref("1"));
    let bundle = Bundle::of_snapshot(&world, 2, &format!("{{\"type\":\"snapshot\",\"format\":1,\"pages\":{pages}}}\n"));
    world.import_bytes(bundle.bytes()).says("cannot be completed");
    world.depot("gc").ok();
    assert_eq!(world.served("version").unwrap(), b"1");
}

#[test]
fn a_retired_channel_does_not_lose_its_guard_unasked() {
    let world = with_teams();
    deliver(&world, "keys", "vision", "").exits(0);
    world.depot("retire vision").ok();
    world.depot("trust add vision/trust --channels vision").run().exits(2).says("guard against replays");
}

#[test]
fn a_fingerprint_is_checked_before_anything_is_trusted() {
    let world = with_teams();
    let [right, wrong] = ["vision", "speech"].map(|team| fingerprint(&world, team));
    for command in ["init --store new --trust vision/trust", "trust add vision/trust --channels vision"] {
        world.depot(format!("{command} --fingerprint {wrong}")).run().exits(3).says(&right);
        world.depot(format!("{command} --fingerprint {}", &right[..12])).run().exits(2).says("64");
    }
    assert!(!world.path("new").exists() && world.list("depot/trust").len() == 1);
    let read_out = format!("{} {}", &right[..32], right[32..].to_uppercase());
    world.depot("init --store new --trust vision/trust --fingerprint").arg(read_out).ok().never_says("compare");
}

#[test]
fn a_released_store_takes_teams_blocks_and_holds_and_keeps_its_releases() {
    let world = crate::golden::depot();
    let before = world.listing("depot");
    for command in ["scan agents", "trust show", "which pkg:generic/local/data/version"] {
        assert!([0, 4].contains(&world.depot(command).run().code), "{command}");
    }
    assert_eq!(world.listing("depot"), before);
    world.sealift("keygen --keys vision").ok();
    world.write("data/version", "team");
    world.depot("trust add vision/trust --channels vision").ok();
    world.depot("hold agents").ok();
    deliver(&world, "vision", "vision", "").exits(0);
    assert_eq!(world.served("version").unwrap(), b"1");
}
