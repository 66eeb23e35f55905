//! Deltas, parts, renewals and expiry: any order, one medium at a time, with nothing flowing back.

use std::fs;

use crate::support::{Bundle, Outcome, Run, World, noise, sha256};

/// Runs the `sealift pack` commands on the lines of a report that start so, into `again/`.
fn run_advice(world: &World, report: &Outcome, start: &str) {
    let commands: Vec<_> =
        report.stdout.lines().filter_map(|line| line.trim().strip_prefix(start)?.split_once("sealift ")).collect();
    assert!(!commands.is_empty(), "{}", report.text());
    commands.iter().for_each(|(_, command)| drop(world.sealift(command.replace("DIR", "again")).ok()));
}

/// Three releases, each with a file of its own. The second and third are deltas.
fn chain_of_three() -> World {
    let world = World::of_files();
    for (number, arguments) in [(1, ""), (2, "--since 1"), (3, "--since 2")] {
        world.write(format!("data/{number}"), noise(number, 100_000));
        world.release(number, arguments);
    }
    world
}

const THREE: [&str; 3] = ["out/agents.1.sealift", "out/agents.2.since-1.sealift", "out/agents.3.since-2.sealift"];

#[test]
fn deltas_import_in_every_order_and_never_activate_without_their_base() {
    let world = chain_of_three();
    assert!(world.bytes(THREE[2]).len() < 120_000);
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        world.sh("rm -rf depot && sealift-depot init --trust keys/trust --store depot").ok();
        for step in 1..=3 {
            let whole = (0..3).take_while(|release| order[..step].contains(release)).count();
            world.depot("import").arg(THREE[order[step - 1]]).run().exits(if order[step - 1] < whole { 0 } else { 4 });
            assert_eq!(world.active().unwrap_or(0), whole as u64, "{order:?}, step {step}");
        }
        assert_eq!(world.served("1").unwrap(), noise(1, 100_000));
    }
}

#[test]
fn a_lost_delta_is_named_with_commands_that_each_mend_it() {
    for advice in ["to write that again", "or all that it needs"] {
        let world = chain_of_three();
        let waiting =
            world.depot("import").args([THREE[0], THREE[2]]).run().exits(4).says("needs the earlier release agents.2");
        world.depot("status").ok().says("agents.3 is incomplete").says("sealift pack agents.2 --since 1 --out DIR");
        run_advice(&world, &waiting, advice);
        world.depot("import again").ok().says("agents.3 is active");
    }
}

#[test]
fn a_late_bundle_below_the_guard_still_completes_a_waiting_delta() {
    let world = World::of_files();
    world.write("data/back", noise(1, 5000));
    world.release(1, "");
    world.sh("mv data/back .").ok();
    world.release(2, "");
    world.sh("mv back data/").ok();
    world.release(3, "--since 1");
    world.depot("import out/agents.2.sealift out/agents.3.since-1.sealift").run().exits(4);
    world.depot("verify out/agents.1.sealift").ok().says("donor");
    world.depot("import out/agents.1.sealift").ok().says("agents.3 is active");
    assert_eq!(world.serve("").get("/agents.1/setup.sh").status, 404);
    assert!(!world.blob_path("depot", "1").exists(), "only what a held release lists is taken");
}

/// A file of three pieces and some small ones, in parts of 9 MiB.
fn in_parts() -> (World, Vec<String>) {
    let world = World::of_files();
    world.write("data/large", noise(1, 20 << 20));
    (0..4).for_each(|number| world.write(format!("data/small-{number}"), noise(number + 2, 600_000)));
    let parts: Vec<_> = world.build("--part-size 9MiB").ok().stdout.lines().map(str::to_owned).collect();
    assert_eq!(parts.len(), 3);
    assert!(parts.iter().all(|part| world.bytes(part).len() <= 9 << 20));
    (world, parts)
}

#[test]
fn parts_import_one_read_only_medium_at_a_time_with_no_copy() {
    let (world, parts) = in_parts();
    let from_medium = |part: &str| {
        let script = format!(
            "mkdir -p medium; mount -t tmpfs none medium; cp {part} medium/RENAMED.SEALIFT; mount -o remount,bind,ro medium
            TMPDIR=/absent sealift-depot import medium --store depot"
        );
        world.command("unshare").args(["-Urm", "sh", "-euc", &script]).run()
    };
    from_medium(&parts[2]).exits(4).says("it needs parts 1-2 of 3");
    from_medium(&parts[2]).exits(4).says("it needs parts 1-2 of 3");
    let waiting = from_medium(&parts[0]).exits(4).says("it needs part 2 of 3");
    world.depot("gc --keep 0").ok();
    assert_eq!(world.active(), None);

    run_advice(&world, &waiting, "to write that again");
    let again = parts[1].replace("out/", "again/");
    assert_eq!(sha256(world.bytes(&again)), sha256(world.bytes(&parts[1])));
    from_medium(&again).exits(0).says("agents.1 is active");
    assert!(world.served("large").unwrap() == noise(1, 20 << 20));
    let used: u64 = world.sh("du -sm depot | cut -f1").ok().stdout.trim().parse().unwrap();
    assert!(used <= 24, "{used} MiB");
}

