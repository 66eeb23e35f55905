//! Kills and full disks at every write step, the order of writes, and writers that meet.

use std::collections::HashSet;
use std::path::Path;
use std::process::Stdio;

use crate::support::{Run, World, noise};

/// Every call that changes a file. Creating one is covered by the write that follows.
const WRITES: [&str; 13] = [
    "write",
    "pwrite64",
    "fsync",
    "fdatasync",
    "syncfs",
    "rename",
    "renameat",
    "unlink",
    "unlinkat",
    "mkdir",
    "mkdirat",
    "fchmod",
    "ftruncate",
];

/// Runs a command once for each write step, from the same start, with a fault at that step.
/// Gives how many steps there were.
pub fn at_every_step(world: &World, state: &str, command: &str, fault: &str, check: impl Fn(&str)) -> usize {
    world.sh(format!("rm -rf saved; mkdir saved; cp -a {state} saved/")).ok();
    let mut steps = 0;
    for call in WRITES.into_iter().filter(|call| fault.contains("KILL") || !call.starts_with("unlink")) {
        for number in 1.. {
            let script = format!(
                "rm -rf {state}; cp -a saved/* .; strace -f -o trace -e 'trace=?{call}' -e 'inject=?{call}:{fault}:when={number}' {command}"
            );
            let outcome = world.sh(script).run().never_says("panicked");
            if !["INJECTED", "SIGKILL"].iter().any(|mark| world.read("trace").contains(mark)) {
                outcome.exits(0);
                break;
            }
            check(&format!("{fault} at {call} {number}"));
            steps += 1;
        }
    }
    steps
}

const FAULTS: [&str; 2] = ["signal=KILL", "error=ENOSPC"];

/// Release 1 is active. Release 2 is in `next/`, and brings a new root.
fn before_an_update() -> World {
    let world = World::in_memory().with_files();
    world.deliver("");
    world.sh("sealift trust add release --generate second --keys keys; sealift trust sign --keys keys").ok();
    world.write("data/version", "2");
    world.sealift("build --keys keys --out next --since 1").ok();
    world
}

#[test]
fn import_survives_a_fault_at_every_write_step() {
    for fault in FAULTS {
        let world = before_an_update();
        let command = "sealift-depot import next --store depot";
        let steps = at_every_step(&world, "depot", command, fault, |step| {
            assert_eq!(world.served("version").unwrap(), world.active().unwrap().to_string().as_bytes(), "{step}");
            world.sh(format!("sealift-depot fsck --store depot; {command}; sealift-depot fsck --store depot")).ok();
            assert_eq!(world.active(), Some(2), "{step}");
        });
        assert!(steps > 30, "{steps}");
    }
}

#[test]
fn an_import_of_pieces_survives_a_kill_at_every_write_step() {
    let world = World::in_memory().with_files();
    world.write("data/large", vec![7; 9 << 20]);
    world.build("--part-size 8.1MiB").ok();
    let command = "sealift-depot import out --store depot";
    let steps = at_every_step(&world, "depot", command, FAULTS[0], |step| {
        world.sh(format!("{command}; sealift-depot fsck --store depot")).ok();
        assert_eq!(world.active(), Some(1), "{step}");
    });
    assert!(steps > 30, "{steps}");
}

#[test]
fn build_survives_a_fault_at_every_write_step() {
    for fault in FAULTS {
        let world = before_an_update();
        world.write("data/version", "3");
        let command = "sealift build --keys keys --out next --since 1 --store builder";
        let steps = at_every_step(&world, "builder next sealift.lock depot", command, fault, |step| {
            // Whatever can be seen in the folder is whole, and no number is given out twice.
            let import = "sealift-depot import next --store depot";
            world.sh(format!("sealift fsck --store builder; {import}; {command}; {import}")).ok();
            assert_eq!(world.served("version").unwrap(), b"3", "{step}");
            assert!(world.list("next").iter().all(|name| !name.starts_with('.')), "{step}");
        });
        assert!(steps > 30, "{steps}");
    }
}

