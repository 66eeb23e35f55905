//! `sealift-depot --verbose`.

use std::fs;

use crate::support::{Run, World};

#[test]
fn verify_and_import_log_each_step_and_print_the_same_data() {
    let world = World::of_files();
    world.build("").ok();
    let quiet = world.depot("verify out --json").ok().never_says("verbose:").json();
    let signer = quiet["files"][0]["release"]["signers"][0].as_str().unwrap();
    let snapshot = quiet["files"][0]["release"]["snapshot"].as_str().unwrap();
    assert_eq!(world.depot("verify out --json --verbose").ok().json()["files"], quiet["files"]);

    for (line, access) in [("verify out --verbose", "read"), ("--verbose import out", "read and write")] {
        let ran = world.depot(line).ok();
        assert!(!ran.stdout.contains("verbose:"), "{ran:?}");
        let mut rest = ran.stderr.as_str();
        for step in [
            "store depot, which trusts the site ",
            "no-new-privs is in force",
            &format!("landlock lets this process {access} depot\n"),
            "landlock is in force",
            "seccomp is in force",
            "roots: the bundle's end at 1,",
            &format!("release: agents.1, part 1 of 1, signed under root 1 by {signer}\n"),
            &format!("indexes: the bundle has 1 page of snapshot {snapshot}"),
            "blobs: checked ",
            "agents.1 is complete",
        ] {
            rest = rest.split_once(&format!("verbose: {step}")).unwrap_or_else(|| panic!("no `{step}`: {ran:?}")).1;
        }
    }
}

#[test]
fn a_file_name_cannot_drive_the_terminal() {
    let world = World::of_files();
    world.build("").ok();
    fs::rename(world.path("out/agents.1.sealift"), world.path("out/a\x1b[2J\nb.sealift")).unwrap();
    world.depot("import out --verbose").ok().says(r"verbose: importing out/a\u{1b}[2J\nb.sealift").never_says("\x1b");
}

#[test]
fn the_server_logs_listeners_and_releases_but_no_request() {
    let world = World::of_files();
    world.deliver("");
    let server = world.serve("--verbose");
    server.daemon.wait_for(&format!("verbose: listener http://{} is bound", server.address));
    assert!(server.daemon.wait_for("verbose: channel agents: release 1 is active").ends_with("kept: 1"));

    let before = server.daemon.log().lines().count();
    for _ in 0..20 {
        assert_eq!(server.get("/agents/setup.sh").status, 200);
        assert_eq!(server.get("/agents/absent").status, 404);
        assert_eq!(server.get("/absent/setup.sh").status, 404);
        assert_eq!(server.ask("POST", "/agents/setup.sh", &[]).status, 405);
    }
    world.write("data/version", "2");
    world.deliver("");
    server.daemon.wait_for("agents is now release 2");
    let log = server.daemon.log();
    assert!(log.contains("verbose: channel agents: release 2 is active"), "{log}");
    let is_about_the_channel =
        |line: &str| line.starts_with("verbose: channel agents: ") || line.starts_with("agents is now");
    assert!(log.lines().skip(before).all(is_about_the_channel), "{log}");
    // The import changes the ledger twice: the release waits, and then it is active.
    assert!(log.lines().count() <= before + 5, "{log}");
}
