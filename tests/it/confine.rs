//! Confinement: `audit --self`, missing layers, and the real jobs.

use std::io::Read;
use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use crate::audit::DEPOT;
use crate::support::{Daemon, Outcome, Run, World};

const NO_SECCOMP: &str = "inject=seccomp:error=EINVAL";
const NO_LANDLOCK: &str = "inject=landlock_create_ruleset:error=ENOSYS";
/// It has the first version of Landlock.
const UBUNTU_22_04: &str = "inject=landlock_create_ruleset:retval=1:when=1";
/// It refuses a ruleset with scopes.
const RHEL_9: &str = "inject=landlock_create_ruleset:error=EINVAL:when=2";

/// The depot on a kernel that lacks what `faults` take away.
fn depot_with(faults: &[&str]) -> Command {
    let mut strace = Command::new("strace");
    strace.args(["-f", "-o", "/dev/null"]).args(faults.iter().flat_map(|fault| ["-e", fault])).arg(DEPOT);
    strace
}

fn acts(ran: &Outcome, outcome: &str) -> Vec<String> {
    let with_outcome = |act: &&Value| act["outcome"] == outcome;
    let name = |act: &Value| act["act"].as_str().unwrap().to_owned();
    ran.json()["acts"].as_array().unwrap().iter().filter(with_outcome).map(name).collect()
}

