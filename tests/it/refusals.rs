//! What import refuses, and that a refusal changes nothing that is served.

use crate::support::{Bundle, Random, Run, World, noise, sha256};

/// Release 1 is active, and `out/agents.2.sealift` is sound and not yet imported.
fn second_release() -> (World, Bundle) {
    let world = World::of_files();
    world.deliver("");
    world.write("data/text", "compressible ".repeat(200));
    world.write("data/noise", noise(1, 700));
    world.release(2, "");
    let bundle = Bundle::read(&world, "out/agents.2.sealift");
    (world, bundle)
}

#[track_caller]
fn refused(world: &World, bytes: impl AsRef<[u8]>, cause: &str) {
    world.write("given.sealift", bytes);
    world.depot("verify given.sealift").run().exits(3).says(cause);
    world.depot("import given.sealift").run().exits(3).says(cause).says("given.sealift");
    assert_eq!(world.active(), Some(1));
}

#[test]
fn a_change_to_any_members_bytes_is_refused() {
    let (world, bundle) = second_release();
    let mut random = Random(1);
    for (index, (name, bytes)) in bundle.members.iter().enumerate().filter(|(_, (name, _))| !name.ends_with(".sig")) {
        let cause = match name.as_str() {
            "label" => "does not match its checksum",
            name if name.ends_with(".json") => "does not match it",
            _ => "does not match its digest",
        };
        for at in [0, random.below(bytes.len()), bytes.len() - 1] {
            let mut changed = bundle.clone();
            changed.members[index].1[at] ^= 1 << random.below(8);
            refused(&world, changed.exact_bytes(), cause);
        }
        let mut longer = bundle.clone();
        longer.members[index].1.push(b'\n');
        refused(
            &world,
            longer.exact_bytes(),
            if name.contains("/") && !name.starts_with("roots") { "signed size" } else { cause },
        );
    }
    assert_eq!(world.served("version").unwrap(), b"1");
    world.import_bytes(bundle.exact_bytes()).exits(0).says("agents.2 is active");
}

#[test]
fn a_file_that_is_cut_off_anywhere_is_refused() {
    let (world, bundle) = second_release();
    let whole = world.bytes("out/agents.2.sealift");
    for length in (0..whole.len()).step_by(512).chain([1, 700, whole.len() - 1]) {
        refused(&world, &whole[..length], "truncated");
    }
    let mut short = bundle;
    short.members.pop();
    refused(&world, short.exact_bytes(), "it was truncated or changed");
    refused(&world, [whole.clone(), whole].concat(), "data after the bundle's end marker");
}

#[test]
fn untrusted_keys_are_refused() {
    let (world, bundle) = second_release();
    world.sealift("keygen --keys other").ok();
    world.sealift("build --keys other --out other-out").ok();
    refused(&world, world.bytes("other-out/agents.3.sealift"), "signed with untrusted keys");
    world.public_key("stranger");
    refused(&world, bundle.signed_by(&world, &["stranger"]).bytes(), "is untrusted");
    world.depot("init --trust other/trust").run().exits(3).says("already trusts other keys");
}

#[test]
fn a_release_signed_for_another_site_is_refused() {
    let (world, bundle) = second_release();
    let site = sha256(world.read("keys/trust/1/root.json"));
    refused(
        &world,
        bundle.edited("release.json", &site, &sha256("elsewhere")).signed_by(&world, &["release"]).bytes(),
        "untrusted keys",
    );
}

#[test]
fn unlisted_and_repeated_members_are_refused() {
    let (world, bundle) = second_release();
    let hex = sha256("extra");
    for name in [
        format!("blobs/{hex}"),
        format!("pages/{hex}"),
        format!("pieces/{hex}.0.{}", &hex[..16]),
        "../../escape".into(),
        "notes.txt".into(),
    ] {
        let mut changed = bundle.clone();
        changed.members.push((name, "extra".into()));
        refused(&world, changed.bytes(), "is not listed");
    }
    let mut small_piece = bundle.clone();
    let (name, bytes) = small_piece.members.last_mut().unwrap();
    *name = format!("pieces/{0}.0.{0:.16}", sha256(bytes));
    refused(&world, small_piece.bytes(), "is not listed");
    let mut repeated = bundle.clone();
    repeated.members.push(bundle.members.last().unwrap().clone());
    refused(&world, repeated.bytes(), "repeated or out of order");
    assert!(!world.blob_path("depot", "extra").exists());
}

#[test]
fn an_older_unseen_release_is_refused_and_a_repeat_is_not() {
    let (world, _) = second_release();
    world.release(3, "");
    world.depot("import out/agents.3.sealift").ok();
    for command in ["verify", "import"] {
        world
            .depot(format!("{command} out/agents.2.sealift"))
            .run()
            .exits(3)
            .says("older than release 3")
            .says("rollback");
    }
    world.depot("import out/agents.3.sealift").ok().says("no new files").says("already active");
    world.depot("import out/agents.1.sealift").ok().says("agents.3 is active");
    assert_eq!(world.served("version").unwrap(), b"3");
    let events: Vec<_> = world.journal("depot").iter().map(|line| line["event"].as_str().unwrap().to_owned()).collect();
    assert_eq!(events, ["init", "import", "activate", "import", "activate", "refusal", "import", "import"]);
}

#[test]
fn a_second_release_with_a_known_number_is_refused_even_once_forgotten() {
    let (world, _) = second_release();
    world.write("data/version", "rival");
    world.sealift("build --keys keys --out rival --store fresh").ok();
    refused(&world, world.bytes("rival/agents.1.sealift"), "--sequence 2");
    world.depot("import out/agents.2.sealift").ok();
    world.depot("forget agents.1").ok();
    world.depot("import rival").run().exits(3).says("a different release named agents.1");
}

#[test]
fn signed_documents_are_strict() {
    let (world, bundle) = second_release();
    for (from, to, cause) in [
        ("\"channel\"", "\"extra\":1,\"channel\"", "unknown field `extra`"),
        ("\"sequence\":2", "\"sequence\":2,\"sequence\":9", "duplicate field"),
        ("\"sequence\":2", "\"sequence\": 2", "canonical form"),
        ("\"format\":1", "\"format\":2", "has format 2, but this program reads only format 1"),
    ] {
        refused(&world, bundle.clone().edited("release.json", from, to).signed_by(&world, &["release"]).bytes(), cause);
    }
}

#[test]
fn verify_and_import_leave_their_input_alone_and_verify_the_store_too() {
    let (world, _) = second_release();
    let (store, input) = (world.listing("depot"), world.listing("out"));
    let signer = world.sh("ssh-keygen -lf keys/private/release.pub | cut -d' ' -f2").ok().stdout;
    world.depot("verify out").ok().says("agents.2 (new)").says("agents.1 (known)").says(&format!("signed by {signer}"));
    assert_eq!(world.listing("depot"), store);
    world.depot("import out").ok();
    assert_eq!(world.listing("out"), input);
}

#[test]
fn one_bad_file_in_a_folder_does_not_hold_up_the_others() {
    let (world, _) = second_release();
    world.write("out/broken.sealift", noise(2, 2000));
    world.write("out/._agents.2.sealift", "what macOS leaves on a stick");
    let report = world.depot("import out --json").run().exits(3).json();
    assert_eq!(report["activated"][0], "agents.2");
    assert_eq!(report["files"].as_array().unwrap().iter().filter(|file| file["outcome"] == "refused").count(), 1);
    world.depot("import home").run().exits(2).says("holds no *.sealift file");
    world.depot("import out --store home").run().exits(2).says("sealift-depot init");
}