#[test]
fn gc_survives_a_fault_at_every_write_step() {
    for fault in FAULTS {
        let world = World::in_memory().with_files();
        (1..=3).for_each(|number| drop(world.release(number, "")));
        world.depot("import out").ok();
        let command = "sealift-depot gc --keep 1 --store depot";
        let steps = at_every_step(&world, "depot", command, fault, |step| {
            world.sh(format!("sealift-depot fsck --store depot; {command}; sealift-depot fsck --store depot")).ok();
            assert_eq!(world.served("version").unwrap(), b"3", "{step}");
            assert!(!world.blob_path("depot", "1").exists(), "{step}");
        });
        assert!(steps > 15, "{steps}");
    }
}

#[test]
fn a_really_full_disk_is_seen_beforehand_and_gc_still_works_on_it() {
    let world = World::of_files();
    for number in 1..=3 {
        world.write("data/large", noise(number, 1 << 20));
        world.release(number, "");
    }
    let script = "mkdir small; mount -t tmpfs -o size=3m none small; export SEALIFT_STORE=small/depot
        sealift-depot init --trust keys/trust
        sealift-depot import out/agents.1.sealift out/agents.2.sealift
        sealift-depot import out/agents.3.sealift 2>&1 | grep 'not enough space.*is needed'
        sealift pack agents.3 --out small/out --store builder 2>&1 | grep 'not enough space in small/out'
        cat /dev/zero >small/filler || true
        sealift-depot gc --keep 1
        rm small/filler
        sealift-depot import out/agents.3.sealift
        sealift-depot fsck";
    world
        .command("unshare")
        .args(["-Urm", "sh", "-euc", script])
        .ok()
        .says("forgot agents.1")
        .says("agents.3 is active");
}

/// Replays a trace against the worst that a power cut may do: lose any write or name that is not synced.
fn check_order(world: &World, command: &str) -> usize {
    world
        .sh(format!(
            "strace -f -y -s 0 -e status=successful -o trace -e trace={} {command}",
            WRITES.map(|call| format!("?{call}")).join(",")
        ))
        .ok();
    let top = format!("{}/", world.path("").canonicalize().unwrap().display());
    let folder = |path: &str| path.rsplit_once('/').map_or(String::new(), |(folder, _)| folder.to_owned());
    let (mut unsynced_data, mut unsynced_names) = (HashSet::<String>::new(), HashSet::<String>::new());
    let mut commitments = 0;
    for line in world.read("trace").lines() {
        let Some((call, arguments)) = line.split_once(' ').and_then(|(_, rest)| rest.trim().split_once('(')) else {
            continue;
        };
        let opened = |argument: &str| Some(format!("{}/", argument.split(['<', '>']).nth(1)?).replace(&top, ""));
        let open_file = || opened(arguments).unwrap().trim_end_matches('/').to_owned();
        // A name may follow the open folder that it is in.
        let pieces: Vec<_> = arguments.split('"').collect();
        let paths: Vec<_> = pieces.chunks_exact(2).map(|pair| opened(pair[0]).unwrap_or_default() + pair[1]).collect();
        match call {
            "write" | "pwrite64" => drop(unsynced_data.insert(open_file())),
            "syncfs" => (unsynced_data, unsynced_names) = Default::default(),
            "fsync" | "fdatasync" => {
                unsynced_data.remove(&open_file());
                unsynced_names.retain(|name| folder(name) != open_file());
            }
            "rename" | "renameat" | "unlink" | "unlinkat" => {
                let path = paths.last().unwrap();
                assert!(
                    call.starts_with("unlink")
                        || !unsynced_data.iter().any(|file| Path::new(file).starts_with(&paths[0])),
                    "named before it was synced: {line}"
                );
                // These steps rely on all earlier ones: a channel on its blobs, a bundle on its number, a removal on the channel.
                if path.contains("/channels/")
                    || path.ends_with(".sealift")
                    || (call.starts_with("unlink") && !path.contains("staging"))
                {
                    assert!(unsynced_names.is_empty(), "{line} while {unsynced_names:?} may be lost");
                    commitments += 1;
                }
                unsynced_names.extend(call.starts_with("rename").then(|| path.to_owned()));
            }
            _ => {}
        }
    }
    assert!(unsynced_names.is_empty(), "{command} ended while {unsynced_names:?} may be lost");
    commitments
}

