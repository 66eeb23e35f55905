//! A damaged blob is never delivered as if whole.

use std::io::Read;
use std::process::Stdio;

use crate::stand_in::{STAND_IN, deliver_files};
use crate::support::{Bundle, DATA, Response, Run, Server, World, noise, open_to_damage, rot, route, sha256};

fn with_file(size: usize) -> (World, Vec<u8>) {
    let (world, bytes) = (World::in_memory().with_files(), noise(1, size));
    world.write("data/file", &bytes);
    world.deliver("");
    (world, bytes)
}

fn ask(server: &Server, method: &str, range: Option<(usize, usize)>) -> Response {
    let range = range.map(|(first, last)| format!("Range: bytes={first}-{last}"));
    server.ask(method, &format!("{DATA}/file"), range.as_deref().as_slice())
}

#[test]
fn get_and_head_both_refuse_a_blob_that_is_rotten_cut_short_or_gone() {
    for size in [1000, 256 << 10, (256 << 10) + 1, 3_000_000] {
        let (world, bytes) = with_file(size);
        let path = world.blob_path("depot", &bytes);
        let damages: [&dyn Fn(); 4] = [
            &|| rot(&path, 0),
            &|| rot(&path, size as u64 - 1),
            &|| open_to_damage(&path).set_len(size as u64 - 1).unwrap(),
            &|| std::fs::remove_file(&path).unwrap(),
        ];
        for damage in damages {
            damage();
            let server = world.serve("");
            for (method, range) in [("HEAD", None), ("GET", None), ("GET", Some((500, 600)))] {
                assert_eq!(ask(&server, method, range).status, 500, "{method} {range:?} of {size}");
            }
            server.daemon.wait_for("is missing or damaged");
            world.depot("import out").ok();
            assert!(ask(&server, "GET", None).body == bytes);
        }
    }
}

#[test]
fn ranges_are_right_wherever_they_meet_a_chunk() {
    let (world, bytes) = with_file(600_001);
    let server = world.serve("");
    let edges = [0, 1, 65_535, 65_536, 65_537, 262_143, 262_144, 589_824, 600_000];
    for (first, last) in edges.iter().flat_map(|first| edges.map(|last| (*first, last))).filter(|(a, b)| a <= b) {
        assert!(ask(&server, "GET", Some((first, last))).body == bytes[first..=last], "{first}-{last}");
    }
}

#[test]
fn damage_that_appears_during_a_download_cuts_it_short_before_the_wrong_byte() {
    const AT: usize = 66 << 20;

    let (world, bytes) = with_file(67 << 20);
    let server = world.serve("");
    let (mut stream, mut first) = (server.begin("GET", &format!("{DATA}/file"), &[]), [0]);
    stream.read_exact(&mut first).unwrap();
    rot(&world.blob_path("depot", &bytes), AT as u64);
    // This blob is too large to be read through first, so a later download gets as far too.
    for cut in [Response::read(first.chain(stream)), ask(&server, "GET", None)] {
        assert!(cut.status == 200 && cut.body.len() <= AT && bytes.starts_with(&cut.body));
    }
    server.daemon.wait_for("a download was cut short");
    for method in ["HEAD", "GET"] {
        assert_eq!(ask(&server, method, Some((AT + 5, AT + 9))).status, 500);
    }
    assert_eq!(ask(&server, "GET", Some((10, 19))).body, bytes[10..20]);
}

#[test]
fn more_slow_downloads_than_there_are_large_buffers_all_arrive_whole() {
    let (world, bytes) = with_file(12 << 20);
    let server = world.serve("");
    let mut downloads: Vec<_> = (0..70).map(|_| server.begin("GET", &format!("{DATA}/file"), &[])).collect();
    downloads.iter().for_each(|stream| assert_eq!(stream.peek(&mut [0]).unwrap(), 1));
    while let Some(stream) = downloads.pop() {
        assert!(Response::read(stream).body == bytes);
    }
}

#[test]
fn a_blob_that_is_cut_short_under_a_tls_download_ends_only_that_download() {
    let (world, bytes) = (World::in_memory(), noise(1, 40 << 20));
    deliver_files(&world, &[("https://get.example.test/large", &bytes)]);
    let server = world.serve(STAND_IN);
    world.write("ca.pem", server.get("/agents/.depot/ca.pem").body);
    let mut curl =
        world.sh(format!("exec curl -s --cacert ca.pem -x {} https://get.example.test/large", server.address));
    let (mut curl, mut received) = (curl.stdout(Stdio::piped()).spawn().unwrap(), vec![0]);
    let mut output = curl.stdout.take().unwrap();
    output.read_exact(&mut received).unwrap();
    open_to_damage(&world.blob_path("depot", &bytes)).set_len(0).unwrap();
    output.read_to_end(&mut received).unwrap();
    assert!(!curl.wait().unwrap().success() && received.len() < bytes.len() && bytes.starts_with(&received));
    assert_eq!(server.get("/agents/setup.sh").status, 200);
}

#[test]
fn a_store_from_before_checksums_is_protected_at_once_and_fsck_saves_them() {
    const ZEROS: &str = "/agents.2/files/local/data/zeros";
    const ADVICE: &str = "`sealift-depot fsck` saves them";

    let (world, zeros) = (crate::golden::depot(), vec![0; 9 << 20]);
    world.depot("import bundles").ok();
    let checksums = format!("depot/checksums/{}/{}", &sha256(&zeros)[..2], sha256(&zeros));
    let saved = world.bytes(&checksums);
    assert_eq!(saved[..4], crc32fast::hash(&zeros[..1 << 16]).to_le_bytes());
    let losses: [&dyn Fn(); 2] =
        [&|| drop(world.sh("rm -r depot/checksums").ok()), &|| rot(&world.path(&checksums), 9)];
    for lose in losses {
        lose();
        let server = world.serve("");
        assert!(server.get(ZEROS).body == zeros);
        server.daemon.wait_for(ADVICE);
        assert_eq!(world.depot("fsck --json").ok().json()["checksums_added"], 1);
        assert_eq!(world.bytes(&checksums), saved);
    }
    world.sh("rm -r depot/checksums").ok();
    rot(&world.blob_path("depot", &zeros), 5 << 20);
    assert_eq!(world.serve("").get(ZEROS).status, 500);
    assert_eq!(world.depot("fsck --json").run().exits(1).json()["checksums_added"], 0);

    world.depot("import bundles").ok();
    assert_eq!(world.bytes(&checksums), saved);
    world.depot("retire agents").ok();
    world.depot("gc").ok();
    assert!(!world.path(&checksums).exists());
}

#[test]
fn a_large_document_with_many_urls_is_read_once() {
    let (world, text) = (World::in_memory(), noise(1, 600_000));
    let offsets = (1..3000).map(|number| format!(r#"{{"at":{},"prefix":""}}"#, number * 200));
    let insert = format!(r#","insert":[{}]}}"#, offsets.collect::<Vec<_>>().join(","));
    world
        .import_bytes(Bundle::forge(&world, 1, &route("doc", "text/plain", &text, &insert), "", &[&text]).bytes())
        .exits(0);
    let mut serve = world.command("strace");
    serve.args(["-Dfo", "trace", "-e", "trace=pread64,preadv2", "-P"]).arg(world.blob_path("depot", &text));
    let server = Server::start(serve.args(["sealift-depot", "serve", "--store"]).arg(world.path("depot")));
    assert!(server.get("/agents/doc").body == text.chunks(200).collect::<Vec<_>>().join(&b"http://depot/agents/"[..]));
    assert!((1..10).contains(&world.read("trace").matches("pread").count()));
}
