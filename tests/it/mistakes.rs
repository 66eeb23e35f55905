//! Mistakes that other verifiers have made, each as a test. They come from advisories against
//! tough, go-tuf, tar and Zarf, and from the TUF specification.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::{Bundle, Run, World, route, sha256, tar_header};

/// Nothing is imported yet, and the bundle is a sound release 1.
fn start() -> (World, Bundle) {
    let world = World::new();
    let bundle = Bundle::forge(&world, 1, &route("file", "text/plain", "text", "}"), "", &[b"text"]);
    (world, bundle)
}

fn key_bytes(key: &str) -> Vec<u8> {
    STANDARD.decode(&key["ssh-ed25519 ".len()..]).unwrap()[19..].to_vec()
}

fn role(world: &World, threshold: u32, names: &[&str]) -> String {
    let mut keys: Vec<_> = names.iter().map(|name| world.public_key(name)).collect();
    keys.sort_by_key(|key| key_bytes(key));
    format!(r#"{{"threshold":{threshold},"keys":{}}}"#, serde_json::json!(keys))
}

fn root(world: &World, version: u32, root: &str, release: &str) -> String {
    let previous = sha256(world.read("keys/trust/1/root.json"));
    format!(
        "{{\"type\":\"root\",\"format\":1,\"version\":{version},\"previous\":\"{previous}\",\"root\":{root},\"release\":{release}}}\n"
    )
}

/// The bundle, with a root 2 that has this release role.
fn under(world: &World, bundle: Bundle, release: &str) -> Bundle {
    bundle.with_root(world, &root(world, 2, &role(world, 1, &["root"]), release), &["root"])
}

#[track_caller]
fn refused(world: &World, bundle: &Bundle, cause: &str) {
    world.import_bytes(bundle.bytes()).exits(3).says(cause);
    assert_eq!(world.active(), None);
}

#[test]
fn counting_one_signature_twice() {
    let (world, bundle) = start();
    let bundle = under(&world, bundle, &role(&world, 2, &["a", "b"]));
    refused(&world, &bundle.clone().signed_by(&world, &["a", "a"]), "has 1 of the 2");
    world.import_bytes(bundle.signed_by(&world, &["a", "b"]).bytes()).exits(0);
}

#[test]
fn counting_key_ids_instead_of_distinct_keys() {
    let (world, bundle) = start();
    let key = world.public_key("a");
    for twin in [key.clone(), format!("{key} under another comment")] {
        let twice = format!(r#"{{"threshold":2,"keys":["{key}","{twin}"]}}"#);
        refused(&world, &under(&world, bundle.clone(), &twice).signed_by(&world, &["a", "a"]), "canonical form");
    }
    // One key can also make two different signatures, by choosing another hash.
    let bundle = under(&world, bundle, &role(&world, 2, &["a", "b"]));
    let first = world.signature("a", "sealift-release", bundle.get("release.json"));
    let second = world
        .sh("ssh-keygen -q -Y sign -O hashalg=sha256 -n sealift-release -f keys/private/a <document")
        .ok()
        .stdout
        .into_bytes();
    assert_ne!(first, second);
    refused(&world, &bundle.with_signatures(vec![first, second]), "has 1 of the 2");
}

#[test]
fn accepting_a_key_that_anybody_can_sign_for() {
    let (world, bundle) = start();
    let neutral_point = [&b"\0\0\0\x0bssh-ed25519\0\0\0\x20\x01"[..], &[0; 31]].concat();
    let weak = format!(r#"{{"threshold":1,"keys":["ssh-ed25519 {}"]}}"#, STANDARD.encode(neutral_point));
    refused(&world, &under(&world, bundle, &weak), "is weak");
}

#[test]
fn accepting_threshold_zero() {
    let (world, bundle) = start();
    refused(&world, &under(&world, bundle, &role(&world, 0, &["release"])).signed_by(&world, &[]), "threshold is 0");
}

#[test]
fn accepting_no_signature_at_all() {
    let (world, bundle) = start();
    refused(&world, &bundle.signed_by(&world, &[]), "has 0 of the 1");
}

#[test]
fn trusting_the_key_inside_a_signature() {
    let (world, bundle) = start();
    world.public_key("stranger");
    refused(&world, &bundle.clone().signed_by(&world, &["stranger"]), "is untrusted");
    // Nor may the root key, which is trusted for something else.
    refused(&world, &bundle.signed_by(&world, &["root"]), "is untrusted");
}

#[test]
fn accepting_a_signature_made_for_another_document_type() {
    let (world, bundle) = start();
    for namespace in ["sealift-root", "git"] {
        let signature = world.signature("release", namespace, bundle.get("release.json"));
        refused(&world, &bundle.clone().with_signatures(vec![signature]), "another type of document");
    }
}

#[test]
fn comparing_a_sequence_with_zero_instead_of_stored_state() {
    let (world, first) = start();
    let fifth =
        first.clone().edited("release.json", "\"sequence\":1", "\"sequence\":5").signed_by(&world, &["release"]);
    world.import_bytes(fifth.bytes()).exits(0);
    world.import_bytes(first.bytes()).exits(3).says("older than release 5");
}

#[test]
fn saving_state_before_every_check_has_passed() {
    let (world, first) = start();
    let mut ninth =
        first.clone().edited("release.json", "\"sequence\":1", "\"sequence\":9").signed_by(&world, &["release"]);
    // Everything is sound up to the very last member.
    ninth.members.push(("extra".into(), Vec::new()));
    refused(&world, &ninth, "not listed");
    assert!(world.list("depot/channels").is_empty());
    world.import_bytes(first.bytes()).exits(0).says("agents.1 is active");
}

#[test]
fn accepting_a_root_that_is_not_exactly_the_next() {
    let (world, bundle) = start();
    let (roots, releases) = (role(&world, 1, &["root"]), role(&world, 1, &["release"]));
    refused(
        &world,
        &bundle.clone().with_root(&world, &root(&world, 3, &roots, &releases), &["root"]),
        "root 2 of the same chain must come next",
    );
    refused(
        &world,
        &bundle.clone().with_root(&world, &world.read("keys/trust/1/root.json"), &["root"]),
        "must come next",
    );
    world.import_bytes(under(&world, bundle.clone(), &releases).bytes()).exits(0);
    world
        .import_bytes(under(&world, bundle, &role(&world, 1, &["release", "a"])).bytes())
        .exits(3)
        .says("differs from the root 2");
}

#[test]
fn accepting_a_root_that_lacks_the_old_or_the_new_threshold() {
    let (world, bundle) = start();
    let text = root(&world, 2, &role(&world, 1, &["heir"]), &role(&world, 1, &["release"]));
    refused(&world, &bundle.clone().with_root(&world, &text, &["heir"]), "that root 1 asks for");
    refused(&world, &bundle.clone().with_root(&world, &text, &["root"]), "that root 2 asks for");
    refused(&world, &bundle.clone().with_root(&world, &text, &["release", "heir"]), "that root 1 asks for");
    world.import_bytes(bundle.with_root(&world, &text, &["root", "heir"]).bytes()).exits(0);
}

#[test]
fn still_honouring_a_removed_key() {
    let (world, bundle) = start();
    refused(&world, &under(&world, bundle.clone(), &role(&world, 1, &["a"])), "is removed");
    // The root was kept although its release was refused, so leaving it out does not help.
    refused(&world, &bundle, "is removed");
}

#[test]
fn a_second_load_path_with_fewer_checks() {
    let (world, bundle) = start();
    world.write("spool/bad.sealift", bundle.edited("release.json", "2020", "2021").bytes());
    for command in ["verify spool", "import spool", "import spool/bad.sealift", "import spool --now 2021-06-01"] {
        world.depot(command).run().exits(3).says("does not match it");
    }
    world.sealift("restore spool --keys keys").run().exits(3).says("does not match it");
    crate::support::Daemon::start(&mut world.depot("import --watch spool")).wait_for("does not match it");
    assert_eq!(world.active(), None);
    // The roots that `init` reads are checked like those in a bundle.
    world.write(
        "keys/trust/1/root.json",
        world.read("keys/trust/1/root.json").replacen(&world.public_key("release"), &world.public_key("a"), 1),
    );
    world.depot("init --trust keys/trust --store other").run().exits(3).says("does not match it");
}

#[test]
fn reading_a_file_once_to_verify_it_and_again_to_use_it() {
    let (world, bundle) = start();
    world.write("bundle", bundle.bytes());
    // A pipe cannot be read twice.
    world.sh("mkfifo pipe; cat bundle >pipe & sealift-depot import pipe --store depot").ok();
    assert_eq!(world.serve("").get("/agents/file").text(), "text");
}

#[test]
fn unpacking_or_accepting_links_devices_and_extended_headers() {
    use tar::EntryType::*;

    let (world, bundle) = start();
    let sound = bundle.bytes();
    let last_member = sound.len() - 2048;
    for kind in [
        Link,
        Symlink,
        Char,
        Block,
        Directory,
        Fifo,
        Continuous,
        GNULongName,
        GNULongLink,
        GNUSparse,
        XHeader,
        XGlobalHeader,
    ] {
        for at in [0, last_member] {
            let header = tar_header(&format!("blobs/{}", sha256("text")), 1 << 32, kind);
            world
                .import_bytes([&sound[..at], &header, &sound[at + 512..]].concat())
                .exits(3)
                .says("is not a regular file");
        }
    }
    for name in ["../escaped", "blobs/../../escaped"] {
        let mut bundle = bundle.clone();
        bundle.members.last_mut().unwrap().0 = name.into();
        refused(&world, &bundle, "not listed");
    }
    assert_eq!(world.sh("find . -name escaped").ok().stdout, "");
}

#[test]
fn decompressing_past_the_signed_size() {
    let (world, mut bundle) = start();
    let (name, bytes) = bundle.members.last_mut().unwrap();
    // One frame of 64 GiB of zeros: a header with a 128 KiB window, then run-length blocks.
    *bytes = [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x38][..], &[0x02, 0, 0x10, 0].repeat(1 << 19), &[0x01, 0, 0]].concat();
    name.push_str(".zst");
    refused(&world, &bundle, "does not have its signed size of 4 bytes");
}

#[test]
fn panicking_on_unsigned_input() {
    let (world, bundle) = start();
    let garbage: [&[u8]; 6] = [
        b"",
        b"\n",
        b"\xff\xfe\0",
        &[b'['; 1000],
        b"{\"type\":\"\\ud800\"}",
        b"-----BEGIN SSH SIGNATURE-----\nU1NIU0lHAAAAAf////8=\n-----END SSH SIGNATURE-----\n",
    ];
    for (index, bytes) in (0..=bundle.position("release.1.sig")).flat_map(|index| garbage.map(|bytes| (index, bytes))) {
        let mut changed = bundle.clone().relabelled();
        changed.members[index].1 = bytes.into();
        world.import_bytes(changed.exact_bytes()).exits(3).never_says("panicked");
    }
}
