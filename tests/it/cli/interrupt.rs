//! Ctrl-C leaves nothing half-done.

use rustix::process::Signal;

use crate::support::{Daemon, Reply, Run, Upstream, World, eventually, noise};

/// Runs a command once for each sync and rename that it makes, from the same state, with SIGINT at that call.
fn interrupt_at_each_step(world: &World, command: &str, check: impl Fn()) {
    world.sh("mkdir -p saved out && cp -a builder depot out saved").ok();
    let mut interrupted = 0;
    for call in ["fsync", "syncfs", "?rename,?renameat,?renameat2"] {
        for number in 1.. {
            let script = format!(
                "rm -rf builder depot out; cp -a saved/* .
                exec env --default-signal strace -f -o trace -e 'trace={call}' -e 'inject={call}:signal=INT:when={number}' {command}"
            );
            let outcome = world.sh(script).run();
            if !world.read("trace").contains("SIGINT") {
                outcome.exits(0);
                break;
            }
            outcome.exits(130).says("interrupted").never_says("error");
            assert_eq!(
                world.sh("find . -name '*.partial' -o -path './*/staging/*'").ok().stdout,
                "",
                "{call} {number}"
            );
            check();
            interrupted += 1;
        }
    }
    assert!(interrupted > 8, "{interrupted}");
}

fn two_large_files() -> World {
    let world = World::in_memory().with_files();
    (0..2).for_each(|seed| world.write(format!("data/{seed}"), noise(seed, 700_000)));
    world
}

#[test]
fn an_interrupted_build_leaves_a_whole_release_or_none() {
    let world = two_large_files();
    world.sealift("gc").ok();
    interrupt_at_each_step(&world, "sealift build --store builder --keys keys --out out --part-size 1MB", || {
        let is_recorded = world.sealift("sbom agents.1").run().code == 0;
        assert_eq!(world.list("out").len(), if is_recorded { 2 } else { 0 });
    });
}

#[test]
fn an_interrupted_import_leaves_nothing_staged_and_can_be_run_again() {
    let world = two_large_files();
    world.build("").ok();
    interrupt_at_each_step(&world, "sealift-depot import --store depot out", || {
        world.depot("import out").ok();
        assert_eq!(world.active(), Some(1));
    });
}

#[test]
fn a_solvers_scratch_folder_is_removed_unless_the_signal_is_ignored() {
    let world = World::empty();
    let upstream = Upstream::start(|_| Reply::status(404));
    world.manifest(format!("[cargo]\nupstream = \"sparse+{}/\"\npackages = [\"any\"]", upstream.url));
    let started = world.path("started");
    let stall = format!("#!/bin/sh\ntouch {}\nwhile kill -0 $PPID; do sleep 0.05; done\n", started.display());
    world.write("bin/cargo", stall);
    world.sh("chmod +x bin/cargo; mkdir tmp").ok();
    for (wrapper, signals, code) in
        [("", vec![Signal::INT], 130), ("", vec![Signal::HUP], 129), ("nohup", vec![Signal::HUP, Signal::TERM], 143)]
    {
        drop(std::fs::remove_file(&started));
        let script = format!("PATH=$PWD/bin:$PATH TMPDIR=$PWD/tmp exec env --default-signal {wrapper} sealift lock");
        let mut lock = Daemon::start(&mut world.sh(script));
        eventually("the solver to start", || started.exists());
        assert_eq!(world.list("tmp").len(), 1);
        for signal in signals {
            lock.signal(signal);
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        assert_eq!(lock.exit_code(), code);
        assert_eq!(world.list("tmp"), [""; 0]);
        assert!(!world.path("sealift.lock").exists());
    }
}
