//! `fsck` destroys nothing that may be whole, and what it removes is missed.

use super::built;
use crate::support::{Bundle, Run, World, blob_ref, rot, route, sha256};

fn with_files(contents: &[&str]) -> World {
    let world = World::in_memory().with_files();
    contents.iter().for_each(|text| world.write(format!("data/{text}"), text));
    world.deliver("");
    world
}

#[test]
fn a_file_that_cannot_be_read_stays_and_the_rest_are_still_checked() {
    for fault in ["read:error=EIO", "openat:error=EIO", "openat:error=EACCES"] {
        let world = with_files(&["flaky", "rotten"]);
        let (flaky, rotten) = (world.blob_path("depot", "flaky"), world.blob_path("depot", "rotten"));
        rot(&rotten, 0);
        let mut fsck = world.command("strace");
        fsck.args(["-fo", "trace", "-e", &format!("inject={fault}"), "-P"]).arg(&flaky);
        let found = fsck.args(["sealift-depot", "fsck", "--store"]).arg(world.path("depot")).run().exits(1);
        found.says(&format!("unreadable blob {}", sha256("flaky"))).says(&format!("corrupt blob {}", sha256("rotten")));
        assert!(flaky.exists() && !rotten.exists(), "{fault}");
    }
}

#[test]
fn a_folder_or_an_index_that_cannot_be_read_stops_neither_fsck_nor_lets_gc_remove_anything() {
    let world = with_files(&["rotten"]);
    let page = world.blob_path("depot", Bundle::read(&world, "out/agents.1.sealift").get("pages/"));
    world.sh("chmod 0 \"${0%/*}\"").arg(&page).ok();
    let blobs = || world.sh("unshare -Ur find depot/blobs -type f").ok().stdout;
    let before = blobs();
    world.unprivileged_depot("fsck").run().exits(1).says("cannot list").says("unreadable blob").says("checked ");
    world.unprivileged_depot("gc").run().exits(1).says("no blob is removed");
    assert_eq!(blobs(), before);
}

#[test]
fn a_read_only_store_is_checked_and_left_as_it_is() {
    let world = with_files(&["rotten"]);
    let read_only_mount = || {
        let script = "mount --bind depot depot; mount -o remount,bind,ro depot; sealift-depot fsck --store depot";
        world.command("unshare").args(["-Urm", "sh", "-euc", script]).run()
    };
    read_only_mount().exits(0).says("was only checked");
    rot(&world.blob_path("depot", "rotten"), 0);
    let before = world.listing("depot");
    read_only_mount().exits(1).says("corrupt blob").says("path /files/local/data/rotten");
    world.sh("chmod -R a-w depot").ok();
    assert_eq!(world.unprivileged_depot("fsck --json").run().exits(1).json()["read_only"], true);
    assert_eq!(world.listing("depot"), before);
}

#[test]
fn a_delta_waits_for_a_blob_that_its_base_has_lost() {
    let world = World::in_memory().with_files();
    // Enough for the changed route to be on another page.
    (0..3000).for_each(|number| world.write(format!("data/{number}"), format!("file {number}")));
    world.deliver("");
    std::fs::remove_file(world.blob_path("depot", "file 1000")).unwrap();
    let delta = world.release(2, "--since 1").stdout;
    world.depot("import").arg(delta.trim()).run().exits(4).says("it lacks 1 file").says("sealift pack agents.2 --out");
    assert_eq!(world.active(), Some(1));
    world.depot("import out/agents.1.sealift").ok().says("agents.2 is active");
}

/// A snapshot so large that an import takes a complete release's word for the page that they share.
#[test]
fn a_large_delta_waits_for_a_blob_that_fsck_has_removed() {
    let world = built(0);
    let page: String = (10_000..31_000).map(|number| route(&number.to_string(), "text/plain", "body", "}")).collect();
    let first = Bundle::forge(&world, 1, &page, "", &[b"body"]);
    world.import_bytes(first.bytes()).exits(0);
    rot(&world.blob_path("depot", "body"), 0);
    world.depot("fsck").run().exits(1);
    let snapshot = format!(
        "{{\"type\":\"snapshot\",\"format\":1,\"pages\":[{{\"first\":\"10000\",\"routes\":21000,\"blob\":{}}}],\"misses\":[{{\"prefix\":\"a\"}}]}}\n",
        blob_ref(&page)
    );
    world.import_bytes(Bundle::of_snapshot(&world, 2, &snapshot).bytes()).exits(4).says("it lacks 1 file");
    world.import_bytes(first.bytes()).exits(0).says("agents.2 is active");
    world.depot("fsck").ok();
    assert!(!world.path("depot/lost-blobs").exists());
}