#[test]
fn each_job_can_do_only_what_it_needs() {
    for (job, needs) in [
        ("serve", "accept receive read-own"),
        ("receive", "receive read-own create-own write-own rename-own remove-own"),
        ("import", "read-own create-own write-own rename-own remove-own read-input"),
        ("verify", "read-own read-input"),
    ] {
        let temporary = tempfile::tempdir().unwrap();
        let ran = Command::new(DEPOT).args(["audit", "--json", "--self", job]).env("TMPDIR", temporary.path()).run();
        assert_eq!((ran.code, acts(&ran, "worked").join(" ").as_str()), (0, needs), "{ran:?}");
        // Many hosts turn io_uring off for everyone.
        assert!(acts(&ran, "unavailable").iter().all(|act| act == "io-uring"), "{ran:?}");
        assert!(ran.stderr.starts_with("confined (seccomp, landlock, no-new-privs): cannot "), "{ran:?}");
        assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn the_report_is_of_serve_unless_a_job_is_named() {
    let ran = Command::new(DEPOT).args(["audit", "--self"]).run();
    let lines: Vec<_> = ran.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for line in [
        "answer a client needed worked",
        "connect by sendto and MSG_FASTOPEN forbidden denied: Operation not permitted (os error 1)",
        "read any other file forbidden denied: Permission denied (os error 13)",
    ] {
        assert!(lines.iter().any(|shown| shown == line), "{line}: {ran:?}");
    }
    assert!(ran.code == 0 && lines.last().unwrap().starts_with("passed: 0 violations"), "{ran:?}");
}

#[test]
fn a_missing_layer_must_be_named_and_the_audit_shows_what_it_costs() {
    for (fault, layer, other, now_works) in
        [(NO_SECCOMP, "seccomp", "landlock", "unix-socket"), (NO_LANDLOCK, "landlock", "seccomp", "read-elsewhere")]
    {
        let audit =
            |allowed| depot_with(&[fault]).args(["audit", "--self", "--json", "--allow-missing", allowed]).run();
        let refused = audit(other);
        assert!(refused.code == 1 && refused.stderr.contains(&format!("`--allow-missing {layer}`")), "{refused:?}");

        let weaker = audit(layer);
        assert!(weaker.stderr.contains(&format!("warning: running without {layer}")), "{weaker:?}");
        assert!(weaker.stderr.contains(&format!("confined in part ({other}, no-new-privs)")), "{weaker:?}");
        let worked = acts(&weaker, "worked");
        assert!(weaker.code == 3 && worked.iter().any(|act| act == now_works), "{weaker:?}");
        // Either layer alone keeps the store as it is.
        assert!(!worked.iter().any(|act| act.ends_with("-own") && act != "read-own"), "{worked:?}");
    }
}

#[test]
fn with_no_layer_every_act_works() {
    let mut audit = depot_with(&[NO_SECCOMP, NO_LANDLOCK]);
    let ran = audit.args(["audit", "--self", "--json", "--allow-missing", "seccomp,landlock"]).run();
    assert_eq!((ran.code, acts(&ran, "denied")), (3, Vec::new()), "{ran:?}");
}

#[test]
fn the_flag_does_not_turn_off_a_layer_that_is_there() {
    let all = "--allow-missing=seccomp,landlock,no-new-privs";
    let ran = Command::new(DEPOT).args(["audit", "--self", all]).run();
    assert!(ran.code == 0 && !ran.stderr.contains("warning"), "{ran:?}");
}

/// A world with one bundle in `out/`, not yet imported.
fn with_bundle() -> World {
    let world = World::new();
    world.write("tool", "contents");
    world.manifest("[[file]]\npath = \"tool\"");
    world.build("").ok();
    world
}

const DAEMONS: [(&str, &str); 3] = [
    ("serve --listen 127.0.0.1:0 --threads 3", "listening on"),
    ("receive --listen 127.0.0.1:0 --spool spool", "listening on"),
    ("import --watch spool", "watching"),
];

#[test]
fn every_thread_of_each_daemon_is_confined_and_a_leaked_socket_is_closed() {
    let world = World::new();
    let far_end = TcpListener::bind("127.0.0.1:0").unwrap();
    for (job, ready) in DAEMONS {
        let port = far_end.local_addr().unwrap().port();
        let script = format!("echo $$ >pid; exec sealift-depot {job} --store depot 7<>/dev/tcp/127.0.0.1/{port}");
        let daemon = Daemon::start(world.command("bash").args(["-c", &script]));
        daemon.wait_for(ready);
        assert!(daemon.log().contains("confined (seccomp, landlock, no-new-privs)"), "{}", daemon.log());

        let tasks = format!("/proc/{}/task", world.read("pid").trim());
        let threads = world.list(&tasks);
        assert!(threads.len() > if job.starts_with("serve") { 3 } else { 0 }, "{job}: {threads:?}");
        for thread in threads {
            let status = world.read(format!("{tasks}/{thread}/status"));
            assert!(status.contains("NoNewPrivs:\t1") && status.contains("Seccomp:\t2"), "{job}: {status}");
        }
        let (mut leaked, _) = far_end.accept().unwrap();
        leaked.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        assert_eq!(leaked.read(&mut [0]).unwrap(), 0, "{job}");
    }
}

#[test]
fn no_job_starts_without_a_layer_that_was_not_named() {
    let world = with_bundle();
    let run = |fault, arguments: &str| {
        depot_with(&[fault]).args(arguments.split(' ')).args(["--store", "depot"]).current_dir(world.path(".")).run()
    };
    for job in DAEMONS.map(|(job, _)| job).into_iter().chain(["import out", "verify out"]) {
        run(NO_SECCOMP, job).exits(1).says("`--allow-missing seccomp`");
        run(NO_LANDLOCK, job).exits(1).says("`--allow-missing landlock`");
    }
    run(NO_LANDLOCK, "import out --allow-missing landlock").exits(0).says("agents.1 is active");
}

#[test]
fn an_older_landlock_is_used_as_far_as_it_goes() {
    let audit = |fault| depot_with(&[fault]).args(["audit", "--self", "import", "--json"]).run();
    for (fault, said) in [(UBUNTU_22_04, "files are copied"), (RHEL_9, "leaves signals to seccomp")] {
        let ran = audit(fault);
        assert!(acts(&ran, "denied").iter().any(|act| act == "read-elsewhere"), "{ran:?}");
        ran.exits(0).says(said).says("confined (seccomp, landlock, no-new-privs)");

        let world = with_bundle();
        world.write("large", crate::support::noise(1, 3 << 20));
        world.manifest("[[file]]\npath = \"tool\"\n[[file]]\npath = \"large\"");
        world.build("").ok();
        let mut import = depot_with(&[fault]);
        import.args(["import", "out", "--store", "depot"]).current_dir(world.path(".")).ok().says("agents.2 is active");
        world.depot("fsck").ok();
        assert_eq!(world.sh("find depot -name '*.partial'").ok().stdout, "");
    }
}

#[test]
fn bundles_are_opened_only_once_confined() {
    let world = with_bundle();
    for job in ["verify", "import"] {
        world.sh(format!("strace -f -o trace -e trace=seccomp,openat sealift-depot {job} --store depot out")).ok();
        let trace = world.read("trace");
        assert!(trace.rfind("seccomp(").unwrap() < trace.find(".sealift\"").unwrap(), "{trace}");
    }
}

#[test]
fn a_bundle_may_be_behind_a_link_or_a_pipe() {
    let world = with_bundle();
    world.sh("mkdir links; ln -s ../$(ls out/*.sealift) links/one.sealift; ln -s depot store-link; mkfifo pipe").ok();
    for script in [
        "sealift-depot import --store store-link links",
        "cat out/*.sealift | sealift-depot import --store depot /dev/stdin",
        "sealift-depot import --store depot /dev/stdin <links/one.sealift",
        "cat out/*.sealift >pipe & sealift-depot import --store depot pipe",
    ] {
        world.sh(script).ok().says("confined (").says("agents.1");
    }
}
