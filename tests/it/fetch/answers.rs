//! Answers that are not the file, or that do not end.

use std::fs;

use super::{want, want_many};
use crate::support::{Disk, Reply, Run, Upstream, World, noise, sha256, with_own_mounts};

const SIGN_IN: &str = "<!DOCTYPE html><html><form><input type=\"password\" name=\"p\"></form></html>";

#[test]
fn only_the_file_itself_is_pinned() {
    let world = World::new();
    let upstream = Upstream::start(|seen| match (seen.path().as_str(), seen.repeats) {
        ("/late.bin", 0) | ("/never.bin", _) => Reply { status: 202, ..Reply::ok("preparing") },
        ("/late.bin", _) => Reply::ok("tool"),
        ("/empty.bin", _) => Reply::status(204),
        ("/azure.bin", _) => Reply { status: 203, ..Reply::ok("<html>") },
        ("/moved", _) => Reply::status(302).header("Location", "/users/sign_in"),
        ("/users/sign_in" | "/portal.bin" | "/page.html", _) => Reply::ok("\n<!-- a -->\n<html>Welcome</html>"),
        ("/form", _) => Reply::ok(SIGN_IN),
        ("/encoded.bin" | "/described.tar.gz", _) => Reply::ok("tool").gzipped(),
        ("/twice.tar.gz", _) => Reply::ok(Reply::ok("tool").gzipped().body).gzipped(),
        _ => Reply::ok("tool").header("Content-Encoding", "br"),
    });
    let lock = |name: &str| {
        world.manifest(format!("[[file]]\nurl = \"{}/{name}\"", upstream.url));
        world.sealift("lock --retries 1").run()
    };
    for (name, said) in [
        ("never.bin", "answered 202"),
        ("empty.bin", "answered 204"),
        ("azure.bin", "SEALIFT_AUTH"),
        ("moved", "a sign-in page"),
        ("form", "a sign-in page"),
        ("portal.bin", "a web page"),
        ("brotli.bin", "`br` was not asked for"),
    ] {
        lock(name).exits(1).says(said);
        assert!(!world.path("sealift.lock").exists());
    }
    let gzipped = Reply::ok("tool").gzipped().body;
    for (name, bytes) in [
        ("late.bin", &b"tool"[..]),
        ("encoded.bin", b"tool"),
        ("described.tar.gz", &gzipped),
        ("twice.tar.gz", &gzipped),
        ("page.html", b"\n<!-- a -->\n<html>Welcome</html>"),
    ] {
        lock(name).exits(0);
        assert!(world.read("sealift.lock").contains(&sha256(bytes)), "{name}");
    }
    // A pin may be of either form.
    for bytes in [&b"tool"[..], &gzipped] {
        want(&world, &format!("{}/encoded.bin", upstream.url), bytes);
        world.build("").ok();
    }
    want(&world, &format!("{}/form", upstream.url), b"tool");
    world.build("").env("SEALIFT_STORE", "other").run().exits(3).says("a sign-in page").never_says("tampered");
}

#[test]
fn a_host_that_sends_no_whole_file_is_asked_for_ranges_with_both_ends() {
    let (world, file) = (World::new(), noise(1, 2500));
    let served = file.clone();
    let upstream = Upstream::start(move |seen| {
        let range = seen.header("range").and_then(|range| range["bytes=".len()..].split_once('-'));
        let Some((start, _)) = range.filter(|(_, end)| !end.is_empty()) else { return Reply::status(400) };
        let start: usize = start.parse().unwrap();
        let end = served.len().min(start + 1000);
        Reply { status: 206, ..Reply::ok(&served[start..end]) }
            .header("Content-Range", format!("bytes {start}-{}/2500", end - 1))
    });
    want(&world, &format!("{}/weights", upstream.url), &file);
    world.build("--retries 0").ok();
    assert_eq!(upstream.seen().len(), 4);
}

#[test]
fn endless_bodies_leave_the_disk_as_it_was() {
    with_own_mounts(|| {
        let world = World::new();
        let _disk = Disk::under(&world, "disk", 64);
        let upstream = Upstream::start(|_| Reply { is_endless: true, ..Reply::ok(noise(1, 1 << 16)) });
        want_many(&world, &upstream, 3);
        let refused = world.sealift("lock").env("SEALIFT_STORE", "disk/store").run().exits(1);
        refused.says("3 items").says("states no length, and has not ended").never_says("No space");
        assert_eq!(fs::read_dir(world.path("disk/store/downloads")).unwrap().count(), 0);
    });
}

#[test]
fn two_pinned_files_that_differ_only_in_their_query_are_explained() {
    let world = World::new();
    let entry =
        |id: &str| format!("[[file]]\nurl = \"https://files.example.test/get?id={id}\"\nsha256 = \"{}\"\n", sha256(id));
    world.manifest(entry("1") + &entry("2"));
    world.sealift("lock --offline").run().exits(2).says("named twice, with different queries");
}

/// The builder, with room for only so much data.
fn in_little_memory(world: &World, arguments: &str) -> crate::support::Outcome {
    world.sh(format!("prlimit --data=1100000000 sealift {arguments} --store builder")).run()
}

#[test]
fn endless_index_pages_share_one_bound_and_their_packages_are_named() {
    let world = World::new();
    let upstream = Upstream::start(|_| Reply { is_endless: true, ..Reply::ok(vec![b' '; 1 << 20]) });
    world.write("requirements.txt", (0..12).map(|number| format!("p{number}==1\n")).collect::<String>());
    world.manifest(format!(
        "locks = ['requirements.txt']\n[pypi]\npython = ['3.12']\nupstream = '{}/simple'",
        upstream.url
    ));
    in_little_memory(&world, "lock").exits(1).says("12 items").says("p0 1 for").says("over the limit of 256");
}

#[test]
fn a_small_package_with_a_vast_manifest_is_refused_by_name() {
    let world = World::new();
    world.write(
        "a-1.0.0/Cargo.toml",
        format!("x=[{}]\n[package]\nname='a'\nversion='1.0.0'", "{a=1},".repeat(2_000_000)),
    );
    let listed = format!(r#"{{"name":"b","version":"1.0.0","os":[{}0]}}"#, r#"{"":0},"#.repeat(2_000_000));
    world.write("package/package.json", listed);
    world.sh("mkdir cargo npm; tar czf cargo/a-1.0.0.crate a-1.0.0; tar czf npm/b.tgz package").ok();
    for (ecosystem, named) in [("cargo", "pkg:cargo/a@1.0.0"), ("npm", "npm/b.tgz")] {
        world.manifest(format!("[{ecosystem}]\nfolders = ['{ecosystem}']"));
        in_little_memory(&world, "build --offline --keys keys --out out")
            .exits(1)
            .says(named)
            .says("over the limit of");
    }
}