#[test]
fn writes_syncs_and_renames_come_in_an_order_that_survives_a_power_cut() {
    let world = before_an_update();
    world.write("data/version", "3");
    assert!(check_order(&world, "sealift build --keys keys --out next --store builder") >= 2);
    assert!(check_order(&world, "sealift-depot import next --store depot") >= 3);
    assert!(check_order(&world, "sealift-depot gc --keep 0 --store depot") >= 3);
}

/// Enough for the store to stage them as a tree. Its folders are new to a store at first, and later mostly not.
fn write_many_files(world: &World, round: usize) {
    (0..600).for_each(|number| world.write(format!("data/{round}/{number}"), format!("{round} {number}")));
}

#[test]
fn many_small_files_are_synced_before_they_or_their_folders_are_named() {
    let world = World::in_memory().with_files();
    for round in 1..=2 {
        write_many_files(&world, round);
        assert!(check_order(&world, "sealift build --keys keys --out out --store builder") >= 2);
        assert!(check_order(&world, "sealift-depot import out --store depot") >= 2);
        let moved_alone = world.read("trace").matches("renameat(").count();
        assert!(if round == 1 { moved_alone < 20 } else { moved_alone > 400 }, "{moved_alone}");
        world.sh("sealift-depot fsck --store depot; sealift fsck --store builder").ok();
        assert_eq!(world.served(&format!("{round}/599")).unwrap(), format!("{round} 599").as_bytes());
        assert_eq!(world.list("depot/staging"), [""; 0]);
    }
}

#[test]
fn a_fault_among_many_small_files_leaves_none_cut_short() {
    const ONE_CORE: &str = "taskset -c $(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)";

    let world = World::in_memory().with_files();
    for round in 1..=2 {
        write_many_files(&world, round);
        let command = format!("sealift-depot import --store depot {}", world.build("").ok().stdout);
        world.sh("rm -rf saved; cp -a depot saved").ok();
        for calls in ["write", "?mkdir,?mkdirat", "?rename,?renameat"] {
            // A folder that cannot be moved is only a reason to move its files.
            for (fault, again) in
                [(FAULTS[0], ""), (FAULTS[1], if calls.contains("rename") { "+" } else { "" }), ("signal=INT", "")]
            {
                let inject = format!("-e 'trace={calls}' -e 'inject={calls}:{fault}:when=30{again}'");
                // strace counts for each thread, and a second Ctrl-C does not wait for the tidying.
                let cores = if fault.contains("INT") { ONE_CORE } else { "" };
                let script = format!(
                    "rm -rf depot; cp -a saved depot; exec {cores} env --default-signal strace -f -o trace {inject} {command}"
                );
                assert_ne!(world.sh(script).run().never_says("panicked").code, 0, "{inject}");
                assert!(fault.contains("KILL") || world.list("depot/staging").is_empty(), "{inject}");
                world.sh("cd depot; find blobs -type f -printf '%f  %p\\n' | sha256sum -c --quiet || [ ! \"$(find blobs -type f)\" ]").ok();
                world.sh(format!("{command} sealift-depot fsck --store depot")).ok();
                assert_eq!(world.active(), Some(round as u64), "{inject}");
            }
        }
    }
}

#[test]
fn writers_that_meet_take_turns() {
    let world = World::in_memory().with_files();
    let all_at_once = |commands: Vec<std::process::Command>| {
        let children: Vec<_> = commands
            .into_iter()
            .map(|mut command| command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
            .collect();
        children.into_iter().map(|child| child.wait_with_output().unwrap()).collect::<Vec<_>>()
    };
    world.write("data/large", noise(1, 2 << 20));
    assert!(all_at_once((0..4).map(|_| world.build("")).collect()).iter().all(|output| output.status.success()));
    assert_eq!(world.list("out"), [1, 2, 3, 4].map(|number| format!("agents.{number}.sealift")));
    let commands = ["import out", "gc --keep 1", "import out", "fsck", "import out", "gc"];
    assert!(
        all_at_once(commands.map(|command| world.depot(command)).into()).iter().all(|output| output.status.success())
    );
    world.depot("fsck").ok();
    assert_eq!(world.active(), Some(4));
}
