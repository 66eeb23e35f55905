//! Input over each limit is refused under a 256 MiB cap on memory, without being read.

use crate::support::{Bundle, Run, World, blob_ref, route, sha256, tar_header};

const CAPPED: &str = "ulimit -v 262144; ulimit -t 10; exec";

#[track_caller]
fn refused(world: &World, bytes: Vec<u8>, cause: &str) {
    world.write("given.sealift", bytes);
    for command in ["verify", "import"] {
        world.sh(format!("{CAPPED} sealift-depot {command} given.sealift --store depot")).run().exits(3).says(cause);
    }
}

fn sound(world: &World) -> Bundle {
    Bundle::forge(world, 1, &route("file", "text/plain", "text", "}"), "", &[b"text"]).relabelled()
}

#[test]
fn members_of_the_head_that_claim_to_be_huge() {
    let world = World::new();
    let bundle = sound(&world);
    for (name, limit) in [
        ("label", 1024),
        ("roots/1/root.json", 65_536),
        ("release.json", 65_536),
        ("roots/1/1.sig", 1024),
        ("release.1.sig", 1024),
    ] {
        let mut before = Bundle { members: bundle.members[..bundle.position(name)].into() }.exact_bytes();
        before.truncate(before.len() - 1024);
        for size in [limit + 1, 1 << 60] {
            refused(
                &world,
                [before.clone(), tar_header(name, size, tar::EntryType::Regular)].concat(),
                &format!("over the limit of {limit} bytes"),
            );
        }
    }
    world.write("given.sealift", bundle.bytes());
    world.sh(format!("{CAPPED} sealift-depot import given.sealift --store depot")).ok();
}

#[test]
fn too_many_roots_or_signatures() {
    let world = World::new();
    let mut bundle = sound(&world);
    refused(
        &world,
        bundle.clone().with_signatures(vec![bundle.get("release.1.sig").into(); 65]).bytes(),
        "limit of 64 signatures",
    );
    bundle.members.extend((2..=1025).map(|version| (format!("roots/{version}/root.json"), Vec::new())));
    refused(&world, bundle.bytes(), "from 1 to 1024");
}

#[test]
fn signed_sizes_over_their_limits() {
    let world = World::new();
    let bundle = sound(&world);
    let size = format!("\"size\":{}", bundle.get("snapshot").len());
    refused(
        &world,
        bundle.edited("release.json", &size, "\"size\":16777217").signed_by(&world, &["release"]).bytes(),
        "limit of 16777216 bytes",
    );

    for (routes, size, cause) in
        [(1, (4 << 20) + 1, "limit of 4194304 bytes"), (20_000_001, 9, "limit of 20000000 routes")]
    {
        let page = format!(r#"{{"first":"a","routes":{routes},"blob":{{"sha256":"{}","size":{size}}}}}"#, sha256(""));
        refused(
            &world,
            Bundle::of_snapshot(&world, 1, &format!("{{\"type\":\"snapshot\",\"format\":1,\"pages\":[{page}]}}\n"))
                .bytes(),
            cause,
        );
    }
    let sized = |size: u64, rest| {
        route("file", "text/plain", "", rest)
            .replace(&blob_ref(""), &blob_ref("").replace(":0}", &format!(":{size}}}")))
    };
    for (line, cause) in [
        (sized((1 << 40) + 1, "}"), "limit of 1099511627776 bytes"),
        (sized((64 << 20) + 1, r#","insert":[{"at":0,"prefix":""}]}"#), "limit of 67108864 bytes"),
        (
            route("file", "text/plain", "", &format!("}},\"about\":{{\"a\":[[[[{}1]]]]}}", "1,".repeat(2_000_000))),
            "limit of 1024 values",
        ),
        (route(&"p".repeat(2049), "text/plain", "", "}"), "limit of 2048 bytes"),
        (
            route("file", "text/plain", "", &format!("}},\"about\":{{\"a\":{}1{}}}", "[".repeat(20), "]".repeat(20))),
            "nests too deeply",
        ),
        (
            route("file", "text/plain", "", &format!("}},\"headers\":{{\"a\":\"{}\"}}", "v".repeat(8192))),
            "32 headers or 8192 bytes",
        ),
    ] {
        refused(&world, Bundle::forge(&world, 1, &line, "", &[]).bytes(), cause);
    }
}

#[test]
fn a_zstd_window_over_8_mib() {
    let world = World::new();
    let mut bundle = sound(&world);
    let (name, bytes) = bundle.members.last_mut().unwrap();
    // A frame that asks for 16 MiB, with one raw block.
    *bytes = [&[0x28, 0xb5, 0x2f, 0xfd, 0, 14 << 3, 4 << 3 | 1, 0, 0][..], b"text"].concat();
    name.push_str(".zst");
    refused(&world, bundle.bytes(), "too much memory");
    bundle.members.last_mut().unwrap().1[5] = 13 << 3;
    world.import_bytes(bundle.bytes()).exits(0);
}

#[test]
fn lock_files_over_their_limits() {
    let world = World::of_files();
    world.write("sealift.lock", "{\"sealift-lock\":1}\n");
    world.sh("truncate -s 257M Cargo.lock; truncate -s 4097M sealift.lock").ok();
    world.sh(format!("{CAPPED} sealift pins Cargo.lock")).run().exits(2).says("over the limit of 256.00 MiB");
    world.sh(format!("{CAPPED} sealift lock --store builder")).run().exits(2).says("over the limit of 4.00 GiB");
}

#[test]
fn a_request_head_over_16_kib() {
    let world = World::of_files();
    world.deliver("");
    let server = crate::support::Server::start(
        world
            .sh(format!("{CAPPED} sealift-depot serve --store depot --threads 1 \"$@\""))
            .arg("sh")
            .env("MALLOC_ARENA_MAX", "1"),
    );
    let status =
        |length| server.ask("GET", "/agents/setup.sh", &[&format!("X-Padding: {}", "x".repeat(length))]).status;
    assert_eq!([status(17 << 10), status(15 << 10)], [431, 200]);
}
