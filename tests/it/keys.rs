//! Thresholds, co-signing, other people's keys, rotation and revocation.

use crate::support::{Daemon, Run, World, eventually};

fn trust(world: &World, arguments: &str) -> crate::support::Outcome {
    world.sealift(format!("trust {arguments} --keys keys")).run()
}

/// Two of two release keys. The co-signer has a keys folder and a store of its own.
fn with_co_signer() -> World {
    let world = World::of_files();
    world.sh("mkdir -p theirs/private && ssh-keygen -q -t ed25519 -N '' -f theirs/private/second").ok();
    trust(&world, "add release theirs/private/second.pub").exits(0);
    trust(&world, "threshold release 2").exits(0).says("set the release threshold to 2");
    trust(&world, "sign").exits(0).says("root 2 is in force");
    world.sh("cp -r keys/trust theirs/").ok();
    world
}

const CO_SIGN: &str = "sign agents.1 --release out/agents.1.release.json --keys theirs --store their-store";

#[test]
fn a_co_signer_rebuilds_compares_and_hands_back_a_signature() {
    let world = with_co_signer();
    assert_eq!(world.build("--unsigned").ok().says("needs 2 more signatures").stdout, "out/agents.1.release.json\n");
    world.sealift("sign agents.1 --keys keys").run().exits(4).says("needs 1 more signature");
    world.sealift("pack agents.1 --out out").run().exits(3).says("sealift sign agents.1");
    let signature = world.sealift(CO_SIGN).ok().says("matches").stdout;
    world.write("mailed.sig", world.read(signature.trim()).replace('\n', "\r\n"));
    world.sealift("sign agents.1 --signature mailed.sig").ok();
    world.sealift("pack agents --out out").ok();
    assert_eq!(
        world.depot("verify out --json").ok().json()["files"][0]["release"]["signers"].as_array().unwrap().len(),
        2
    );
    world.depot("import out").ok().says("root 2 is now in force").says("agents.1 is active");
}

#[test]
fn a_co_signer_refuses_a_release_that_its_own_lock_does_not_give() {
    let world = with_co_signer();
    world.build("").run().exits(4).says("needs 1 more signature");
    world.write("data/version", "what was reviewed");
    world.sealift(CO_SIGN).run().exits(1).says("is stale");
    world.sealift("lock").ok();
    world.sealift(CO_SIGN).run().exits(3).says("nothing is signed");
    assert_eq!(world.list("out"), ["agents.1.release.json"]);
    world.write("wrong.sig", world.signature("release", "sealift-release", b"something else"));
    world.sealift("sign agents.1 --signature wrong.sig").run().exits(3).says("wrong.sig");
}

#[test]
fn existing_keys_work_encrypted_and_in_ssh_agent() {
    let world = World::empty().with_files();
    world.write("ask", "#!/bin/sh\necho open-sesame\n");
    world.sh("chmod +x ask; for key in root release; do ssh-keygen -q -t ed25519 -N open-sesame -f $key; done; ssh-keygen -q -t ecdsa -N '' -f other").ok();
    let asking = [("SSH_ASKPASS", world.path("ask")), ("SSH_ASKPASS_REQUIRE", "force".into())];
    world.sealift("keygen --keys keys --root-key other").run().exits(2).says("Ed25519");
    world.sealift("keygen --keys keys --root-key root --release-key release.pub").envs(asking.clone()).ok();
    world.depot("init --trust keys/trust").ok();
    world.build("--key release").envs(asking.clone()).ok();
    world.build("--key root").envs(asking.clone()).run().exits(3).says("may not sign this");

    let socket = ("SSH_AUTH_SOCK", world.path("agent"));
    let _agent = Daemon::start(world.command("ssh-agent").arg("-Da").arg(&socket.1));
    eventually("the agent", || socket.1.exists());
    world
        .sh("ssh-add -q release; rm release; mkdir keys/private; mv release.pub keys/private/")
        .envs(asking)
        .envs([socket.clone()])
        .ok();
    world.build("--key keys/private/release.pub").run().exits(1).says("ssh-add");
    world.build("").envs([socket]).ok();
    world.depot("import out").ok().says("agents.2 is active");
}

