//! Once a root is stored, nothing that it disowns is served.

use super::{built, channel, comes_to_answer, comes_to_serve, replace_key};
use crate::support::{Bundle, Run, Server, World, rot};

/// Release 1 is of a key that was then removed. Release 2 is active, and `root/` revokes its key.
fn before_a_revocation() -> World {
    let world = built(1);
    world.depot("import out").ok();
    replace_key(&world, "remove", "release", "stolen");
    world.release(2, "");
    world.depot("import out").ok();
    replace_key(&world, "revoke", "stolen", "fresh");
    world
}

fn roots(world: &World) -> String {
    format!("depot/trust/{}", world.list("depot/trust")[0])
}

#[test]
fn no_umask_hides_any_of_a_depots_store() {
    let world = World::of_files();
    world.write("data/large", crate::support::noise(1, 9 << 20));
    (0..100).for_each(|number| world.write(format!("data/{number}"), format!("{number}")));
    world.build("--part-size 8.1MiB").ok();
    replace_key(&world, "remove", "release", "second");
    let modes = |umask: &str| {
        let script = format!(
            "export SEALIFT_STORE=under-{umask}/store; umask {umask}
            mkdir -p first; cp -r keys/trust/1 first; sealift-depot init --trust first >&2
            sealift-depot import out/*part-1* >&2 || :
            for command in 'import out' 'import root' fsck 'gc --keep 1'; do sealift-depot $command >&2; done
            find under-{umask} -printf '%y %m\\n' | sort -u"
        );
        world.sh(script).ok().stdout
    };
    for umask in ["000", "027", "077"] {
        assert_eq!(modes(umask), "d 755\nf 444\nf 644\n", "{umask}");
    }
    // A store that a group shares stays so.
    world.sh("mkdir -m 775 shared; umask 077; sealift-depot init --trust keys/trust --store shared").ok();
    assert_eq!(world.sh("stat -c %a shared/channels shared/lock").ok().stdout, "775\n664\n");
}

#[test]
fn a_stored_root_is_in_force_though_no_ledger_could_be_written() {
    let world = before_a_revocation();
    let (running, ledgers) = (world.serve(""), world.listing("depot/ledgers"));
    world.sh("chmod a-w depot/ledgers").ok();
    world.unprivileged_depot("import root").ok().says("agents.2 is dropped").says("not served all the same");
    assert_eq!(world.listing("depot/ledgers"), ledgers);
    comes_to_serve(&running, "1");
    for server in [running, world.serve("")] {
        assert_eq!(server.get("/agents.2/setup.sh").status, 404);
    }
    assert_eq!(channel(&world)["kept"].to_string(), "[1]");
    world.depot("setup agents.2").run().exits(2);
    world.depot("sbom agents.2").run().exits(2);

    // The release that takes over must outlast a collection.
    world.sh("chmod u+w depot/ledgers").ok();
    world.depot("gc --keep 0 --dry-run").ok().never_says("would forget");
    world.depot("gc --keep 0").ok();
    assert_eq!(world.served("version").unwrap(), b"1");
    assert_eq!(world.journal("depot").iter().filter(|line| line["event"] == "drop").count(), 1);
}

#[test]
fn a_damaged_ledger_keeps_no_revoked_release_in_service() {
    let world = before_a_revocation();
    let server = world.serve("");
    rot(&world.ledger_path("depot", "agents"), 100);
    world.depot("import root").ok().says("the channel agents is damaged");
    comes_to_answer(&server, "/agents.2/setup.sh", 503);
    world.depot("import out/agents.1.sealift").ok().says("agents.2 is dropped");
    comes_to_serve(&server, "1");
    assert_eq!(server.get("/agents.2/setup.sh").status, 404);
}

#[test]
fn nothing_is_served_while_the_newest_root_cannot_be_read() {
    for (damage, repair) in [("chmod 0 3", "chmod 755 3"), ("mv 3/root.json 3/away", "mv 3/away 3/root.json")] {
        let world = before_a_revocation();
        let server = Server::start(&mut world.unprivileged_depot("serve"));
        let roots = roots(&world);
        let as_root = |script: String| world.command("unshare").args(["-Ur", "sh", "-euc", &script]).ok();
        as_root(format!("mkdir aside; cp -r keys/trust/3 aside; cd aside; {damage}; mv 3 ../{roots}"));
        comes_to_answer(&server, "/agents/setup.sh", 503);
        server.daemon.wait_for("no channel is served");
        assert_eq!(Server::start(&mut world.unprivileged_depot("serve")).get("/agents/setup.sh").status, 503);
        as_root(format!("cd {roots}; {repair}"));
        comes_to_serve(&server, "1");
    }
}

#[test]
fn a_forgotten_release_is_still_known_and_still_judged() {
    let world = before_a_revocation();
    world.depot("activate agents.1").ok();
    world.depot("forget agents.2").ok();
    assert_eq!(channel(&world)["guard"], 2);
    let rival =
        Bundle::read(&world, "out/agents.2.sealift").edited("release.json", "\"created\":\"2", "\"created\":\"3");
    world
        .import_bytes(rival.signed_by(&world, &["stolen"]).bytes())
        .exits(3)
        .says("a different release named agents.2");
    world.depot("import root").ok().says("agents.2 is dropped");
    assert_eq!(channel(&world)["guard"], 1);
}

#[test]
fn a_removed_keys_release_is_revived_only_with_the_signatures_that_it_had() {
    let world = built(1);
    world.depot("import out").ok();
    replace_key(&world, "remove", "release", "second");
    world.release(2, "");
    world.depot("import out").ok();
    replace_key(&world, "remove", "second", "third");
    world.release(3, "");
    world.depot("import out").ok();
    world.depot("gc --keep 1").ok().says("forgot agents.2");
    let resigned = Bundle::read(&world, "out/agents.2.sealift").signed_by(&world, &["release"]);
    world.write("resigned.sealift", resigned.bytes());
    world.depot("import --revive resigned.sealift").run().exits(3).says("is removed");
    world.depot("import --revive out").ok();
    assert_eq!(channel(&world)["kept"].to_string(), "[1,2,3]");
    world.depot("fsck").ok();
}

#[test]
fn a_root_that_is_lost_rolls_nothing_back_and_a_bundle_brings_it_again() {
    const LOST: &str = "a release that root 2 accepted, but the store's roots end at 1";

    let world = before_a_revocation();
    world.sh(format!("rm -r {}/2", roots(&world))).ok();
    let (server, blobs) = (world.serve(""), world.listing("depot/blobs"));
    assert_eq!(server.get("/agents/setup.sh").status, 503);
    for command in ["status", "fsck", "gc --keep 0", "activate agents.1", "import out/agents.1.sealift"] {
        world.depot(command).run().exits(1).says(LOST);
    }
    assert_eq!(world.listing("depot/blobs"), blobs);
    world.depot("import out/agents.2.sealift").ok();
    comes_to_serve(&server, "2");
}