#[test]
fn parts_of_two_packs_of_one_release_add_up() {
    let (world, parts) = in_parts();
    let other: Vec<_> =
        world.sealift("pack agents --out other --part-size 17MiB").ok().stdout.lines().map(str::to_owned).collect();
    world.depot("import").arg(&other[0]).run().exits(4);
    world.depot("import").args(&parts[1..]).ok().says("agents.1 is active");
}

#[test]
fn a_forged_piece_never_counts_and_clean_parts_recover() {
    let (world, parts) = in_parts();
    let mut forged = Bundle::read(&world, &parts[0]);
    let position = forged.position("pieces/");
    forged.members[position].1[0] ^= 1;
    world.import_bytes(forged.exact_bytes()).exits(3).says("does not match its digest");
    let (name, bytes) = forged.members[position].clone();
    forged.members[position].0 = format!("{}{}", &name[..name.len() - 16], &sha256(bytes)[..16]);
    world.write("forged.sealift", forged.exact_bytes());
    for command in ["verify", "import"] {
        world.depot(command).arg("forged.sealift").args(&parts[1..]).run().exits(3).says("do not add up to its digest");
    }
    assert_eq!(world.active(), None);
    world.depot("import out").ok().says("agents.1 is active");
}

#[test]
fn packing_twice_into_one_folder_leaves_no_mix() {
    let (world, _) = in_parts();
    world.write("out/notes.txt", "mine");
    world.sealift("pack agents.1 --out out --part-size 17MiB").ok().says("replaced an earlier pack of 3 files");
    assert_eq!(world.list("out"), ["agents.1.part-1-of-2.sealift", "agents.1.part-2-of-2.sealift", "notes.txt"]);
    let before = world.listing("out");
    world.sealift("pack agents.1 --out out --part-size 1MiB").run().exits(2).says("is always enough");
    world.write("data/version", "rival");
    world.build("--store fresh").run().exits(2).says("is another one");
    assert_eq!(world.listing("out"), before);
}

#[test]
fn fat32_parts_stay_under_4_gib() {
    let world = World::of_files();
    world.release(1, "--part-size FAT32");
    let label = Bundle::read(&world, "out/agents.1.sealift").get("label").to_vec();
    assert!(String::from_utf8(label).unwrap().contains(&format!("\"limit\":{},", u32::MAX)));
}

#[test]
fn a_build_with_no_changes_is_a_tiny_renewal() {
    let world = chain_of_three();
    world.build("--since 3 --expires 30d").ok().says("unchanged since release 3");
    assert!(fs::metadata(world.path("out/agents.4.since-3.sealift")).unwrap().len() <= 8192);
    world.depot("import out").ok().says("agents.4 is active");
    world.build("--since 9").run().exits(2).says("must name a release before agents.5");
    world.build("--expires 2001-01-01").run().exits(2).says("has already come");
}

#[test]
fn an_expired_release_is_refused_and_a_wrong_clock_has_a_journaled_way_round() {
    let world = World::of_files();
    let bundle = crate::support::route("file", "text/plain", "text", "}");
    let bundle = Bundle::forge(&world, 1, &bundle, "", &[b"text"]).edited(
        "release.json",
        "\"snapshot\"",
        "\"expires\":\"2020-02-01T00:00:00Z\",\"snapshot\"",
    );
    world
        .import_bytes(bundle.signed_by(&world, &["release"]).bytes())
        .exits(3)
        .says("expired at 2020-02-01")
        .says("--now");
    world.depot("import given.sealift --now 2020-01-15").ok();
    assert!(
        world
            .journal("depot")
            .iter()
            .any(|line| line["event"] == "clock-override" && line["now"] == "2020-01-15T00:00:00Z")
    );
    // Serving never stops because of a clock.
    assert_eq!(world.serve("").get("/agents/file").text(), "text");
    world.depot("status").ok().says("(expired)");
    world.depot("import given.sealift").ok();

    world.release(2, "--sequence 2 --expires 1d");
    world.depot("import out --now 2999-01-01").run().exits(3).says("expired");
    world.depot("import out --now 2001-01-01").ok().says("one of the clocks is wrong");
}