#[test]
fn root_keys_can_stay_offline_and_be_replaced() {
    let world = World::of_files();
    world.sh("mkdir safe && mv keys/private/root* safe/ && ssh-keygen -q -t ed25519 -N '' -f safe/heir").ok();
    world.deliver("");
    trust(&world, "add root safe/heir.pub").exits(0);
    trust(&world, "remove safe/root.pub").exits(0);
    trust(&world, "sign").exits(4).says("ssh-keygen -Y sign -n sealift-root");
    world.sh("ssh-keygen -q -Y sign -n sealift-root -f safe/root <keys/next-root/root.json >old.sig").ok();
    trust(&world, "sign --signature old.sig").exits(4).says("and 1 by its own");
    trust(&world, "show").exits(0).says("draft of root 2: remove the root key");
    trust(&world, "sign --key safe/heir").exits(0);
    world.sealift("trust pack --keys keys --out roots").ok();
    world.depot("import roots").ok().says("root 2 is now in force");
    assert_eq!(world.active(), Some(1));
}

#[test]
fn changing_a_draft_voids_its_signatures_and_no_draft_can_lock_the_site_out() {
    let world = World::new();
    trust(&world, "remove keys/private/release.pub").exits(2).says("before you take one away");
    trust(&world, "threshold root 0").exits(2);
    world.sh("ssh-keygen -q -t ed25519 -N '' -f heir").ok();
    trust(&world, "add root heir.pub").exits(0);
    trust(&world, "threshold root 2").exits(0);
    trust(&world, "sign").exits(4);
    trust(&world, "add release heir.pub").exits(0);
    assert_eq!(world.list("keys/next-root"), ["root.json"]);
    trust(&world, "discard").exits(0);
    trust(&world, "sign").exits(2).says("there is no draft");
}

fn replace_release_key(world: &World, how: &str, old: &str, new: &str) {
    trust(world, &format!("add release --generate {new}")).exits(0);
    trust(world, &format!("{how} keys/private/{old}.pub")).exits(0);
    trust(world, "sign").exits(0);
}

#[test]
fn a_removed_key_signs_nothing_new_and_its_old_releases_stay() {
    let world = World::of_files();
    world.deliver("");
    world.sh("cp -r keys old-keys").ok();
    replace_release_key(&world, "remove", "release", "second");
    world.release(2, "--since 1");
    // A depot that missed a rotation catches up from any later bundle.
    replace_release_key(&world, "remove", "second", "third");
    world.release(3, "--since 1");
    world.depot("import out/agents.3.since-1.sealift").ok().says("root 3 is now in force");
    world.sealift("build --keys old-keys --out stale --store old-store --sequence 4").ok();
    world.depot("import stale").run().exits(3).says("is removed");
    // The builder's own store remembers the newer roots, whichever copy of the folder it is given.
    world.sealift("build --keys old-keys --out stale --sequence 5").run().exits(4);
    world.depot("activate agents.1").ok();
    assert_eq!(world.served("version").unwrap(), b"1");
}

#[test]
fn revocation_undoes_whatever_a_thief_sent_on_every_channel() {
    let world = World::of_files();
    world.deliver("");
    replace_release_key(&world, "remove", "release", "stolen");
    world.release(2, "");
    world.sh("cp -r keys thief").ok();
    world.write("data/version", "poison");
    world.write("other.toml", world.read("sealift.toml").replace("agents", "invented"));
    for manifest in ["sealift.toml", "other.toml"] {
        world
            .sealift(format!(
                "build {manifest} --keys thief --store thief-store --out loot --sequence 9007199254740991"
            ))
            .ok();
    }
    world.depot("import out loot").ok();
    assert_eq!(world.served("version").unwrap(), b"poison");

    replace_release_key(&world, "revoke", "stolen", "fresh");
    world.sealift("trust pack --keys keys --out roots").ok();
    world.depot("verify roots").ok().says("would drop invented.9007199254740991");
    world
        .depot("import roots")
        .ok()
        .says("agents.2 is dropped")
        .says("agents.1 is active in its place")
        .says("invented serves nothing");
    assert_eq!(world.served("version").unwrap(), b"1");
    world.depot("import loot").run().exits(3).says("is revoked");
    // The guard has come down again, with no knowledge of the thief's numbers.
    world.release(3, "");
    world.depot("import out/agents.3.sealift").ok().says("agents.3 is active");
    trust(&world, "add release keys/private/stolen.pub").exits(2).says("can never be trusted again");
}

