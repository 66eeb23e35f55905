//! `serve --miss-log` and `misses`.

use serde_json::{Value, json};

use crate::stand_in::deliver_files;
use crate::support::{Run, Server, World};

fn with_release() -> World {
    let world = World::new();
    deliver_files(&world, &[("https://get.example.test/tool", b"tool")]);
    world
}

#[test]
fn what_more_clients_want_ranks_first() {
    let world = with_release();
    let server = world.serve("--miss-log missed");
    for path in
        ["/agents/looped"; 5].into_iter().chain(["/agents.1/shared", "/absent/x", "/favicon.ico", "/agents/setup.sh"])
    {
        server.get(path);
    }
    assert_eq!(server.ask("POST", "/agents/npm/-/audit", &[]).status, 405);
    let id = server.get("/agents/setup.sh").header("sealift-snapshot").unwrap().to_owned();
    world.sh(format!("curl -sS --interface 127.0.0.2 'http://{}/agents/shared?token=secret'", server.address)).ok();

    let report = world.depot("misses missed --json").ok().never_says("secret").json();
    let row = |miss: &Value| json!([miss["clients"], miss["requests"], miss["channel"], miss["path"]]);
    let rows: Value = report["misses"].as_array().unwrap().iter().map(row).collect();
    assert_eq!(rows, json!([[2, 2, "agents", "shared"], [1, 5, "agents", "looped"], [1, 1, null, "/absent/x"]]));
    world.depot("misses missed --top 1").ok().says("shared").never_says("looped");
    let first: Value = serde_json::from_str(world.read("missed").lines().next().unwrap()).unwrap();
    assert_eq!(json!([first["client"], first["snapshot"]]), json!(["127.0.0.1", id]));
}

#[test]
fn an_agents_text_is_cut_escaped_and_never_served() {
    let world = with_release();
    let server = world.serve("--miss-log depot/missed");
    for path in ["%1b[2J%0a%22%e2%80%aemarker".to_owned(), "marker".repeat(2000)] {
        assert!(!server.get(&format!("/agents/{path}")).text().contains("marker"));
    }
    let log = world.read("depot/missed");
    assert!(
        log.lines().count() == 2 && log.len() < 1600 && log.bytes().all(|b| matches!(b, b' '..=b'~' | b'\n')),
        "{log}"
    );
    world.depot("misses depot/missed").ok().says("%1B[2J%0A%22%E2%80%AEmarker").says(" (cut)");
    for path in ["/missed", "/agents/missed", "/agents/.depot/missed", "/agents/../missed"] {
        assert_eq!(server.get(path).status, 404);
    }
}

/// Asks for a path from one of this host's own addresses.
fn miss_from(world: &World, server: &Server, client: u8, path: &str) {
    world.sh(format!("curl -sS --interface 127.0.0.{client} http://{}/agents/{path}", server.address)).ok();
}

#[test]
fn one_client_cannot_use_up_the_log() {
    let world = with_release();
    let server = world.serve("--miss-log missed --miss-log-size 16KiB");
    (0..200).for_each(|number| assert_eq!(server.get(&format!("/agents/{number}")).status, 404));
    server.daemon.wait_for("127.0.0.1 has used its share");
    assert!((3800..4400).contains(&world.read("missed").len()));
    miss_from(&world, &server, 2, "from-another");
    world.depot("misses missed").ok().says("from-another");
    world.sh(": >missed").ok();
    server.get("/agents/later");
    world.depot("misses missed").ok().says("later");
    assert_eq!(server.daemon.log().matches("its share").count(), 1);
}

#[test]
fn a_full_log_says_so_once_and_goes_on_when_it_is_emptied() {
    let world = with_release();
    let server = world.serve("--miss-log missed --miss-log-size 1KiB");
    (10..20).for_each(|client| miss_from(&world, &server, client, "absent"));
    server.daemon.wait_for("it has reached `--miss-log-size`");
    assert!((700..=1024).contains(&world.read("missed").len()));
    world.sh(": >missed").ok();
    server.get("/agents/later");
    world.depot("misses missed").ok().says("later");
    assert_eq!(server.daemon.log().matches("not being logged").count(), 1);
}

#[test]
fn a_damaged_or_foreign_log_is_reported_and_stays_inert() {
    let world = World::empty();
    let line = r#"{"time":"2026-01-31T12:00:00Z","client":"x","path":"a\u001b[2Jb"}"#;
    world.write("torn", format!("{}\n{line}\n{}", "x".repeat(100_000), &line[..30]));
    world.depot("misses torn").ok().says("left out 2 damaged lines").says(r"a\u{1b}[2Jb");
    world.write("foreign", "GET / 404\n");
    world.depot("misses foreign").run().exits(2).says("foreign is not a miss log");
    world.depot("misses absent").run().exits(2).says("cannot read absent");
    world.write("empty", "");
    world.depot("misses empty").ok().says("no misses");
}
