//! No free block and no free inode.

use std::fs;

use ssh_key::{HashAlg, LineEnding, PrivateKey};

use super::{built, channel, comes_to_answer, comes_to_serve, replace_key};
use crate::support::{Bundle, Disk, Run, World, sha256, with_own_mounts};

const RELEASES: u64 = 10_000;

/// Gives the depot the ledger, in format 1, that so many renewals of release 1 would have left.
fn renew_daily(world: &World) {
    let first = String::from_utf8(Bundle::read(world, "out/agents.1.sealift").get("release.json").into()).unwrap();
    let key = PrivateKey::from_openssh(world.read("keys/private/release")).unwrap();
    let entry = |sequence: u64| {
        let release = first.replace("\"sequence\":1,", &format!("\"sequence\":{sequence},"));
        let signature = key.sign("sealift-release", HashAlg::Sha512, release.as_bytes()).unwrap();
        let signature = serde_json::to_string(&signature.to_pem(LineEnding::LF).unwrap()).unwrap();
        let release = release.trim().replace(r#""type":"release","format":1,"#, "");
        format!(
            r#""{sequence}":{{"release":{release},"signatures":[{signature}],"root":1,"state":"kept","activated":true}}"#
        )
    };
    let entries = (1..=RELEASES).map(entry).collect::<Vec<_>>().join(",");
    let ledger =
        format!(r#"{{"type":"ledger","format":1,"channel":"agents","active":{RELEASES},"releases":{{{entries}}}}}"#)
            + "\n";
    let line = format!("{}\n", sha256(&ledger));
    fs::remove_file(world.ledger_path("depot", "agents")).unwrap();
    world.write(format!("depot/ledgers/{}", sha256(&ledger)), &ledger);
    world.write(world.channel_path("depot", "agents"), format!("{line}{}\n", sha256(&line)));
    world.sh("rm -r depot/copies depot/spare-inodes").ok();
}

#[test]
fn forget_activate_a_revocation_and_gc_work_on_a_full_disk_at_ten_thousand_releases() {
    with_own_mounts(|| {
        let world = built(1);
        world.depot("import out").ok();
        renew_daily(&world);
        let disk = Disk::under(&world, "depot", 32);
        replace_key(&world, "remove", "release", "stolen");
        world.release("thief", "--sequence 10001");
        world.depot("import out/agents.10001.sealift").ok();
        let server = world.serve("");
        comes_to_serve(&server, "thief");
        let on_full_disk = |command: &str| {
            disk.fill();
            world.depot(command).ok().never_says("all the same").never_says("no copy")
        };

        on_full_disk("forget agents.7");
        comes_to_answer(&server, "/agents.7/setup.sh", 404);
        on_full_disk("activate agents.8");
        comes_to_serve(&server, "1");
        replace_key(&world, "revoke", "stolen", "fresh");
        on_full_disk("import root").says("agents.10001 is dropped");
        comes_to_answer(&server, "/agents.10001/setup.sh", 404);
        on_full_disk("gc --keep 2").says("forgot agents.9998");
        assert_eq!(channel(&world)["kept"].to_string(), "[8,9999,10000]");

        let size = fs::metadata(world.ledger_path("depot", "agents")).unwrap().len();
        assert!(size < 80 * RELEASES, "{size}");
        assert_eq!(world.journal("depot").iter().filter(|line| line["event"] == "forget").count(), 9997);
        world.depot("import out/agents.1.sealift").ok().says("agents.1 was forgotten here");
        world.depot("fsck").ok();
    });
}

#[test]
fn a_root_that_comes_with_a_release_is_stored_though_the_release_does_not_fit() {
    with_own_mounts(|| {
        let world = built(2);
        let disk = Disk::under(&world, "depot", 4);
        world.depot("import out/agents.1.sealift").ok();
        replace_key(&world, "revoke", "release", "fresh");
        world.release(3, "");
        let server = world.serve("");
        disk.fill();
        world.depot("import out").run().exits(1).says("root 2 is now in force");
        comes_to_answer(&server, "/agents/setup.sh", 404);
        disk.free();
        world.depot("import out/agents.3.sealift").ok();
        comes_to_serve(&server, "3");
    });
}

#[test]
fn the_builders_gc_works_on_a_full_disk() {
    with_own_mounts(|| {
        let world = built(3);
        let disk = Disk::under(&world, "builder", 4);
        disk.fill();
        world.sealift("gc --keep 1").ok().says("forgot agents.2");
        assert!(!world.blob_path("builder", "2").exists());
    });
}