#[test]
fn a_waiting_release_is_judged_by_the_newest_root() {
    let world = World::of_files();
    world.write("data/shared", "shared");
    world.release(1, "");
    world.release(2, "--since 1");
    world.depot("import out/agents.2.since-1.sealift").run().exits(4);
    replace_release_key(&world, "remove", "release", "second");
    world.sealift("sign agents.1 --keys keys").ok();
    world.sealift("pack agents.1 --out out").ok();
    world.depot("import out/agents.1.sealift").ok().says("agents.2 is dropped");
    assert_eq!(world.active(), Some(1));
}

#[test]
fn the_fingerprint_tells_a_trust_folder_that_lacks_the_newest_root() {
    let world = World::new();
    replace_release_key(&world, "revoke", "release", "second");
    let fingerprint = trust(&world, "show").exits(0).stdout.lines().next().unwrap().to_owned();
    world.depot("status").ok().never_says(&fingerprint[..70]);
    world.depot("init --trust keys/trust").ok().says(&fingerprint);
    world.depot("status").ok().says(&fingerprint);
}

#[test]
fn a_restored_release_of_a_removed_key_is_never_signed_again() {
    let world = World::of_files();
    world.sh("cp -r keys thief").ok();
    replace_release_key(&world, "remove", "release", "second");
    world.sealift("build --keys thief --store thief-store --out old --sequence 50").ok();
    world.sealift("restore old --keys keys").ok().says("is not signed again");
    world.sealift("sign agents --keys keys").run().exits(3).says("not built here");
}

#[test]
fn what_a_removed_key_signed_is_not_even_parsed() {
    let world = World::new();
    let bundle = crate::support::Bundle::of_snapshot(&world, 1, "not a snapshot");
    replace_release_key(&world, "remove", "release", "second");
    world.depot("init --trust keys/trust").ok();
    world.import_bytes(bundle.bytes()).exits(3).says("is removed").never_says("malformed");
}

#[test]
fn a_revocation_is_stored_on_a_full_disk() {
    let world = World::of_files();
    world.build("").ok();
    world.sh("cp -r keys/trust old-trust").ok();
    replace_release_key(&world, "revoke", "release", "second");
    world.sealift("trust pack --keys keys --out roots").ok();
    let script = "mount -t tmpfs -o size=1m none depot; export SEALIFT_STORE=depot/store
        sealift-depot init --trust old-trust; sealift-depot import out
        cat /dev/zero >depot/filler || sealift-depot import roots";
    world.command("unshare").args(["-Urm", "sh", "-euc", script]).ok().says("agents.1 is dropped");
}

#[test]
fn keygen_can_be_run_again_after_it_fails() {
    let world = World::empty();
    world.sh("ssh-keygen -q -t ed25519 -N '' -f root && mv root away").ok();
    world.sealift("keygen --keys keys --root-key root.pub").run().exits(1);
    let made = world.read("keys/private/release");
    world.sealift("keygen --keys keys --root-key away").ok();
    assert_eq!(world.read("keys/private/release"), made);
}

#[test]
fn the_command_that_a_draft_suggests_works_as_it_is_printed() {
    let world = World::empty();
    world.sh("sealift keygen --keys 'our keys'").ok();
    let drafted = world.sh("sealift trust add release --generate second --keys 'our keys'").ok().stderr;
    world.sh(drafted.split('`').nth(1).unwrap()).ok().says("root 2 is in force");
}

#[test]
fn with_trust_writes_the_public_roots_and_replaces_no_others() {
    let world = World::of_files();
    world.build("--with-trust").ok();
    assert_eq!(world.list("out"), ["agents.1.sealift", "trust"]);
    replace_release_key(&world, "remove", "release", "second");
    world.build("--with-trust").ok();
    world.sh("diff -r keys/trust out/trust").ok();
    world.depot("init --trust out/trust --store new").ok().says("root 2");
    world.depot("import out/agents.2.sealift --store new").ok().says("agents.2 is active");

    world.sealift("keygen --keys other").ok();
    let before = world.listing("other");
    world.sealift("build --keys keys --out other --with-trust").run().exits(2).says("other/trust has the roots of");
    assert_eq!(world.listing("other"), before);
    world.build("").ok().says("built agents.3");
}