#[test]
fn a_waiting_release_that_has_expired_is_not_activated() {
    let world = World::of_files();
    world.release(1, "");
    world.release(2, "--since 1 --expires 1d");
    world.depot("import out/agents.2.since-1.sealift").run().exits(4);
    world.depot("import out/agents.1.sealift --now 2999-01-01").ok();
    assert_eq!(world.active(), Some(1));
}

#[test]
fn a_donor_that_was_cut_off_at_its_end_still_completes_a_delta_when_it_comes_again() {
    let world = World::of_files();
    world.write("data/shared", "shared");
    world.release(1, "--expires 1d");
    world.release(2, "--since 1");
    world.depot("import out/agents.2.since-1.sealift").run().exits(4);
    let base = world.bytes("out/agents.1.sealift");
    world.write("cut.sealift", &base[..base.len() - 1024]);
    world.depot("import cut.sealift --now 2999-01-01").run().exits(3).says("truncated");
    assert_eq!(world.active(), None);
    world.depot("import out/agents.1.sealift --now 2999-01-01").run().says("agents.2 is active");
}

#[test]
fn parts_that_are_written_one_at_a_time_are_those_of_the_whole() {
    let world = World::of_files();
    world.write("data/large", crate::support::noise(1, 30 << 20));
    let first =
        world.build("--part-size 13MiB --part 1 --json").ok().says("for the next: `sealift pack agents.1").json();
    assert_eq!((&first["parts"], world.list("out").len()), (&serde_json::json!(4), 1));
    for part in [3, 2, 4, 2] {
        world.sealift(format!("pack agents --out out --part-size 13MiB --part {part}")).ok();
    }
    world.sealift("pack agents --out whole --part-size 13MiB").ok();
    world.sh("diff -r out whole").ok();
    world.sealift("pack agents --out out --part-size 13MiB --part 5").run().exits(2).says("it has 4 parts");
    // The damage is in another part's piece.
    crate::support::rot(&world.blob_path("builder", world.bytes("data/large")), 0);
    for part in [1, 4] {
        world.sealift(format!("pack agents --out out --part-size 13MiB --part {part}")).run().exits(1).says("damaged");
    }
}

#[test]
fn a_runner_goes_from_index_to_index_and_refuses_a_forged_one() {
    let world = World::new();
    crate::pypi::wheel(&world, "wheels/a-1-py3-none-any.whl", "Summary: honest\n");
    world.write("data/large", crate::support::noise(1, 2 << 20));
    world.manifest("[pypi]\nfolders = ['wheels']\n[[file]]\npath = 'data'");
    world.deliver("--with-index");
    for sequence in 1..=2 {
        let index = format!("out/agents.{sequence}.sealift-index");
        assert!(world.bytes(&index).len() < 50_000);
        world.sh("rm -rf builder").ok();
        world.sealift(format!("restore --keys keys {index}")).ok();
        world.write("data/version", sequence.to_string());
        world.deliver(&format!("--since {sequence} --with-index")).says(&format!("since agents.{sequence}: "));
        assert_eq!(world.served("version"), Some(sequence.to_string().into()));
        assert!(!world.blob_path("builder", world.bytes("data/large")).exists());
    }
    world.sealift("fsck").ok();
    world.sealift("pack agents --since 2 --out again").ok();
    world.sealift("pack agents --out again").run().exits(2).says("agents.3 is not complete");
    world.depot("import out").ok();

    let index = world.bytes("out/agents.1.sealift-index");
    let (rest, length) = index.split_last_chunk().unwrap();
    let (bundle, frame) = rest.split_at(rest.len() - u64::from_le_bytes(*length) as usize);
    let notes = String::from_utf8(zstd::decode_all(frame).unwrap()).unwrap().replace("honest", "forged");
    let frame = zstd::encode_all(notes.as_bytes(), 1).unwrap();
    world.write("forged.sealift-index", [bundle, &frame, &(frame.len() as u64).to_le_bytes()].concat());
    world
        .sealift("restore --keys keys forged.sealift-index")
        .run()
        .exits(3)
        .says("its notes are not those that its release has signed");
    world.write("short.sealift-index", &index[..index.len() / 2]);
    world.sealift("restore --keys keys short.sealift-index").run().exits(3);
}
